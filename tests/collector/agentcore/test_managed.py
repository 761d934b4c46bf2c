"""Managed datasets, and the results of batch and online evaluations."""

import json
import uuid
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.datasets.reading.loading import load_suite
from regate.warehouse.commands import main as warehouse
from tests.standin.evaluations import Judge
from tests.standin.models.server import ModelServer
from tests.standin.models.simulated import Answer
from tests.standin.project import suite_of

HELPFUL = "Builtin.Helpfulness"


@pytest.fixture
def shop(aws, collector):
    collector.configure()
    return aws.add_runtime("shop")


def example(book, price, **fields):
    return {"turns": [{"input": f"How much is {book}?", "expected_response": f"{book} costs ${price}."}], **fields}


def trend(*arguments):
    days = json.loads(CliRunner().invoke(analyzer, ["production", "--json", *arguments]).stdout)["days"]
    return [(day["evaluator"], day["sessions"], day["unscored"], day["mean"]) for day in days]


def test_a_dataset_is_a_suite_that_runs(aws, shop, collector):
    published = [example("Dune", 12, scenario_id="dune"), example("Emma", 8), example("Ulysses", 99)]
    aws.managed.add_dataset("prices", {"DRAFT": published[:1], "2": published})
    assert len(yaml.safe_load(collector("dataset", "prices").stdout)["scenarios"]) == 1
    Path("prices.yaml").write_text(collector("dataset", "prices", "--version", "2").stdout)
    collector("run", "prices.yaml", "--evaluator", "Builtin.Correctness")
    judged = {
        t.scenario_id: s.score for t in collector.trials for s in t.scores if s.evaluator == "Builtin.Correctness"
    }
    assert judged == {"dune": 1, "e1": 1, "e2": 0}
    assert "'prices'" in collector("dataset", "price", exits=2).output
    aws.managed.add_dataset("theirs", {"DRAFT": []}, "THIRD_PARTY_EVALUATION_V1")
    assert "has the schema THIRD_PARTY" in collector("dataset", "theirs", exits=2).output


def test_a_datasets_simulated_user_talks_to_the_runtime(aws, shop, collector, monkeypatch):
    def user(request):
        return Answer(data={"done": "Emma" in request.prompt, "message": "Emma"})

    opening = example("Dune", 12)["turns"][0]["input"]
    actor = {"input": opening, "actor_profile": {"context": "A reader", "goal": "Two prices"}}
    aws.managed.add_dataset("actors", {"DRAFT": [actor]}, "AGENTCORE_EVALUATION_SIMULATED_V1")
    Path("actors.yaml").write_text(collector("dataset", "actors").stdout)
    with ModelServer(user) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.environment["OPENAI_BASE_URL"])
        collector("run", "actors.yaml", "--evaluator", HELPFUL, "--judge", "openai:m", "--trials", "1")
    [trial] = collector.trials
    assert (trial.prompts, len(trial.responses)) == ((opening, "Emma"), 2)
    assert [score.status for score in trial.scores] == ["scored"]


def test_production_has_a_trend_of_its_own_in_which_each_session_counts_once(aws, shop, collector):
    live, other = (aws.managed.add_evaluation(name, shop) for name in ("live", "other"))
    scale = {"numerical": [{"value": value, "label": str(value)} for value in (1, 5)]}
    aws.evaluations.judges["tone-Ab12Cd34Ef"] = Judge("TRACE", None, {"llmAsAJudge": {"ratingScale": scale}})
    for result, when in [
        (("ann", HELPFUL, 1), {"days_ago": 2}),
        (("ann", HELPFUL, 0.5), {"days_ago": 2, "turn": 1}),
        (("old", HELPFUL, 0), {"days_ago": 20}),
        (("bob", HELPFUL, 0.25), {}),
        (("bob", "Builtin.Refusal", 1), {}),
        (("bob", "tone-Ab12Cd34Ef", 4), {}),
        (("cy", HELPFUL, 1), {}),
        (("cy", HELPFUL, "AgentSpanMappingException"), {"turn": 1}),
    ]:
        aws.managed.add_result(live, *result, **when)
    aws.managed.add_result(other, "dee", HELPFUL, 0)
    collector("evaluations", "live")
    rest = [("Builtin.Refusal", 1, 0, 0), ("tone-Ab12Cd34Ef", 1, 0, 0.75)]
    assert trend() == [(HELPFUL, 1, 0, 0.75), (HELPFUL, 1, 1, 0.25), *rest]
    assert "stored already" in collector("evaluations", live["onlineEvaluationConfigArn"]).output
    aws.managed.add_result(live, "cy", HELPFUL, 0.5, turn=1)
    collector("evaluations", "live")
    assert trend("live") == [(HELPFUL, 1, 0, 0.75), (HELPFUL, 2, 0, 0.5), *rest]
    assert "0.50 (" in CliRunner().invoke(analyzer, ["production"]).output

    stored = collector.warehouse
    assert (stored.series(), stored.latest_run()) == ([], None)
    trials = str([stored.read_trials(ref) for ref in stored.all_runs()])
    assert "Ann asked" not in trials
    assert "'bob'" not in trials
    gated = CliRunner().invoke(analyzer, ["gate", "--run", stored.all_runs()[0].run_id])
    assert (gated.exit_code, "production" in gated.output) == (2, True)
    assert CliRunner().invoke(warehouse, ["check"]).exit_code == 0
    assert "production" in CliRunner().invoke(warehouse, ["sql", "select distinct role from runs"]).output


def test_a_batch_of_a_datasets_scenarios_is_imported_whole_or_not_at_all(aws, shop, collector):
    batch = aws.managed.add_evaluation("nightly", shop, batch=True)
    for scenario, value in [("price", 1), ("price", 0), ("stock", "ModelThrottledException")]:
        aws.managed.add_result(batch, f"{scenario}-{uuid.uuid4()}", "Builtin.Correctness", value)
    for change, message in [
        ({"status": "STOPPED"}, "not whole"),
        ({"status": "COMPLETED", "evaluationResults": {"numberOfSessionsCompleted": 4}}, "holds the results of 3"),
        ({"evaluationResults": {"totalNumberOfSessions": 4}}, "only 3 of its 4"),
    ]:
        batch |= change
        assert message in collector("evaluations", "nightly", "--rows", exits=2).output
    batch["evaluationResults"] = {"totalNumberOfSessions": 3, "numberOfSessionsCompleted": 2}
    Path("rows.jsonl").write_text(collector("evaluations", "nightly", "--rows").stdout)
    collector("import", "rows.jsonl")
    scores = sorted((trial.scenario_id, trial.trial, trial.scores[0].score) for trial in collector.trials)
    assert scores == [("price", 0, 1), ("price", 1, 0), ("stock", 0, None)]


def test_the_worst_sessions_become_scenarios(aws, shop, collector):
    books = {"Dune": 0.5, "Emma": 0, "Ulysses": 0.83, "Ada": 1}
    collector.run(suite_of(*({"id": b, "prompt": f"How much is {b}?", "required_concepts": [b]} for b in books)))
    live = aws.managed.add_evaluation("live", shop)
    for trial in collector.trials:
        aws.managed.add_result(live, trial.session_id, HELPFUL, books[trial.scenario_id])
    Path("worst.yaml").write_text(collector("worst", "live", "--count", "2").stdout)
    scenarios = load_suite("worst.yaml").scenarios
    assert [scenario.turns[0].input for scenario in scenarios] == ["How much is Emma?", "How much is Dune?"]
    assert "Ada" not in collector("worst", "live").stdout
    assert HELPFUL in collector("worst", "live", "--evaluator", "Helpfulness", exits=2).output
