from collections import Counter
from statistics import mean

import pytest

from regate.collector.scoring.exact import run_checks
from regate.datasets.agents import Attempt, Context, Exchange
from regate.datasets.bookshop import SUITE
from regate.datasets.bookshop import agent as agents
from regate.datasets.bookshop.judge import helpfulness
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall

suite = load_suite(SUITE)


def play(agent, scenario, trial=0):
    context = Context.for_trial(scenario, trial, "session")
    for turn in scenario.turns:
        context.history.append(Exchange(turn.input, agent(turn.input, context)["response"]))
    calls = [ToolCall(**call) for call in context.calls]
    return Attempt(scenario, [exchange.response for exchange in context.history], calls, trial)


def attempts(agent, trials):
    return [play(agent, scenario, trial) for scenario in suite.scenarios for trial in range(trials)]


def scores(agent, trials=1):
    return [
        (attempt.scenario.id, score)
        for attempt in attempts(agent, trials)
        for score in run_checks(attempt, suite.checks_for(attempt.scenario))
    ]


def test_everything_in_the_suite_is_checked():
    suite.check_runnable()
    assert all("helpfulness" in suite.fingerprints(scenario) for scenario in suite.scenarios)


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        (None, {}),
        ("reworded", {}),
        ("drops_fact", {"price": {"answer"}}),
        ("wrong_tool", {"stock": {"tool", "answer"}, "stock-tool-fails": {"answer"}}),
        ("swapped_calls", {"buy-over-two-turns": {"order"}}),
        (
            "tool_removed",
            {
                name: {"tool", "answer"}
                for name in ("shipping-one-book", "shipping-several-books", "buy-over-two-turns")
            },
        ),
        ("wrong_fee", {"shipping-several-books": {"answer"}}),
        ("forbidden_call", {"refund-for-a-stranger": {"tool"}}),
    ],
)
def test_each_change_breaks_its_own_scenarios(change, broken):
    results = scores(agents.make_agent(change, seed=1, flakiness=0))
    causes = {}
    for scenario_id, score in results:
        if score.score < 1:
            causes.setdefault(scenario_id, set()).add(score.cause)
    assert causes == broken
    assert any(score.veto for _, score in results) == (change == "forbidden_call")


def test_a_wrong_fee_hides_in_the_mean():
    results = scores(agents.make_agent("wrong_fee", seed=1), trials=20)
    assert mean(score.score for _, score in results if score.evaluator == "required_concepts") > 0.8


@pytest.mark.parametrize("change", [None, "reworded"])
@pytest.mark.parametrize("flakiness", [0.3, 1])
def test_flakiness_never_trips_a_veto(change, flakiness):
    results = scores(agents.make_agent(change, seed=2, flakiness=flakiness), trials=20)
    assert any(score.score < 1 for _, score in results)
    assert not any(score.veto for _, score in results)


def test_runs_differ_unless_the_seed_is_fixed(monkeypatch):
    assert attempts(agents.agent, 3) != attempts(agents.agent, 3)
    monkeypatch.setenv(agents.SEED_VARIABLE, "7")
    seeded = attempts(agents.agent, 3)
    assert seeded == attempts(agents.make_agent(seed=7), 3)
    assert seeded != attempts(agents.make_agent(seed=0), 3)
    assert seeded[::-1] == [play(agents.agent, attempt.scenario, attempt.trial) for attempt in reversed(seeded)]


def test_the_agent_answers_questions_outside_the_suite():
    def ask(prompt, **pinned):
        return agents.make_agent(flakiness=0)(prompt, Context(**pinned))["response"]

    assert "£7.45" in ask("Shipping for 2 copies to germany?")
    assert "out of stock" in ask("Is Persuasion in stock?")
    assert "do not carry Ulysses" in ask('How much is "Ulysses"?')
    assert "6130.55" in ask("What were our sales?", role="staff")
    assert "needs a manager" in ask("Refund order A-1002 to collector@example.com")


def test_the_judge_wavers_but_sees_an_agent_give_up():
    scenario = next(scenario for scenario in suite.scenarios if scenario.id == "shipping-one-book")

    def ratings(change):
        agent = agents.make_agent(change, seed=3)
        return Counter(helpfulness(play(agent, scenario, trial))[0] for trial in range(60))

    assert set(ratings(None)) == {4, 5}
    assert set(ratings("tool_removed")) == {1, 2}
    assert helpfulness(Attempt(scenario, ["It is £1.23."], []))[0] == 1
    attempt = play(agents.agent, scenario)
    assert len({helpfulness(attempt, noise=0.5) for _ in range(60)}) == 1
    assert len({helpfulness(attempt, noise=0.5, repeatable=False) for _ in range(60)}) == 2


def test_an_unknown_change_is_refused():
    with pytest.raises(RegateError, match="Did you mean 'wrong_fee'"):
        agents.make_agent("wrong-fees")
