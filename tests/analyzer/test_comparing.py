"""`analyzer compare`, on imported and collected runs."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from regate.analyzer.stats.paired import ByScenario, difference, mean_of
from regate.warehouse.store import Warehouse
from tests.analyzer.gate import shop
from tests.analyzer.gate.driving import analyzer, import_rows, import_run, rows_of, steady


def compared(*arguments):
    result = analyzer("compare", "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def priced(run_id, scores, cost, *options):
    import_rows(run_id, rows_of(scores, cost_usd=cost, latency_ms=800), *options)


def agent(prompt, context):
    return "right" if os.environ["SHOP_MODEL"] == "large" or prompt < "c" else "wrong"


def test_a_cheaper_equal_is_named_in_a_sentence_and_nothing_is_stored():
    priced("A", steady(30, trials=5), 0.01)
    priced("B", steady(30, trials=5), 0.004)
    before = sorted(Path(".regate").rglob("*"))
    result = analyzer("compare", "A", "B")
    assert result.stdout.splitlines()[-1] == "B is as good as A, within 3 points, at 40% of the cost."
    assert (result.exit_code, sorted(Path(".regate").rglob("*"))) == (0, before)


def test_of_several_variants_the_cheapest_equal_of_the_best_is_chosen():
    priced("1", steady(30, trials=6), 0.01, "--variant", "large")
    priced("2", steady(30, trials=6) | {"s00": [0] + [1] * 5}, 0.002, "--variant", "small")
    priced("3", steady(30, trials=6) | steady(8, 0, 6), 0.001, "--variant", "tiny")
    found = compared("large", "small", "tiny")
    assert [matchup["standing"] for matchup in found["matchups"]] == ["as_good", "worse", "worse"]
    assert re.search(
        r"tiny is clearly worse\. small is as good as large, .* at 20% of the cost\.$", found["conclusion"]
    )
    assert [row["scenario_id"] for row in found["differing"] if row["clear"]] == list(steady(8))


def test_the_trials_that_it_asks_for_do_tell():
    for run_id in "AB":
        import_run(run_id, {name: [1, 1, 0, 1] for name in steady(10)})
    [matchup] = compared("A", "B")["matchups"]
    assert matchup["standing"] == "undecided"
    assert f"About {matchup['more_trials']:,} more trials" in matchup["sentence"]
    for run_id in ("A2", "B2"):
        import_run(run_id, {name: [1, 1, 0, 1] * (matchup["trials_needed"] // 4) for name in steady(10)})
    assert compared("A+A2", "B+B2")["matchups"][0]["standing"] == "as_good"


def test_what_a_side_did_not_score_is_not_assumed_to_be_fine():
    import_run("A", steady(40, trials=6) | {"only-a": [0] * 6})
    import_run("B", {name: [1, 1, 1, None, None, None] for name in steady(40)})
    found = compared("A", "B")
    assert "cannot be judged" in found["conclusion"]
    assert (found["scenarios"], found["sides"][0]["quality"]["estimate"]) == (40, 1)
    assert "only-a" in found["notes"][0]


def test_a_loss_on_one_evaluator_is_not_hidden_by_a_gain_on_another():
    for run_id, broken in (("A", "tone"), ("B", "facts")):
        scores = {name: steady(40, trials=6) | steady(8, int(name != broken), 6) for name in ("tone", "facts")}
        import_rows(run_id, [row for name, each in scores.items() for row in rows_of(each, evaluator=name)])
    assert "clearly worse on facts (20 points)" in compared("A", "B")["conclusion"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["A"], "from 2 to 12"),
        (["A", "A"], "named twice"),
        (["A", "nothing"], "There is no run nothing"),
        (["A", "other"], "no scored scenario in common"),
        (["A", "elsewhere"], "different suites"),
        (["A", "other", "--trials", 3], "only goes with --collect"),
        (["--collect", "--env", "MODEL=a"], "this makes 1"),
        (["--collect", "--env", "MODEL"], "NAME=VALUE"),
        (["--collect", "--agent", "http://127.0.0.1:1", "--env", "M=a", "--env", "M=b"], "runs elsewhere"),
    ],
)
def test_refusals(arguments, words):
    import_run("A", steady(2))
    import_run("other", {"x": [1]})
    import_run("elsewhere", steady(2), "--suite", "second")
    result = analyzer("compare", *arguments)
    assert (result.exit_code, words in result.stderr) == (2, True), result.output


def test_one_command_collects_each_model_and_leaves_main_alone():
    shop.open_shop(runs=0)
    models = ["--env", "SHOP_MODEL=large", "--env", "SHOP_MODEL=small"]
    found = compared("--collect", "--agent", f"{__name__}:agent", *models)
    assert found["conclusion"].startswith("small is worse than large, by 67 points")
    assert (Warehouse(".regate").series("baseline"), os.environ.get("SHOP_MODEL")) == ([], None)


@pytest.mark.parametrize(("scenarios", "trials", "low"), [(5, 3, 0.3), (15, 1, 0.5), (15, 3, 0.9), (60, 5, 0.2)])
def test_intervals_cover_the_truth(scenarios, trials, low):
    rng, missed = np.random.default_rng(3), np.zeros(2)
    places = np.arange(scenarios).repeat(trials)
    for _ in range(600):
        rates = rng.uniform(low, 1, (2, scenarios))
        a, b = (ByScenario.of(places, 1.0 * (rng.random(len(places)) < each[places]), scenarios) for each in rates)
        for place, (found, truth) in enumerate(
            [(difference(a, b), np.diff(rates.mean(1))[0]), (mean_of(a), rates[0].mean())]
        ):
            missed[place] += abs(found.value - truth) > found.reach()
    assert (missed / 600 <= 0.065).all(), missed
