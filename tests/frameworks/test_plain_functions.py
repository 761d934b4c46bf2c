"""A tool set or fixtures that a function without a framework would ignore."""

from pathlib import Path

import pytest

from tests.collector.project import nothing_stored, run_source, trials, write_suite

REFUND = "def refund():\n    open('refunded', 'w').close()\n    return 'real'\n"


@pytest.mark.parametrize(
    ("pins", "agent"),
    [
        ({"fixtures": {"refund": "fixed"}}, "def agent(prompt): return refund()"),
        ({"tools": ["stock"]}, "def agent(prompt): return refund()"),
        ({"fixtures": {"refund": "fixed"}}, "def agent(prompt, context): return context.session_id + refund()"),
        ({"tools": []}, "def agent(context): return lambda prompt: context.session_id + refund()"),
    ],
)
def test_pins_that_nothing_would_apply_stop_the_run_before_a_real_tool(pins, agent):
    write_suite({"id": "a", "prompt": "hi", "context": pins, "required_concepts": ["real"]})
    assert "cannot be applied" in " ".join(run_source(REFUND + agent, exit_code=2).output.split())
    assert not Path("refunded").exists()
    assert nothing_stored()


@pytest.mark.parametrize(
    "agent",
    [
        "def use(given): return given.call_tool(refund)\ndef agent(prompt, context): return use(context)",
        "def agent(prompt, context):\n    from later import use\n    return use(context, refund)",
        "def agent(context):\n    fixed = context.fixtures[0].result\n    return lambda prompt: fixed",
    ],
)
def test_a_function_may_leave_the_pins_to_other_code(agent):
    Path("later.py").write_text("def use(given, tool): return given.call_tool(tool)")
    write_suite({"id": "a", "prompt": "hi", "context": {"fixtures": {"refund": "x"}}, "required_concepts": ["x"]})
    run_source(REFUND + agent, "--trials", 2)
    assert [trial.response for trial in trials()] == ["x", "x"]


@pytest.mark.parametrize(("others", "exit_code"), [("", 2), ("def refunds(): pass\nTOOLS = [refunds]", 0)])
def test_a_misspelt_fixture_stops_a_function_that_applies_its_own(others, exit_code):
    write_suite({"id": "a", "prompt": "hi", "context": {"fixtures": {"refunds": "x"}}, "required_concepts": ["real"]})
    agent = "\ndef agent(prompt, context): return context.call_tool(refund) + str(TOOLS)"
    result = run_source(f"{REFUND}TOOLS = []\n{others}{agent}", exit_code=exit_code)
    assert ("fixture for refunds" in result.output) == (not Path("refunded").exists()) == bool(exit_code)
