"""A merge that touches nothing needs no new baseline run: main's newest one still describes it."""

from dataclasses import replace

from regate.analyzer.gate.case import Case, case_for
from regate.analyzer.gate.live_check import check_live
from regate.analyzer.gate.playback import play_back
from regate.collector.ci.systems import is_scheduled
from regate.collector.config import Config
from regate.collector.money.spending import prices_digest
from regate.collector.running.collection import Collection
from regate.warehouse.records import Outline, Playback, RunInfo
from regate.warehouse.store import Warehouse


def keeps_baseline(warehouse: Warehouse, case: Case, collection: Collection, config: Config) -> bool:
    """If so, the collection has become a candidate that holds the live check. If not, it is still main's to fill."""
    as_change = as_a_change(warehouse, case, collection, config)
    playback = play_back(as_change, collection) if as_change else None
    if as_change is None or playback is None or playback.touched:
        return False
    # The role changes first, so that no interrupted run of one trial can be resumed into a baseline.
    role = collection.info.role
    collection.note(playback=playback, role="candidate")
    check_live(warehouse, collection)
    checked = collection.outline.playback or Playback()
    pool = replace(as_change.pool, outline=collection.outline, unstored=collection.table())
    if checked.confirmed and replace(as_change, pool=pool).verdict(1).outcome == "pass":
        collection.note(playback=checked.model_copy(update={"baseline_kept": True}))
        return True
    collection.note(playback=None, role=role)
    return False


def as_a_change(warehouse: Warehouse, case: Case, collection: Collection, config: Config) -> Case | None:
    """Main's new commit as a candidate against the one before. None where main must run in full whatever it touches."""
    info, newest = collection.info, case.history.runs[0]
    if is_scheduled() or info.code.dirty or _has_run_before(warehouse, info):
        return None
    if any(run.outline is None or _suite(run.outline) != _suite(collection.outline) for run in newest):
        return None
    stopped = {ref.run_id for ref in warehouse.verdicts(info.series) if ref.outcome in ("fail", "review")}
    prices = prices_digest(config.prices)
    if case.earlier_stop or any(run.info.run_id in stopped or run.info.prices != prices for run in newest):
        return None
    change = info.model_copy(update={"role": "candidate"})
    as_change = case_for(warehouse, change, collection.outline, [], case.policy, case.policy_version)
    # A run that is left out as reverted would count again once a later edit hid the revert from git.
    is_behind = case.history.lacks_newest or as_change.history.lacks_newest
    return as_change if as_change.history.runs and not is_behind else None


def _has_run_before(warehouse: Warehouse, info: RunInfo) -> bool:
    """To run main again with no new commit is to look for drift, or to add to its history. Both take live trials."""
    if (commit := info.code.commit) is None:
        return True
    if any(ref.commit and commit.startswith(ref.commit) for ref in warehouse.runs(info.series, "baseline")):
        return True
    runs = warehouse.read_runs(warehouse.runs_of_code(info.series, info.code), [])
    kept = (run for run in runs if run.outline and run.outline.playback and run.outline.playback.baseline_kept)
    return any(run.info.code.commit == commit for run in kept)


def _suite(outline: Outline) -> list[object]:
    return [scenario.model_copy(update={"trials": 0}) for scenario in outline.scenarios]
