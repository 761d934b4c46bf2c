"""The model of main, on stored histories."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from regate.analyzer.history import model
from regate.analyzer.history.model import load_main
from regate.analyzer.rules.policy import Policy
from regate.warehouse.history import History
from regate.warehouse.records import Code, RunInfo, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse

START = datetime(2026, 1, 1, tzinfo=UTC)
STEADY = {f"steady{number}": [3] * 400 for number in range(5)}


def store_history(warehouse, records, suite="default", tags=None, **score_fields):
    """Each record has, run by run, how many of three trials pass, or their scores. None: it was not in that run."""
    runs = []
    for run in range(len(next(iter(records.values())))):
        code = Code(branch="main", commit=f"{run:07}".ljust(40, "a"))
        info = RunInfo(
            run_id=f"{suite}{run}",
            series=Series(suite=suite),
            role="baseline",
            started_at=START + timedelta(hours=run),
            code=code,
        )
        trials = [
            Trial(
                scenario_id=name,
                trial=n,
                tags=(tags or {}).get(name, ()),
                scores=(Score(evaluator="e", score=score, **score_fields),),
            )
            for name, record in records.items()
            if (cell := record[run]) is not None
            for n, score in enumerate(cell if isinstance(cell, list) else 1.0 * (np.arange(3) < cell))
        ]
        runs.append((info, trials_table(trials, info), None))
    warehouse.store_runs(runs)


@pytest.fixture
def main_of(tmp_path):
    def modelled(records, **details):
        warehouse = Warehouse(str(tmp_path / "warehouse"))
        store_history(warehouse, records, **details)
        return load_main(History(warehouse), Series(suite="default"), Policy())

    return modelled


def told(main, name="a"):
    story = next(story for story in main.stories() if story.scenario_id == name)
    return story.state, story.change and int(story.change.first_bad.commit[:7])


@pytest.mark.parametrize(
    ("record", "state", "since"),
    [
        ([3] * 10 + [2] + [3] * 9, "steady", None),
        ([3, 1, 2, 3, 0, 2] * 4, "flaky", None),
        ([3] * 20 + [1, 2] * 5, "got worse", 20),
        ([0] * 20, "always failing", None),
        ([3] * 19 + [0], "broken", 19),
        ([3] * 10 + [None] * 3 + [0] * 4, "broken", 13),
        ([3] * 10 + [0] * 5 + [3] * 5, "steady", 15),
        ([0] * 10 + [3] * 10 + [0] * 3, "broken", 20),
        ([3] * 10 + [0] * 150, "broken", 10),
        ([[0.95, 0.9, 0.92]] * 20 + [[0.7, 0.65, 0.68]] * 20, "got worse", 20),
        ([3], "steady", None),
    ],
)
def test_a_record_tells_its_state_and_since_when(main_of, record, state, since):
    main = main_of({"a": record} | STEADY)
    assert told(main) == (state, since)
    assert any(each.current and each.scenario_id == "a" for each in main.declines) == (state in ("broken", "got worse"))


@pytest.mark.parametrize(("others", "state"), [([3] * 10 + [0] * 10, "got worse"), ([3] * 20, "flaky")])
def test_less_evidence_shows_a_scenario_to_have_fallen_where_the_suite_did(main_of, others, state):
    main = main_of({"a": [3] * 10 + [2] * 10, "b": others, "c": others} | {f"s{n}": [3] * 20 for n in range(30)})
    assert told(main) == (state, 10 if state == "got worse" else None)


def test_the_urgent_come_first_and_a_removed_scenario_not_at_all(main_of):
    main = main_of({"gone": [3] * 11 + [None], "fine": [3] * 12, "broke": [3] * 8 + [0] * 4})
    assert [story.scenario_id for story in main.stories()] == ["broke", "fine"]


def test_runs_that_did_not_score_a_scenario_widen_the_range_of_its_first_bad_commit(main_of):
    fall = main_of({"a": [3] * 10 + [None] * 3 + [0] * 4} | STEADY).declines[-1]
    assert (fall.scenario_id, fall.earliest.run_id, fall.latest.run_id) == ("a", "default10", "default13")


def test_a_fall_in_one_tag_is_found(main_of):
    rng = np.random.default_rng(0)
    rates = np.where(np.arange(60) < 30, 0.8, 0.6)
    records = {f"s{n}": rng.binomial(3, rates if n < 8 else 0.8, 60).tolist() for n in range(120)}
    main = main_of(records, tags={f"s{n}": (f"t{n // 8}",) for n in range(120)})
    [fall] = [each for each in main.declines if each.tag]
    assert (fall.tag, fall.current) == ("t0", True)
    assert fall.earliest.commit <= f"{30:07}".ljust(40, "a") <= fall.latest.commit


def test_scenarios_added_after_a_fall_do_not_hide_it(main_of):
    rng = np.random.default_rng(1)
    old = {f"s{n}": rng.binomial(3, np.where(np.arange(60) < 15, 0.95, 0.75)).tolist() for n in range(20)}
    main = main_of(old | {f"new{n}": [None] * 30 + [3] * 30 for n in range(100)})
    assert [(each.current, each.first_bad.run_id) for each in main.declines if not each.scenario_id] == [
        (True, "default15")
    ]


def test_a_fall_among_old_runs_that_are_only_sampled_is_given_as_a_range(main_of, monkeypatch):
    monkeypatch.setattr(model, "MOST_CELLS", 0)
    main = main_of({"a": [3] * 101 + [0] * 299} | STEADY)
    [fall] = [each for each in main.declines if each.scenario_id]
    assert len(main.read) <= model.LEAST_READ
    assert fall.current
    assert int(fall.earliest.commit[:7]) <= 101 <= int(fall.latest.commit[:7])


@pytest.mark.parametrize(("judge", "state"), [(None, "steady"), ("simulated", "always failing")])
def test_a_judge_has_its_own_pass_mark(main_of, judge, state):
    assert told(main_of({"a": [[0.6] * 3] * 5}, judge=judge)) == (state, None)
