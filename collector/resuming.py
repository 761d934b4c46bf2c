"""Finds a run that did not finish, and checks that more trials would belong with its own."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from regate.collector.journal import Journal, Saved, unstored_runs
from regate.collector.redaction import Redactor
from regate.collector.uses import changed_between
from regate.datasets.errors import RegateError
from regate.warehouse.records import Outline, RunInfo, RunRef
from regate.warehouse.store import Warehouse

LAST = "last"
_RECENT_RUNS = 20  # of each series and role, among which `last` is sought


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
