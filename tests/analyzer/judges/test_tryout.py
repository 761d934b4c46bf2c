"""Simulated judges, tried on reviews that a simulated maintainer wrote."""

import json
from itertools import product
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from regate.analyzer.commands.tryout import tryout_command
from regate.analyzer.judges.contest import chance_of, latest_tryouts
from regate.analyzer.reviews.recording import review_score
from regate.warehouse.store import Warehouse
from regate.warehouse.upkeep.checking import check
from regate.warehouse.upkeep.copying import copy
from tests.collector.project import run_source, stored, trials, write_suite
from tests.dashboard.serving import dashboard, session
from tests.standin.models import judge as simulated
from tests.standin.models.simulated import Answer

# Every second answer is wrong, which the present judge overlooks.
AGENT = "def agent(prompt): return 'It is lost.' if int(prompt) % 2 else 'It shipped.', []"
SCENARIOS = [{"id": f"s{n}", "prompt": str(n), "assertions": ["It says shipped"]} for n in range(20)]


def judges(request):
    if request.model == "careful" or "Be strict" in request.system or "Example transcript" in request.system:
        return simulated.literal(request)
    if request.model == "mute":
        return "Hm."
    return Answer(data={"reason": "<b>Fine.</b>", "verdict": "fail" if request.model == "harsh" else "pass"})


@pytest.fixture
def reviewed(model_server):
    model_server.model = judges
    Path("regate.toml").write_text(
        'suite = "suite.json"\njudge = "openai:kind"\n[prices]\nkind = {input = 1, output = 1}\n'
        "careful = {input = 10, output = 10}"
    )

    def review(scenarios=20, each=1, evaluator="assertions", **suite):
        write_suite(*SCENARIOS[:scenarios], **suite)
        run_source(AGENT, "--trials", each, "--branch", "main")
        for trial in trials():
            right = float("shipped" in trial.response)
            place = (stored().ref, trial.scenario_id, trial.trial, evaluator)
            review_score(Warehouse(".regate"), *place, "simulated", "Checked by a script.", right)
        model_server.served.clear()

    return review


def tryout(*arguments, exit_code=0):
    result = CliRunner().invoke(tryout_command, ["--times", "1", *arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def results(found):
    return [(each["result"], len(each["fixed"]), len(each["broke"])) for each in found["contenders"]]


def test_models_are_set_beside_the_present_judge_and_shown_on_the_judges_page(reviewed):
    reviewed()
    found = tryout(*(f"--judge=openai:{name}" for name in ("careful", "harsh", "mute")), "--times", "2", "--json")
    assert results(found) == [("present", 0, 0), ("better", 10, 0), ("too_few", 10, 10), ("worse", 0, 10)]
    present, careful, harsh, mute = found["contenders"]
    assert [each["agreement"]["estimate"] for each in found["contenders"]] == [0.5, 1, 0.5, 0]
    assert 0.8 < careful["agreement"]["low"] < 0.9
    assert careful["flips"]["out_of"] == mute["unscored"] == 20
    assert careful["cost_usd"] == pytest.approx(10 * present["cost_usd"], rel=0.1)
    assert harsh["cost_usd"] is None
    assert {case["scenario_id"] for case in careful["fixed"]} == {f"s{n}" for n in range(1, 20, 2)}

    warehouse, twin = Warehouse(".regate"), Warehouse("twin")
    assert len(warehouse.all_runs()) == 1
    assert not copy(warehouse, twin).refused
    assert not check(twin).damaged
    assert latest_tryouts(twin, stored().info.series)["assertions"].winner.label == "openai:careful"
    with dashboard(Path.cwd()) as url, session(url) as page:
        text = page.open("judges").text
        assert "Better: it fixed 10 and broke 0 of 20 reviewed scores." in text
        assert "<b>Fine.</b>" in text
        assert page.links("judges.*scenario=s1&")


def test_many_reviews_of_few_scenarios_are_too_few(reviewed):
    reviewed(scenarios=4, each=6)
    assert "Too few reviews to tell: it fixed 12 and broke 0" in tryout("--judge", "openai:careful")


def test_a_judge_that_changes_its_mind_shows_flips(reviewed, model_server):
    reviewed(scenarios=1)
    model_server.model = lambda _: Answer(
        data={"reason": "", "verdict": ("pass", "fail")[len(model_server.served) % 2]}
    )
    assert tryout("--judge", "openai:careful", "--times", "3", "--json")["contenders"][1]["flips"]["estimate"] == 1


def test_examples_are_measured_on_other_scenarios_and_can_be_adopted(reviewed, model_server):
    reviewed(each=2)
    output = tryout("--examples", "3")
    assert "Left out 6 reviews of the scenarios that serve as examples." in output
    assert "Better: it fixed 14 and broke 0 of 34" in output
    shown = {line for request in model_server.requests for line in request.system.splitlines() if '"user"' in line}
    assert len(shown) == 3
    assert shown.isdisjoint(request.prompt.splitlines()[1] for request in model_server.requests)

    write_suite(*SCENARIOS, evaluators=yaml.safe_load(output.partition("`evaluators`:")[2]))
    later = tryout("--judge", "openai:harsh", "--json")
    assert (later["reviews"], later["contenders"][0]["agreement"]["estimate"]) == (34, 1)


def test_a_rubric_is_tried_and_reviews_of_an_edited_scenario_are_left_out(reviewed):
    reviewed()
    Path("strict.txt").write_text("Be strict.")
    edited = [{**SCENARIOS[0], "assertions": ["It says lost"]}, {**SCENARIOS[1], "prompt": "other"}]
    write_suite(*edited, *SCENARIOS[2:])
    found = tryout("assertions", "--rubric", "strict.txt", "--json")
    assert results(found)[1] == ("better", 9, 0)
    assert found["notes"] == ["Left out 2 reviews whose scenario has been edited or removed since."]


def test_a_model_is_tried_against_a_function(reviewed):
    Path("own_judge.py").write_text("def own(attempt): return 1")
    Path("regate.toml").write_text('suite = "suite.json"')
    reviewed(evaluator="own", evaluators=[{"function": "own_judge:own", "judge": True, "reads": ["assertions"]}])
    assert results(tryout("--judge", "openai:careful", "--json"))[1] == ("better", 10, 0)


def test_an_outage_counts_against_no_judge(reviewed, model_server):
    reviewed(scenarios=4)
    model_server.fail(429, when=lambda request: request.model == "careful" and '"0"' in request.prompt)
    found = tryout("--judge", "openai:careful", "--json")
    assert (found["reviews"], results(found)[1][1:]) == (3, (2, 0))


def test_what_cannot_be_tried_gets_a_sentence(reviewed, model_server):
    reviewed(scenarios=2)
    assert "Give something to try" in tryout(exit_code=2)
    assert "That is the present judge" in tryout("--judge", "openai:kind", exit_code=2)
    assert "Did you mean 'assertions'" in tryout("asertions", "--examples", "1", exit_code=2)
    assert "Too few corrections" in tryout("--examples", "1", exit_code=2)
    model_server.fail(401)
    assert "OPENAI_API_KEY" in tryout("--judge", "openai:careful", exit_code=2)


@given(st.lists(st.integers(-4, 4), max_size=7))
def test_the_chance_is_that_of_trying_every_sign(gains):
    totals = [sum(each) for each in product(*((gain, -gain) for gain in gains))]
    assert chance_of(gains) == pytest.approx(sum(abs(total) >= abs(sum(gains)) for total in totals) / len(totals))
