"""Recording and playback of a plain agent, against a simulated model that counts its calls."""

import json
import random
import re
import time
from pathlib import Path

import pytest

from regate.collector.playback.recording import KeptCall, TrialRecording
from regate.collector.playback.secrecy import holds_secret
from regate.collector.redaction.redactor import Redactor
from regate.collector.worker.taps.matching import Matcher, settings_of
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.runs.recordings import recordings_key
from regate.warehouse.store import Warehouse
from regate.warehouse.upkeep.checking import check
from regate.warehouse.upkeep.copying import copy
from regate.warehouse.upkeep.deletion import delete, plan_deletion
from tests.collector.playback.playing import play, record, touched
from tests.collector.project import write_suite

# Each scenario's `change` is data, so that one playback can try a different change in each.
AGENT = """
import json, os, urllib.error, urllib.request, uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ledger, notes = {}, {}

def post(body, headers={}, path=""):
    url = os.environ["OPENAI_BASE_URL"] + path + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return json.load(response)["choices"][0]["message"]
    except urllib.error.HTTPError:
        return post(body, headers, path)

def say(text):
    return post({"model": "simulated", "messages": [{"role": "user", "content": text}]})["content"]

def agent(prompt, context):
    change = json.loads(Path("changes.json").read_text()).get(context.scenario_id, {})
    if change.get("silent"):
        return "Results"
    with ThreadPoolExecutor() as pool:
        list(pool.map(say, change.get("asides", [])))
    system = change.get("system", "Be kind.").format(session=context.session_id, random=uuid.uuid4())
    schema = {"type": "object", "properties": change.get("parameters", {"zone": {"type": "string"}})}
    body = {
        "model": change.get("model", "simulated"),
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}],
        "tools": [{"type": "function", "function": {"name": "shipping_fee", "parameters": schema}}],
        **change.get("settings", {}),
    }
    while calls := (message := post(body, change.get("headers", {}), change.get("path", ""))).get("tool_calls"):
        ledger[context.session_id] = change.get("charged", 1)
        result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": change.get("fee", "12.95")}
        body["messages"] += [message, result]
    notes[context.session_id] = change.get("note")
    if change.get("crash"):
        raise KeyError("zone")
    return message["content"] + change.get("suffix", "")

def charged_once(attempt):
    return ledger.get(attempt.session_id, 1) == 1

def opinion(attempt):
    return bool(say(f"Is this good? {attempt.response} Notes: {notes.get(attempt.session_id)}"))
"""
PROMPT = 'call shipping_fee {"zone": "north"}'
EVALUATORS = [{"name": name, "function": f"shop:{name}"} for name in ("charged_once", "opinion")]


def project(changes, **suite):
    Path("shop.py").write_text(AGENT)
    Path("changes.json").write_text(json.dumps(changes))
    write_suite(*({"id": id_, "prompt": PROMPT, "required_concepts": ["Results"]} for id_ in changes), **suite)


def test_each_change_is_named_and_nothing_reaches_the_provider(model_server):
    same = {
        "nothing": ({}, {}),
        "session": ({"system": "You serve {session}."},) * 2,
        "credentials": (
            {"headers": {"Authorization": "Bearer a"}},
            {"headers": {"X-Api-Key": "b", "X-Request-Id": "1"}},
        ),
        "parallel": ({"asides": ["a", "b", "b", "c"]}, {"asides": ["c", "b", "a", "b"]}),
        "secret parameter": ({"parameters": {"password": {"type": "string"}}},) * 2,
    }
    other = {
        "fee": ({}, {"fee": "21.95"}, "`shipping_fee` returned 21.95, where main got 12.95."),
        "prompt": ({}, {"system": "Be kind.\nBe brief."}, "The system prompt changed:\n+ Be brief."),
        "schema": ({}, {"parameters": {"zone": {"type": "integer"}}}, "`shipping_fee` has the schema"),
        "model": ({}, {"model": "other"}, "The model is other, where main used simulated."),
        "address": ({}, {"path": "/eu"}, "The request went to"),
        "setting": ({}, {"settings": {"temperature": 1.5}}, "`temperature` is 1.5, where main's was unset."),
        "header": ({"headers": {"X-Route": "a"}}, {"headers": {"X-Route": "b"}}, "The setting `x-route` changed."),
        "answer": ({}, {"suffix": "!"}, "The answer is"),
        "side effect": ({}, {"charged": 2}, "`charged_once` gave 0 for the same answer, where main got 1."),
        "judged side effect": ({}, {"note": "rude"}, "`opinion` asked its model something else"),
        "crash": ({}, {"crash": True}, "KeyError"),
        "leftover": ({"asides": ["a"]}, {}, "The agent made 2 of main's 3 model calls."),
        "repeated": ({"asides": ["a"]}, {"asides": ["a", "a"]}, "a model call that main did not make"),
        "no model": ({"silent": True}, {"silent": True}, "it called no model"),
        "secret": (*({"fee": "sk-" + "a1" * 20},) * 2, "redaction would alter"),
        "random": (*({"system": "Ticket {random}."},) * 2, "Only a date or an id differs"),
    }
    project({id_: each[0] for id_, each in (same | other).items()}, evaluators=EVALUATORS)
    model_server.fail(429, times=1, when=lambda request: request.prompt == PROMPT and "serve" in request.system)
    ref, calls = record("shop:agent", trials=2), model_server.calls
    project({id_: each[1] for id_, each in (same | other).items()}, evaluators=EVALUATORS)
    played = play("shop:agent", ref)

    assert model_server.calls == calls
    found = touched(played)
    assert {id_: each.detail for id_, each in found.items() if id_ in same} == {}
    assert {played[id_].recordings for id_ in same} == {2}
    for id_, (_, _, words) in other.items():
        assert words in found[id_].detail
    assert not re.search("21.95|brief|north|1.5", " ".join(each.summary for each in found.values()))
    kept = Warehouse(".regate").read_recordings([ref])["secret"]
    assert [TrialRecording.unpacked(each).calls for each in kept] == [[], []]


def test_a_judge_whose_model_calls_were_not_seen_is_not_run(model_server):
    Path("judge.py").write_text("def kind(attempt):\n    return True")
    project({"one": {}}, evaluators=[{"name": "kind", "function": "judge:kind", "judge": True}])
    ref = record("shop:agent")
    [packed] = Warehouse(".regate").read_recordings([ref])["one"]
    assert list(TrialRecording.unpacked(packed).scores) == ["required_concepts"]
    assert not touched(play("shop:agent", ref))


def test_an_agent_that_swallows_the_end_of_its_playback_is_stopped(model_server):
    waiting = """
import asyncio

async def stubborn(prompt, context):
    try:
        return await asyncio.to_thread(agent, prompt, context)
    except BaseException:
        await asyncio.sleep(3600)
"""
    project({"one": {}})
    Path("shop.py").write_text(AGENT + waiting)
    ref = record("shop:stubborn")
    Path("changes.json").write_text(json.dumps({"one": {"model": "other"}}))
    started = time.monotonic()
    assert play("shop:stubborn", ref)["one"].difference.kind == "model"
    assert time.monotonic() - started < 30


def test_volatile_text_is_overlooked_once_main_has_marked_it(model_server):
    changes = {"random": {"system": "Ticket {random}."}}
    project(changes)
    unmarked = record("shop:agent")
    pattern = play("shop:agent", unmarked)["random"].difference.volatile
    project(changes, volatile=[pattern])
    assert touched(play("shop:agent", unmarked))
    assert not touched(play("shop:agent", record("shop:agent")))


@pytest.mark.parametrize("pattern", ["(", ".+", r"\d*"])
def test_a_mark_that_is_broken_or_hides_everything_is_refused(pattern):
    project({"one": {}}, volatile=[pattern])
    with pytest.raises(RegateError, match=r"no regular expression|ordinary text"):
        load_suite(Path("suite.json"))


def test_recordings_are_carried_over_only_while_main_reproduces_them(model_server):
    def counts(ref):
        return {id_: len(each) for id_, each in Warehouse(".regate").read_recordings([ref]).items()}

    project({"kept": {}, "changed": {}})
    record("shop:agent", trials=6)
    project({"kept": {}, "changed": {"fee": "21.95"}})
    ref = record("shop:agent", trials=6)
    assert counts(ref) == {"kept": 10, "changed": 6}
    assert model_server.calls == 2 * 24

    project({"kept": {}, "changed": {}, "new": {}})
    assert list(touched(play("shop:agent", ref))) == ["changed", "new"]


def test_another_expectation_touches_the_scenario(model_server):
    project({"one": {}})
    ref = record("shop:agent")
    write_suite({"id": "one", "prompt": PROMPT, "required_concepts": ["Heard"]})
    assert play("shop:agent", ref)["one"].difference.kind == "scenario"


def test_recordings_are_copied_and_deleted_with_their_run_and_damage_leaves_none(model_server):
    project({"one": {}})
    ref = record("shop:agent")
    source, target = Warehouse(".regate"), Warehouse("copy")
    copy(source, target)
    assert target.read_recordings([ref]) == source.read_recordings([ref]) != {}
    assert not check(target).flaws

    delete(target, plan_deletion(target, [ref.run_id]))
    assert not Path("copy", recordings_key(ref)).exists()
    file = Path(".regate", recordings_key(ref))
    damaged = file.read_bytes()[:-1]
    file.unlink()
    file.write_bytes(damaged)
    assert source.read_recordings([ref]) == {}


CLIENTS = """
import aiohttp, httpx, os, requests

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
ELSEWHERE = os.environ["OPENAI_BASE_URL"] + "/orders"

async def agent(prompt):
    body = {"model": "simulated", "stream": True, "messages": [{"role": "user", "content": open("say.txt").read()}]}
    if prompt == "aiohttp":
        async with aiohttp.ClientSession() as session, session.post(URL, json=body) as response:
            lines = [line async for line in response.content]
            status = (await session.post(ELSEWHERE, json={})).status
    elif prompt == "httpx":
        with httpx.stream("POST", URL, json=body) as response:
            lines, status = list(response.iter_bytes()), httpx.post(ELSEWHERE, json={}).status_code
    else:
        with requests.Session() as session:
            lines = list(session.post(URL, json=body, stream=True).iter_content(None))
            status = session.post(ELSEWHERE, json={}).status_code
    return f"{status} {sum(line.count(b'data:') for line in lines)} events"
"""


def test_every_client_gets_its_stream_and_still_reaches_other_services(model_server):
    Path("clients.py").write_text(CLIENTS)
    Path("say.txt").write_text("one")
    names = ["aiohttp", "httpx", "requests"]
    write_suite(*({"id": name, "prompt": name, "required_concepts": ["events"]} for name in names))
    ref = record("clients:agent")
    assert not touched(play("clients:agent", ref))
    Path("say.txt").write_text("two")
    assert [each.kind for each in touched(play("clients:agent", ref)).values()] == ["messages"] * 3
    assert model_server.calls == 3


def request(*messages, **body):
    return {
        "turn": 0,
        "url": "http://localhost/chat/completions",
        "settings": {},
        "body": {"messages": [*messages], **body},
    }


def test_only_call_ids_that_the_model_never_gave_are_overlooked():
    def key(first, second, answered, argument="x"):
        calls = [{"id": id_, "name": "look", "args": {"id": argument, "name": "n"}} for id_ in (first, second)]
        return Matcher([], b"call_given").key(request({"tool_calls": calls}, {"tool_call_id": answered}))

    assert key("aa", "bb", "aa") == key("cc", "dd", "cc")
    assert key("aa", "bb", "aa") != key("aa", "bb", "bb")
    assert key("aa", "bb", "aa") != key("aa", "bb", "aa", argument="y")
    assert key("call_given", "bb", "bb") != key("call_other", "bb", "bb")


def test_settings_hold_no_credential():
    headers = [("Authorization", "Bearer hunter2"), ("X-Tenant", "hunter2"), ("anthropic-beta", "long")]
    settings = settings_of("https://host/v1/messages?key=hunter2&code=hunter2", headers, "")
    assert settings.keys() == {"x-tenant", "anthropic-beta", "code"}
    assert "hunter2" not in str(settings)


def test_a_secret_cut_in_two_by_a_stream_is_found():
    def holds(*pieces):
        events = "".join(f"data: {json.dumps({'choices': [{'delta': {'content': each}}]})}\n\n" for each in pieces)
        return holds_secret(TrialRecording(calls=[KeptCall(request(), 200, {}, events.encode())]), Redactor(), {"4711"})

    assert holds("The pin is 47", "11.")
    assert not holds("The pin is 47", "12.")


def test_a_recording_grows_with_the_conversation():
    def packed(steps):
        noise = random.Random(1)
        messages = [{"role": "user", "content": noise.randbytes(500).hex()} for _ in range(steps)]
        recording = TrialRecording(
            calls=[KeptCall(request(*messages[: n + 1]), 200, {}, b"\xff") for n in range(steps)]
        )
        assert TrialRecording.unpacked(recording.packed()) == recording
        return len(recording.packed())

    assert packed(80) < 4.4 * packed(20)
