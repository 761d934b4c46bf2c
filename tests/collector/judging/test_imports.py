"""Responses in files, judged as they are imported."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from regate.collector.commands import main
from tests.collector.project import nothing_stored, stored, trials, write_suite
from tests.collector.traces.recordings import genai_turn
from tests.standin.models import judge as simulated

SCENARIOS = [
    {"id": name, "prompt": "Where?", "assertions": ["It says shipped"], "required_concepts": ["order"]} for name in "ab"
]


@pytest.fixture(autouse=True)
def project(model_server):
    model_server.model = simulated.literal
    write_suite(*SCENARIOS)


def imported(text, name="file.csv", exit_code=0):
    Path(name).write_text(text)
    arguments = [name, "--suite", "suite.json", "--judge", "openai:gpt-4o-mini", "--commit", "a" * 40]
    result = CliRunner().invoke(main, ["import", *arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def scores():
    return [{score.evaluator: score.score for score in trial.scores} for trial in trials()]


def test_results_gain_the_judge_and_are_paid_for_once(model_server):
    text = "scenario_id,score,response\na,1,It shipped\nb,0.5,It is lost\nother,1,Hello\n"
    imported(text)
    assert scores() == [{"score": 1, "assertions": 1}, {"score": 0.5, "assertions": 0}, {"score": 1}]
    assert stored().info.judge_cost_usd > 0
    assert stored().outline.scenarios[0].evaluators["assertions"] == trials()[0].scores[1].fingerprint
    assert "Already stored" in imported(text)
    assert model_server.calls == 2


@pytest.mark.parametrize("name", ["file.csv", "file.jsonl", "file.json"])
def test_transcripts_without_scores_get_the_whole_suite(name):
    rows = [
        ("a", "The order shipped", ""),
        ("a", "It shipped", ""),
        ("b", "", "KeyError: 'x'"),
        ("b", "", "RateLimitError"),
    ]
    keys = ("scenario_id", "response", "error")
    records = [dict(zip(keys, row, strict=True)) for row in rows]
    texts = {
        "file.csv": "\n".join(map(",".join, [keys, *rows])),
        "file.jsonl": "\n".join(map(json.dumps, records)),
        "file.json": json.dumps(records),
    }
    imported(texts[name], name)
    assert [(each["assertions"], each["required_concepts"], len(each)) for each in scores()] == [
        *((1, 1, 2), (1, 0, 2), (0, 0, 2), (None, None, 2))
    ]
    assert all(score.outage for score in trials()[3].scores)


def test_what_cannot_be_judged_is_refused(model_server):
    assert "no column response" in imported("scenario_id,score\na,1\n", exit_code=2)
    assert "no scenario 'c'" in imported("scenario_id,response\na,Hi\nc,Hi\n", exit_code=2)
    model_server.fail(401)
    assert "OPENAI_API_KEY" in imported("scenario_id,response\na,Hi\n", exit_code=2)
    assert nothing_stored()


def test_a_trace_is_judged_with_its_tools_results(model_server):
    write_suite(SCENARIOS[0])
    imported(
        json.dumps(genai_turn("Where?", "The order shipped.", [("lookup", {"id": 1}, "on its way")])), "trace.json"
    )
    assert scores() == [{"required_concepts": 1, "assertions": 1}]
    assert simulated.events(model_server.requests[0])[1]["result"].strip('"') == "on its way"
