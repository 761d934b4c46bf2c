"""Set-up and teardown hooks, and checks of the state that a trial leaves."""

import subprocess
from pathlib import Path

import pytest

from regate.collector.config import load_config
from regate.collector.running.options import Options
from regate.collector.running.rejudging import rejudge
from regate.warehouse.store import Warehouse
from tests.collector.project import (
    COLLECTOR,
    GREETING,
    nothing_stored,
    numbered,
    run,
    scores,
    stored,
    trials,
    write_suite,
)

LOG = """
import asyncio, contextlib, os, time
def log(line):
    with open("log", "a") as file: print(line, file=file)
"""
AGENT = "def agent(prompt): return 'hello'\n"
CHECK = "def check(attempt): return True\n"


def project(source, *scenarios, evaluators=("shop:check",), **hooks):
    Path("shop.py").write_text(LOG + source)
    Path("regate.toml").write_text("[hooks]\n" + "".join(f'{name} = "shop:{each}"\n' for name, each in hooks.items()))
    write_suite(*scenarios, evaluators=evaluators)


def collect(*arguments, trials=1, exit_code=0):
    return run("shop:agent", "--trials", trials, *arguments, exit_code=exit_code)


def logged():
    return Path("log").read_text().splitlines()


@pytest.fixture(autouse=True)
def folder(own_folder, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.mark.parametrize(
    "kind", ["def", "async def", "@contextlib.contextmanager\ndef", "@contextlib.asynccontextmanager\nasync def"]
)
def test_hooks_surround_the_run_and_each_trial_with_its_evaluators(kind):
    source = f"""
{kind} whole():
    log("run up"); yield {{"name": "shop"}}; log("run down")
{kind} each(scenario, run_state):
    log(f"up {{scenario.id}}"); yield [run_state["name"]]; log(f"down {{scenario.id}}")
def agent(prompt, context):
    context.trial_state.append(context.run_state["name"] + prompt); log("agent"); return "hello"
def check(attempt):
    time.sleep(0.05); log("check")
    return attempt.trial_state == ["shop", "shop" + attempt.scenario.prompt] and attempt.run_state == {{"name": "shop"}}
"""
    project(source, *numbered(2), run="whole", trial="each")
    collect("--concurrency", 1)
    each = [line for name in ("s0", "s1") for line in (f"up {name}", "agent", "check", f"down {name}")]
    assert logged() == ["run up", *each, "run down"]
    assert [score.score for score in scores("check")] == [1, 1]


def test_concurrent_trials_have_their_own_state_session_and_transcript():
    source = """
def each(session_id): return [session_id]
async def agent(prompt, context):
    await asyncio.sleep(0.01); context.trial_state.append(prompt); return "hello " + prompt
def check(attempt):
    said = [(turn.prompt, turn.response) for turn in attempt.transcript]
    return attempt.trial_state == [attempt.session_id, "a", "b"] and said == [("a", "hello a"), ("b", "hello b")]
"""
    project(source, {"id": "talk", "turns": ["a", "b"]}, trial="each")
    collect("--concurrency", 8, trials=24)
    assert [score.score for score in scores("check")] == [1] * 24


def test_without_hooks_a_check_of_the_final_state_ends_before_the_next_trial_begins():
    source = """
LAST = []
def agent(prompt): LAST[:] = [prompt]; return "hello"
def check(attempt): time.sleep(0.05); return LAST == [attempt.scenario.prompt]
"""
    project(source, *numbered(4))
    collect("--concurrency", 1)
    assert [score.score for score in scores("check")] == [1] * 4


@pytest.mark.parametrize(
    "agent",
    [
        "def agent(prompt): raise KeyError",
        "def agent(prompt): time.sleep(99)",
        "async def agent(prompt): await asyncio.to_thread(time.sleep, 99)",
        "def agent(prompt): os.system('sleep 99')",
    ],
)
def test_teardown_follows_an_exception_and_a_timeout(agent):
    source = f"def whole():\n    yield\n    log('run down')\ndef each():\n    yield\n    log('down')\n{CHECK}{agent}"
    project(source, run="whole", trial="each")
    collect("--timeout", 1)
    assert logged() == ["down", "run down"]
    assert {score.status for score in scores()} == {"agent_failed"}


def test_a_worker_that_is_started_again_sets_the_run_up_again():
    source = """
def whole(): yield os.getpid()
def agent(prompt): return os._exit(0) if prompt == "0" else "hello"
def check(attempt): return attempt.run_state == os.getpid()
"""
    project(source, *numbered(2), run="whole")
    collect("--concurrency", 1)
    assert [(score.status, score.score) for score in scores("check")] == [("agent_failed", 0), ("scored", 1)]


@pytest.mark.parametrize(
    "body", ["raise KeyError('x'); yield", "yield; raise KeyError('x')", "os._exit(0)", "yield; time.sleep(99)"]
)
def test_a_trial_whose_hook_fails_is_unscored(body):
    project(f"def each(): {body}\n{AGENT}{CHECK}", trial="each")
    collect("--timeout", 1, exit_code=4)
    assert {(score.status, score.outage) for score in scores()} == {("unscored", False)}
    assert "shop:each" in trials()[0].error


def test_a_failed_teardown_hides_no_failed_check():
    source = f"def each(): yield; raise KeyError('x')\n{AGENT}def check(attempt): return False"
    project(source, {**GREETING, "severity": "critical"}, trial="each")
    collect()
    assert [(score.score, score.veto) for score in scores("check")] == [(0, True)]


@pytest.mark.parametrize(
    ("source", "message"),
    [("def whole(): raise KeyError('x')", "KeyError"), ("def whole(shop): ...", "needs an argument 'shop'")],
)
def test_a_run_that_cannot_be_set_up_stops(source, message):
    project(f"{source}\n{AGENT}{CHECK}", run="whole")
    assert message in collect(exit_code=2).stderr
    assert nothing_stored()


def test_a_run_whose_teardown_fails_is_no_evidence():
    project(f"def whole(): yield; raise KeyError('x')\n{AGENT}{CHECK}", run="whole")
    assert "shop:whole" in collect(exit_code=2).stderr
    assert not stored().info.complete
    assert {score.status for score in scores()} == {"unscored"}


def test_every_fingerprint_covers_the_hooks_and_what_they_read():
    def fingerprints(stock, seed, agent=AGENT):
        project(f"def each(): yield {stock}, open('seed.txt').read()\n{agent}{CHECK}", trial="each")
        Path("seed.txt").write_text(seed)
        collect()
        return {score.fingerprint for score in scores()}

    original = fingerprints(1, "a")
    assert len(original) == 2
    assert fingerprints(1, "a", AGENT.replace("hello", "hello there")) == original
    assert not original & (fingerprints(2, "a") | fingerprints(1, "b"))


def test_what_a_hook_writes_is_in_no_fingerprint():
    source = """
def each(): open('state.txt', 'w').write(str(time.time()))
def check(attempt): return bool(open('state.txt').read())
"""
    project(source + AGENT, trial="each")
    collect()
    first = stored().outline.scenarios
    collect()
    assert stored().outline.scenarios == first


def test_a_sync_hook_closes_what_it_opened_on_the_same_thread():
    source = "import sqlite3\ndef each():\n    shop = sqlite3.connect(':memory:')\n    yield\n    shop.close()\n"
    project(source + AGENT + CHECK, trial="each")
    collect(trials=16)
    assert {score.score for score in scores()} == {1}


def test_the_run_is_never_set_up_in_two_processes_at_once():
    source = """
def whole():
    log("up"); yield; log("down")
def agent(prompt): time.sleep(99 if prompt == "0" else 0.3); return "hello"
"""
    project(source + CHECK, *numbered(10), run="whole")
    collect("--concurrency", 2, "--timeout", 1)
    assert logged() == ["up", "down"] * 2
    assert [score.score for score in scores("check")] == [0] + [1] * 9


def test_an_evaluator_is_not_asked_in_a_process_that_lacks_the_trials_state():
    source = """
REFUNDS = []
def agent(prompt): REFUNDS.append(1); return "hello"
def crash(attempt): os._exit(0)
def check(attempt): return not REFUNDS
"""
    project(source, evaluators=["shop:crash", "shop:check"])
    collect()
    assert [score.score for score in scores("check")] in ([0], [None])


def test_a_stored_trial_has_no_state_to_judge():
    source = "def each(): yield []\ndef check(attempt): return not attempt.trial_state\n"
    project(source + AGENT, evaluators=[{"function": "shop:check", "judge": True}], trial="each")
    collect()
    [live] = scores("check")
    _, [trial] = rejudge(Warehouse(".regate"), load_config(), stored().ref, Options(suite="suite.json"), [], 1)
    assert live.score == 1
    assert [(score.status, score.fingerprint) for score in trial.scores] == [("unscored", live.fingerprint)]


def test_the_gate_finds_a_run_with_hooks_and_sends_a_changed_hook_to_review():
    def gate(stock, branch):
        project(f"def each(): yield {stock}\n{AGENT}{CHECK}", trial="each")
        Path("regate.toml").write_text('suite = "suite.json"\n' + Path("regate.toml").read_text())
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
        for step in (["checkout", "-B", branch], ["add", "-A"], ["commit", "--allow-empty", "-m", branch]):
            subprocess.run([*git, *step], check=True, capture_output=True)
        collect(trials=3)
        command = [Path(COLLECTOR).with_name("analyzer"), "gate"]
        return branch != "main" and subprocess.run(command, capture_output=True, text=True, check=False).stdout

    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text(".regate")
    gate(1, "main")
    assert "PASS" in gate(1, "same")
    changed = gate(2, "other")
    assert "REVIEW" in changed
    assert "The hooks differ" in changed
