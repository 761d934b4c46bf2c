"""The first step: weigh the tables. What comes out is small, and any thresholds can then be applied to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from regate.analyzer.rules.coverage import Coverage, blind_spots, coverage_findings, measure_coverage
from regate.analyzer.rules.crashes import crash_findings, crashed_runs
from regate.analyzer.rules.floors import Means, measure_means, tagged_scenarios
from regate.analyzer.rules.metrics import measure_metrics, unrecorded_metrics
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.rows import SEVERITY_RANKS, Coded, LastCoding, Rows, code_tables
from regate.analyzer.rules.suite_changes import compare_suites, weakening_findings
from regate.analyzer.rules.untouched import find_untouched
from regate.analyzer.rules.verdict import Finding, MetricChange
from regate.analyzer.rules.vetoes import veto_findings
from regate.analyzer.stats import evidence as statistics
from regate.analyzer.stats.scores import Scores
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import MISSING, Bools, Floats, Ints, labels, named, numbers
from regate.warehouse.runs.pass_marks import pass_mark


@dataclass(frozen=True)
class Circumstances:
    """What the gate knows beyond the two tables."""

    aliases: Mapping[str, str] = field(default_factory=dict)  # earlier scenario id -> today's
    history_since: Mapping[str, datetime] = field(default_factory=dict)  # per scenario: when a trade-off was merged
    first_on_main: bool = False  # judged on vetoes and floors alone
    rounds_done: int = 0
    suspects: Mapping[str, int] = field(default_factory=dict)  # blamed by an earlier verdict -> trials that clear it
    findings: tuple[Finding, ...] = ()  # from outside the tables: an unfinished run, a shallow clone
    untouched: frozenset[str] = frozenset()  # as playback found; each has rows that say what was planned
    last_fit: statistics.LastFit | None = field(default=None, compare=False, repr=False)
    last_coding: LastCoding | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Evidence:
    scenarios: list[str]
    evaluators: list[str]
    history_runs: list[str]
    crashed_runs: list[str]  # those of them that were left out
    context: Circumstances
    findings: list[Finding]  # those that no threshold changes
    coverage: Coverage
    covered: bool
    cell_means: Floats  # the candidate's, by [scenario, evaluator]
    means: Means
    metrics: list[MetricChange]
    in_suite: Bools  # this and the next five: by scenario
    new: Bools
    critical: Bools
    quarantined: Bools
    untouched: Bools
    spent: Ints  # trials run so far
    statistics: statistics.StatisticalEvidence


def weigh(history: pa.Table, candidate: pa.Table, policy: Policy, context: Circumstances | None = None) -> Evidence:
    """Of the policy it reads only the quarantines, `full_trials`, and which metrics have a limit."""
    context = context or Circumstances()
    coded = code_tables(history, candidate, context.aliases, context.last_coding)
    return weigh_coded(coded, history, candidate, policy, context)


def weigh_coded(
    coded: Coded, history: pa.Table, candidate: pa.Table, policy: Policy, context: Circumstances
) -> Evidence:
    changes, comparable = compare_suites(coded)
    comparable = since_trade_offs(coded, comparable, history, context.history_since)
    crashed = crashed_runs(coded, comparable)
    comparable = comparable.where(~crashed[comparable.run]) if crashed.any() else comparable
    latest = coded.history.where(coded.history.run == len(coded.history_runs) - 1)
    quarantined = _quarantined(coded, candidate, policy)
    suspects = {context.aliases.get(name, name) for name in context.suspects}
    untouched = find_untouched(coded, comparable, context.untouched - suspects)
    whole, on_main, filled = coded, to_scores(comparable, quarantined), untouched.filled_in(coded.candidate)
    coded, comparable = replace(coded, candidate=untouched.without(coded.candidate)), untouched.without(comparable)
    played = bool(untouched.scenarios.any())
    weighed = statistics.weigh(
        on_main,
        to_scores(coded.candidate, quarantined),
        *coded.shape,
        _pass_marks(whole, candidate),
        context.last_fit,
        ~untouched.scenarios if played else None,
    )

    if context.rounds_done == 1:  # however uneven its trials, nothing has had a second look
        weighed = replace(weighed, followed_up=False)

    coverage = measure_coverage(coded, comparable, quarantined, policy.full_trials)
    gaps = [] if played and not coverage.planned.any() else coverage_findings(coded, coverage)
    findings = [*veto_findings(coded, comparable), *context.findings, *gaps, *weakening_findings(coded, changes)]
    unexplained = not findings if coded.history_runs else not context.findings
    if unexplained and not weighed.compared and not (context.first_on_main or played):
        findings.append(_no_baseline(crashed))
    findings += crash_findings(filled)
    findings += [] if gaps else unrecorded_metrics(history, candidate, untouched.without(latest), policy)
    in_suite = np.asarray(changes.in_candidate.any(axis=1))
    findings += blind_spots(coded, comparable, coverage, in_suite & ~untouched.scenarios, weighed.changes.main_trials)

    cell_means = _cell_means(coded, coded.candidate)
    floored = np.where(quarantined[:, None], np.nan, _cell_means(coded, filled) if played else cell_means)
    suite = whole.candidate if len(whole.candidate) else latest
    tags = tagged_scenarios(candidate, whole.candidate, len(coded.scenarios))
    main_tags = tagged_scenarios(history, latest, len(coded.scenarios))
    return Evidence(
        scenarios=coded.scenarios,
        evaluators=coded.evaluators,
        history_runs=coded.history_runs,
        crashed_runs=named(coded.history_runs, crashed),
        context=replace(context, last_fit=None, last_coding=None),
        findings=findings,
        coverage=coverage,
        covered=not gaps,
        cell_means=cell_means,
        means=measure_means(whole, floored, tags, main_tags, latest, untouched.scenarios),
        metrics=measure_metrics(coded, comparable, history, candidate, policy, context.history_since),
        in_suite=in_suite,
        new=in_suite & (np.bincount(coded.history.scenario, minlength=len(coded.scenarios)) == 0),
        critical=coded.value_per_cell(suite, suite.severity).max(axis=1, initial=0) == SEVERITY_RANKS["critical"],
        quarantined=quarantined,
        untouched=untouched.scenarios,
        spent=coded.per_cell(whole.candidate, whole.candidate.trial >= 0).max(axis=1, initial=0).astype(np.intp),
        statistics=weighed,
    )


def _cell_means(coded: Coded, rows: Rows) -> Floats:
    scored = rows.scored()
    sums, counts = coded.per_cell(scored, scored.score), coded.per_cell(scored)
    return np.asarray(np.divide(sums, counts, out=np.full(coded.shape, np.nan), where=counts > 0))


def to_scores(rows: Rows, left_out: Bools) -> Scores:
    chosen = ~np.isnan(rows.score) & (~left_out[rows.scenario] if left_out.any() else True)
    scores = Scores(rows.run, rows.scenario, rows.evaluator, rows.score)
    return scores if chosen.all() else scores.take(chosen)


def since_trade_offs(coded: Coded, rows: Rows, history: pa.Table, since: Mapping[str, datetime]) -> Rows:
    if not since:
        return rows
    start = np.array([since[name].timestamp() * 1e6 - 1 if name in since else -np.inf for name in coded.scenarios])
    return rows.where(numbers(history, "started_at")[rows.position] >= start[rows.scenario])


def _pass_marks(coded: Coded, candidate: pa.Table) -> Floats:
    judged = coded.per_cell(coded.candidate, labels(candidate, "judge").codes != MISSING).any(axis=0)
    return np.array([pass_mark(judged=bool(each)) for each in np.ravel(judged)])


def _quarantined(coded: Coded, candidate: pa.Table, policy: Policy) -> Bools:
    """By the candidate's own date rather than the clock's, so that a verdict can be reproduced."""
    names: frozenset[str] = frozenset()
    if policy.quarantines and candidate.num_rows:
        started = datetime.fromtimestamp(float(np.nanmax(numbers(candidate, "started_at"))) / 1e6, UTC)
        names = policy.quarantined(started.date())
    return np.array([name in names for name in coded.scenarios], bool)


def _no_baseline(crashed: Bools) -> Finding:
    message = "Nothing in the candidate can be compared with main's history."
    if not len(crashed):
        message = "There is no baseline to compare with: store a run of main first (--branch main), "
        message += "or name one with --baseline RUN."
    elif crashed.all():
        message = "There is no baseline to compare with: the agent mostly crashed in every run of main."
    return Finding("baseline", "unscored", message, (Subject("baseline"),))
