"""What can go wrong in a warehouse. Each is a `RegateError`, so commands show it as a sentence."""

from shlex import quote

from regate.datasets.support.errors import RegateError
from regate.warehouse.records import FORMAT_VERSION


class StorageError(RegateError):
    """The folder or the bucket refused or failed. The same call may work later."""


class MissingFileError(RegateError):
    def __init__(self, place: str) -> None:
        super().__init__(f"{place} is no longer in the warehouse.")


class UnknownRunError(RegateError):
    """No run has that id."""


class ConflictError(RegateError):
    """Something else is already stored under that id or version."""


class DamagedFileError(RegateError):
    def __init__(self, place: str, cause: object) -> None:
        detail = str(cause).strip().partition("\n")[0].rstrip(".")
        self.summary = f"{place} is damaged: {detail}."
        super().__init__(
            f"{self.summary} Remove it, and `warehouse copy` can then restore it from a backup. "
            "`warehouse check` lists all damage."
        )


class LostRunError(RegateError):
    def __init__(self, place: str, run_id: str) -> None:
        self.summary = (
            f"Main's run {run_id} is missing: there is no {place}. Restore it with `warehouse copy`, which also "
            f"finishes a copy that stopped, or give it up with `warehouse delete --run {quote(run_id)}`."
        )
        super().__init__(self.summary)


class LostDecisionError(RegateError):
    def __init__(self, what: str, place: str, options: str) -> None:
        self.summary = (
            f"{what} is missing: there is no {place}. Restore it with `warehouse copy` or from git's history, "
            f"or give it up with `warehouse delete {options}`."
        )
        super().__init__(self.summary)


class NewerFormatError(RegateError):
    def __init__(self, place: str, version: int) -> None:
        self.summary = (
            f"{place} has format version {version}, and this regate reads up to version {FORMAT_VERSION}. "
            "Upgrade regate to open it."
        )
        super().__init__(self.summary)


Unreadable = DamagedFileError | LostRunError | NewerFormatError
