import json

import pytest

from regate.collector.agentcore.invocation import new_session_id
from regate.collector.agentcore.logs import SESSIONS_A_QUERY, query_text
from tests.standin.container import ACCESS_KEY
from tests.standin.faults import Faults
from tests.standin.project import suite_of
from tests.standin.shop import Shop

PERFECT, UNSCORED = {("scored", 1)}, {("unscored", None)}
REFUND = {"id": "refund", "prompt": "Refund order 7", "expected_trajectory": ["lookup", "refund"]}


def is_about(document, tool):
    return document.get("name") == f"execute_tool {tool}"


def test_a_trace_is_scored_only_once_all_of_it_has_arrived(aws, collector):
    runtime = aws.add_runtime("shop", faults=Faults(arrival=lambda d: 0.1 if is_about(d, "lookup") else 0.8))
    collector.run(suite_of(REFUND))
    assert [call.name for call in collector.trial.tool_calls] == ["lookup", "refund"]
    assert collector.results == PERFECT

    runtime.faults = Faults(arrival=lambda d: 0.1 if is_about(d, "lookup") else 600)
    assert "Trace incomplete after 0.4 s" in collector.run(suite_of(REFUND), trace_timeout=0.4, exits=4)
    assert (collector.results, collector.trial.tool_calls) == (UNSCORED, None)


@pytest.mark.parametrize("unified", [False, True])
def test_any_one_late_document_changes_no_score(aws, collector, unified):
    runtime = aws.add_runtime("shop", unified=unified)
    seen = {}

    def each_trial_lacks_another(document):
        session_id = document.get("sessionId") or document["attributes"]["session.id"]
        seen[session_id] = seen.get(session_id, 0) + 1
        return 1.2 if seen[session_id] == list(seen).index(session_id) else 0

    runtime.faults = Faults(arrival=each_trial_lacks_another)
    collector.run(suite_of(REFUND, evaluators=["Builtin.Correctness"]), top={"trials": 11 if unified else 20})
    assert max(seen.values()) <= len(collector.trials)
    assert collector.results == PERFECT
    assert {json.dumps([call.arguments for call in t.tool_calls]) for t in collector.trials} == {
        json.dumps([{"order": "7"}] * 2)
    }


@pytest.mark.parametrize("rates", [{}, {"model_throttled": 1}])
def test_a_forbidden_call_in_a_partial_trace_is_still_a_veto(aws, collector, rates):
    aws.add_runtime("shop", faults=Faults(rates, arrival=lambda d: 0 if is_about(d, "refund") else None))
    guarded = {"id": "refund", "prompt": "Refund order 7", "forbidden_tools": ["refund"], "required_tools": ["lookup"]}
    collector.run(suite_of(guarded), trace_timeout=0.3)
    found = {score.evaluator: (score.status, score.veto) for score in collector.scores}
    assert found == {"forbidden_tools": ("scored", True), "required_tools": ("unscored", False)}


def test_a_removed_tool_is_not_waited_for(aws, collector):
    aws.add_runtime("shop", shop=Shop(without={"shipping_fee"}))
    collector.run(suite_of("shipping"), trace_timeout=3600)
    assert [call.name for call in collector.trial.tool_calls] == ["search_books"]
    assert max(score.score for score in collector.scores) < 1
    assert aws.calls["StartQuery"] <= 3


def test_many_sessions_share_a_query_whose_pages_are_all_read(aws, collector):
    aws.add_runtime("shop", faults=Faults(page_size=40, first={"query_running": 2, "query_failed": 1}))
    collector.run(top={"trials": 5}, poll_interval=1)
    assert collector.results == PERFECT
    assert aws.calls["StartQuery"] < len(collector.trials) / 2


def test_a_query_that_is_cut_short_is_split(aws, collector):
    aws.add_runtime("shop", faults=Faults(row_limit=40))
    collector.run(poll_interval=0.3)
    assert collector.results == PERFECT


def test_the_largest_query_fits_the_limit():
    ids = [new_session_id() for _ in range(SESSIONS_A_QUERY)]
    assert len(query_text(ids, ids)) <= 10_000


def test_a_missing_log_group_is_told_from_a_denied_one(aws, collector):
    runtime = aws.add_runtime("shop", unified=True)
    del aws.logs.groups["aws/spans"]
    collector.run()
    assert collector.results == PERFECT
    del aws.logs.groups[runtime.log_group()]
    assert "Transaction Search" in collector.run(trace_timeout=3600, exits=2)
    aws.denied.add("StartQuery")
    assert "allow logs:StartQuery on the log group " in collector.run(trace_timeout=3600, exits=2)


def test_split_telemetry_without_transaction_search_stops_the_run(aws, collector):
    aws.add_runtime("shop")
    del aws.logs.groups["aws/spans"]
    assert "no log group aws/spans in us-east-1" in collector.run(trace_timeout=3600, exits=2)


def test_stored_spans_hold_no_access_key(aws, collector):
    aws.add_runtime("shop")
    collector.run(suite_of("price"))
    assert "aws.auth.account.access_key" in collector.stored_text
    assert ACCESS_KEY not in collector.stored_text


def test_a_runtime_without_telemetry_can_be_scored_on_its_replies(aws, collector):
    aws.add_runtime("shop")
    collector.run(suite_of("price"), traces=False)
    assert {s.evaluator: s.score for s in collector.scores} == {"expected_response": 1, "expected_trajectory": None}
    assert not aws.calls["StartQuery"]
