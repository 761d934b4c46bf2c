"""When production dropped, on simulated days of sessions."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main
from regate.analyzer.health.production import production_trend
from regate.warehouse.records import RunInfo, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse

LIVE, START = Series(suite="live", variant="us-east-1"), datetime(2026, 3, 1, 9, tzinfo=UTC)


def on(day):
    return (START + timedelta(day)).date()


@pytest.fixture
def production(tmp_path):
    """Stores a day for each pass rate and count of sessions, and gives the trend from day `since` on."""

    def stored(rates, sessions=60, judges=None, since=0):
        random, runs = np.random.default_rng(0), []
        for day, (rate, count) in enumerate(zip(rates, np.broadcast_to(sessions, len(rates)), strict=True)):
            scores = (
                Score(evaluator="goal", score=float(passed), judge=judges and judges[day])
                for passed in random.random(count) < rate
            )
            trials = [Trial(scenario_id=f"{day}-{n}", trial=0, scores=(score,)) for n, score in enumerate(scores)]
            info = RunInfo(run_id=f"day{day}", series=LIVE, role="production", started_at=START + timedelta(day))
            runs.append((info, trials_table(trials), None))
        Warehouse(tmp_path).store_runs(runs)
        return production_trend(Warehouse(tmp_path), LIVE, on(since))["goal"]

    return stored


def test_a_drop_is_dated_though_today_has_one_session_and_the_window_is_short(production, tmp_path):
    trend = production([0.9] * 12 + [0.6] * 8 + [1], [60] * 20 + [1], since=18)
    (drop,) = trend.declines
    assert (drop.last_good.started_at.date(), drop.first_bad.started_at.date(), drop.current) == (on(11), on(12), True)
    assert [day.day for day in trend.days] == [on(18), on(19), on(20)]
    assert [drop.before, drop.after, trend.days[-1].level] == pytest.approx([0.9, 0.6, 0.6], abs=0.05)
    command = ["production", "--days=3650", f"--warehouse={tmp_path}"]
    assert "The drop began on 2026-03-13" in CliRunner().invoke(main, command).output
    (listed,) = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)["declines"]
    assert (listed["evaluation"], listed["first_bad"]["started_at"][:10]) == ("live", "2026-03-13")


@pytest.mark.parametrize(("since", "shown"), [(0, [False]), (20, [])])
def test_a_drop_that_is_over_shows_only_among_its_own_days(production, since, shown):
    trend = production([0.9] * 8 + [0.4] * 6 + [0.9] * 10, since=since)
    assert [drop.current for drop in trend.declines] == shown


@pytest.mark.parametrize(
    ("rates", "sessions"),
    [([0.8] * 30, 60), ([0.8] * 30, 1), ([1] * 20 + [0], [60] * 20 + [1]), ([0.5] * 10 + [0.9] * 10, 60), ([0.8], 3)],
    ids=["steady", "a session a day", "today's first session failed", "a rise", "the first day"],
)
def test_these_are_no_drop(production, rates, sessions):
    assert production(rates, sessions).declines == []


def test_an_edited_judge_is_no_drop(production):
    trend = production([0.9] * 10 + [0.5] * 10, judges=["mild"] * 10 + ["strict"] * 10)
    assert (trend.declines, trend.days[9].level) == ([], None)
    assert trend.days[10].level == pytest.approx(0.5, abs=0.05)
