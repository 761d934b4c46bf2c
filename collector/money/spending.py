"""What one run has spent on its agent and its judges, and whether its budget allows another trial."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.wire import usage_of
from regate.collector.config import CONFIG_FILE, Config, Price
from regate.collector.messages.model_calls import ModelCall
from regate.collector.money.prices import Prices
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import dollars, listed
from regate.warehouse.records import RunInfo, Score, Trial, Usage
from regate.warehouse.storage import keys

LONG_PROMPT = 32_000  # tokens; no listed rate rises below it


@dataclass
class _Account:
    known: float = 0.0
    whole: bool = True  # False once something of unknown cost is in it
    used: bool = False

    def add(self, known: float, *, whole: bool) -> float | None:
        self.known, self.whole, self.used = self.known + known, self.whole and whole, True
        return known if whole else None


@dataclass
class Spending:
    """`agent` is None where only judges run. `watched` says that its model calls are recorded as they are made."""

    config: Config
    agent: Agent | None = None
    watched: bool = True
    stopped: bool = False  # the budget has kept a trial from starting
    _agent: _Account = field(default_factory=_Account)
    _judges: _Account = field(default_factory=_Account)
    _counted: set[str | None] = field(default_factory=set)  # the models that have reported tokens
    _unpriced: set[str] = field(default_factory=set)
    _obstacle: str | None = None  # to keeping a budget

    def __post_init__(self) -> None:
        self._prices = Prices(self.config.prices)

    def resume(self, info: RunInfo, trials: Iterable[Trial]) -> None:
        """Begin with what the run's earlier part spent."""
        for trial in trials:
            if trial.cost_usd is not None or trial.usage or trial.input_tokens or trial.output_tokens:
                self._agent.add(trial.cost_usd or 0, whole=trial.cost_usd is not None)
            for score in trial.scores:
                if score.judge_cost_usd is not None or score.judge_tokens:
                    self._judges.add(score.judge_cost_usd or 0, whole=score.judge_cost_usd is not None)
        self._agent.known = max(self._agent.known, info.agent_cost_usd or 0)
        self._judges.known = max(self._judges.known, info.judge_cost_usd or 0)

    def charge(self, trial: Trial, attempt: LiveTrial, *, stored: bool = False) -> Trial:
        """The trial with its costs, which are added to the run's. Of a `stored` one, only the judging is new."""
        scores = tuple([self._charge_judge(score, attempt) for score in trial.scores])
        if calls := attempt.user_calls:  # like a judge, it is a cost of testing and none of the agent's
            known, whole = self._price(usage_of(calls), calls, "the simulated user", cut_short=trial.error is not None)
            self._judges.add(known, whole=whole)
        cost = self._charge_agent(trial, attempt) if self.agent and not stored else trial.cost_usd
        return trial.model_copy(update={"cost_usd": cost, "scores": scores})

    def allows_another(self) -> bool:
        if (budget := self.config.budget) is None:
            return True
        self.stopped = round(self._agent.known + self._fees + self._judges.known - budget, 12) >= 0
        return not (self.stopped or self._obstacle)

    def refuse_unknown(self) -> None:
        """Once the trials in flight have ended: raise if there is spending that cannot be held against the budget."""
        if self.config.budget and self._obstacle:
            raise RegateError(f"The budget of {dollars(self.config.budget)} cannot be kept: {self._obstacle}")

    def totals(self) -> dict[str, object]:
        """The fields of `RunInfo`. A sum with an unknown part is unknown."""
        judges = self._judges.known if self._judges.whole else None
        agent = self._agent.known + self._fees if self._agent.whole and (self._agent.used or not self.agent) else None
        return {
            "agent_cost_usd": agent,
            "judge_cost_usd": judges,
            "cost_usd": None if agent is None or judges is None else agent + judges,
            "unpriced_models": tuple(sorted(self._unpriced)),
            "prices": prices_digest(self.config.prices),
            "spent_budget_usd": self.config.budget if self.stopped else None,
        }

    @property
    def _fees(self) -> float:
        return (self.agent.fees_usd or 0) if self.agent else 0

    def _charge_agent(self, trial: Trial, attempt: LiveTrial) -> float | None:
        if attempt.cost_usd is not None:
            return self._agent.add(attempt.cost_usd, whole=True)
        usages = attempt.usage or attempt.traced_usage
        if not usages and (trial.input_tokens or trial.output_tokens):
            usages = (Usage(calls=1, input_tokens=trial.input_tokens, output_tokens=trial.output_tokens),)
        if attempt.unplaced_calls:
            self._obstacle = "the agent made model calls that could be placed in no trial, and so were not counted."
        elif not usages:
            if not (self.watched or self._agent.used or trial.error or attempt.trace_problem):
                self._obstacle = "the agent reports no tokens. Have it return its `usage`, or run without a budget."
            return None
        known, whole = self._price(usages, attempt.model_calls, "the agent", cut_short=trial.error is not None)
        return self._agent.add(known, whole=whole and not attempt.unplaced_calls)

    def _charge_judge(self, score: Score, attempt: LiveTrial) -> Score:
        calls, fees = attempt.judge_calls.get(score.evaluator, []), attempt.judge_fees.get(score.evaluator)
        usages = usage_of(calls) if calls else ()
        if not usages and fees is None:
            if score.judge_tokens:
                self._judges.add(0, whole=False)
            return score
        known, whole = self._price(usages, calls, f"the evaluator {score.evaluator!r}", cut_short=score.score is None)
        tokens = sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in usages)
        cost = self._judges.add(known + (fees or 0), whole=whole)
        return score.model_copy(update={"judge_cost_usd": cost, "judge_tokens": tokens or score.judge_tokens})

    def _price(
        self, usages: Sequence[Usage], calls: list[ModelCall], spender: str, *, cut_short: bool
    ) -> tuple[float, bool]:
        """What is known of the cost, and whether that is all of it."""
        if calls and any(map(_needs_each_call, usages)):
            usages = [usage for call in calls for usage in usage_of([call])]
        costs = [(usage, self._prices.of([usage])) for usage in usages if usage.calls]
        self._counted |= {usage.model for usage, cost in costs if cost is not None}
        for usage in (usage for usage, cost in costs if cost is None):
            if not self._prices.knows(usage):
                self._unpriced |= {usage.model} if usage.model else set()
                self._obstacle = _no_price(usage.model, spender)
            elif not cut_short and usage.model not in self._counted:
                self._obstacle = (
                    f"{usage.model or 'the model'} told {spender} no count of its tokens. "
                    'With OpenAI\'s chat API, stream with stream_options={"include_usage": True}.'
                )
        return sum(cost or 0.0 for _, cost in costs), all(cost is not None for _, cost in costs)


def prices_digest(prices: Mapping[str, Price]) -> str | None:
    return (
        keys.digest(*(f"{name} {prices[name].model_dump_json()}" for name in sorted(prices)))[:16] if prices else None
    )


def _needs_each_call(usage: Usage) -> bool:
    uncounted = usage.input_tokens is None or usage.output_tokens is None
    return usage.calls > 1 and (uncounted or (usage.input_tokens or 0) > LONG_PROMPT)


def _no_price(model: str | None, spender: str) -> str:
    cause = f"the price of {model}, which {spender} calls, is unknown" if model else f"{spender} names no model"
    return f"{cause}. {_how_to_price(model or '*')}"


def _how_to_price(model: str) -> str:
    return (
        f"In {CONFIG_FILE}, under [prices], set {json.dumps(model)} = {{ input = ..., output = ... }} "
        "in US dollars a million tokens."
    )


def cost_lines(info: RunInfo) -> list[str]:
    """For the summary of a run. Nothing where no cost was seen."""
    agent, judges = info.agent_cost_usd, info.judge_cost_usd
    if not (agent or judges or info.unpriced_models):
        return []
    parts = [
        f"{'unknown' if cost is None else dollars(cost)} for the {spender}"
        for spender, cost in (("agent", agent), ("judges", judges))
        if cost != 0
    ]
    total = f", {dollars(info.cost_usd)} in all" if info.cost_usd and len(parts) > 1 else ""
    lines = [f"Cost: {' and '.join(parts)}{total}."]
    if models := info.unpriced_models:
        lines.append(f"No price is known for {listed(models, 3)}. {_how_to_price(models[0])}")
    return lines
