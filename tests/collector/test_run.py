"""What `collector run` runs, and what it refuses."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.collector.project import (
    COLLECTOR,
    GREETING,
    invoke,
    nothing_stored,
    numbered,
    run,
    run_source,
    start,
    stored,
    trials,
    write_module,
    write_suite,
)

HELLO = "def agent(prompt): return 'hello'"
LEAVES_A_MARK = "def agent(prompt): open('called', 'w').close()"


def test_a_run_is_stored_with_its_plan_and_its_id_is_printed():
    write_suite({**GREETING, "tags": ["smoke"]})
    result = run_source(HELLO, "--branch", "main", "--variant", "de", "--trials", 2)
    info = stored().info
    assert result.stdout == f"{info.run_id}\n"
    assert (info.role, info.series.suite, info.series.variant, info.complete) == ("baseline", "suite", "de", True)
    [planned] = stored().outline.scenarios
    assert planned.trials == 2
    assert [(t.trial, t.prompt, t.response, t.tags) for t in trials()] == [
        (n, "hi", "hello", ("smoke",)) for n in (0, 1)
    ]
    assert {score.evaluator: score.fingerprint for score in trials()[0].scores} == planned.evaluators
    assert "required_concepts  1.00  (2 of 2 scored)" in result.stderr


def test_every_trial_is_a_call_of_its_own_in_a_fresh_session():
    write_suite()
    run_source("import itertools\ncount = itertools.count(1)\ndef agent(prompt): return str(next(count))")
    assert sorted(trial.response for trial in trials()) == ["1", "2", "3"]
    assert len({trial.session_id for trial in trials()}) == 3


def test_suite_and_agent_come_from_the_nearest_configuration(monkeypatch):
    write_suite()
    Path("regate.toml").write_text(f"suite = 'suite.json'\nagent = '{write_module(HELLO)}:agent'\ntrials = 2")
    Path("deeper").mkdir()
    monkeypatch.chdir("deeper")
    assert invoke().exit_code == 0
    assert len(trials()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trials", 0], "0 is not in the range"),
        (["--scenario", "refnud*"], "matches 'refnud*'. Did you mean 'refund'?"),
        (["--scenario", "refund", "--scenario", "other"], "matches 'other'"),
        (["--tag", "smoke"], "No tag"),
        (["--shard", "3/2"], "I from 1 to N"),
        (["--shard", "1/2"], "2 shards are more than the 1 scenarios"),
        (["--timeout", "nan"], "not a number of seconds"),
        (["--run-id", "x" * 200], "too long"),
        (["--variant", "x" * 200], "too long"),
        (["--evaluator", "missing:judge"], "Cannot import the evaluator missing:judge"),
        (["--resume", "unknown"], "There is no run unknown"),
        (["--resume", "last"], "no unfinished run"),
    ],
)
def test_a_mistake_is_refused_before_the_agent_is_called(arguments, message):
    write_suite({**GREETING, "id": "refund"})
    assert message in run_source(LEAVES_A_MARK, *arguments, exit_code=2).stderr
    assert not Path("called").exists()
    assert nothing_stored()


@pytest.mark.parametrize("scenarios", ["[]", '[{"id": "a", "prompt": "hi"}]'])
def test_a_suite_that_would_check_nothing_is_refused(scenarios):
    Path("suite.json").write_text(f'{{"scenarios": {scenarios}}}')
    assert "Traceback" not in run_source(HELLO, exit_code=2).stderr
    assert nothing_stored()


def test_a_used_run_id_is_refused_before_the_agent_is_called():
    write_suite()
    run_source(HELLO, "--run-id", "one")
    assert "already used" in run_source(LEAVES_A_MARK, "--run-id", "one", exit_code=2).stderr
    assert not Path("called").exists()


def test_a_filtered_run_says_so_and_still_outlines_the_whole_suite():
    write_suite(*numbered(2, tags=["smoke"]), GREETING)
    run_source(HELLO, "--scenario", "s1", "--scenario", "gr*", "--tag", "smoke")
    assert stored().info.filtered
    assert [scenario.trials for scenario in stored().outline.scenarios] == [0, 3, 0]


def test_shards_cover_each_scenario_once_and_can_be_pooled():
    write_suite(*numbered(7))
    agent = f"{write_module(HELLO)}:agent"
    for index in (1, 2, 3):
        run(agent, "--shard", f"{index}/3", "--run-id", index, "--trials", 1)
    assert sorted(trial.scenario_id for index in "123" for trial in trials(index)) == [f"s{n}" for n in range(7)]
    assert len({stored(index).info.configuration for index in "123"}) == 1
    assert (stored("2").info.shard.index, stored("2").info.filtered) == (2, False)


def test_only_the_run_id_reaches_standard_output_whatever_the_console():
    write_suite({**GREETING, "id": "返品-größe", "prompt": "返品", "severity": "critical"})
    module = write_module("""
        import io, os, subprocess, sys
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8", line_buffering=True)
        print("importing")
        def agent(prompt):
            print(prompt)
            os.write(1, b"raw")
            subprocess.run(["echo", "child"])
            return prompt + " größe"
    """)
    process = start(
        f"{module}:agent", "--run-id", "one", env=os.environ | {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C"}
    )
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (0, b"one\n")
    assert all(word in stderr for word in (b"importing", b"raw", b"child", b"\\u8fd4"))
    assert {(trial.scenario_id, trial.response) for trial in trials()} == {("返品-größe", "返品 größe")}


def test_text_that_is_not_valid_unicode_loses_no_run():
    write_suite()
    run_source(
        r"def agent(prompt): return {'response': 'hello \ud83d', 'tool_calls': [{'name': 't', 'result': '\ud83d'}]}"
    )
    assert [(trial.response, trial.scores[0].score) for trial in trials()] == [("hello ?", 1)] * 3


def test_a_run_imports_no_library_that_it_does_not_use():
    write_suite()
    script = f"""
import sys
from regate.collector.commands import main
main(["run", "suite.json", "--agent", "{write_module(HELLO)}:agent"], standalone_mode=False)
print(sorted(set(sys.modules) & {{"pandas", "boto3", "httpx", "duckdb", "rich.console", "jsonschema"}}))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("\n[]\n")


def test_an_agents_prints_stay_text_above_the_progress_bar():
    write_suite()
    module = write_module("def agent(prompt):\n  print('[/oops]', end='', flush=True)\n  return 'hello'")
    screen, terminal = os.openpty()
    command = [COLLECTOR, "run", "suite.json", "--agent", f"{module}:agent", "--trials", "1"]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True, timeout=60)
    os.close(terminal)
    shown = os.read(screen, 100_000)
    os.close(screen)
    assert b"[/oops]" in shown
    assert b"1/1" in shown
    assert trials()[0].error is None


def test_a_file_beside_the_suite_does_not_hide_an_installed_module():
    write_suite()
    Path("evals").mkdir()
    Path("suite.json").rename("evals/suite.json")
    Path("evals/colorsys.py").write_text("raise ImportError('the wrong module')")
    module = write_module("import colorsys\n\ndef agent(prompt):\n    return 'hello'")
    done = subprocess.run([COLLECTOR, "run", "evals/suite.json", "--agent", f"{module}:agent"], capture_output=True)
    assert done.returncode == 0, done.stderr
