"""What a request carries, whom it may be sent to, and what becomes of its session."""

import pytest
from bedrock_agentcore.config_bundle.baggage import _extract_baggage, _parse_config_bundle_baggage

from tests.standin.faults import Faults
from tests.standin.project import suite_of
from tests.standin.shop import Shop

PRICE = suite_of("price")
USER = "X-Amzn-Bedrock-AgentCore-Runtime-User-Id"
OLD, NEW = (f"{digit * 8}-0000-0000-0000-000000000000" for digit in "12")


def test_the_user_the_headers_and_the_baggage_go_with_every_request(aws, collector, monkeypatch):
    runtime = aws.add_runtime("shop")
    runtime.versions[0]["requestHeaderConfiguration"] = {"requestHeaderAllowlist": ["X-Tenant", "X-Pass"]}
    monkeypatch.setenv("PASS", "Dune costs")
    sent = {"headers": {"x-tenant": "acme"}, "headers_env": {"X-Pass": "PASS"}, "baggage": {"team": "a, b=c"}}
    collector.run(PRICE, user_id="gate-{session_id}", **sent)
    for headers in runtime.headers:
        assert (headers["X-Tenant"], headers["X-Pass"]) == ("acme", "Dune costs")
        assert _extract_baggage(headers)["team"] == ["a, b=c"]
    assert runtime.headers[-1][USER] == f"gate-{collector.trial.session_id}"
    assert _extract_baggage(runtime.headers[-1])["session.id"] == [collector.trial.session_id]
    assert "Dune costs" not in collector.stored_text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"headers": {"X-Tenant": "acme"}}, "would drop the header X-Tenant"),
        ({"headers_env": {"X-Pass": "UNSET"}}, "UNSET, which is not set"),
        ({"headers": {USER: "ann"}}, "Use `user_id`"),
        ({"user_id": "ann"}, "InvokeAgentRuntimeForUser on"),
        ({"bundle": "other-Ab12Cd34Ef"}, "has no component for"),
        ({"bundle_version": OLD}, "needs `bundle`"),
        ({"mcp_runtimes": ["shop"]}, "but speaks HTTP"),
    ],
)
def test_what_would_not_reach_the_agent_stops_the_run_before_any_turn(aws, collector, settings, message):
    runtime = aws.add_runtime("shop")
    aws.denied.add("InvokeAgentRuntimeForUser")
    aws.managed.add_bundle("other", OLD, {f"{runtime.arn}x": {"configuration": {}}})
    assert message in collector.run(PRICE, exits=2, **settings)
    assert not runtime.turns


def test_each_version_of_a_bundle_is_an_agent_of_its_own(aws, collector, monkeypatch):
    runtime, configurations = aws.add_runtime("shop"), set()
    for version in OLD, NEW:
        arn = aws.managed.add_bundle("prompts", version, {runtime.arn: {"configuration": {}}})
    for version in NEW, OLD:
        collector.run(PRICE, bundle=arn)
        asked = _parse_config_bundle_baggage(_extract_baggage(runtime.headers[-1]))
        assert (asked.bundle_arn, asked.bundle_version) == (arn, version)
        assert version in collector.info.agent_version
        configurations.add(collector.info.configuration)
        monkeypatch.setenv("REGATE_AGENTCORE_BUNDLE_VERSION", OLD)
    assert len(configurations) == 2


@pytest.mark.parametrize("protocol", ["A2A", "AGUI", "MCP"])
def test_another_protocol_is_refused_before_any_turn(aws, collector, protocol):
    runtime = aws.add_runtime("shop", protocol=protocol)
    assert f"speaks {protocol}" in collector.run(PRICE, exits=2)
    assert not runtime.turns


@pytest.mark.parametrize("with_token", [False, True])
def test_every_session_is_stopped_but_only_once_its_trace_is_there(aws, collector, oauth, with_token):
    faults = Faults(first={"invoke_broken": 8}, trace_delay=(0.3, 0.4))
    runtime, tools = aws.add_runtime("shop", faults=faults, oauth=with_token), aws.add_runtime("t", protocol="MCP")
    collector.run(top={"trials": 1}, mcp_runtimes=["t"], **({"oauth": oauth} if with_token else {}))
    assert (set(runtime.stopped), set(tools.stopped)) == (set(runtime.turns), set(tools.turns))
    for trial in collector.trials:
        assert runtime.stopped[trial.session_id] > max(row[0] for row in aws.logs.sessions[trial.session_id])


def test_a_token_that_is_revoked_when_a_session_is_to_be_stopped_is_renewed(aws, collector, oauth, monkeypatch):
    runtime, invoke, revoked = aws.add_runtime("shop", oauth=True), aws._invoke, []

    async def revoking(operation, *request):
        if operation == "StopRuntimeSession" and not revoked:
            revoked.append(aws.identity.tokens.popitem())
        return await invoke(operation, *request)

    monkeypatch.setattr(aws, "_invoke", revoking)
    assert "could not be stopped" not in collector.run(PRICE, top={"trials": 2}, oauth=oauth)
    assert (set(runtime.stopped), collector.results) == (set(runtime.turns), {("scored", 1)})


def test_a_role_that_may_not_stop_sessions_is_told_once_and_loses_no_score(aws, collector):
    aws.add_runtime("shop")
    aws.denied.add("StopRuntimeSession")
    assert collector.run(PRICE, top={"trials": 3}).count("allow bedrock-agentcore:StopRuntimeSession") == 1
    assert (collector.results, aws.calls["StopRuntimeSession"]) == ({("scored", 1)}, 1)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("unified", [False, True])
def test_an_agent_that_may_not_call_its_model_stops_the_run(aws, collector, streaming, unified):
    aws.add_runtime("shop", shop=Shop(streaming=streaming), faults=Faults(rates={"model_denied": 1}), unified=unified)
    assert "lacks credentials or a permission" in collector.run(PRICE, exits=2)


def test_an_agent_with_agentcore_identity_is_told_what_it_needs(aws, collector):
    aws.add_runtime("shop", shop=Shop(needs_user=True))
    assert "needs `user_id`" in collector.run(PRICE, exits=2)
    collector.run(PRICE, user_id="gate")
    assert collector.results == {("scored", 1)}


def test_a_unified_runtime_needs_no_access_to_the_accounts_spans(aws, collector):
    aws.add_runtime("shop", unified=True)
    aws.logs.denied.add("aws/spans")
    collector.run(PRICE)
    assert collector.results == {("scored", 1)}


@pytest.mark.parametrize(
    ("newer", "named"),
    [
        ({"gpuConfigurations": [{"kind": "small"}]}, "gpuConfigurations"),
        ({"networkConfiguration": {"networkMode": "PUBLIC", "egress": "NONE"}}, "networkConfiguration.egress"),
    ],
)
def test_a_swap_never_drops_a_setting_that_is_newer_than_botocore(aws, collector, newer, named):
    runtime = aws.add_runtime("shop")
    runtime.versions[0] |= newer
    collector.configure()
    assert named in collector("swap", "123456789012.dkr.ecr.us-east-1.amazonaws.com/shop:next", exits=2).output
    assert len(runtime.versions) == 1
