"""Simulated teams whose truth is known: a suite, how it is scored, what main's history went through, and a change."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit


@dataclass(frozen=True)
class Agent:
    rates: np.ndarray  # each scenario's chance that a trial succeeds
    polish: np.ndarray  # what a graded evaluator gives a trial that succeeds

    def shifted(self, log_odds):
        rates = expit(logit(self.rates.clip(1e-6, 1 - 1e-6)) + log_odds)
        return Agent(rates, self.polish + 0.03 * log_odds)

    def scaled(self, scenarios, factor):
        rates = self.rates.copy()
        rates[scenarios] *= factor
        return replace(self, rates=rates)

    def steadiest(self, rng, count):
        """Scenarios from the better half of the suite."""
        return rng.choice(np.argsort(-self.rates)[: max(count, len(self.rates) // 2)], count, replace=False)


def new_agent(rng, scenarios):
    """From a polished suite that nearly always passes, to a hard one in which most scenarios are flaky."""
    mean, likeness = rng.uniform(0.6, 0.95), np.exp(rng.uniform(np.log(0.15), np.log(2.5)))
    return Agent(rng.beta(mean * likeness, (1 - mean) * likeness, scenarios), rng.uniform(0.6, 0.95, scenarios))


# Scorings: whether each trial succeeded, and its scenario's polish -> scores [trial, evaluator].


def pass_fail(rng, succeeded, polish):
    return succeeded[:, None].astype(float)


def correlated_checks(rng, succeeded, polish):
    """Five checks, most of which fail together."""
    return (succeeded[:, None] | (rng.random((len(succeeded), 5)) < 0.15)).astype(float)


def five_point_judge(rng, succeeded, polish):
    """Often at the top of its scale, and wildly wrong once in a hundred."""
    opinion = rng.normal(np.where(succeeded, polish + 0.12, 0.25), 0.12)
    opinion = np.where(rng.random(len(opinion)) < 0.01, rng.random(len(opinion)), opinion)
    return (np.rint(opinion.clip(0, 1) * 4) / 4)[:, None]


def lenient_judge(rng, succeeded, polish):
    """Full marks for nearly every success in some scenarios, and a step less for many in others."""
    slipped = rng.random(len(polish)) < 1.5 * (0.85 - polish)
    return np.where(succeeded, 1 - 0.25 * slipped, 0.25)[:, None]


def continuous(rng, succeeded, polish):
    """A similarity score with little, heavy-tailed noise. A failure costs it only 0.3."""
    return (polish - 0.3 * ~succeeded + 0.03 * rng.standard_t(4, len(polish))).clip(0, 1)[:, None]


def panel(rng, succeeded, polish):
    return np.hstack([scoring(rng, succeeded, polish) for scoring in (pass_fail, five_point_judge, continuous)])


SCORINGS = [pass_fail, correlated_checks, five_point_judge, lenient_judge, continuous, panel]

# Histories: the agent as it was in each run of main, and last as it is in a run of the unchanged candidate.


def steady(rng, agent, runs):
    return [agent] * (runs + 1)


def gaps(rng, agent, runs):
    """Steady, but `new_team` loses a tenth of its trials and adds some scenarios late."""
    return steady(rng, agent, runs)


def run_effect(rng, agent, runs):
    return [agent.shifted(shift) for shift in rng.normal(0, rng.uniform(0.1, 0.5), runs + 1)]


def heavy_tailed_run_effect(rng, agent, runs):
    return [agent.shifted(shift) for shift in 0.2 * rng.standard_t(3, runs + 1)]


def bad_days(rng, agent, runs):
    """Each run loses a share of its own to errors that can hit any trial."""
    return [agent.scaled(slice(None), 1 - lost) for lost in rng.exponential(rng.uniform(0.01, 0.05), runs + 1)]


def correlated_trials(rng, agent, runs):
    """Each scenario has good and bad days of its own."""
    return [agent.shifted(rng.normal(0, 0.9, len(agent.rates))) for _ in range(runs + 1)]


def outlier_run(rng, agent, runs):
    states = steady(rng, agent, runs)
    if runs > 2:
        states[rng.integers(runs)] = agent.scaled(slice(None), rng.uniform(0.2, 0.7))
    return states


def slow_drift(rng, agent, runs):
    slope = rng.uniform(-0.04, 0.02)
    return [agent.shifted(slope * run) for run in range(runs + 1)]


def scenarios_changed(rng, agent, runs):
    """Three merges each broke or mended a few scenarios."""
    merges, states = rng.integers(max(runs - 1, 1), size=3), []
    for run in range(runs + 1):
        for _ in range(np.count_nonzero(merges == run)):
            rates = agent.rates.copy()
            chosen = rng.random(len(rates)) < 0.05
            rates[chosen] = rng.choice([0.0, 0.5, 0.999], chosen.sum())
            agent = replace(agent, rates=rates)
        states.append(agent)
    return states


def suite_dropped(rng, agent, runs):
    merge = rng.integers(runs)
    return [agent] * merge + [agent.scaled(slice(None), rng.uniform(0.8, 0.97))] * (runs + 1 - merge)


HISTORIES = [
    steady,
    gaps,
    run_effect,
    heavy_tailed_run_effect,
    bad_days,
    correlated_trials,
    outlier_run,
    slow_drift,
    scenarios_changed,
    suite_dropped,
]

# Changes: the candidate's agent, and the scenarios that are to blame.


def unchanged(rng, agent):
    return agent, ()


def one_broken(rng, agent):
    chosen = agent.steadiest(rng, 1)
    return agent.scaled(chosen, 0), chosen


def one_halved(rng, agent):
    chosen = agent.steadiest(rng, 1)
    return agent.scaled(chosen, 0.5), chosen


def a_fifth_lose_a_third(rng, agent):
    chosen = agent.steadiest(rng, max(1, len(agent.rates) // 5))
    return agent.scaled(chosen, 2 / 3), chosen


def all_lose_a_tenth(rng, agent):
    return agent.scaled(slice(None), 0.9), ()


def all_slip(rng, agent):
    return agent.shifted(-1.2), ()


REGRESSIONS = [one_broken, one_halved, a_fifth_lose_a_third, all_lose_a_tenth, all_slip]
SIZES = [3, 12, 30, 80, 300]
RUNS = [1, 2, 4, 10, 25, 50]
TRIALS = [1, 2, 3, 5, 10]


@dataclass(frozen=True)
class Team:
    history: np.ndarray  # [run, scenario, trial, evaluator], NaN where not scored
    candidate: Agent
    culprits: frozenset
    scoring: object
    rng: np.random.Generator

    def draw(self, scenarios):
        """One new trial of the candidate for each of `scenarios`, as [trial, evaluator]."""
        return try_scenarios(self.rng, self.candidate, self.scoring, scenarios)

    def run(self, trials):
        """A run of the candidate, as [1, scenario, trial, evaluator]."""
        size = len(self.candidate.rates)
        return self.draw(np.arange(size).repeat(trials)).reshape(1, size, trials, -1)


def try_scenarios(rng, agent, scoring, scenarios):
    return scoring(rng, rng.random(len(scenarios)) < agent.rates[scenarios], agent.polish[scenarios])


def new_team(
    rng, scenarios=30, runs=10, trials=3, scoring=pass_fail, history=steady, change=unchanged, agent=new_agent
):
    *on_main, now = history(rng, agent(rng, scenarios), runs)
    scenarios = len(now.rates)
    every = np.arange(scenarios).repeat(trials)
    scores = np.stack([try_scenarios(rng, then, scoring, every) for then in on_main])
    scores = scores.reshape(runs, scenarios, trials, -1)
    if history is gaps:
        scores[rng.random(scores.shape) < 0.1] = np.nan
        scores[: rng.integers(runs), rng.random(scenarios) < 0.3] = np.nan
    candidate, culprits = change(rng, now)
    return Team(scores, candidate, frozenset(map(int, culprits)), scoring, rng)


def score_table(runs, scenarios, trials, scores):
    """The gate's table, from a run, scenario and trial index for each row of scores [trial, evaluator]."""
    width = scores.shape[1]

    def named(prefix, index):
        return pa.array([f"{prefix}{i:05}" for i in range(index.max(initial=0) + 1)]).take(index)

    return pa.table(
        {
            "run_id": named("run-", runs.repeat(width)),
            "started_at": pa.array(runs.repeat(width) * 86_400, pa.timestamp("s", "UTC")),
            "scenario_id": named("case-", scenarios.repeat(width)),
            "trial": trials.repeat(width),
            "evaluator": named("check-", np.tile(np.arange(width), len(scores))),
            "score": pa.array(scores.ravel(), from_pandas=True),
        }
    )


def runs_table(scores, first_run=0):
    """From scores [run, scenario, trial, evaluator]."""
    runs, scenarios, trials = np.indices(scores.shape[:3]).reshape(3, -1)
    return score_table(runs + first_run, scenarios, trials, scores.reshape(-1, scores.shape[3]))
