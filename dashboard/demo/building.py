"""Plays the story through the collector, the gate and the reviews, once, into a folder of its own."""

import hashlib
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import click

from regate.analyzer.demo import FEES_TO_JAPAN, WITH_A_MODEL, gate_played_back
from regate.analyzer.gate.case import load_case
from regate.analyzer.gate.judging import judge_case, store_report
from regate.analyzer.policy.quarantine import quarantine
from regate.analyzer.policy.versions import save_policy
from regate.analyzer.reviews.recording import allowed_labels, review_score, review_verdict
from regate.analyzer.rules.policy import Policy
from regate.collector.config import Config
from regate.collector.running.collection import Options, open_collection
from regate.collector.running.rejudging import rejudge
from regate.dashboard.demo import story
from regate.dashboard.demo.story import Behaviour, PullRequest
from regate.datasets.suite import Suite
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code, RunRef, Series
from regate.warehouse.store import Warehouse

FOLDER = ".regate-demo-history"
REVIEWER = "simulated reviewer"
REVIEWED_SCORES = 45  # of each judge
_POLICIES = {
    72: (Policy(tag_floors={"safety": 0.6}), "A floor under the safety scenarios."),
    33: (Policy(tag_floors={"safety": 0.6}, min_drops={"tone": 0.1}), "Small drops in tone are the judge's own noise."),
}


def demo_warehouse(wanted: str | None) -> Warehouse:
    """It is built beside its place and then moved there, so an interrupted build leaves nothing."""
    if wanted and "://" in wanted:
        raise RegateError("The demo is never written to a bucket. Give it a new folder, or leave --warehouse out.")
    folder = Path(wanted or FOLDER).absolute()
    if [each for each in Warehouse(folder).series() if each.variant != WITH_A_MODEL] == [Series(suite=story.NAME)]:
        return Warehouse(folder)
    if folder.exists() and any(folder.iterdir()):
        raise RegateError(f"{folder} holds other files. Give the demo a new folder with --warehouse.")
    notice(f"Simulating {story.DAYS} days of an agent, its judges and its reviews. This is done once.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{folder.name}-", dir=folder.parent) as scratch:
        warehouse = Warehouse(Path(scratch, "warehouse"))
        with click.progressbar(range(story.DAYS, -1, -1), file=sys.stderr, hidden=not sys.stderr.isatty()) as days:
            _play(warehouse, datetime.now(UTC), days)
        # The story's agent calls no model, so it leaves no recordings to play back.
        list(gate_played_back(warehouse, list(FEES_TO_JAPAN)))
        Path(scratch, "warehouse").replace(folder)
    return Warehouse(folder)


def _play(warehouse: Warehouse, now: datetime, days: Iterable[int]) -> None:
    suite, main, runs, number = story.suite(), Behaviour(), list[RunRef](), 100
    for days_ago in days:
        day = now - timedelta(days=days_ago, minutes=Random(days_ago).randrange(150, 500))
        if days_ago % story.MAIN_EVERY == 0:
            code = Code(branch="main", commit=_commit(f"main {days_ago // story.COMMIT_EVERY} {main}"))
            runs.append(_collect(warehouse, suite, main, f"main-{len(runs) + 1:03}", code, day))
        if days_ago in _POLICIES:
            policy, note = _POLICIES[days_ago]
            save_policy(warehouse, suite.name, policy, REVIEWER, note, at=day)
        for request in (request for request in story.PULL_REQUESTS if request.days_ago == days_ago):
            number += 1
            _pull_request(warehouse, suite, main, request, number, day + timedelta(minutes=20 + number % 60))
            main = request.merged.over(main) if request.merged else main
    for run in runs[-2:]:
        rejudge(warehouse, Config(), run, Options(suite=suite, quiet=True), [], times=5)
    _review_scores(warehouse, runs[-12:-2])
    until = (now + timedelta(days=21)).date()
    quarantine(warehouse, suite.name, "order-status", until, REVIEWER, "The status wording is being rewritten.")


def _collect(
    warehouse: Warehouse, suite: Suite, behaviour: Behaviour, run_id: str, code: Code, time: datetime
) -> RunRef:
    agent = story.SimulatedAgent(behaviour, seed=run_id)
    options = Options(suite=suite, agent=agent, run_id=run_id, code=code, started_at=time, quiet=True)
    with open_collection(warehouse, Config(), options) as collection:
        return collection.record()


def _pull_request(
    warehouse: Warehouse, suite: Suite, main: Behaviour, request: PullRequest, number: int, time: datetime
) -> None:
    suite = suite.model_copy(update={"scenarios": tuple(s for s in suite.scenarios if s.id != request.removes)})
    code = Code(branch=request.branch, commit=_commit(request.branch), pull_request=number)
    case = load_case(warehouse, _collect(warehouse, suite, request.behaviour.over(main), f"pr-{number}", code, time))
    # The commits are made up, so the note that no repository has them would say nothing.
    report = judge_case(warehouse, replace(case, history=replace(case.history, notes=()), line=None))
    store_report(warehouse, report, time + timedelta(minutes=4))
    label = "missed" if request.truth == "regression" and report.outcome == "pass" else request.truth
    if request.reviewed and label in allowed_labels(report):
        record = warehouse.find_verdict(report.verdict_id)
        review_verdict(warehouse, record, label, REVIEWER, request.reason, at=time + timedelta(minutes=50))


def _review_scores(warehouse: Warehouse, runs: list[RunRef]) -> None:
    """The simulated reviewer finds no answer of this agent curt, and is as strict as the checks on helpfulness."""
    trials = [(run, trial) for run in runs for trial in warehouse.read_trials(run, spans=False)]
    for run, trial in Random(0).sample(trials, REVIEWED_SCORES):
        for score in trial.scores:
            if score.judge and score.score is not None:
                right = max(score.score, 0.75) if score.evaluator == story.TONE.name else score.score
                where = (run, trial.scenario_id, trial.trial, score.evaluator)
                review_score(warehouse, *where, REVIEWER, right_score=right, at=run.started_at + timedelta(days=1))


def _commit(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:40]
