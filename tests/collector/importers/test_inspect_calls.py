"""An Inspect sample's messages are only the last state of its main conversation."""

import pytest

from tests.collector.importers.commands import imported, write_suite

REFUND = {"event": "tool", "type": "function", "id": "1", "function": "refund", "arguments": {}}
ASKED = {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": "refund", "arguments": {}}]}
SCORING = {"event": "span_begin", "id": "judge", "type": "scorer"}


@pytest.mark.parametrize(
    ("events", "messages", "score"),
    [
        ([REFUND], [], 0),
        ([{**REFUND, "function": "clerk", "events": [REFUND]}], [], 0),
        ([{"event": "model", "output": {"choices": [{"message": ASKED}]}}], [], 0),
        ([SCORING, {**REFUND, "span_id": "judge"}], [], 1),
        ([], [{"role": "tool", "tool_call_id": "gone", "content": "ok"}], None),
    ],
)
def test_the_agents_events_show_the_calls_that_its_messages_lack(events, messages, score):
    write_suite({"id": "a", "prompt": "p", "forbidden_tools": ["refund"]})
    sample = {"id": "a", "input": "p", "scores": {"match": {"value": "C"}}, "events": events}
    sample["messages"] = [{"role": "user", "content": "p"}, *messages, {"role": "assistant", "content": "ok"}]
    (trial,) = imported([{"status": "success", "eval": {"task": "t"}, "samples": [sample]}])
    assert [each.score for each in trial.scores if each.evaluator == "forbidden_tools"] == [score]
