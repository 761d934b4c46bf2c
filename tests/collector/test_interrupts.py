"""Finished trials survive a signal, a kill and a warehouse that fails."""

import os
import signal
from pathlib import Path

import pytest

from tests.collector.project import (
    invoke,
    nothing_stored,
    numbered,
    run,
    start,
    stored,
    trials,
    wait_for,
    write_module,
    write_suite,
)

STOPS_AT_THE_FOURTH = """
    import os, time
    {kind} agent(prompt):
        if prompt == "3" and not os.path.exists("reached"):
            time.sleep(0.2)
            open("reached", "w").close()
            {stop}
        with open("calls", "a") as calls:
            calls.write(prompt)
        return "hello"
"""
ONE_BY_ONE = ("--trials", 1, "--concurrency", 1)


def stopping_agent(stop, kind="def"):
    write_suite(*numbered(10))
    return f"{write_module(STOPS_AT_THE_FOURTH.format(kind=kind, stop=stop))}:agent"


def signalled(agent, number):
    process = start(agent, *ONE_BY_ONE, "--run-id", "cut", "--branch", "main")
    try:
        wait_for("reached")
        process.send_signal(number)
        return process.communicate(timeout=60)[1].decode(), process.returncode
    finally:
        process.kill()


def journals():
    return list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.journal"))


@pytest.mark.parametrize(("number", "kind", "code"), [(signal.SIGINT, "def", 130), (signal.SIGTERM, "async def", 143)])
def test_a_signal_stores_an_incomplete_run_that_resumes(number, kind, code):
    agent = stopping_agent("time.sleep(1000)", kind)
    stderr, exit_code = signalled(agent, number)
    assert exit_code == code
    assert "3 of 10 trials" in stderr
    assert "--resume cut" in stderr
    assert (len(trials()), stored().info.complete) == (3, False)

    run(agent, *ONE_BY_ONE, "--run-id", "cut", "--resume", "cut")
    info = stored().info
    assert (info.complete, info.derived_from, info.role) == (True, "cut", "baseline")
    assert trials()[:3] == trials("cut")
    assert Path("calls").read_text() == "0123456789"
    assert not journals()
    assert "resumed already" in run(agent, "--resume", "cut", exit_code=2).stderr
    assert "is complete" in run(agent, "--resume", info.run_id, exit_code=2).stderr


def test_a_killed_run_resumes_from_its_journal():
    agent = stopping_agent("time.sleep(1000)")
    signalled(agent, signal.SIGKILL)
    assert nothing_stored()
    with journals()[0].open("ab") as journal:
        journal.write(b'\nTrial {"scenario_id":"s3","tri')
    assert "--resume cut" in run(agent, "--run-id", "cut", exit_code=2).stderr

    run(agent, "--resume", "last", "--concurrency", 1)
    assert (len(trials("cut")), stored().info.complete, stored().info.role) == (10, True, "baseline")
    assert Path("calls").read_text() == "0123456789"
    assert not journals()


def test_a_run_does_not_resume_with_another_suite_or_agent():
    agent = stopping_agent("os.kill(os.getppid(), 2); time.sleep(60)")
    run(agent, *ONE_BY_ONE, exit_code=130)
    other = f"{write_module('def agent(prompt): pass')}:agent"
    assert "the agent has changed" in run(other, "--resume", "last", exit_code=2).stderr
    write_suite(*numbered(10, required_concepts=["easier"]))
    assert "scenarios and evaluators has changed" in run(agent, "--resume", "last", exit_code=2).stderr


def test_a_fatal_error_stops_the_run_at_once_and_keeps_its_trials():
    agent = stopping_agent("import not_installed")
    assert "3 of 10 trials" in run(agent, *ONE_BY_ONE, exit_code=2).stderr
    assert (Path("calls").read_text(), len(trials()), stored().info.complete) == ("012", 3, False)


def test_a_run_that_the_warehouse_refused_is_stored_later_without_the_agent():
    agent = stopping_agent("open('.regate', 'w').close()")
    assert "collector run --resume kept" in run(agent, "--trials", 1, "--run-id", "kept", exit_code=2).stderr
    Path(".regate").unlink()
    assert invoke("--resume", "kept").stdout == "kept\n"
    assert (len(trials("kept")), stored().info.complete) == (10, True)
    assert not journals()


def test_a_journal_that_cannot_be_written_does_not_stop_the_run(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("file").absolute()))
    assert "only in memory" in run(stopping_agent("pass"), "--trials", 1).stderr
    assert len(trials()) == 10
