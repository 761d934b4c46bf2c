"""What each judge said of each recent trial, every time that it was asked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.analyzer.history.tables import joined
from regate.analyzer.reviews.recording import latest_score_reviews
from regate.datasets.evaluators import EXACT_CHECKS
from regate.warehouse.decisions.records import ScoreReview
from regate.warehouse.records import RunInfo, Series
from regate.warehouse.runs.columns import MISSING, Bools, Floats, Ints, Labels, labels, numbers
from regate.warehouse.runs.pass_marks import pass_mark
from regate.warehouse.store import StoredRun, Warehouse

USUAL_RUNS = 30
MOST_REVIEWED_RUNS = 60  # older runs that are read for the sake of their reviews
COLUMNS = ("scenario_id", "trial", "evaluator", "score", "status", "judge", "severity", "veto", "repeats")
NO_OPINION, FAILS, PASSES = 0, 1, 2


@dataclass(frozen=True)
class Judged:
    """One judge's scores. An item is a trial as one identity of the judge saw it, in however many runs."""

    name: str
    pass_mark: float
    runs: list[RunInfo]  # oldest first
    scenarios: list[str]
    identities: list[str]
    recent: Bools  # by run: False for one that was read only for its reviews or its judgings
    run: Ints  # this and the next eight: by item
    scenario: Ints
    trial: Ints
    identity: Ints  # MISSING where none was recorded
    score: Floats  # as first stored
    veto: Bools
    checks: Ints  # what the exact checks made of the trial: NO_OPINION, FAILS or PASSES
    peers: Ints  # and the other judges
    right_score: Floats  # NaN without a review
    item: Ints  # this and the next three: by judging
    value: Floats
    judged_in: Ints  # the run
    prompted: Bools  # it vetoed, which is the only reason that the trial was judged again

    @cached_property
    def on_main(self) -> Bools:
        """By item. Without any run of main, every run that tested the agent."""
        roles = np.array([run.role for run in self.runs])[self.run]
        return np.asarray(next(filter(np.any, (roles == "baseline", roles == "candidate", roles == "judging"))))

    @cached_property
    def current(self) -> Bools:
        """By item: it was judged by the identity that main's newest run has, if that run records one."""
        newest = self.identity[np.where(self.on_main, self.run, -1).argmax()]
        return np.asarray((self.identity == newest) | (newest == MISSING))

    def identity_of(self, item: int) -> str | None:
        return None if self.identity[item] == MISSING else self.identities[self.identity[item]]


def load_judges(warehouse: Warehouse, series: Series, last: int, mark: float | None) -> tuple[list[Judged], int]:
    """Each judge of the newest `last` runs of each role, and how many score reviews there are.

    A `mark` takes the place of the judges' own pass marks.
    """
    reviews = list(latest_score_reviews(warehouse.score_reviews(series)).values())[::-1]
    runs, recent = _read(warehouse, series, last, reviews)
    if not runs:
        return [], len(reviews)
    rows = _Rows(runs, reviews, mark)
    judges = rows.judges()
    is_judge = rows.evaluator.among(*judges)
    failed_checks, checks = (rows.per_trial(~is_judge & chosen) for chosen in (rows.score < 1, True))
    passes = rows.score >= rows.pass_marks[rows.evaluator.codes]
    own = is_judge & (rows.run == rows.origin)
    votes = rows.per_trial(own & passes) - rows.per_trial(own & ~passes) - np.where(passes, 1, -1) * own
    by_checks = np.select([checks == 0, failed_checks > 0], [NO_OPINION, FAILS], PASSES)
    by_peers = np.select([votes == 0, votes < 0], [NO_OPINION, FAILS], PASSES)
    in_window = np.array([run.info.run_id in recent for run in runs])
    return [rows.of_judge(name, by_checks, by_peers, in_window) for name in judges], len(reviews)


def _read(
    warehouse: Warehouse, series: Series, last: int, reviews: Sequence[ScoreReview]
) -> tuple[list[StoredRun], set[str]]:
    refs = [ref for role in ("baseline", "candidate", "judging") for ref in islice(warehouse.runs(series, role), last)]
    runs = warehouse.read_runs(refs, COLUMNS, dictionary=True)
    recent = {ref.run_id for ref in refs}
    judged_again = [run.info.derived_from for run in runs if run.info.role == "judging" and run.info.derived_from]
    reviewed = list(dict.fromkeys(review.run_id for review in reviews if review.run_id not in recent))
    older = [name for name in {*judged_again, *reviewed[:MOST_REVIEWED_RUNS]} - recent if warehouse.has_run(name)]
    runs += warehouse.read_runs(map(warehouse.find_run, older), COLUMNS, dictionary=True)
    resumed = {run.info.derived_from for run in runs if run.info.role != "judging"}
    kept = [run for run in runs if run.info.run_id not in resumed]
    return sorted(kept, key=lambda run: (run.info.started_at, run.info.run_id)), recent


class _Rows:
    """The scored rows of some runs."""

    def __init__(self, runs: list[StoredRun], reviews: Iterable[ScoreReview], mark: float | None) -> None:
        self.infos = [run.info for run in runs]
        table = joined((run.scores for run in runs), COLUMNS)
        run = np.repeat(np.arange(len(runs)), [each.scores.num_rows for each in runs])
        score = numbers(table, "score")
        kept = ~np.isnan(score) & ~labels(table, "status").among("agent_failed", "unscored", "not_applicable")
        self.run, self.score = run[kept], score[kept]
        self.scenario, self.evaluator, self.identity = (
            Labels(column.names, column.codes[kept])
            for column in (labels(table, name) for name in ("scenario_id", "evaluator", "judge"))
        )
        named = np.bincount(self.evaluator.codes, self.identity.codes != MISSING, len(self.evaluator.names))
        self.pass_marks = np.array([pass_mark(judged=bool(each)) if mark is None else mark for each in named])
        self.trial, self.veto = numbers(table, "trial")[kept].astype(np.intp), numbers(table, "veto")[kept] == 1
        collected = np.array([info.source == "collector" and info.role != "judging" for info in self.infos])
        self.guarding = labels(table, "severity").among("critical")[kept] & collected[self.run]
        self._places = {info.run_id: place for place, info in enumerate(self.infos)}
        origins = [info.derived_from if info.role == "judging" else None for info in self.infos]
        self.origin = np.array([self._places.get(name or "", place) for place, name in enumerate(origins)])[self.run]
        self._trials = int(self.trial.max(initial=0)) + 1
        self.trial_key = np.unique(self._key(self.origin, self.scenario.codes, self.trial), return_inverse=True)[1]
        repeats = table["repeats"].combine_chunks()
        counts = np.nan_to_num(numbers(pa.table({"n": pc.list_value_length(repeats)}), "n")).astype(np.intp)
        self.counts, self.starts = counts[kept], (counts.cumsum() - counts)[kept]
        self.repeats = numbers(pa.table({"value": repeats.flatten()}), "value")
        self.right_score = self._right_scores(reviews)

    def per_trial(self, chosen: Bools) -> Ints:
        """For each row, how many rows of its trial are chosen."""
        return np.bincount(self.trial_key, chosen).astype(np.intp)[self.trial_key]

    def judges(self) -> list[str]:
        """An import need not say which are judges. Then they are those with graded scores, or else all."""
        imported = np.array([info.source != "collector" for info in self.infos])[self.run]
        unknown = imported & ~self.evaluator.among(*EXACT_CHECKS)
        signs = [(self.identity.codes != MISSING) | (self.counts > 1), unknown & (self.score % 1 > 0), unknown]
        chosen = next(filter(np.any, signs), unknown) | ~np.isnan(self.right_score)
        return sorted(self.evaluator.names[code] for code in np.unique(self.evaluator.codes[chosen]))

    def of_judge(self, name: str, checks: Ints, peers: Ints, recent: Bools) -> Judged:
        rows = np.flatnonzero(self.evaluator.among(name))
        keys = self.trial_key[rows] * (len(self.identity.names) + 1) + self.identity.codes[rows] + 1
        _, firsts, item = np.unique(keys, return_index=True, return_inverse=True)
        first, times = rows[firsts], np.maximum(self.counts[rows], 1)
        right = np.full(len(first), np.nan)
        reviewed = ~np.isnan(self.right_score[rows])
        right[item[reviewed]] = self.right_score[rows][reviewed]
        row = rows.repeat(times)
        turn = np.arange(len(row)) - (times.cumsum() - times).repeat(times)
        value, repeated = self.score[row], self.counts[row] > 0
        value[repeated] = self.repeats[(self.starts[row] + turn)[repeated]]
        return Judged(
            name=name,
            pass_mark=float(self.pass_marks[self.evaluator.names.index(name)]),
            runs=self.infos,
            scenarios=self.scenario.names,
            identities=self.identity.names,
            recent=recent,
            run=self.run[first],
            scenario=self.scenario.codes[first],
            trial=self.trial[first],
            identity=self.identity.codes[first],
            score=self.score[first],
            veto=self.veto[first],
            checks=checks[first],
            peers=peers[first],
            right_score=right,
            item=item.repeat(times),
            value=value,
            judged_in=self.run[row],
            prompted=self.guarding[row] & repeated & (turn == 0),
        )

    def _key(self, run: Ints, scenario: Ints, trial: Ints) -> Ints:
        return (run * len(self.scenario.names) + scenario) * self._trials + trial

    def _right_scores(self, reviews: Iterable[ScoreReview]) -> Floats:
        scenarios, evaluators = ({name: i for i, name in enumerate(c.names)} for c in (self.scenario, self.evaluator))
        known = [
            (self._places[r.run_id], scenarios[r.scenario_id], r.trial, evaluators[r.evaluator], r.right_score)
            for r in reviews
            if r.run_id in self._places and r.scenario_id in scenarios and r.evaluator in evaluators
        ]
        if not known:
            return np.full(len(self.score), np.nan)
        run, scenario, trial, evaluator, right = map(np.array, zip(*known, strict=True))
        wanted = self._key(run, scenario, trial) * len(evaluators) + evaluator
        keys = self._key(self.run, self.scenario.codes, self.trial) * len(evaluators) + self.evaluator.codes
        order = wanted.argsort()
        nearest = order[wanted.searchsorted(keys, sorter=order).clip(max=len(order) - 1)]
        return np.where(wanted[nearest] == keys, right[nearest], np.nan)
