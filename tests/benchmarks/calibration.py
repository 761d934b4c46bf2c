"""What `analyzer calibrate` does for simulated teams, on runs that come after their 40 simulated reviews.

uv run python -m tests.benchmarks.calibration [--only churning|graded|suited] [--teams 6] [--seed 0]
"""

import argparse
import sys
import tempfile

import numpy as np

from regate.analyzer import Policy
from regate.analyzer.calibration.calibrate import calibrate
from regate.analyzer.calibration.replay import Replay
from regate.analyzer.rules.decide import outcome_under
from regate.warehouse.store import Warehouse
from tests.benchmarks.calibration_teams import SERIES, Team, usual_agent
from tests.benchmarks.simulation_teams import five_point_judge, panel, pass_fail

REVIEWS = 40
LATER_HARMLESS, LATER_REGRESSIONS = 200, 60
MOST_FALSE_STOPS, LEAST_KEPT = 0.07, 0.85  # of each team; the second is a share of what the defaults catch
GRADED = 2  # the number of a team with a judge, `--collect` and moves in log-odds
TRIALS = [None, 8, None, 10]  # None: as many as the gate asks for
SCORINGS = [pass_fail, pass_fail, five_point_judge, pass_fail, panel]


def new_team(rng, number, churn):
    return Team(
        rng,
        usual_agent(rng, int(rng.integers(30, 130))),
        churn,
        moved=rng.uniform(0.6, 1),
        in_log_odds=number % 3 == 2,
        trials=TRIALS[number % len(TRIALS)],
        main_runs=int(rng.integers(12, 31)),
        main_trials=int(rng.integers(3, 6)),
        scoring=SCORINGS[number % len(SCORINGS)],
    )


def churning_team(rng, number):
    """Its churn grows until the defaults stop over a fifth of its harmless changes."""
    team = new_team(rng, number, rng.uniform(0.04, 0.06))
    while team.stop_rate(team.harmless, Policy(), 50) < 0.32:
        team.churn *= 1.25
    return team


def calibrated(team):
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Warehouse(folder)
        team.store_main(warehouse)
        reviews = team.work(warehouse, REVIEWS)
        return calibrate(Replay(warehouse, SERIES)).policy, reviews


def later(team, policies, change, runs):
    """The share of new runs that each policy stops. They all meet the same random numbers."""
    seed, stops = team.rng.integers(2**32), np.zeros(len(policies))
    for run in range(runs):
        for place, policy in enumerate(policies):
            if not (place and team.trials):  # a fixed number of trials needs weighing only once
                team.rng = np.random.default_rng([seed, run])
                evidence = team.collect(change(), policy)[1]
            stops[place] += outcome_under(evidence, policy) != "pass"
    return (stops / runs).tolist()


def measure(team, change):
    policy, reviews = calibrated(team)
    policies = [Policy(), policy]
    figures = later(team, policies, team.harmless, LATER_HARMLESS) + later(team, policies, change, LATER_REGRESSIONS)
    print(
        f"{len(team.agent.rates):4} scenarios, {team.scoring.__name__:16} {team.trials or 'any':>3} trials, "
        f"{reviews} reviews of {team.runs - team.main_runs:3} runs, churn {policy.churn:4}, "
        f"smallest drop {max(policy.min_drops.values(), default=0):4}: "
        "false stops {:5.1%} -> {:5.1%}, caught {:6.1%} -> {:6.1%}".format(*figures),
        flush=True,
    )
    return figures


def churning(count, seed):
    print("Teams whose harmless changes move scenarios. Caught: one broken scenario.")
    return tamed([churning_team(np.random.default_rng([seed, 1, number]), number) for number in range(count)])


def graded(count, seed):
    print("The hardest of those: a judge, --collect, and flaky scenarios that swing. Caught: one broken scenario.")
    return tamed([churning_team(np.random.default_rng([seed, 3, number]), GRADED) for number in range(count)])


def tamed(teams):
    _, false_stops, caught_before, caught = np.array([measure(team, team.broken) for team in teams]).T
    met = (false_stops <= MOST_FALSE_STOPS) & (caught >= LEAST_KEPT * caught_before)
    print(f"On average {false_stops.mean():.1%} false stops, and {np.mean(caught / caught_before):.1%} of the catches.")
    print(f"{met.sum()} of {len(met)} have {MOST_FALSE_STOPS:.0%} at most, and keep {LEAST_KEPT:.0%} at least.")
    return met.all()


def suited(count, seed):
    print("Teams that the defaults suit. Caught: regressions of every kind.")
    teams = (new_team(np.random.default_rng([seed, 2, number]), number, churn=0) for number in range(count))
    figures = np.array([measure(team, team.regressed) for team in teams])
    more_stops, fewer_caught = (figures[:, 1] - figures[:, 0]).max(), (figures[:, 2] - figures[:, 3]).max()
    print(f"At worst it costs {more_stops:.1%} in false stops and {fewer_caught:.1%} in catches (target: 2% at most)")
    return max(more_stops, fewer_caught) <= 0.02


def main():
    kinds = {kind.__name__: kind for kind in (churning, graded, suited)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=kinds)
    parser.add_argument("--teams", type=int, default=6, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    met = [kind(options.teams, options.seed) for name, kind in kinds.items() if options.only in (None, name)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
