"""The error rates on seeded teams. Unlike the frozen verdicts, these limits hold through a change of the method."""

import numpy as np
import pytest

from tests.benchmarks import simulation_teams as teams
from tests.benchmarks.headline import easy
from tests.benchmarks.simulation import fixed_verdict


def share_stopped(make_team, count):
    return np.mean([fixed_verdict(make_team(np.random.default_rng([11, n]))).outcome != "pass" for n in range(count)])


@pytest.mark.parametrize("history", teams.HISTORIES)
def test_harmless_changes_stay_within_the_budget(history):
    """Of 120, a true 5% gives over 10% about once in a hundred seeds."""

    def team(rng):
        scoring = rng.choice([teams.pass_fail, teams.five_point_judge, teams.continuous])
        return teams.new_team(rng, runs=12, scenarios=40, history=history, scoring=scoring)

    assert share_stopped(team, 120) <= 0.1


@pytest.mark.parametrize(
    ("change", "least"), [(teams.one_broken, 0.97), (teams.one_halved, 0.55), (teams.all_lose_a_tenth, 0.8)]
)
def test_regressions_of_real_agents_are_stopped(change, least):
    assert share_stopped(lambda rng: easy(rng, change), 120) >= least
