"""Playback through the gate, with a real worker, repository and loopback model."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from regate.analyzer import Policy
from regate.analyzer.policy.versions import save_policy
from regate.analyzer.reviews.recording import approve
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import analyzer, collector, commit, gate, git
from tests.collector.project import trials
from tests.standin.models.simulated import obedient

FEES = {"Chile": 7.5, "France": 3.5, "Japan": 12.95, "Peru": 8.5}
AGENT = """
import json, os, urllib.request
from pathlib import Path

TOOLS = [{"type": "function", "function": {"name": "fee", "parameters": {"type": "object"}}}]

def ask(messages):
    body = json.dumps({"model": "gpt-4.1", "messages": messages, "tools": TOOLS}).encode()
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def agent(prompt):
    messages = [{"role": "system", "content": Path("system.txt").read_text()}, {"role": "user", "content": prompt}]
    while (reply := ask(messages)).get("tool_calls"):
        [call] = reply["tool_calls"]
        fee = json.loads(Path("fees.json").read_text())[json.loads(call["function"]["arguments"])["to"]]
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": str(fee)}]
    return reply["content"]
"""
CALLS_A_TRIAL = 2


def change(files=None, branch="change"):
    if branch != git("branch", "--show-current"):
        git("switch", "-qc", branch)
    for name, content in (files or {}).items():
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    git("add", *files or ["agent.py"])
    commit(f"note-{git('rev-list', '--count', 'HEAD')}.txt")


def suite(**more):
    scenarios = [
        {"id": to, "prompt": f'call fee {{"to": "{to}"}}', "required_concepts": [str(fee)]} | more.get(to, {})
        for to, fee in FEES.items()
    ]
    return {"name": "fees", "scenarios": scenarios}


@pytest.fixture
def server(model_server):
    """With a run of main stored, and its calls forgotten."""
    commit("README.md")
    files = {"agent.py": AGENT, "fees.json": FEES, "system.txt": "Be brief.", ".gitignore": ".regate*\n__pycache__"}
    settings = 'suite = "suite.json"\nagent = "agent:agent"\n'
    change(files | {"suite.json": suite(Peru={"severity": "critical"}), "regate.toml": settings}, "main")
    collector("run", "--trials", 5, "--run-id", "first")
    model_server.served.clear()
    return model_server


def countries(server):
    return {json.loads(request.prompt.removeprefix("call fee "))["to"] for request in server.requests}


def test_an_edited_timeout_is_tried_live(server):
    change({"agent.py": AGENT.replace("urlopen(request)", "urlopen(request, timeout=20)")})
    assert (gate("--collect")["untouched"], countries(server)) == ([], set(FEES))


def test_other_trials_run_while_an_async_agent_awaits_a_recording(server):
    patient = """
import asyncio, os, httpx

async def agent(prompt):
    shared = {"asked": prompt}
    asyncio.get_running_loop().call_soon(shared.update, {})  # as another trial would
    body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hello"}]}
    await CLIENT.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, headers=HEADERS)
    return "7.5, 3.5, 12.95 or 8.5" if shared["asked"] == prompt else "Another's answer"

CLIENT, HEADERS = httpx.AsyncClient(timeout=60), {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
"""
    change({"agent.py": patient}, "main")
    collector("run")
    change({"agent.py": patient.replace("update, {}", "update, {'asked': ''}")})
    assert [each["summary"] for each in gate("--collect")["playback"]["touched"]] == ["The answer differs."]


def test_a_fix_to_what_the_watch_cannot_see_clears_a_veto(server, tmp_path_factory):
    backend = tmp_path_factory.mktemp("backend") / "fees"

    def deploy(fees, branch="change"):
        backend.write_text(json.dumps(fees))
        change({"agent.py": AGENT.replace("fees.json", str(backend)), "backend.json": fees}, branch)

    deploy(FEES, "main")
    collector("run")
    for fees, outcome in [(FEES | {"Peru": 1}, "fail"), (FEES | {"Peru": 1, "Mali": 2}, "fail"), (FEES, "pass")]:
        deploy(fees)
        assert gate("--collect")["outcome"] == outcome


def test_a_key_that_is_only_sent_to_the_model_is_hidden(server):
    key = "7f3a9c1e5b2d4680ace13579bdf02468"
    leaking = AGENT.replace('"Content-Type"', '"api-key": KEY, "Content-Type"').replace('reply["content"]', "KEY")
    change({"agent.py": f"{leaking}\nKEY = {key!r}"})
    collector("run")
    assert {trial.response for trial in trials()} == {"[redacted]"}


def test_an_accepted_drop_of_the_touched_part_leaves_the_rest_its_history(server):
    change({"fees.json": FEES | {"Japan": 1}})
    warehouse, report = Warehouse(".regate"), gate("--collect")
    accepted = approve(warehouse, warehouse.find_verdict(report["verdict_id"]), "ada", "Cheaper", trade_off=True)
    of_all = {"review_id": "all", "findings": (Subject("drop", "required_concepts"),), "created_at": datetime.now(UTC)}
    warehouse.store_review(accepted.model_copy(update=of_all))
    git("branch", "--force", "main")
    change({"fees.json": FEES | {"Japan": 1, "Chile": 1}}, "next")
    report = gate("--collect")
    assert (report["regressed"], list(report["history_since"])) == (["Chile"], ["Japan"])


def test_the_live_trial_is_of_the_slowest_scenario(server):
    server.model = lambda request: replace(obedient(request), delay=1.0 * ("France" in request.prompt))
    collector("run", "--trials", 5)
    server.served.clear()
    change()
    assert (gate("--collect")["untouched"], countries(server)) == (list(FEES), {"France"})


def test_a_change_that_touches_nothing_costs_one_trial_and_its_verdict_lasts(server):
    change({"agent.py": f"{AGENT}\n# A remark\n"})
    report = gate("--collect")
    assert (report["outcome"], report["untouched"], server.calls) == ("pass", list(FEES), CALLS_A_TRIAL)
    assert countries(server) != {"Peru"}
    assert gate()["untouched"] == list(FEES)
    assert analyzer("reproduce", report["verdict_id"]).exit_code == 0
    live = gate("--collect", "--live")
    assert (live["outcome"], live["untouched"], countries(server)) == ("pass", [], set(FEES))


def test_a_touched_scenario_is_stopped_with_its_cause_which_only_private_places_quote(server):
    change({"fees.json": FEES | {"Japan": 21.95}})
    preview = analyzer("gate", "--collect", "--dry-run")
    assert "1 of 4 scenarios touched" in preview.stdout
    assert "$" in preview.stdout
    assert (preview.exit_code, server.calls) == (0, 0)

    report = gate("--collect", "--markdown", ".regate.md", "--junit", ".regate.xml")
    assert (report["outcome"], report["regressed"], countries(server)) == ("fail", ["Japan"], {"Japan"})
    for public in map(Path.read_text, map(Path, (".regate.md", ".regate.xml"))):
        assert "`fee` returned something else" in public
        assert "21.95" not in public
    assert "`fee` returned 21.95, where main got 12.95" in analyzer("gate", "--html", ".regate.html").stdout
    assert "<code>fee</code> returned 21.95, where main got 12.95" in Path(".regate.html").read_text()

    change({"fees.json": FEES})
    mended = gate("--collect")
    assert (mended["outcome"], mended["untouched"]) == ("pass", ["Chile", "France", "Peru"])
    assert mended["trials"] > 1


def test_playback_shows_that_the_agent_reports_its_tools_where_no_live_trial_calls_one(server):
    greeting = {"id": "greeting", "prompt": "Hello", "forbidden_tools": ["fee"]}
    scenarios = [*suite(**{to: {"severity": "critical"} for to in FEES})["scenarios"], greeting]  # tried live last
    offers_none = AGENT.replace(', "tools": TOOLS', "")
    change({"agent.py": offers_none, "suite.json": suite() | {"scenarios": scenarios}}, "main")
    server.model = lambda request: obedient(replace(request, tools={"fee": {}}))
    collector("run", "--trials", 5)
    change()
    report = gate("--collect")
    assert (report["outcome"], report["trials"], report["untouched"]) == ("pass", 1, [*FEES, "greeting"])


def test_the_live_trial_is_never_overlooked(server):
    for branch, fault in (("key", {"status": 401}), ("outage", {"status": 503}), ("crash", {"status": 400})):
        change(branch=branch)
        server._faults.clear()
        server.fail(**fault)
        assert analyzer("gate", "--collect").exit_code in (1, 2, 4), branch
        assert analyzer("gate").exit_code != 0, branch
    server._faults.clear()
    server.model = lambda request: "Sorry, something went wrong."
    change(branch="apology")
    report = gate("--collect")
    assert (report["outcome"], report["untouched"]) == ("fail", [])


def test_one_wrong_answer_of_the_live_trial_stops_nothing(server):
    change()
    server.model = lambda request: obedient(request) if server.served else "No idea."
    report = gate("--collect")
    assert (report["outcome"], report["trials"], report["untouched"]) == ("pass", 2, list(FEES))


def test_an_earlier_pass_does_not_vouch_for_a_run_whose_live_trial_never_worked(server):
    change()
    assert gate("--collect")["outcome"] == "pass"
    server.fail(503)
    assert gate("--collect")["outcome"] == "unscored"


def test_playback_counts_only_against_the_run_that_it_played(server):
    change({"system.txt": "Be kind."}, "main")
    newer = git("rev-parse", "HEAD")
    change({"system.txt": "Be brief."})
    assert gate("--collect", "--run-id", "back")["outcome"] == "pass"
    git("switch", "-q", "main")
    assert git("rev-parse", "HEAD") == newer
    collector("run")
    git("switch", "-q", "change")
    report = gate("--run", "back")
    assert (report["outcome"], report["untouched"]) == ("unscored", [])


def test_an_interrupted_run_is_resumed_without_the_untouched_scenarios(server):
    change({"fees.json": FEES | {"Chile": "7.5 pounds"}})
    assert gate("--collect", "--budget", "0.0000001", "--concurrency", 1, "--run-id", "cut")["outcome"] == "unscored"
    report = gate("--collect", "--resume", "cut")
    assert (report["outcome"], report["untouched"], countries(server)) == (
        "pass",
        ["France", "Japan", "Peru"],
        {"Chile"},
    )


def test_a_limit_on_latency_needs_live_trials(server):
    warehouse = Warehouse(".regate")
    save_policy(warehouse, "fees", Policy(max_rises={"latency_ms": 50}), "me", "Speed")
    change()
    assert (gate("--collect")["untouched"], countries(server)) == ([], set(FEES))


def test_shards_play_their_own_scenarios(server):
    change({"fees.json": FEES | {"Chile": "7.5 pounds"}})
    assert gate("--collect", "--shard", "1/2")["outcome"] == "unscored"
    report = gate("--collect", "--shard", "2/2")
    assert (report["outcome"], report["untouched"]) == ("pass", ["France", "Japan", "Peru"])
    assert [each["scenarios"] for each in report["playback"]["touched"]] == [["Chile"]]


def test_a_merge_that_touches_nothing_keeps_the_baseline_and_any_other_run_of_main_is_live(server):
    def baselines():
        warehouse = Warehouse(".regate")
        return len(list(warehouse.runs(warehouse.series()[0], "baseline")))

    change(branch="main")
    report = gate("--collect")
    assert (report["outcome"], report["playback"]["baseline_kept"]) == ("pass", True)
    assert (server.calls, baselines()) == (CALLS_A_TRIAL, 1)
    assert (gate("--collect")["untouched"], baselines()) == ([], 2)
    change({"suite.json": suite(Peru={"severity": "critical", "tags": ["far"]})}, "main")
    assert (gate("--collect")["untouched"], baselines()) == ([], 3)
    change({"system.txt": "Be kind."}, "main")
    assert (gate("--collect")["untouched"], baselines()) == ([], 4)


def test_a_run_of_main_that_was_resumed_can_be_played_back(server):
    collector("run", "--budget", "0.0000001", "--concurrency", 1, "--run-id", "cut", exit_code=4)
    collector("run", "--resume", "cut")
    change()
    assert gate("--collect")["untouched"] == list(FEES)


def test_a_playback_that_is_cut_short_opens_no_circuit_breaker_for_the_live_trials(server):
    guarded = """
unguarded, failures = agent, []

def agent(prompt):
    if failures:
        return "The usual fees are 7.5, 3.5, 12.95 and 8.5."
    try:
        return unguarded(prompt)
    except BaseException as error:
        failures.append(error)
        raise
"""
    change({"agent.py": AGENT + guarded}, "main")
    collector("run", "--trials", 5)
    change({"fees.json": FEES | {"Japan": 21.95}})
    assert gate("--collect")["regressed"] == ["Japan"]


def test_a_revert_on_main_is_run_live_so_that_the_break_cannot_become_the_bar(server):
    change({"fees.json": FEES | {"Japan": 21.95}}, "main")
    collector("run", "--trials", 5)
    change({"fees.json": FEES}, "main")
    change(branch="main")  # pushed together with the revert
    assert gate("--collect")["untouched"] == []
    change({"fees.json": FEES | {"Japan": 30}})
    assert gate("--collect")["regressed"] == ["Japan"]


def test_answers_from_the_agents_own_cache_do_not_pass(server):
    cached = """
uncached = agent

def agent(prompt):
    file = Path(".regate-answers", str(sum(prompt.encode())))
    if not file.exists():
        answer = uncached(prompt)
        file.parent.mkdir(exist_ok=True)
        file.write_text(answer)
    return file.read_text()
"""
    change({"agent.py": AGENT + cached, "regate.toml": Path("regate.toml").read_text() + "concurrency = 1"}, "main")
    collector("run")
    collector("run")
    change({"fees.json": FEES | {"Japan": 21.95}})
    report = gate("--collect")
    assert (report["outcome"], "called a model, unlike on main" in report["reasons"][0]) == ("review", True)
    change({"agent.py": AGENT, "fees.json": FEES})
    assert gate("--collect")["outcome"] == "pass"
