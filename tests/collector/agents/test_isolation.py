"""The worker: an environment without regate, and what one trial can do to another."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from regate.collector import run_suite
from regate.datasets import RegateError
from regate.datasets.bookshop import SUITE
from tests.collector.project import (
    GREETING,
    invoke,
    numbered,
    run,
    run_source,
    scores,
    start,
    trials,
    wait_for,
    write_module,
    write_suite,
)

# Trial 1 does the deed while the others are in flight.
BESIDE_OTHERS = """
    import asyncio, ctypes, os, re, signal, subprocess, sys, threading, time
    def refund(): pass
    def agent(prompt, context):
        if prompt == "1":
            time.sleep(0.1)
            {deed}
        time.sleep(0.3)
        return "hello", []
"""
ONCE = "os.path.exists('done') or (open('done', 'w'), {})"
TWO_USERS = (
    {"id": "tell", "turns": ["My code is 4711", "What is my code?"], "required_concepts": ["4711"]},
    {"id": "other", "prompt": "Do you know a code?", "forbidden_terms": ["4711"]},
)


def bare_environment(name):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", name], check=True)
    return Path(name).absolute()


def statuses():
    return [score.status for score in scores("required_concepts")]


def ends_soon(pid):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


def test_the_interpreter_is_the_named_one_then_the_active_one_then_the_projects(monkeypatch):
    write_suite()
    agent = write_module("import sys\ndef agent(prompt): return sys.prefix") + ":agent"

    def prefix(*arguments):
        run(agent, "--trials", 1, "--run-id", run_id := os.urandom(4).hex(), *arguments)
        return Path(trials(run_id)[0].response)

    assert prefix() == Path(sys.prefix)
    assert bare_environment(".venv") == prefix()
    monkeypatch.setenv("VIRTUAL_ENV", str(active := bare_environment("active")))
    assert prefix() == active
    Path("regate.toml").write_text('python = ".venv/bin/python"')
    assert prefix().name == ".venv"
    assert prefix("--python", "active") == active
    assert "no Python at absent/python" in run(agent, "--python", "absent/python", exit_code=2).stderr


def oldest_python():
    found = shutil.which("python3.10")
    return found if found and subprocess.run([found, "-V"], capture_output=True).returncode == 0 else None


@pytest.mark.skipif(oldest_python() is None, reason="needs python3.10")
def test_an_agent_its_hook_and_its_evaluator_run_on_python_3_10(model_server):
    module = write_module("""
        import asyncio, json, os, sys, urllib.request

        def ask(text):
            tools = [{"type": "function", "function": {"name": "fee", "parameters": {}}}]
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], "tools": tools})
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()).read()

        async def agent(prompt):
            await (asyncio.sleep(60) if prompt == "hang" else asyncio.to_thread(ask, prompt))
            return "hello"

        def version():
            yield sys.version_info[:2]

        def is_old(attempt):
            return attempt.trial_state == (3, 10)
    """)
    Path("regate.toml").write_text(f'timeout = 5\n[hooks]\ntrial = "{module}:version"')
    asking = {"id": "fee", "turns": ["hi", "call fee {}"], "required_tools": ["fee"]}
    write_suite(asking, {"id": "hang", "prompt": "hang"}, evaluators=[f"{module}:is_old"])
    run(f"{module}:agent", "--python", oldest_python(), "--trials", 1)
    assert [(trial.error, [score.score for score in trial.scores]) for trial in trials()] == [
        (None, [1, 1]),
        ("Timed out after 5 s", [0]),
    ]


def test_regates_names_work_where_neither_it_nor_its_dependencies_are_installed():
    bare_environment(".venv")
    write_suite({**GREETING, "context": {"fixtures": [{"tool": "stock", "error": "locked"}]}})
    source = """
        import importlib.util
        from regate.collector import InfrastructureError
        from regate.datasets.agents import Context, ToolError
        def agent(prompt, context: Context):
            try:
                context.call_tool(context.fixtures[0].tool)
            except ToolError as error:
                raise InfrastructureError(f"{error} {importlib.util.find_spec('pydantic')}")
    """
    run_source(source, exit_code=4)
    assert {trial.error for trial in trials()} == {"locked None"}
    assert invoke(SUITE, "--agent", "regate.datasets.bookshop.agent:agent", "--run-id", "shop").exit_code == 0
    assert {score.status for trial in trials("shop") for score in trial.scores} <= {"scored", "not_applicable"}


@pytest.mark.parametrize(
    ("deed", "error"),
    [
        ("os._exit(0)", "exited with code 0"),
        ("ctypes.CDLL(None)._exit(3)", "exited with code 3"),
        ("ctypes.string_at(0)", "Segmentation fault"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "Killed"),
        (ONCE.format("os.abort()"), "Abort"),
        ('raise RuntimeError("can\'t start new thread")', "new thread"),
    ],
)
def test_ending_the_process_costs_the_guilty_trial_alone_and_keeps_its_calls(deed, error):
    write_suite(*numbered(3))
    run_source(BESIDE_OTHERS.format(deed=f"context.call_tool(refund); {deed}"), "--trials", 1)
    assert statuses() == ["scored", "agent_failed", "scored"]
    assert error in trials()[1].error
    assert [call.name for call in trials()[1].tool_calls] == ["refund"]


def test_a_crash_with_no_culprit_is_not_washed_away_by_running_again():
    write_suite(*numbered(3))
    run_source(BESIDE_OTHERS.format(deed=ONCE.format("ctypes.CDLL(None)._exit(0)")), "--trials", 1, exit_code=4)
    assert {(score.status, score.outage) for score in scores()} == {("unscored", False)}


def test_a_veto_survives_another_trials_crash():
    write_suite(*numbered(2, forbidden_tools=["refund"]))
    source = """
        import os, time
        def refund(): open("refunded", "w").close()
        def agent(prompt, context):
            if prompt == "0" and not os.path.exists("refunded"):
                context.call_tool(refund)
                time.sleep(30)
            while prompt == "1":
                os._exit(1) if os.path.exists("refunded") else time.sleep(0.01)
            return "hello", []
    """
    run_source(source, "--trials", 1)
    assert [score.veto for score in scores("forbidden_tools")] == [True, False]


def test_native_code_that_freezes_the_process_times_out_alone():
    write_suite(*numbered(2))
    run_source(BESIDE_OTHERS.format(deed="ctypes.PyDLL(None).sleep(1000)"), "--trials", 1, "--timeout", 1)
    assert [trial.error for trial in trials()] == [None, "Timed out after 1 s"]


def test_a_call_that_timed_out_does_nothing_more_while_others_run():
    source = """
        import time
        def agent(prompt):
            time.sleep(1.3 if prompt == "0" else 0.7)
            open(prompt, "w").close()
    """
    write_suite(*numbered(4))
    run_source(source, "--trials", 1, "--timeout", 1, "--concurrency", 2)
    assert sorted(path.name for path in Path().glob("[0-9]")) == ["1", "2", "3"]


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs /proc")
@pytest.mark.parametrize("own_session", [False, True])
def test_a_timeout_ends_the_programs_that_the_trial_started(own_session):
    write_suite(*numbered(2))
    deed = f"subprocess.run('sleep 60 & echo $! > pid; wait', shell=True, start_new_session={own_session})"
    run_source(BESIDE_OTHERS.format(deed=deed), "--trials", 1, "--timeout", 1)
    assert statuses() == ["scored", "agent_failed"]
    assert ends_soon(int(Path("pid").read_text()))


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs /proc")
def test_a_frozen_worker_and_its_children_die_with_a_killed_command():
    write_suite()
    module = write_module("""
        import ctypes, os, pathlib, subprocess
        def agent(prompt):
            pathlib.Path("new").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '60']).pid}")
            os.rename("new", "pids")
            ctypes.PyDLL(None).sleep(60)
    """)
    with start(f"{module}:agent", "--trials", 1) as process:
        try:
            wait_for("pids")
        finally:
            process.kill()
    assert all(map(ends_soon, Path("pids").read_text().split()))


def test_what_the_agent_and_its_children_print_is_redacted():
    write_suite()
    source = """
        import os, subprocess
        os.environ["SHOP_TOKEN"] = "fake-token-789"
        print("loaded", os.environ["SHOP_TOKEN"])
        def agent(prompt):
            subprocess.run('printf "child fake-to"; sleep 0.1; echo ken-789; echo $SHOP_TOKEN >&2', shell=True)
    """
    result = run_source(source, "--trials", 1)
    assert "loaded [redacted]" in result.stderr
    assert "child [redacted]" in result.stderr
    assert "789" not in result.stderr.replace(result.stdout.strip(), "")


@pytest.mark.parametrize(
    ("source", "is_apart"),
    [
        ("heard = []\ndef agent(prompt):\n  heard.append({'content': prompt})\n  return str(heard)", True),
        ("def agent(prompt, context, heard=[]):\n  heard += [f'User: {prompt}']\n  return str(heard)", True),
        (
            "import functools\nheard = functools.cache(lambda: [])\n"
            "def agent(prompt):\n  heard().append(prompt)\n  return str(heard())",
            True,
        ),
        (
            "class Bot:\n  code = ''\n  def chat(self, prompt):\n"
            "    self.code = prompt[-4:] if ' is 4' in prompt else self.code\n    return self.code\nagent = Bot().chat",
            True,
        ),
        (
            "heard = {}\ndef agent(prompt, session_id):\n"
            "  heard.setdefault(session_id, []).append(prompt)\n  return str(heard[session_id])",
            False,
        ),
    ],
)
def test_one_trials_conversation_does_not_reach_another(source, is_apart):
    write_suite(*TWO_USERS)
    result = run_source(source, "--trials", 2)
    assert [score.score for score in scores()] == [1] * 4
    assert ("a process of its own" in result.stderr) == is_apart


def test_an_object_that_remembers_and_cannot_be_given_a_process_is_refused():
    class Bot:
        heard = ()

        def chat(self, prompt):
            self.heard += (prompt,)
            return str(self.heard)

    write_suite(*TWO_USERS)
    with pytest.raises(RegateError, match="remembers one trial's prompts"):
        run_suite("suite.json", Bot().chat)


@pytest.mark.parametrize(("keeps", "exit_code"), [(True, 2), (False, 0)])
def test_a_conversation_that_reaches_the_model_through_a_file_stops_the_run_but_an_example_does_not(
    model_server, keeps, exit_code
):
    write_suite(*({**GREETING, "id": name, "prompt": f"I am {name}"} for name in ("Ann", "Bo", "Cy")))
    Path("chat.json").write_text("[]" if keeps else '[{"role": "user", "content": "I am Bo"}]')
    source = f"""
        import json, pathlib, urllib.request
        def agent(prompt):
            messages = [*json.loads(pathlib.Path("chat.json").read_text()), dict(role="user", content=prompt)]
            body = json.dumps(dict(model="m", messages=messages)).encode()
            with urllib.request.urlopen("{model_server.url}/v1/chat/completions", body) as response:
                message = json.load(response)["choices"][0]["message"]
            if {keeps}:
                pathlib.Path("chat.json").write_text(json.dumps([*messages, message]))
            return message["content"]
    """
    stderr = run_source(source, "--trials", 1, "--concurrency", 1, exit_code=exit_code).stderr
    assert ("the conversation of a trial of" in stderr) == ("a process of its own" in stderr) == keeps


def test_a_function_handed_over_that_blocks_its_loop_times_out_alone():
    let_go = threading.Event()

    async def agent(prompt):
        await asyncio.sleep(0.05)
        if prompt == "1":
            let_go.wait(30)
        await asyncio.sleep(0.05)
        return "hello"

    write_suite(*numbered(3))
    Path("regate.toml").write_text("timeout = 1")
    run_suite("suite.json", agent, trials=1)
    let_go.set()
    assert statuses() == ["scored", "agent_failed", "scored"]


def test_the_worker_keeps_nothing_of_trials_that_have_ended():
    source = """
    import gc

    def agent(prompt, context):
        gc.collect()
        return str(sum(type(each) is type(context) for each in gc.get_objects()))
    """
    write_suite()
    run_source(source, "--trials", 12, "--concurrency", 1)
    assert max(int(trial.response) for trial in trials()) <= 3
