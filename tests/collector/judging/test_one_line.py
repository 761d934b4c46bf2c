"""`--judge` through the commands."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from regate.analyzer.commands.gate import gate_command
from regate.collector.commands.running import rejudge_command
from tests.collector.project import nothing_stored, run, scores, stored, write_module, write_suite
from tests.standin.models import judge as simulated

JUDGE = ("--judge", "openai:gpt-4o-mini")
SCENARIOS = [{"id": f"s{n}", "prompt": str(n), "assertions": ["It says shipped", "It says sorry"]} for n in range(4)]


def agent_saying(text):
    return f"{write_module(f'def agent(prompt): return {text!r}, []')}:agent"


@pytest.fixture(autouse=True)
def project(model_server):
    model_server.model = simulated.literal
    write_suite(*SCENARIOS)


def test_a_public_report_names_the_failed_assertion_without_quoting_the_agent(model_server):
    run(agent_saying("sorry, it shipped late"), *JUDGE, "--branch", "main")
    assert {score.score for score in scores("assertions")} == {1}
    assert stored().info.judge_cost_usd > 0
    Path("regate.toml").write_text('judge = "openai:gpt-4o-mini"')
    run(agent_saying("it shipped on a zeppelin"), "--branch", "change")
    result = CliRunner().invoke(gate_command, ["--markdown", "report.md", "--run", stored().info.run_id])
    report = Path("report.md").read_text()
    assert result.exit_code == 1, result.output
    assert "It says sorry" in report
    assert "It says shipped" not in report
    assert "zeppelin" not in report

    again = CliRunner().invoke(
        rejudge_command, ["--suite", "suite.json", "--evaluator", "groundedness", "--times", "1"]
    )
    assert again.exit_code == 0, again.output


def test_the_gate_collects_with_a_judge():
    run(agent_saying("sorry, it shipped"), *JUDGE, "--branch", "main")
    for said, outcome in (("it shipped, sorry", 0), ("sorry", 1)):
        options = ["--collect", "--suite", "suite.json", "--agent", agent_saying(said), "--branch", "change", *JUDGE]
        result = CliRunner().invoke(gate_command, options)
        assert result.exit_code == outcome, result.output


def test_a_bad_key_stops_the_run(model_server):
    model_server.fail(401)
    assert "OPENAI_API_KEY" in run(agent_saying("hi"), *JUDGE, exit_code=2).output
    assert nothing_stored()


def test_a_model_without_its_provider_is_refused():
    assert "openai:MODEL" in run("a:b", "--judge", "gpt-4o", exit_code=2).output
