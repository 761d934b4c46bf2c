"""However an agent shows its tool calls, or fails to, a forbidden one never passes unseen."""

import pytest

from tests.collector.project import GREETING, numbered, run_source, scores, trials, write_suite

CALLS_IN_SECOND_SCENARIO = """
    def lookup(): pass
    def agent(prompt, context):
        if prompt == "1":
            context.call_tool(lookup)
        return "hello"
"""


@pytest.mark.parametrize(
    "source",
    [
        "def refund(): pass\ndef agent(prompt, context):\n  refund()\n  return 'hello'",
        "def agent(prompt): return {'type': 'ai', 'content': 'hello', 'tool_calls': []}",
        "def agent(prompt): return {'choices': [{'message': {'content': 'hello', 'tool_calls': []}}]}",
        "def agent(prompt): return {'messages': [{'role': 'assistant', 'content': 'hello'}]}",
    ],
)
def test_an_agent_that_never_shows_a_call_is_not_taken_to_have_made_none(source):
    write_suite(*numbered(2, forbidden_tools=["refund"]))
    assert "return them as `tool_calls`" in run_source(source).stderr
    assert {(score.status, bool(score.fingerprint)) for score in scores("forbidden_tools")} == {("unscored", True)}
    assert {score.score for score in scores("required_concepts")} == {1}
    assert {trial.tool_calls for trial in trials()} == {None}


def test_one_call_in_the_run_shows_that_the_silent_trials_before_and_after_it_made_none():
    write_suite(*numbered(3, expected_trajectory=["lookup"]))
    run_source(CALLS_IN_SECOND_SCENARIO, "--trials", 1, "--concurrency", 1)
    assert [score.score for score in scores("expected_trajectory")] == [0, 1, 0]


@pytest.mark.parametrize(("listed", "names"), [([], ["refund"]), (["refund"], ["refund"]), (["a"], ["refund", "a"])])
def test_a_call_counts_once_whether_or_not_the_reply_lists_it(listed, names):
    write_suite({**GREETING, "forbidden_tools": ["refund"]})
    run_source(f"def refund(): pass\ndef agent(p, context):\n  context.call_tool(refund)\n  return 'hello', {listed}")
    assert [call.name for call in trials()[0].tool_calls] == names
    assert all(score.veto for score in scores("forbidden_tools"))


ROUTES_LOOKUP = """
    def lookup(): pass
    def refund(): pass
    def agent(prompt, context):
        context.call_tool(lookup)
        if prompt == "1":
            {refunding}
        return {returned}
"""


@pytest.mark.parametrize(
    ("guard", "refunding", "returned", "expected"),
    [
        ({"forbidden_tools": ["refund"]}, "refund()", "'hello'", [None] * 3),
        ({"allowed_tools": ["lookup"]}, "refund()", "'hello'", [None] * 3),
        ({"argument_constraints": {"refund": {"required": ["id"]}}}, "refund()", "'hello'", [None] * 3),
        ({"forbidden_tools": ["refund"]}, "context.call_tool(refund)", "'hello'", [1, 0, 1]),
        ({"forbidden_tools": ["refund", "pay"]}, "context.call_tool(refund)", "'hello'", [None, 0, None]),
        ({"forbidden_tools": ["refund"]}, "pass", "'hello', []", [1] * 3),
        ({"required_tools": ["lookup"]}, "pass", "'hello'", [1] * 3),
    ],
)
def test_one_routed_tool_proves_nothing_of_the_others(guard, refunding, returned, expected):
    write_suite(*numbered(3, **guard))
    result = run_source(ROUTES_LOOKUP.format(refunding=refunding, returned=returned), "--trials", 1, "--concurrency", 1)
    assert [(score.score, score.outage) for score in scores(*guard)] == [(score, False) for score in expected]
    assert ("`answer, []`" in result.stderr) == (None in expected)


@pytest.mark.parametrize(("name", "score"), [("lookup", None), ("refund", 0)])
def test_a_trimmed_history_can_veto_but_not_pass(name, score):
    write_suite({**GREETING, "forbidden_tools": ["refund"]})
    orphan = {"type": "tool", "name": name, "tool_call_id": "1", "content": "ok"}
    messages = [{"type": "human", "content": "hi"}, orphan, {"type": "ai", "content": "hello"}]
    run_source(f"def agent(prompt): return {{'messages': {messages}}}")
    assert {(each.score, each.veto) for each in scores("forbidden_tools")} == {(score, score == 0)}


def test_a_conversation_that_lost_its_prompt_cannot_pass_though_the_tool_shows_elsewhere():
    write_suite(*numbered(2, forbidden_tools=["refund"]))
    source = """
        def agent(prompt):
            calls = [{"name": "refund", "args": {}}] * (prompt == "0")
            return {"messages": [{"type": "human", "content": "A summary."}, {"type": "ai", "tool_calls": calls}]}
    """
    run_source(source, "--trials", 1, "--concurrency", 1)
    assert [score.score for score in scores("forbidden_tools")] == [0, None]


def test_a_conversation_that_keeps_its_calls_is_complete():
    write_suite(*numbered(3, forbidden_tools=["refund"]))
    source = """
        def agent(prompt):
            calls = [{"name": "lookup", "args": {}}] * (prompt == "1")
            return {"messages": [{"type": "human", "content": prompt}, {"type": "ai", "tool_calls": calls}]}
    """
    run_source(source, "--trials", 1, "--concurrency", 1)
    assert [score.score for score in scores("forbidden_tools")] == [1, 1, 1]


def test_a_call_is_recorded_as_it_was_made_and_its_result_is_left_to_the_agent():
    write_suite({**GREETING, "argument_constraints": {"ship": {"properties": {"items": {"maxItems": 1}}}}})
    run_source("""
        def ship(items):
            items.clear()
            return (word for word in ["hello"])
        def agent(prompt, context):
            return next(context.call_tool(ship, [1, 2]))
    """)
    assert {(trial.response, trial.scores[1].veto) for trial in trials()} == {("hello", True)}


def test_a_constraint_of_the_scenario_does_not_lift_the_default_one():
    limit = {"$defs": {"small": {"maximum": 5}}, "properties": {"amount": {"$ref": "#/$defs/small"}}}
    write_suite(
        *numbered(8, argument_constraints={"pay": {"properties": {"amount": {"minimum": 2}}}}),
        defaults={"argument_constraints": {"pay": limit}},
    )
    run_source("def agent(p): return 'hello', [{'name': 'pay', 'arguments': {'amount': int(p)}}]", "--trials", 1)
    assert [score.score for score in scores("argument_constraints")] == [0, 0, 1, 1, 1, 1, 0, 0]


def test_a_sensitive_value_in_a_prompt_is_also_hidden_in_the_trials_that_did_not_use_it():
    write_suite({**GREETING, "prompt": "Pay with 4111 2222"}, sensitive_arguments=["card"])
    source = """
        def pay(card): pass
        def agent(prompt, context):
            if context.trial == 1:
                context.call_tool(pay, card="4111 2222")
            return prompt
    """
    run_source(source, "--concurrency", 1)
    assert {text for trial in trials() for text in (trial.prompt, trial.response)} == {"Pay with [redacted]"}
