"""Failed trials by cause, across scenarios and runs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from regate.analyzer.gate.explanation import shortened
from regate.analyzer.health.likeness import leaders, without_answer
from regate.analyzer.history.set_aside import MainHistory
from regate.datasets.support.memory import no_garbage_collection
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import Record, Role, RunRef, Series
from regate.warehouse.runs.columns import MISSING, Bools, Labels, labels, numbers
from regate.warehouse.runs.pass_marks import pass_mark
from regate.warehouse.store import Warehouse

Kind = Literal["crash", "tool_error", "step", "check", "judge", "unknown"]
Tools = tuple[str, ...]
Calls = tuple[tuple[str, str | None], ...]  # each tool and its error

LAST_RUNS = 30
MOST_EXAMPLES = 3
MOST_WORDINGS = 10
_OF_TRIALS = ["scenario_id", "trial", "score", "veto", "error", "tool_calls", "tools"]
# Ids and long numbers. A short one may be a status code, which tells two errors apart.
_PARTICULARS = re.compile(r"(?<![\w-])(?!\d{3}\b)(?=[\w-]*\d)[\w-]+(?:\.\d+)?")
_SHARE = re.compile(r"(?<=shares )\d+%")
_ASSERTION = re.compile(r"The assertion “.*?” does not hold\.", re.DOTALL)
# A test's message is no prose: two that differ in one word, or only in their order, are different failures.
_CODE = re.compile(r"^\w+(Error|Exception)\b|[{}]|[=!]=")
_TERMS = re.compile(r"(?<=\. )(?:Missing|Found): .*", re.DOTALL)


class FailedTrial(Record):
    run_id: str
    scenario_id: str
    trial: int
    text: str


class CommonCause(Record):
    kind: Kind
    source: str  # the evaluator or the tool
    text: str  # its commonest wording
    trials: int
    scenarios: list[str]  # the most affected first
    first_run: str  # among those that were read
    first_seen: datetime
    by_run: list[int]  # trials, oldest run first
    wordings: dict[str, int]  # the commonest of those that were grouped, so that a reader can check
    distinct_wordings: int
    examples: list[FailedTrial]  # the newest, of different scenarios

    @property
    def other_wordings(self) -> str:
        return f" (and {counted(self.distinct_wordings - 1, 'like wording')})" if self.distinct_wordings > 1 else ""


class FailuresByCause(Record):
    runs: list[str]  # oldest first
    failed_trials: int
    causes: list[CommonCause]  # the commonest first. One trial may have several

    @property
    def summary(self) -> str:
        runs = counted(len(self.runs), "run")
        if not self.failed_trials:
            return f"No trial failed in {runs}."
        known = sum(cause.kind != "unknown" for cause in self.causes)
        causes = counted(known, "cause") if known else "no reason recorded"
        return f"{counted(self.failed_trials, 'failed trial')} in {runs}, with {causes}."


class _Failed(NamedTuple):
    """The fields of a `Score` that tell why it failed. Whole trials of thirty runs would take seconds to build."""

    evaluator: str
    status: str | None
    judge: str | None
    cause: str | None
    summary: str | None
    reason: str | None


class _Trial(NamedTuple):
    scenario_id: str
    trial: int
    error: str | None
    calls: Calls | None  # None if they were not recorded
    failed: list[_Failed]


class _Sighting(NamedTuple):
    kind: Kind
    source: str
    key: str  # equal for the same cause
    text: str
    run: int
    trial: _Trial


@dataclass
class _Passing:
    """A scenario's passing trials: how many took each path, and how many met each tool error."""

    paths: Counter[Tools] = field(default_factory=Counter)
    errors: Counter[tuple[str, str | None]] = field(default_factory=Counter)


@no_garbage_collection()
def load_failures(history: MainHistory, series: Series, role: Role, last: int = LAST_RUNS) -> FailuresByCause:
    if role == "baseline":
        main = history.run_timeline(series, role)
        refs = main.refs(main.points[:last]) if main else []
    else:
        refs = [run.ref for run in history.runs(series, role, limit=last).items]
    refs = sorted(refs, key=lambda ref: ref.started_at)
    failed, passed = _read(history.warehouse, refs)
    sightings = [
        _Sighting(kind, source, key, text, run, trial)
        for run, trial in failed
        for kind, source, key, text in _causes(trial, passed[trial.scenario_id])
    ]
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for sighting in sightings:
        if sighting.kind == "judge":
            reasons[sighting.source][sighting.key] += 1
    alike = {source: leaders(counts) for source, counts in reasons.items()}
    groups = defaultdict(list)
    for each in sightings:
        groups[each.kind, each.source, alike[each.source][each.key] if each.kind == "judge" else each.key].append(each)
    causes = sorted((_summed(group, refs) for group in groups.values()), key=lambda cause: -cause.trials)
    return FailuresByCause(runs=[ref.run_id for ref in refs], failed_trials=len(failed), causes=causes)


def _read(warehouse: Warehouse, refs: Sequence[RunRef]) -> tuple[list[tuple[int, _Trial]], dict[str, _Passing]]:
    """The failed trials, and how the others went. Only the text of scenarios that ever failed is read."""
    failing = set()
    for run in warehouse.read_runs(refs, ["scenario_id", "score", "veto", "judge"], dictionary=True):
        scenario = labels(run.scores, "scenario_id")
        failing |= {scenario.names[code] for code in scenario.codes[_failed_rows(run.scores)]}
    failed = []
    ways: Counter[tuple[str, Calls]] = Counter()
    for place, ref in enumerate(refs if failing else []):
        [run] = warehouse.read_runs([ref], [*_OF_TRIALS, *_Failed._fields], failing)
        trials = list(_trials(run.scores))
        failed += [(place, trial) for trial in trials if trial.failed]
        ways.update((each.scenario_id, each.calls) for each in trials if each.calls is not None and not each.failed)
    passed: dict[str, _Passing] = defaultdict(_Passing)
    for (scenario_id, calls), count in ways.items():
        passed[scenario_id].paths[_tools(calls)] += count
        passed[scenario_id].errors.update(dict.fromkeys(calls, count))
    return failed, passed


def _failed_rows(scores: pa.Table) -> Bools:
    marks = np.where(labels(scores, "judge").codes != MISSING, pass_mark(judged=True), pass_mark(judged=False))
    return np.asarray((numbers(scores, "score") < marks) | (numbers(scores, "veto") == 1))


def _trials(scores: pa.Table) -> Iterator[_Trial]:
    """Those with a score or a veto, in the order of their rows."""
    scenario, number, mask = labels(scores, "scenario_id"), numbers(scores, "trial").astype(int), _failed_rows(scores)
    _, first, trial_of, _ = np.unique_all(number * len(scenario.names) + scenario.codes)

    def of_each(column: Labels) -> list[str | None]:
        """An import may give a trial's value on one of its rows only."""
        rows, codes = np.flatnonzero(~column.among("") & (column.codes != MISSING))[::-1], np.full(len(first), MISSING)
        codes[trial_of[rows]] = column.codes[rows]
        names = [*column.names, None]
        return [names[code] for code in codes.tolist()]

    failed = defaultdict(list)
    rows = zip(*scores.select(_Failed._fields).filter(mask).to_pydict().values(), strict=True)
    for trial, row in zip(trial_of[mask].tolist(), rows, strict=True):
        failed[trial].append(_Failed._make(row))
    names, errors, calls = (of_each(labels(scores, name)) for name in ("scenario_id", "error", "tool_calls"))
    tools: dict[int, list[str]] = {}
    bare = np.array([each is None for each in calls])[trial_of] & scores["tools"].is_valid().to_numpy()
    for trial, listing in zip(trial_of[bare].tolist(), scores["tools"].filter(bare).to_pylist(), strict=True):
        tools.setdefault(trial, listing)
    parsed = {text: tuple((c["name"], c.get("error")) for c in json.loads(text)) for text in set(calls) if text}
    judged = np.unique(trial_of[mask | ~np.isnan(numbers(scores, "score"))])
    for trial in judged[first[judged].argsort()].tolist():
        made = tuple((tool, None) for tool in tools[trial]) if trial in tools else parsed.get(calls[trial] or "")
        yield _Trial(names[trial] or "", int(number[first[trial]]), errors[trial], made, failed.get(trial, []))


def _tools(calls: Calls) -> Tools:
    return tuple([tool for tool, _ in calls])


def _causes(trial: _Trial, passed: _Passing) -> Iterator[tuple[Kind, str, str, str]]:
    for tool, said in trial.calls or ():
        # An error that every passing trial meets too is staged, as by a fixture.
        if said and (error := shortened(said)) and not 0 < passed.paths.total() == passed.errors[tool, said]:
            yield "tool_error", tool, _PARTICULARS.sub("#", error), error
    if crashed := [score for score in trial.failed if score.status == "agent_failed"]:
        error = shortened(trial.error or crashed[0].reason) or "The agent failed."
        yield "crash", "agent", _PARTICULARS.sub("#", error), error
        return  # it fails every evaluator, and cuts the calls short
    is_named = any(score.cause in ("tool", "order") for score in trial.failed)
    if not is_named and (step := _changed_step(trial, passed.paths)):
        yield "step", "tools", step, step
    for score in trial.failed:
        if failed := _failed_expectations(score):
            yield from (("check", score.evaluator, _SHARE.sub("#", text), shortened(text) or "") for text in failed)
        else:
            reason = (score.reason or "").removeprefix(score.summary or "").strip()
            if not (text := shortened(reason or score.summary)):
                yield "unknown", score.evaluator, "", "No reason was recorded."
            elif not score.judge and _CODE.search(text):
                yield "check", score.evaluator, _PARTICULARS.sub("#", shortened(without_answer(reason)) or text), text
            else:
                yield "judge", score.evaluator, text, text


def _failed_expectations(score: _Failed) -> list[str]:
    """In regate's own words. A summary leaves out the values that differ from trial to trial."""
    if score.judge or not score.summary:
        return _ASSERTION.findall(score.summary or "")
    return _TERMS.findall(score.reason or "") or [score.summary]


def _changed_step(trial: _Trial, good_paths: Counter[Tools]) -> str | None:
    """Against the nearest way in which the scenario passes."""
    if trial.calls is None or not good_paths or _tools(trial.calls) in good_paths:
        return None
    made = Counter(_tools(trial.calls))
    usual = min(map(Counter, dict(good_paths.most_common())), key=lambda path: ((path - made) + (made - path)).total())
    missing, extra = listed(sorted(usual - made)), listed(sorted(made - usual))
    if missing and extra:
        return f"Calls {extra} in place of {missing}."
    if missing or extra:
        return f"Leaves out a call of {missing}." if missing else f"Makes an extra call of {extra}."
    return f"Calls {listed(sorted(made))} in another order."


def _summed(group: list[_Sighting], refs: Sequence[RunRef]) -> CommonCause:
    once = list({(each.run, each.trial.scenario_id, each.trial.trial): each for each in group}.values())
    wordings, by_run = Counter(each.text for each in once), Counter(each.run for each in once)
    scenarios = [name for name, _ in Counter(each.trial.scenario_id for each in once).most_common()]
    newest = {each.trial.scenario_id: each for each in once}
    return CommonCause(
        kind=once[0].kind,
        source=once[0].source,
        text=min(wordings, key=lambda text: (-wordings[text], len(text))),
        trials=len(once),
        scenarios=scenarios,
        first_run=refs[once[0].run].run_id,
        first_seen=refs[once[0].run].started_at,
        by_run=[by_run[place] for place in range(len(refs))],
        wordings=dict(wordings.most_common(MOST_WORDINGS)),
        distinct_wordings=len(wordings),
        examples=[
            FailedTrial(run_id=refs[each.run].run_id, scenario_id=name, trial=each.trial.trial, text=each.text)
            for name in scenarios[:MOST_EXAMPLES]
            for each in [newest[name]]
        ],
    )
