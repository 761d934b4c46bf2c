"""How often the gate stops harmless changes and real regressions, over simulated teams of every shape.

    python -m tests.benchmarks.simulation [--teams 4000] [--seed 0]

Each team gets a random suite size, history length, number of trials, kind of scoring and kind of history. The gate
judges three trials a scenario, and then its own adaptive plan. It exits 1 if a limit on false stops is broken.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
import pyarrow as pa

from regate.analyzer import Policy, compare
from regate.analyzer.history.model import FALSE_ALARMS
from regate.analyzer.stats.levels import find_levels
from regate.analyzer.stats.scores import Cells, Scores
from tests.benchmarks import simulation_teams as teams

POLICY = Policy()
COLUMNS = ("stopped", "failed", "adaptive", "adaptive_failed", "trials", "rounds", "named_first")


def verdict_on(team, scores, policy=POLICY):
    return compare(teams.runs_table(team.history), teams.runs_table(scores, len(team.history)), policy)


def fixed_verdict(team, trials=3):
    return verdict_on(team, team.run(trials))


def adaptive_verdict(team, policy=POLICY):
    """The verdict once the plan is followed to its end, with the trials of each scenario and the rounds it took."""
    runs, size = team.history.shape[:2]
    history = teams.runs_table(team.history)
    candidate, spent, rounds = history.slice(0, 0), np.zeros(size, int), 0
    while (verdict := compare(history, candidate, policy)).next_trials and rounds < policy.rounds:
        plan = {int(name.rpartition("-")[2]): count for name, count in verdict.next_trials.items()}
        scenarios = np.repeat(list(plan), list(plan.values()))
        trials = np.concatenate([spent[s] + np.arange(count) for s, count in plan.items()])
        more = teams.score_table(np.full(len(trials), runs), scenarios, trials, team.draw(scenarios))
        candidate, rounds = pa.concat_tables([candidate, more]), rounds + 1
        spent += np.bincount(scenarios, minlength=size)
    return verdict, spent, rounds


def measure(team):
    fixed, (adaptive, spent, rounds) = fixed_verdict(team), adaptive_verdict(team)
    row = {
        "stopped": fixed.outcome in ("review", "fail"),
        "failed": fixed.outcome == "fail",
        "adaptive": adaptive.outcome in ("review", "fail"),
        "adaptive_failed": adaptive.outcome == "fail",
        "trials": spent.mean(),
        "rounds": rounds,
    }
    if team.culprits and adaptive.regressed:
        row["named_first"] = int(adaptive.regressed[0].rpartition("-")[2]) in team.culprits
    return row


def random_shape(rng, changes):
    choices = {
        "change": changes,
        "history": teams.HISTORIES,
        "scoring": teams.SCORINGS,
        "scenarios": teams.SIZES,
        "runs": teams.RUNS,
        "trials": teams.TRIALS,
    }
    return {name: values[rng.integers(len(values))] for name, values in choices.items()}


def survey(title, changes, count, seed):
    """Prints the results by each trait of the teams, and returns the rows of each line."""
    groups = defaultdict(list)
    for number in range(count):
        rng = np.random.default_rng([seed, number, len(changes)])
        shape = random_shape(rng, changes)
        row = measure(teams.new_team(rng, **shape))
        for trait, value in [*shape.items(), ("teams", "all")]:
            groups[trait, getattr(value, "__name__", value)].append(row)
    print(f"\n{title:<32}{'teams':>6}" + "".join(f"  {name}" for name in COLUMNS))
    for (trait, value), rows in sorted(groups.items()):
        cells = (f"{mean(rows, name):{len(name) + 2}.3f}" for name in COLUMNS)
        print(f"{f'{trait}: {value}':<32}{len(rows):>6}{''.join(cells)}".replace("nan", "  -"), flush=True)
    return groups


def mean(rows, name):
    values = [row[name] for row in rows if name in row]
    return float(np.mean(values)) if values else float("nan")


def drift_alarms(scores):
    """Whether `analyzer drift` would report a fall in scores [run, scenario, trial, evaluator]."""
    run, scenario, _, evaluator = place = np.nonzero(~np.isnan(scores))
    width = scores.shape[3]
    parts = Scores(run, scenario, evaluator, scores[place]).by_evaluator(width)
    counted, tags = np.ones(scores.shape[1], bool), np.arange(scores.shape[1])[:, None] % 4 == np.arange(4)
    for rows in parts:
        cells = Cells(rows, scores.shape[1])
        levels = find_levels(cells.tally(rows.score), cells.total(rows.score**2), counted, tags, FALSE_ALARMS / width)
        series = [levels.suite.changes, *(tag.changes for tag in levels.tags), *levels.scenarios.values()]
        if any(change.after < change.before for changes in series for change in changes):
            return True
    return False


def sliding(rng, agent, runs):
    """One point a merge, for 15 merges."""
    start = rng.integers(20, runs - 14)
    lost = 0.01 * np.clip(np.arange(runs + 1) - start + 1, 0, 15)
    return [agent.scaled(slice(None), max(1 - points / agent.rates.mean(), 0)) for points in lost]


def survey_drift(count, seed):
    steady = [
        teams.steady,
        teams.gaps,
        teams.run_effect,
        teams.heavy_tailed_run_effect,
        teams.bad_days,
        teams.correlated_trials,
    ]
    print("\nDrift alarms in 100 runs")
    shares = {}
    for history in [*steady, sliding]:
        rng = np.random.default_rng([seed, *history.__name__.encode()])
        shapes = (random_shape(rng, [teams.unchanged]) | {"runs": 100, "history": history} for _ in range(count))
        shares[history] = np.mean([drift_alarms(teams.new_team(rng, **shape).history) for shape in shapes])
        print(f"{history.__name__:<32}{count:>6}{shares[history]:9.3f}", flush=True)
    return [(f"drift alarms, {history.__name__}", shares[history], count, FALSE_ALARMS) for history in steady]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--teams", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    harmless = survey("Harmless changes", [teams.unchanged], given.teams, given.seed)
    survey("Regressions", teams.REGRESSIONS, given.teams // 2, given.seed)
    limits = {"stopped": 0.05, "adaptive": 0.05, "failed": 0.01, "adaptive_failed": 0.01}
    held = [
        (f"{name}, {trait} {value}", mean(rows, name), len(rows), limit)
        for (trait, value), rows in harmless.items()
        for name, limit in limits.items()
    ]
    held += survey_drift(given.teams // 10, given.seed)
    broken = [name for name, share, count, limit in held if share > limit + 3 * (limit * (1 - limit) / count) ** 0.5]
    print(f"\nOver their limit by more than three standard errors: {'; '.join(broken) or 'none'}")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
