"""What the names in a comparison stand for, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import did_you_mean, listed
from regate.warehouse.records import Role, RunRef, Series
from regate.warehouse.runs.baselines import with_shards_joined
from regate.warehouse.storage.errors import UnknownRunError
from regate.warehouse.store import StoredRun, Warehouse

MOST_SIDES = 12
MOST_SEARCHED = 20  # of a variant's newest runs, for a whole one
COLUMNS = (
    *("run_id", "scenario_id", "trial", "evaluator", "score", "status", "veto", "fingerprint", "judge"),
    *("cost_usd", "latency_ms", "input_tokens", "output_tokens"),
)
ROLES: tuple[Role, ...] = ("baseline", "candidate")


@dataclass(frozen=True)
class NamedSide:
    name: str
    runs: list[StoredRun]


def load_sides(warehouse: Warehouse, names: Sequence[str], suite: str | None = None) -> list[NamedSide]:
    """A name is a run's id or a variant, which stands for its newest whole run. `A+B` pools two as one side."""
    if not 2 <= len(names) <= MOST_SIDES:
        raise RegateError(f"Name from 2 to {MOST_SIDES} runs or variants to compare.")
    sides = [NamedSide(name, warehouse.read_runs(_named(warehouse, name, suite), COLUMNS)) for name in names]
    run_ids = [run.info.run_id for side in sides for run in side.runs]
    if twice := sorted({run_id for run_id in run_ids if run_ids.count(run_id) > 1}):
        raise RegateError(f"Run {listed(twice)} is named twice, and cannot be compared with itself.")
    for run in (run for side in sides for run in side.runs):
        if run.info.role == "judging":
            raise RegateError(
                f"Run {run.info.run_id} holds trials that were judged again. Name the run they came from."
            )
        if run.info.derived_from in run_ids:
            raise RegateError(f"Run {run.info.run_id} holds the trials of {run.info.derived_from}. Name only one.")
    if len(suites := sorted({run.info.series.suite for side in sides for run in side.runs})) > 1:
        raise RegateError(f"These runs are of different suites, {listed(suites)}, so their scores cannot be compared.")
    return sides


def _named(warehouse: Warehouse, name: str, suite: str | None) -> list[RunRef]:
    if ref := warehouse.stored_run(name):
        return with_its_shards(warehouse, ref)
    stored = [series for series in warehouse.series() if suite in (None, series.suite)]
    variants = [series for series in stored if series.variant == name]
    if len(variants) > 1:
        suites = listed(series.suite for series in variants)
        raise RegateError(f"The suites {suites} each have a variant {name}. Choose one with --suite.")
    if variants:
        return _newest_whole(warehouse, variants[0])
    if len(parts := name.split("+")) > 1 and all(parts):
        return [ref for part in parts for ref in _named(warehouse, part, suite)]
    try:
        return with_its_shards(warehouse, warehouse.find_run(name))
    except UnknownRunError as error:
        raise RegateError(f"{error}{did_you_mean(name, [series.variant for series in stored])}") from None


def _newest_whole(warehouse: Warehouse, series: Series) -> list[RunRef]:
    refs = [ref for role in ROLES for ref in islice(warehouse.runs(series, role), MOST_SEARCHED)]
    runs = warehouse.read_runs(sorted(refs, key=lambda ref: ref.started_at, reverse=True), [])
    finished = [run for run in runs if run.info.complete]
    for shards in with_shards_joined(sorted(finished, key=lambda run: run.info.filtered)):
        return [run.ref for run in shards]
    raise RegateError(f"{series} has no finished run. Name a run by its id.")


def with_its_shards(warehouse: Warehouse, ref: RunRef) -> list[RunRef]:
    [run] = warehouse.read_runs([ref], [])
    if not (run.info.shard and ref.commit):
        return [ref]
    others = warehouse.read_runs([r for r in warehouse.runs(ref.series, ref.role) if r.commit == ref.commit], [])
    whole = (shards for shards in with_shards_joined([run, *others]) if any(each is run for each in shards))
    return [each.ref for each in next(whole, [run])]
