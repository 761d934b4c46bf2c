"""Whether what a policy names exists. A floor on a misspelt evaluator would otherwise guard nothing, silently."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice

import pyarrow as pa

from regate.analyzer.history.baseline import named_history
from regate.analyzer.history.tables import joined
from regate.analyzer.policy.signatures import checked_author, checked_reason
from regate.analyzer.rules.policy import Policy, Quarantine
from regate.analyzer.rules.rows import REQUIRED_COLUMNS
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.records import Role
from regate.warehouse.runs.columns import labels, numbers
from regate.warehouse.store import Warehouse

LONGEST_QUARANTINE = timedelta(days=90)
RECENT_RUNS = 3  # of each variant and role, from which the suite's names are taken
_COLUMNS = ("scenario_id", "evaluator", "severity", "veto", "tags")


def check_policy(warehouse: Warehouse, suite: str, current: Policy, new: Policy) -> None:
    """Only what `new` adds is checked, so that an evaluator removed since does not block other changes."""
    for run_id in set(new.pinned_runs) - set(current.pinned_runs):
        _check_release(warehouse, suite, run_id)
    evaluators = {*new.floors, *new.min_drops} - {*current.floors, *current.min_drops}
    tags = new.tag_floors.keys() - current.tag_floors.keys()
    quarantines = [entry for entry in new.quarantines if entry not in current.quarantines]
    if not (evaluators or tags or quarantines):
        return
    recent = _recent_scores(warehouse, suite, "baseline", "candidate")
    if recent.num_rows:
        _check_names("evaluator", evaluators, labels(recent, "evaluator").names, suite)
        _check_names("tag", tags, recent["tags"].combine_chunks().flatten().unique().to_pylist(), suite)
        _check_names("scenario", (q.scenario_id for q in quarantines), labels(recent, "scenario_id").names, suite)
    guarded = guarded_scenarios(warehouse, suite) if quarantines else set()
    for entry in quarantines:
        _check_quarantine(entry, entry.scenario_id in guarded)


def guarded_scenarios(warehouse: Warehouse, suite: str) -> set[str]:
    """Those that are critical or trip a veto in main's recent runs."""
    main = _recent_scores(warehouse, suite, "baseline")
    guarded = labels(main, "severity").among("critical") | (numbers(main, "veto") == 1)
    scenario = labels(main, "scenario_id")
    return {scenario.names[code] for code in set(scenario.codes[guarded].tolist())}


def _recent_scores(warehouse: Warehouse, suite: str, *roles: Role) -> pa.Table:
    variants = [series for series in warehouse.series() if series.suite == suite]
    refs = [ref for series in variants for role in roles for ref in islice(warehouse.runs(series, role), RECENT_RUNS)]
    return joined((run.scores for run in warehouse.read_runs(refs, _COLUMNS, dictionary=True)), _COLUMNS)


def _check_names(kind: str, wanted: Iterable[str], known: Collection[str], suite: str) -> None:
    for name in sorted(set(wanted) - set(known)):
        raise RegateError(f"The recent runs of {suite} have no {kind} {name!r}.{did_you_mean(name, known)}")


def _check_release(warehouse: Warehouse, suite: str, run_id: str) -> None:
    run = warehouse.find_run(run_id)
    if run.series.suite != suite:
        raise RegateError(f"Run {run_id} is of the suite {run.series.suite}, so it cannot be pinned for {suite}.")
    if run.role == "production":
        raise RegateError(f"Run {run_id} holds production's scores, which cannot be pinned.")
    if run.role == "judging":
        raise RegateError(f"Run {run_id} holds only judgings. Pin the run that it was made from.")
    if problem := named_history(warehouse, [run_id], (*REQUIRED_COLUMNS, "status")).problem:
        raise RegateError(problem)


def _check_quarantine(entry: Quarantine, guarded: bool) -> None:
    checked_author(entry.author)
    checked_reason(entry.reason)
    if guarded:
        raise RegateError(f"{entry.scenario_id} is critical or trips a veto on main, and no quarantine lifts a veto.")
    if entry.until > (latest := datetime.now(UTC).date() + LONGEST_QUARANTINE):
        days = LONGEST_QUARANTINE.days
        raise RegateError(f"A quarantine lasts at most {days} days, so that of {entry.scenario_id} ends by {latest}.")
