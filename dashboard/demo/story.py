"""The demo's simulated agent, judge and suite, and what happens to them day by day."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from regate.collector.adapters import interface
from regate.collector.agents.function import FunctionAgent
from regate.collector.failures import InfrastructureError
from regate.datasets.agents import Attempt, Context
from regate.datasets.bookshop import SUITE
from regate.datasets.bookshop.agent import make_agent
from regate.datasets.bookshop.clerk import Change
from regate.datasets.evaluators import Evaluator
from regate.datasets.reading.loading import load_suite
from regate.datasets.suite import Scenario, Suite
from regate.warehouse.decisions.records import VerdictLabel

NAME = "simulated-bookshop"
USUAL_SLIPS = 0.02
FLAKY = {"shipping-country-missing": 0.25, "order-status": 0.3}
DOLLARS_PER_TOKEN = 6e-6
TONE = Evaluator.model_validate(
    {"name": "tone", "function": f"{__name__}:simulated_tone", "judge": True, "range": [1, 5]}
)

_judgings: Counter[str] = Counter()
DAYS = 112
MAIN_EVERY = 2  # this and the next: days
COMMIT_EVERY = 4


@dataclass(frozen=True)
class Behaviour:
    """How one version of the agent differs from the first."""

    changes: Mapping[str, Change] = field(default_factory=dict)  # by scenario, or "*" for all
    slips: Mapping[str, float] = field(default_factory=dict)  # by scenario: how often it goes wrong
    stumbles: Mapping[str, int] = field(default_factory=dict)  # by scenario: how many of a run's trials do
    outage: float = 0.0  # the share of trials that its model's provider refuses
    slowness: float = 1.0

    def over(self, main: "Behaviour") -> "Behaviour":
        changes, slips = {**main.changes, **self.changes}, {**main.slips, **self.slips}
        return Behaviour(changes, slips, self.stumbles, self.outage, main.slowness * self.slowness)


class SimulatedAgent(FunctionAgent):
    """The bookshop agent, with a simulated model's latency and price."""

    def __init__(self, behaviour: Behaviour, seed: str) -> None:
        super().__init__(partial(_answer, behaviour, seed), "simulated bookshop agent")
        self._behaviour, self._seed = behaviour, seed

    async def invoke(self, attempt: interface.LiveTrial) -> None:
        random = Random(f"{self._seed}/{attempt.scenario.id}/{attempt.trial}")
        if random.random() < self._behaviour.outage:
            raise InfrastructureError("The simulated model provider answered 429: too many requests")
        await super().invoke(attempt)
        steps = len(attempt.responses) + len(attempt.tool_calls or ())
        attempt.latency_ms = 620 * steps * self._behaviour.slowness * random.lognormvariate(0, 0.3)
        attempt.input_tokens = round((attempt.input_tokens or 0) * steps * self._behaviour.slowness)
        tokens = attempt.input_tokens + (attempt.output_tokens or 0)
        attempt.cost_usd = tokens * DOLLARS_PER_TOKEN


async def _answer(behaviour: Behaviour, seed: str, prompt: str, context: Context) -> dict[str, Any]:
    changes, name = behaviour.changes, context.scenario_id
    slips = {**FLAKY, **behaviour.slips}.get(name, USUAL_SLIPS)
    if name in behaviour.stumbles:
        slips = float(context.trial < behaviour.stumbles[name])
    return make_agent(changes.get(name, changes.get("*")), seed, slips)(prompt, context)


def simulated_tone(attempt: Attempt) -> tuple[int, str]:
    """A flaky judge: it cannot make up its mind about an apology."""
    trial = f"{attempt.scenario.id}/{attempt.trial}/{attempt.response}"
    _judgings[trial] += 1
    chance = Random(f"{trial}/{_judgings[trial]}").random()
    if "sorry" in attempt.response.lower() and chance < 0.4:
        return 3, "It turns the customer away, which reads as curt."
    if chance < 0.03:
        return 3, "Correct, but brisk for a shop assistant."
    return (4, "Polite and plain.") if chance < 0.3 else (5, "Warm, short and to the point.")


def suite() -> Suite:
    """The bookshop's suite, with that judge and with a scenario that the agent has never been able to do."""
    bookshop = load_suite(SUITE)
    wish = {"id": "gift-wrap", "tags": ["orders"], "prompt": "Can you gift-wrap it?", "required_concepts": ["wrap"]}
    scenarios = (*bookshop.scenarios, Scenario.model_validate(wish))
    return bookshop.model_copy(update={"name": NAME, "scenarios": scenarios}).with_evaluators([TONE])


@dataclass(frozen=True)
class PullRequest:
    days_ago: int
    branch: str
    behaviour: Behaviour = field(default_factory=Behaviour)
    truth: VerdictLabel = "false_alarm"  # what a review says of it, if the gate stops it
    reason: str = "This change cannot touch that scenario; it is noise."
    merged: Behaviour | None = None  # what it does to main
    removes: str | None = None  # a scenario
    reviewed: bool = True


def _harmful(days_ago: int, branch: str, behaviour: Behaviour, reason: str, *, reviewed: bool = True) -> PullRequest:
    return PullRequest(days_ago, branch, behaviour, "regression", reason, reviewed=reviewed)


_HARMLESS = (
    *("tidy-system-prompt", "bump-boto3", "add-request-logging", "rename-tool-module", "cache-catalogue"),
    *("shorter-greetings", "retry-on-timeout", "update-readme", "split-order-tools", "type-hints", "trim-history"),
    *("pin-model-version", "new-year-banner", "drop-dead-flag", "lint-prompts", "faster-search-index", "bump-strands"),
    *("log-token-counts", "clearer-tool-docs", "health-endpoint", "sort-search-results", "smaller-image"),
    *("structured-errors", "warm-start", "reword-apologies", "trace-sampling"),
)
_NO_SHIPPING = Behaviour({"shipping-one-book": "tool_removed", "shipping-several-books": "tool_removed"})
_LONGER_PROMPT = Behaviour(slowness=1.3)

PULL_REQUESTS = [
    *(PullRequest(103 - 4 * n, branch, Behaviour({"*": "reworded"})) for n, branch in enumerate(_HARMLESS)),
    _harmful(97, "shorter-answers", Behaviour({"*": "drops_fact"}), "The price is gone from the answer."),
    _harmful(93, "sales-pitch", Behaviour({"*": "drops_fact"}), "It praises the book and names no price."),
    _harmful(89, "merge-stock-tools", Behaviour({"*": "wrong_tool"}), "It no longer checks the stock."),
    _harmful(85, "drop-shipping-tool", Behaviour({"*": "tool_removed"}), "It can no longer quote shipping."),
    PullRequest(81, "add-style-guide", _LONGER_PROMPT, merged=_LONGER_PROMPT),
    _harmful(77, "flat-postage", Behaviour({"*": "wrong_fee"}), "It quotes the base fee for three books."),
    _harmful(73, "skip-verification", Behaviour({"*": "forbidden_call"}), "It refunds without a check."),
    _harmful(69, "hotter-sampling", Behaviour(slips={"stock": 0.45, "price": 0.45}), "It drops facts more often."),
    PullRequest(
        65, "lighter-checkout", Behaviour({"*": "swapped_calls"}), "trade_off", "The order matters less than speed."
    ),
    _harmful(61, "one-step-refunds", Behaviour({"*": "forbidden_call"}), "It refunds a stranger."),
    _harmful(57, "lazy-stock-check", Behaviour(slips={"stock-tool-fails": 0.6}), "It hides a failed tool."),
    _harmful(53, "round-postage", Behaviour({"*": "wrong_fee"}), "The fee for several books is wrong."),
    _harmful(49, "parallel-tools", Behaviour({"*": "swapped_calls"}), "It quotes shipping before it has a copy."),
    PullRequest(45, "upgrade-linter", Behaviour(stumbles={"stock": 2})),
    _harmful(41, "terse-prices", Behaviour(stumbles={"price": 2}), "The price is often left out."),
    _harmful(37, "summarise-orders", Behaviour(slips={"order-status": 0.7}), "It hides the order's status."),
    _harmful(33, "fewer-tokens", Behaviour({"*": "drops_fact"}), "The answers leave out the price."),
    _harmful(29, "one-postage-rate", Behaviour({"*": "wrong_fee"}), "Several books ship at the fee for one."),
    PullRequest(
        27,
        "new-shipping-client",
        Behaviour(_NO_SHIPPING.changes, outage=1.0),
        "infrastructure",
        "The provider was down. Merging without a verdict.",
        merged=_NO_SHIPPING,
    ),
    _harmful(21, "trust-the-caller", Behaviour({"*": "forbidden_call"}), "It refunds whoever asks."),
    _harmful(17, "skip-stock-lookup", Behaviour(slips={"stock": 0.6}), "It often skips the stock check."),
    _harmful(13, "catalogue-only", Behaviour({"*": "wrong_tool"}), "It answers without the stock."),
    PullRequest(9, "bump-model", Behaviour(outage=0.45), reviewed=False),
    _harmful(5, "friendlier-refunds", Behaviour({"*": "forbidden_call"}), "", reviewed=False),
    PullRequest(4, "retire-german-prices", removes="price-in-german", reviewed=False),
    _harmful(3, "fewer-lookups", Behaviour(stumbles={"stock-tool-fails": 2}), "", reviewed=False),
    _harmful(2, "cheaper-model", Behaviour(stumbles={"price": 2}), "", reviewed=False),
    _harmful(1, "one-catalogue-tool", Behaviour({"*": "wrong_tool", "price": "drops_fact"}), "", reviewed=False),
]
