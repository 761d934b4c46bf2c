"""The gate's answer. Reports and the dashboard present it and compute nothing of their own."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from regate.analyzer.rules.policy import Metric
from regate.datasets.support.wording import dollars
from regate.warehouse.decisions.records import Outcome
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Record

METHOD_VERSION = 2  # raised whenever the same scores and policy may get another verdict
Rule = Literal["veto", "floor", "regression", "coverage", "baseline", "weakened", "metric", "crash", "suspect"]
PRECEDENCE: tuple[Outcome, ...] = ("fail", "unscored", "review", "pass")


@dataclass(frozen=True)
class Finding:
    """One reason not to pass. Its message holds ids, names and numbers, never a prompt or a response."""

    rule: Rule
    outcome: Outcome
    message: str
    subjects: tuple[Subject, ...]  # an approval must cover each
    scenarios: tuple[str, ...] = ()


class Interval(Record):
    estimate: float
    low: float
    high: float


class EvaluatorChange(Record):
    evaluator: str
    scored: int  # the candidate's trials that are evidence
    planned: int  # these, the lost ones, and those that never ran
    lost: int = 0  # ran and gave no score, even if another trial made up for it
    outages: int = 0  # those of the lost that an outside service took
    mean: float | None  # over all the candidate's scenarios
    main: float | None = None  # this and the rest: over the scenarios that both sides have
    candidate: float | None = None
    change: Interval | None = None
    detectable: float | None = None  # the drop in this mean that four in five such runs would catch
    main_reliability: float | None = None  # pass^k: the chance that a scenario passes k trials out of k
    candidate_reliability: float | None = None
    reliability_measured: bool = False  # each scenario had k trials, so that none took main's chance for the rest


class ScenarioChange(Record):
    """A scenario on the evaluator where it looks worst."""

    scenario_id: str
    evaluator: str
    main: float | None
    main_trials: int
    candidate: float
    candidate_trials: int
    change: Interval | None = None


class LossesAndGains(Record):
    """What a change that is stopped for some scenarios did to all of them."""

    lost: list[ScenarioChange]  # clearly; the largest move first
    gained: list[ScenarioChange]
    unsettled: list[str]  # these seem to have moved, on too few trials to be sure
    next_trials: dict[str, int]  # that would complete the account


class MetricChange(Record):
    """Cost, latency, tokens or the number of tool calls, as a ratio of the candidate to main."""

    metric: Metric
    main: float
    candidate: float
    ratio: Interval

    def amount(self, value: float) -> str:
        return dollars(value) if self.metric == "cost_usd" else f"{value:,.1f}"


class Verdict(Record):
    outcome: Outcome
    reasons: list[str]  # in plain words, the deciding one first
    regressed: list[str]  # scenario ids, likeliest first
    next_trials: dict[str, int]  # further trials worth running; empty when more would not help
    findings: list[Finding] = []
    notes: list[str] = []  # worth knowing, but no part of the outcome
    p_value: float | None = None  # the share of runs of unchanged code that look at least this bad
    evaluators: list[EvaluatorChange] = []
    scenarios: list[ScenarioChange] = []  # the regressed; or else the lowest under a floor, or the largest drops
    metrics: list[MetricChange] = []  # those that the policy limits
    rises: list[MetricChange] = []  # the clear ones among the others
    reliability_k: int | None = None
    new_scenarios: list[str] = []
    new_scores: list[ScenarioChange] = []  # of the new scenarios, the lowest first
    account: LossesAndGains | None = None
    method_version: int = 1  # that of the verdicts which do not record one

    def assert_passed(self) -> None:
        """For a test. Any other outcome fails it with the reasons, `unscored` too."""
        __tracebackhide__ = True  # so that pytest shows the caller
        if self.outcome != "pass":
            raise AssertionError("\n".join([f"The verdict is {self.outcome}.", *self.reasons]))


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    return min((finding.outcome for finding in findings), key=PRECEDENCE.index, default="pass")
