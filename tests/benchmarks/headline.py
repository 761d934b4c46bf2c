"""The gate beside a strong simple rival at matched false stops, on an easy and a hard population of simulated teams.

    python -m tests.benchmarks.headline [--teams 2000] [--seed 0]

Easy: the pass rates of real agents, with 20 runs of three trials on main. Hard: teams of every shape.
The rival's threshold is set afterwards, so that it stops as many harmless changes as the gate did on three trials.
"""

import argparse
import tomllib
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

from tests.benchmarks import simulation_teams as teams
from tests.benchmarks.simulation import adaptive_verdict, random_shape, verdict_on

SOURCES = list(tomllib.loads(Path(__file__).with_name("pass_counts.toml").read_text("utf-8")).values())
STOPS = ("review", "fail")


def real_agent(rng, _scenarios):
    """Rates drawn from what the counts leave likely, under a beta distribution that is fitted to the agent's suite."""
    agents = list(SOURCES[rng.integers(len(SOURCES))]["agents"].values())
    counts = agents[rng.integers(len(agents))]
    trials, passes = len(counts) - 1, np.repeat(np.arange(len(counts)), counts)
    mean = (passes.sum() + 0.5) / (trials * len(passes) + 1)
    correlation = ((passes / trials).var() / (mean * (1 - mean)) * trials - 1) / (trials - 1)
    weight = 1 / np.clip(correlation, 0.05, 0.98) - 1
    rates = rng.beta(passes + mean * weight, trials - passes + (1 - mean) * weight)
    return teams.Agent(rates, np.full(len(rates), 0.9))


def easy(rng, change):
    return teams.new_team(rng, runs=20, change=change, agent=real_agent)


def hard(rng, change):
    return teams.new_team(rng, **random_shape(rng, [change]))


def rival(history, candidate):
    """Fisher's exact test for each scenario on pooled history, and a test of the mean, joined by Bonferroni."""
    least = []
    for main, new in zip(np.moveaxis(history, 3, 0), np.moveaxis(candidate[0], 2, 0), strict=True):
        known = ~np.isnan(main).all(axis=(0, 2))
        main, new = main[:, known], new[known]
        graded = (main % 1 > 0).any()
        mark = np.nanmedian(main, axis=(0, 2))[:, None] - 0.2 if graded else 0.5
        trials, fails, new_fails = (
            (~np.isnan(main)).sum(axis=(0, 2)),
            (main < mark).sum(axis=(0, 2)),
            (new < mark).sum(axis=1),
        )
        exact = stats.hypergeom.sf(new_fails - 1, trials + new.shape[1], fails + new_fails, new.shape[1])
        usual, pooled = np.nanmean(main, axis=(0, 2)), np.hstack([np.hstack(main), new])
        variance = np.nanvar(pooled, axis=1, ddof=1) @ (1 / trials + 1 / new.shape[1]) / len(usual) ** 2
        if len(main) > 3:  # whole runs may move by more than their trials explain
            variance = max(variance, np.nanvar(np.nanmean(main - usual[:, None], axis=(1, 2)), ddof=1))
        of_mean = stats.norm.sf((usual - new.mean(axis=1)).mean() / np.sqrt(variance + 1e-12))
        least.append(2 * min(exact.min() * len(usual), of_mean))
    return min(least) * len(least)


def judged(team):
    scores = team.run(3)
    adaptive, spent, _ = adaptive_verdict(team)
    return (
        rival(team.history, scores),
        verdict_on(team, scores).outcome in STOPS,
        adaptive.outcome in STOPS,
        spent.mean(),
    )


def report(population, count, seed):
    results = {
        change: np.array([judged(population(np.random.default_rng([seed, row, n]), change)) for n in range(size)])
        for row, (change, size) in enumerate([(teams.unchanged, count), *((c, count // 5) for c in teams.REGRESSIONS)])
    }
    harmless = results[teams.unchanged]
    threshold = np.quantile(harmless[:, 0], harmless[:, 1].mean())
    rows = {change.__name__: found for change, found in results.items()}
    rows["all regressions"] = np.vstack([results[change] for change in teams.REGRESSIONS])
    print(f"\n{population.__name__:<24} teams   rival  regate adaptive  trials")
    for name, found in rows.items():
        shares = "".join(f"{share:8.1%}" for share in (np.mean(found[:, 0] <= threshold), *found[:, 1:3].mean(axis=0)))
        print(f"{name:<24}{len(found):>6}{shares}{found[:, 3].mean():9.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--teams", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", category=RuntimeWarning)  # of runs and scenarios without a score
    for each in (easy, hard):
        report(each, given.teams, given.seed)
