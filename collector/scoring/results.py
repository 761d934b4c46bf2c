"""What a check concludes, before it is known whether that is a veto."""

from dataclasses import dataclass

from regate.warehouse.records import Cause


@dataclass(frozen=True)
class CheckResult:
    score: float | None  # None: what the check needs was not recorded
    cause: Cause | None = None
    summary: str | None = None  # names tools and arguments, but quotes no prompt, response or value
    detail: str | None = None  # may quote anything


PASSED = CheckResult(1.0)


def unrecorded(what: str) -> CheckResult:
    return CheckResult(None, summary=f"The {what} not recorded.")
