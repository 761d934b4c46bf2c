"""The warehouse: runs, verdicts, reviews and policies, in a folder or on S3."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from regate.datasets.support.locations import DEFAULT_WAREHOUSE, WAREHOUSE_VARIABLE
from regate.warehouse.decisions.ledger import Ledger
from regate.warehouse.records import Code, Outline, Role, RunInfo, RunRef, Series, Trial
from regate.warehouse.runs import catalog, intake, recordings
from regate.warehouse.runs.files import StoredRun, read_run
from regate.warehouse.runs.indexes import Arrival
from regate.warehouse.runs.tables import SCORE_FIELDS, TRIAL_FIELDS, table_trials
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import UnknownRunError
from regate.warehouse.storage.interface import Storage, concurrently, open_storage

__all__ = ["StoredRun", "Warehouse"]

_GATED: tuple[Role, ...] = ("baseline", "candidate")
_OF_SUITES: tuple[Role, ...] = (*_GATED, "judging")


class Warehouse(Ledger):
    """Opening one creates nothing, and any number of processes may use it at once."""

    def __init__(self, location: str | Path | Storage) -> None:
        super().__init__(open_storage(location) if isinstance(location, str | os.PathLike) else location)
        self.location = self.storage.location

    def store_run(self, info: RunInfo, scores: pa.Table, outline: Outline | None = None) -> RunRef:
        """The same run twice is stored once. A different run under a used id is refused."""
        return self.store_runs([(info, scores, outline)])[0]

    def store_runs(self, runs: Iterable[intake.NewRun]) -> list[RunRef]:
        """Readers see all of them or none."""
        return intake.store_runs(self.storage, list(runs))

    def series(self, role: Role | None = None) -> list[Series]:
        """Production's are no suites, and are listed only when they are asked for."""
        found = concurrently(self.storage, self._series_of, [role] if role else _OF_SUITES)
        return sorted({series for group in found for series in group}, key=lambda s: (s.suite, s.variant))

    def _series_of(self, role: Role) -> list[Series]:
        return catalog.series_in(self.storage, keys.role_folder(role))

    def runs(self, series: Series, role: Role) -> Iterator[RunRef]:
        """Newest first, fetched only as far as they are used. A run that main has lost is an error, not a gap."""
        return catalog.list_runs(self.storage, series, role)

    def all_runs(self) -> list[RunRef]:
        """Of every series and role, newest first."""
        return catalog.all_runs(self.storage)

    def latest_run(self, series: Series | None = None) -> RunRef | None:
        """The baseline or candidate run that started last."""
        found = [[series]] * len(_GATED) if series else concurrently(self.storage, self._series_of, _GATED)
        folders = [(one, role) for role, group in zip(_GATED, found, strict=True) for one in group]
        newest = concurrently(
            self.storage, lambda folder: next(catalog.present_runs(self.storage, *folder), None), folders
        )
        return max(filter(None, reversed(newest)), key=lambda ref: ref.started_at, default=None)

    def arrivals(self, suite: str | None = None, variant: str | None = None) -> Iterator[Arrival]:
        """Notes of baseline and candidate runs, newest first. Two listings give them, however many series there are."""
        return (arrival for arrival in catalog.arrivals(self.storage, _GATED) if arrival.is_of(suite, variant))

    def arrived_run(self, arrival: Arrival) -> RunRef | None:
        """None if its writer did not finish."""
        return catalog.arrived_run(self.storage, arrival)

    def stored_run(self, run_id: str) -> RunRef | None:
        return next(filter(None, (catalog.claimed_run(self.storage, role, run_id) for role in keys.ROLES)), None)

    def has_run(self, run_id: str) -> bool:
        return self.stored_run(run_id) is not None

    def find_run(self, run_id: str) -> RunRef:
        if ref := self.stored_run(run_id):
            return ref
        refs = self.all_runs()  # a run's file is the truth, even if its claim was lost
        if named := [ref for ref in refs if ref.run_id == run_id]:
            return min(named, key=lambda ref: keys.ROLES.index(ref.role))
        hint = f"The newest are {', '.join(ref.run_id for ref in refs[:3])}." if refs else "It holds no runs yet."
        raise UnknownRunError(f"There is no run {run_id} in {self.location}. {hint}")

    def runs_of_code(self, series: Series, code: Code) -> list[RunRef]:
        """The clean candidate runs of that tree, or of that commit when it has no tree. Newest first."""
        return catalog.runs_of_code(self.storage, series, code)

    def read_runs(
        self,
        refs: Iterable[RunRef],
        columns: Sequence[str],
        scenario_ids: Collection[str] | None = None,
        *,
        dictionary: bool = False,
    ) -> list[StoredRun]:
        """Those columns of each run, in the order given. With `dictionary`, text columns are dictionary-encoded."""
        return concurrently(
            self.storage, lambda ref: read_run(self.storage, ref, columns, scenario_ids, dictionary=dictionary), refs
        )

    def store_recordings(self, ref: RunRef, by_scenario: Mapping[str, Sequence[bytes]]) -> None:
        recordings.store_recordings(self.storage, ref, by_scenario)

    def read_recordings(self, shards: Iterable[RunRef]) -> dict[str, list[bytes]]:
        """Those of one run of main, by scenario id, as the collector packed them."""
        found: dict[str, list[bytes]] = {}
        for part in concurrently(self.storage, lambda ref: recordings.read_recordings(self.storage, ref), shards):
            for id_, each in part.items():
                found.setdefault(id_, []).extend(each)
        return found

    def read_trials(
        self, ref: RunRef, scenario_ids: Collection[str] | None = None, *, spans: bool = True
    ) -> list[Trial]:
        columns = [field.name for field in TRIAL_FIELDS + SCORE_FIELDS if spans or field.name != "spans"]
        return table_trials(read_run(self.storage, ref, columns, scenario_ids).scores)


def named_warehouse(given: str | os.PathLike[str] | Warehouse | None) -> Warehouse:
    """By default the one that the commands would use."""
    if isinstance(given, Warehouse):
        return given
    return Warehouse(os.fspath(given or os.environ.get(WAREHOUSE_VARIABLE) or DEFAULT_WAREHOUSE))
