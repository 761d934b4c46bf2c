"""A run's trials on the local disk until the warehouse has them, and how an unfinished run is found again.

It lies outside the warehouse and the checkout, so that neither a warehouse that fails nor a kill loses a trial.
"""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from regate.collector.redaction.redactor import Redactor
from regate.collector.uses import changed_between
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Outline, RunInfo, RunRef, Trial
from regate.warehouse.storage.cache import user_cache
from regate.warehouse.storage.keys import digest, encode
from regate.warehouse.store import Warehouse

LAST = "last"
_RECENT_RUNS = 20  # of each series and role, among which `last` is sought


@dataclass
class Saved:
    """A run as far as it got."""

    info: RunInfo
    outline: Outline
    trials: dict[tuple[str, int], Trial] = field(default_factory=dict)

    def add(self, trials: Iterable[Trial]) -> None:
        self.trials.update(((trial.scenario_id, trial.trial), trial) for trial in trials)

    def finished_trials(self) -> list[Trial]:
        """In the suite's order."""
        planned = ((scenario.id, number) for scenario in self.outline.scenarios for number in range(scenario.trials))
        return [self.trials[key] for key in planned if key in self.trials]


class Journal:
    """A line for each record, after its type's name. A later line replaces an earlier one for the same thing."""

    def __init__(self, location: str, run_id: str) -> None:
        self.path = _folder(location) / f"{encode(run_id)}.journal"
        self.works = True
        self._file: BinaryIO | None = None

    def write(self, *records: RunInfo | Outline | Trial) -> None:
        if not self.works:
            return
        lines = [b"\n%b %b" % (type(r).__name__.encode(), r.__pydantic_serializer__.to_json(r)) for r in records]
        try:
            if self._file is None:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file = self.path.open("ab")
            self._file.write(b"".join(lines))
            self._file.flush()
        except OSError as error:
            self.works = False
            notice(f"Trials are kept only in memory until the run is stored: {error}")

    def read(self) -> Saved | None:
        return _read(self.path) if self.path.is_file() else None

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # `write` has reported it
                self._file.close()
            self._file = None

    def remove(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            self.path.unlink()


def unstored_runs(location: str) -> list[Saved]:
    """Those meant for this warehouse that were killed, could not be stored, or are still running."""
    return [saved for path in _folder(location).glob("*.journal") if (saved := _read(path))]


def _read(path: Path) -> Saved | None:
    info, outline, trials = None, None, []
    for line in path.read_bytes().split(b"\n"):
        kind, _, record = line.partition(b" ")
        try:
            if kind == b"Trial":
                trials.append(Trial.model_validate_json(record))
            elif kind == b"RunInfo":
                info = RunInfo.model_validate_json(record)
            elif kind == b"Outline":
                outline = Outline.model_validate_json(record)
        except ValidationError as error:
            if error.errors()[0]["type"] != "json_invalid":  # a kill cuts a line short, and that trial is run again
                raise RegateError(
                    f"{path} was written by another version of regate. Resume it with that one."
                ) from None
    if info is None or outline is None:
        return None
    saved = Saved(info, outline)
    saved.add(trials)
    return saved


def _folder(location: str) -> Path:
    return user_cache() / "journals" / digest(location)


def find_unfinished(warehouse: Warehouse, run_id: str) -> tuple[Saved, bool]:
    """The run, and whether the warehouse has it already."""
    if run_id == LAST:
        run_id = _last_unfinished(warehouse)
    if not warehouse.has_run(run_id) and (saved := Journal(warehouse.location, run_id).read()):
        return saved, False
    ref = warehouse.find_run(run_id)
    [run] = warehouse.read_runs([ref], ["trial"])
    if run.info.complete or run.outline is None:
        raise RegateError(f"The run {run_id} is complete, so there is nothing to resume.")
    for later in _infos(warehouse, _recent(warehouse, ref)):
        if later.derived_from == run_id:  # a second try at the remaining trials would be the best of two
            raise RegateError(f"The run {run_id} was resumed already, as {later.run_id}.")
    saved = Saved(run.info, run.outline)
    saved.add(warehouse.read_trials(ref))
    return saved, True


def refuse_changes(saved: Saved, info: RunInfo, outline: Outline, used_now: Mapping[str, str]) -> None:
    """`used_now` holds today's values of what the agent used. A key or a hidden file may be what had to be mended."""
    before = saved.info
    used = [key for key in changed_between(saved.outline.agent_uses, used_now) if not _may_be_mended(key)]
    pairs = {
        "suite or variant": (before.series, info.series),
        "code": ((before.code.tree, before.checkout or info.checkout), (info.code.tree, info.checkout)),
        "agent": (before.agent, info.agent),
        "agent's version": ((before.agent_version, before.image), (info.agent_version, info.image)),
        "timeout or the agent's configuration": (before.configuration, info.configuration),
        "set of scenarios and evaluators": (_content(saved.outline), _content(outline)),
        **{f"agent's {key.replace(':', ' ', 1)}": (False, True) for key in used},
    }
    for what, (old, new) in pairs.items():
        if old != new:
            raise RegateError(f"Cannot resume the run {before.run_id}: the {what} has changed since. Start a new run.")


def _may_be_mended(key: str) -> bool:
    kind, _, name = key.partition(":")
    return Redactor().is_secret_variable(name) if kind == "variable" else Path(name).name.startswith(".")


def _content(outline: Outline) -> dict[str, object]:
    return {scenario.id: (scenario.severity, scenario.evaluators) for scenario in outline.scenarios}


def _last_unfinished(warehouse: Warehouse) -> str:
    infos = [saved.info for saved in unstored_runs(warehouse.location)]
    if latest := warehouse.latest_run():
        stored = _infos(warehouse, _recent(warehouse, latest))
        resumed = {info.derived_from for info in stored}
        infos += [info for info in stored if not info.complete and info.run_id not in resumed]
    if not infos:
        raise RegateError(f"There is no unfinished run to resume in {warehouse.location}.")
    return max(infos, key=lambda info: info.started_at).run_id


def _recent(warehouse: Warehouse, like: RunRef) -> list[RunRef]:
    return list(islice(warehouse.runs(like.series, like.role), _RECENT_RUNS))


def _infos(warehouse: Warehouse, refs: list[RunRef]) -> list[RunInfo]:
    return [run.info for run in warehouse.read_runs(refs, ["trial"])]
