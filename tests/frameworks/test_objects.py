"""Each framework's kinds of agent, against a simulated model. A framework is slow to import, so it has one test."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.standin.models.simulated import Answer, obedient

SOURCE = Path(__file__).parents[1] / "typing"  # the `regate` package's own folders, without its dependencies
BOTH = 'call check_stock {"sku": "a"} call check_stock {"sku": "b"} call refund {"order": "1"}'
FIXED = [{"tool": "check_stock", "arguments": {"sku": "b"}, "result": "fixed"}]
PINS = {"tools": ["check_stock", "colleague"], "fixtures": FIXED}


class Player:
    def __init__(self, process, server):
        self._process, self.server = process, server
        self.module = None

    def __call__(self, name, *turns, may_crash=False, **pins):
        """The replies, or the refusal. `ran` and `requests` then say what this trial did."""
        Path("calls.log").write_text("")
        before = len(self.server.served)
        print(json.dumps({"agent": f"{self.module}:{name}", "turns": turns, **pins}), file=self._process.stdin)
        self._process.stdin.flush()
        outcome = json.loads(self._process.stdout.readline())
        self.recorded = [(call["name"], call["arguments"], call.get("result")) for call in outcome.get("recorded", ())]
        self.ran, self.requests = Path("calls.log").read_text().splitlines(), self.server.requests[before:]
        assert may_crash or "crash" not in outcome, outcome["crash"]
        return outcome.get("replies")


@pytest.fixture
def play(python, model_server):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"PYTHONPATH": str(SOURCE)}}
    with subprocess.Popen([python, "player.py"], text=True, **options) as process:
        yield Player(process, model_server)
        process.kill()


def converses(play, *names):
    for name in names:
        first, second = play(name, BOTH, "more", **PINS)
        assert "fixed" in first, name
        assert play.ran == ["live a"], name
        assert {tool for request in play.requests for tool in request.tools} == {"check_stock"}, name
        assert second == f"Results: . Heard: {BOTH} | more", name
        assert play(name, BOTH)[0].endswith(f"Heard: {BOTH}"), name
        assert play.ran == ["live a", "live b", "refunded 1"], name


def pins_reach(play, name, prompt=BOTH):
    assert "fixed" in play(name, prompt, **PINS)[0], name
    assert play.ran == ["live a"], name


def behaves(play):
    """What holds for every framework."""
    converses(play, "agent", "build")
    pins_reach(play, "function")
    pins_reach(play, "delegating", "call colleague " + json.dumps({"request": BOTH}))
    assert json.loads(play("structured", "hi", tools=[])[0]) == {"title": "simulated"}
    assert "locked" in play("agent", BOTH, fixtures=[{"tool": "refund", "error": "locked"}])[0]
    assert play.ran == ["live a", "live b"]
    assert "7" in play("agent", BOTH, fixtures=[{"tool": "check_stock", "result": {"copies": 7}}])[0]
    assert play("agent", BOTH, tools=[]) == [f"Results: . Heard: {BOTH}"]
    for name, prompt in (("agent", BOTH), ("agent", "hi"), ("function", BOTH)):
        assert "has a fixture for refunds" in play(name, prompt, fixtures=[{"tool": "refunds"}])
        assert play.ran == []

    play.server.model = lambda request: "sorry" if request.results else Answer(calls=[("refund", {"order": "1"})])
    play("agent", "hi", tools=["check_stock"], may_crash=True)  # as some frameworks do at a tool that they do not know
    assert play.requests
    assert play.ran == []
    play.server.model = obedient


def hosts(play, tool):
    assert "hosted" in play("hosted", "hi", fixtures=[{"tool": tool}])
    assert play.requests == []
    play("hosted", "hi", tools=["check_stock"])
    assert "search" not in json.dumps(play.requests[0].body["tools"]).lower()
    play("hosted", "hi", fixtures=FIXED)
    assert "search" in json.dumps(play.requests[0].body["tools"]).lower()


def test_langgraph(play):
    play.module = "with_langgraph"
    behaves(play)
    hosts(play, "web_search")
    converses(play, "method", "checkpointed", "uncompiled", "async_node", "sync_middleware", "async_middleware")
    assert play("answering", "a", "b") == ["A", "B"]
    assert play("form", {"city": "Oslo"}) == ["Monday in Oslo"]
    assert "any of city, day might take the prompt" in play("form", "Oslo")
    assert play("silent", "the user's own words") == [""]
    assert play("asking", "refund me", "yes") == ["Sure?", "You said yes"]
    assert play("remembering", "a", "b") == ["[]", "['a']"]
    assert "another trial's conversation in InMemoryStore" in play("remembering", "c")
    assert play("routing", "a") == ["live a"]
    assert play.recorded == [("check_stock", {"sku": "a"}, "live a")]
    assert play("pooled", "b", fixtures=FIXED) == ["fixed"]
    assert "belongs to no trial" in play("detached", "b", fixtures=FIXED)
    assert play.ran == []


def test_openai_agents(play):
    play.module = "with_openai_agents"
    behaves(play)
    hosts(play, "web_search")
    pins_reach(play, "as_tool", "call colleague " + json.dumps({"input": BOTH}))
    assert "refund waits for approval" in play("approving", BOTH)
    play.server.model = handing_over("transfer_to_shop", {})
    pins_reach(play, "handing_over")
    play("handing_over", "hi", "more")
    assert ["refund" in request.tools for request in play.requests] == [False, True, True]


def test_pydantic_ai(play):
    play.module = "with_pydantic_ai"
    behaves(play)
    hosts(play, "web_search")
    converses(play, "method")
    closed = [{"tool": "opens", "arguments": {"day": "2027-01-01"}, "result": "closed"}]
    assert play("dated", 'call opens {"day": "2027-01-01"}', fixtures=closed)[0].startswith("Results: closed.")
    assert "needs deps of the type Quote" in play("dependent", "hi")


def test_adk(play):
    play.module = "with_adk"
    behaves(play)
    hosts(play, "google_search")
    converses(play, "method", "app", "runner", "sequence")
    assert "fixed" not in play("guarded", BOTH, **PINS)[0]
    play.server.model = handing_over("transfer_to_agent", {"agent_name": "colleague"})
    pins_reach(play, "handing_over")


def test_strands_and_agentcore(play):
    play.module = "with_strands"
    behaves(play)
    converses(play, "method")
    assert play("function", "alone") == ["Results: . Heard: alone\n"]
    play("lazy", "secret")
    assert "another trial's conversation in Agent.messages" in play("lazy", "hi")
    assert play.requests == []

    play.module = "runtime"
    assert play("plain", "you") == [{"result": "hello you"}]
    assert "cannot be applied" in play("plain", "you", fixtures=FIXED)
    assert "cannot be applied" in play("plain", "you", tools=[])
    assert play("pinning", "you", fixtures=FIXED) == [FIXED]


def handing_over(tool, arguments):
    """A model that hands over, and then makes the calls of BOTH that it can."""

    def model(request):
        if "check_stock" not in request.tools:
            return Answer(calls=[(tool, arguments)])
        done = [said.text for said in request.conversation if said.role == "tool" and "assistant" not in said.text]
        if "hi" in request.prompts or done:
            return " ".join(["Done", *done])
        calls = [("check_stock", {"sku": "a"}), ("check_stock", {"sku": "b"}), ("refund", {"order": "1"})]
        return Answer(calls=[call for call in calls if call[0] in request.tools])

    return model
