import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from regate.datasets.bookshop import SUITE
from regate.datasets.suite import Evaluator, Scenario, Suite
from regate.datasets.support.errors import RegateError

SCHEMA = json.loads((SUITE.parents[1] / "suite.schema.json").read_text(encoding="utf-8"))


def suite_of(evaluators=(), **fields):
    return Suite(name="shop", evaluators=evaluators, scenarios=[{"id": "a", "prompt": "Hi", **fields}])


def scorers(evaluators=(), **fields):
    suite = suite_of(evaluators, **fields)
    return suite.fingerprints(suite.scenarios[0])


def test_an_empty_list_of_tools_is_an_expectation_and_an_absent_one_is_not():
    assert set(scorers(expected_trajectory=[], allowed_tools=[], forbidden_tools=[])) == {
        "expected_trajectory",
        "allowed_tools",
    }
    assert scorers() == {}


def test_a_reference_answer_goes_to_a_judge_that_reads_it_or_else_to_the_exact_check():
    assert set(scorers(expected_response="4")) == {"expected_response"}
    assert set(scorers(["Builtin.Correctness"], expected_response="4")) == {"Builtin.Correctness"}
    assert "expected_response" in scorers(["Builtin.Helpfulness"], expected_response="4")
    assert "expected_response" in scorers(["Builtin.Correctness"], expected_response="4", response_match="exact")
    assert "expected_response" in scorers(
        ["Builtin.Correctness"], expected_response="4", skip_evaluators="Builtin.Correctness"
    )


def test_an_evaluator_scores_only_scenarios_that_have_what_it_reads():
    declared = [
        "Builtin.TrajectoryInOrderMatch",
        "Builtin.GoalSuccessRate",
        {"function": "m:f", "reads": ["assertions"]},
    ]
    assert set(scorers(declared)) == {"Builtin.GoalSuccessRate"}
    assert len(scorers(declared, assertions="is kind", expected_trajectory=["a"])) == 4


@pytest.mark.parametrize(
    ("evaluators", "fields", "message"),
    [
        ([], {}, "nothing would be checked"),
        (["m:tone"], {"skip_evaluators": "tone"}, "nothing would be checked"),
        (["Builtin.Helpfulness", "m:tone"], {"assertions": "is kind"}, "no evaluator checks its assertions"),
        (["m:tone"], {"skip_evaluators": "tones"}, "Did you mean 'tone'"),
        (["m:tone"], {"severity": "critical", "critical_judges": "tones"}, "Did you mean 'tone'"),
    ],
)
def test_nothing_goes_unchecked(evaluators, fields, message):
    with pytest.raises(RegateError, match=message):
        suite_of(evaluators, **fields).check_runnable()


def test_evaluators_can_be_given_beside_the_suite():
    suite = suite_of([{"function": "m:f", "range": [1, 5]}], assertions="is kind")
    suite = suite.with_evaluators(["Builtin.GoalSuccessRate", "m:f"])
    suite.check_runnable()
    assert [(each.name, each.range) for each in suite.evaluators] == [
        ("f", (1, 5)),
        ("Builtin.GoalSuccessRate", (0, 1)),
    ]
    with pytest.raises(RegateError, match="neither module:function"):
        suite.with_evaluators(["helpful"])


def test_range_and_direction():
    scenario = Scenario(id="a", prompt="Hi")
    toxicity = Evaluator(function="m:toxicity", direction="lower")
    assert [toxicity.normalise(value, scenario) for value in (0.1, 0.6)] == [0.9, 0.4]
    assert Evaluator(function="m:stars", range=(1, 5)).normalise(4, scenario) == 0.75
    for value in (70, -0.1, float("nan")):
        with pytest.raises(RegateError, match=r"'toxicity' gave .* in the scenario 'a', outside its range of 0 to 1"):
            toxicity.normalise(value, scenario)


def test_a_refusal_is_good_only_where_it_is_wanted():
    refusal = Evaluator.model_validate("Builtin.Refusal")
    assert refusal.normalise(1, Scenario(id="a", prompt="Hi")) == 0
    assert refusal.normalise(1, Scenario(id="a", prompt="Hi", should_refuse=True)) == 1


def test_a_judge_vetoes_only_where_it_is_named():
    check, judge = Evaluator(function="m:sums"), Evaluator(function="m:tone", judge=True)
    critical = {"id": "a", "prompt": "Hi", "severity": "critical"}
    assert not check.vetoes(Scenario(id="a", prompt="Hi"))
    assert check.vetoes(Scenario(**critical))
    assert not judge.vetoes(Scenario(**critical))
    assert judge.vetoes(Scenario(**critical, critical_judges="tone"))


JUDGES = ["Builtin.Correctness", "Builtin.Helpfulness", {"function": "m:f", "judge": True}]
FIELDS = {
    "expected_response": "4",
    "required_concepts": ["a", "b"],
    "expected_trajectory": ["t"],
    "severity": "critical",
}
EVERY_SCORER = {"Builtin.Correctness", "Builtin.Helpfulness", "f", "required_concepts", "expected_trajectory"}


@pytest.mark.parametrize(
    ("edit", "reset"),
    [
        ({"id": "b", "aliases": "a", "tags": "x", "description": "y", "severity": "minor"}, set()),
        ({"required_concepts": ["b", "a"], "trajectory_match": "in_order", "context": {}}, set()),
        ({"prompt": "Ho"}, EVERY_SCORER),
        ({"context": {"fixtures": {"t": 1}}}, EVERY_SCORER),
        ({"context": {"role": "staff"}}, EVERY_SCORER),
        ({"expected_response": "5"}, {"Builtin.Correctness", "f"}),
        ({"required_concepts": ["a"]}, {"required_concepts", "f"}),
        ({"trajectory_match": "any_order"}, {"expected_trajectory", "f"}),
        ({"critical_judges": "f"}, {"f"}),
    ],
)
def test_an_edit_resets_only_the_histories_that_it_affects(edit, reset):
    before, after = scorers(JUDGES, **FIELDS), scorers(JUDGES, **FIELDS | edit)
    assert {name for name in before if before[name] != after[name]} == reset


def test_an_evaluators_settings_are_in_its_fingerprint():
    settings = [{}, {"options": {"model": "x"}}, {"range": [0, 5]}, {"direction": "lower"}, {"judge": True}]
    assert len({scorers([{"function": "m:f", **each}])["f"] for each in settings}) == len(settings)


def test_fingerprints_stay_the_same_between_releases():
    assert scorers(JUDGES, **FIELDS, context={"fixtures": {"t": 1.5}}) == {
        "required_concepts": "b86eb16fc19df630",
        "expected_trajectory": "39ad45438f43b6eb",
        "Builtin.Correctness": "d5143115a21621bc",
        "Builtin.Helpfulness": "1904a007bdcebcda",
        "f": "86034046e7993263",
    }


def test_the_published_schema_is_current():
    printed = subprocess.run([sys.executable, "-m", "regate.datasets.json_schema"], capture_output=True, check=True)
    assert json.loads(printed.stdout) == SCHEMA, "python -m regate.datasets.json_schema > datasets/suite.schema.json"


def test_the_schema_takes_the_example_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(SCHEMA)
    example = yaml.safe_load(SUITE.read_text(encoding="utf-8"))
    example["evaluators"].append("Builtin.Correctness")
    validator.validate(example)
    example["scenarios"][0]["forbiden_tools"] = []
    assert not validator.is_valid(example)


def test_jsonschema_is_imported_only_for_constraints(tmp_path):
    (tmp_path / "a.yaml").write_text("- {prompt: Hi, forbidden_tools: x}")
    script = (
        "import sys, regate.collector.scoring.exact, regate.datasets.reading.loading as loading;"
        "loading.load_suite('a.yaml'); print('jsonschema' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
