"""Whether judging trials again would save model calls over `--collect` as it is, at equal error rates.

    python -m tests.benchmarks.judging_again FILE [--agent flaky|even] [--teams 40] [--seed 0]

FILE is a Parquet table of responses that a real judge scored three times from 1 to 5, with `item_id`, `system`,
`repeat` and `raw_score`, such as GPT-4's in prometheus-eval/prometheus-eval (Apache-2.0). Each trial of a simulated
agent gets the three scores of a response of about its quality, in a random order. The judge is the only evaluator.

Every way of judging again meets the same trials, and treats main and the change alike. Its bar on the p-value is set to
stop as many harmless changes as the plain gate's, and its trials are cut until it catches as many regressions.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

from regate.analyzer import Policy
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.rules.rows import LastCoding
from regate.analyzer.stats import plan
from regate.analyzer.stats.evidence import LastFit
from tests.benchmarks.calibration_teams import REGRESSING, usual_agent
from tests.benchmarks.simulation_teams import REGRESSIONS, runs_table, score_table

POLICY = Policy()
SIZES, MAIN_RUNS, MAIN_TRIALS = (12, 20, 30), 20, 3
CHANGES = 30  # of a team, which share what was judged again on main; every second one is harmful
SPREAD, FAILED = 0.5, 2  # in points: the standard deviation of a trial's true quality, and the quality of a failure
AGENT_CALLS = (2, 4, 8)  # a trial
PRICES = (1.0, 2.5)  # times the usual price of a trial: a way that catches more may run fewer trials
FALSE_STOPS = np.linspace(0.02, 0.08, 13)  # catches are averaged over these, since few harmless changes decide any one


class Judge:
    def __init__(self, path):
        rows = pq.read_table(path).to_pandas()
        responses = rows.pivot_table(index=["item_id", "system"], columns="repeat", values="raw_score")
        self.qualities = responses.mean(axis=1).groupby("item_id").mean().to_numpy()
        self.scores = responses.to_numpy()[np.argsort(responses.sum(axis=1).to_numpy(), kind="stable")]
        self.noise = np.sqrt(self.scores.var(axis=1, ddof=1).mean())

    def judgings(self, rng, quality):
        """Three for each trial, from 0 to 1. Even their mean misses the true quality, by a third of the variance."""
        total = np.rint(rng.normal(3 * quality, self.noise * np.sqrt(3))).clip(3, 15)
        first, end = (self.scores.sum(axis=1).searchsorted(total, side) for side in ("left", "right"))
        return (rng.permuted(self.scores[rng.integers(first, end)], axis=-1) - 1) / 4


# Triggers: the scenarios to judge again, given a verdict that asks for more trials.


def never(verdict):
    return []


def blamed(verdict):
    return [] if verdict.outcome == "pass" else verdict.regressed or list(verdict.next_trials)


def in_doubt(verdict):
    lowest = [change.scenario_id for change in verdict.scenarios[:3]]
    return blamed(verdict) or (lowest if verdict.p_value < 0.25 else [])


class Way(NamedTuple):
    trigger: Callable = never
    merge: Callable = np.mean
    from_the_start: bool = False
    only_low: bool = False  # only a trial whose first score is under its scenario's median on main
    price: float = 1.0


WAYS = {
    "nothing": Way(),
    "a stop's suspects, mean": Way(blamed),
    "a stop's suspects, median": Way(blamed, np.median),
    "the lowest when in doubt": Way(in_doubt),
    "every low score": Way(from_the_start=True, only_low=True),
    "everything": Way(from_the_start=True),
}


@dataclass
class Team:
    main: np.ndarray  # [run, scenario, trial, judging]
    fitted: dict = field(default_factory=dict)
    weighed: dict = field(default_factory=dict)  # the ways often meet the same scores

    def repeated(self, way, again, judgings):
        """Which trials of judgings [..., scenario, trial, judging] are judged three times."""
        usual = np.median(self.main[..., 0], axis=(0, 2))[:, None]
        return again[:, None] & ((judgings[..., 0] < usual) | (not way.only_low))

    def scores(self, way, again, judgings):
        return np.where(self.repeated(way, again, judgings), way.merge(judgings, axis=-1), judgings[..., 0])[..., None]

    def verdict(self, way, again, trials, spent, rounds):
        if (key := (way.merge, way.only_low, again.tobytes()) if again.any() else None) not in self.fitted:
            context = Circumstances(last_fit=LastFit(), last_coding=LastCoding())
            self.fitted[key] = runs_table(self.scores(way, again, self.main)), context
        history, context = self.fitted[key]
        scenario, trial = ran = np.nonzero(np.arange(trials.shape[1]) < spent[:, None])
        scores = self.scores(way, again, trials)[ran]
        if (case := (key, spent.tobytes(), scores.tobytes(), rounds)) not in self.weighed:
            candidate = score_table(np.full(len(trial), MAIN_RUNS), scenario, trial, scores)
            self.weighed[case] = weigh(history, candidate, POLICY, replace(context, rounds_done=rounds))
        with patch.object(plan, "TRIAL_PRICE", plan.TRIAL_PRICE * way.price):
            return decide(self.weighed[case], POLICY)

    def collect(self, way, trials):
        """The last verdict, the trials of each scenario, and the scenarios that were judged again."""
        spent, again, rounds = np.zeros(len(trials), int), np.full(len(trials), way.from_the_start), 0
        while (verdict := self.verdict(way, again, trials, spent, rounds)).next_trials:
            if rounds and not again[suspects := numbered(way.trigger(verdict))].all():
                again[suspects] = True
            else:
                spent[numbered(verdict.next_trials)] += list(verdict.next_trials.values())
                rounds += 1
        return verdict, spent, again

    def measure(self, way, changes):
        """For each change: its p-value, its trials, its repeats, and the repeats on main that it is first to need."""
        on_main = np.zeros(self.main.shape[:3], bool)
        for trials in changes:
            verdict, spent, again = self.collect(way, trials)
            repeats = self.repeated(way, again, trials) & (np.arange(trials.shape[1]) < spent[:, None])
            new = self.repeated(way, again, self.main) & ~on_main
            on_main |= new
            yield verdict.p_value, *np.array([spent.sum(), 2 * repeats.sum(), 2 * new.sum()]) / len(spent)


def numbered(names):
    return np.array([int(name.rpartition("-")[2]) for name in names], int)


# Agents: a team's own, a harmful change to it, and the true qualities of its trials as [scenario, trial].


class Even:
    """Its answers are a little better or worse, and it never fails outright."""

    HARMS = ((0, 2.0), (0, 1.0), (0.2, 0.5), (1, 0.15))  # the share of scenarios (0 for one), and the points they lose

    def __init__(self, rng, judge):
        self.rng, self.usual = rng, rng.choice(judge.qualities, rng.choice(SIZES))

    def harmed(self):
        (share, points), after = self.HARMS[self.rng.integers(len(self.HARMS))], self.usual.copy()
        after[self.rng.choice(len(after), max(int(share * len(after)), 1), replace=False)] -= points
        return after

    def qualities(self, state, trials):
        return self.rng.normal(state[:, None], SPREAD, (len(state), trials))


class Flaky:
    """As in the other benchmarks: some scenarios fail now and then, and a regression makes more trials fail."""

    def __init__(self, rng, judge):
        self.rng, self.usual = rng, usual_agent(rng, rng.choice(SIZES))

    def harmed(self):
        return self.rng.choice(REGRESSIONS)(self.rng, self.usual)[0]

    def qualities(self, state, trials):
        succeeded = self.rng.random((len(state.rates), trials)) < state.rates[:, None]
        return self.rng.normal(np.where(succeeded, 1.5 + 4 * state.polish[:, None], FAILED), SPREAD)


AGENTS = {"even": Even, "flaky": Flaky}


def simulate(judge, rng, kind):
    """One team's figures, as [price, way, change, figure]."""
    agent = kind(rng, judge)

    def tried(state, trials):
        return judge.judgings(rng, agent.qualities(state, trials))

    team = Team(np.stack([tried(agent.usual, MAIN_TRIALS) for _ in range(MAIN_RUNS)]))
    changes = [tried(agent.harmed() if number % 2 else agent.usual, POLICY.most_trials) for number in range(CHANGES)]
    return np.array(
        [[[*team.measure(way._replace(price=price), changes)] for way in WAYS.values()] for price in PRICES]
    )


def summed_up(figures):
    """From [team, price, way, change, figure], by [price, way]: the catches, and what a change costs a scenario."""
    harmless, harmful = (np.concatenate(figures[..., side::2, :], axis=2) for side in (0, 1))
    bars = np.quantile(harmless[..., 0], FALSE_STOPS, axis=2)
    caught = (harmful[..., 0] <= bars[..., None]).mean(axis=(0, 3))
    usual = (1 - REGRESSING) * harmless.mean(axis=2) + REGRESSING * harmful.mean(axis=2)
    return caught, *np.moveaxis(usual[..., 1:], 2, 0)


def savings(figures):
    """The calls saved, by [agent's calls, way], at the price at which a way catches what the plain gate does."""
    caught, trials, repeats, on_main = summed_up(figures)
    towards_fewer = np.minimum((caught[0] - caught[0, 0]) / (caught[0] - caught[1]), 1)  # no further than was tried
    calls = np.multiply.outer(np.add(AGENT_CALLS, 1), trials) + repeats + on_main
    return 1 - (calls[:, 0] + towards_fewer * (calls[:, 1] - calls[:, 0])) / calls[:, 0, :1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--agent", choices=AGENTS, default="flaky")
    parser.add_argument("--teams", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    judge = Judge(given.file)
    teams = (np.random.default_rng([given.seed, number]) for number in range(given.teams))
    report(np.array([simulate(judge, rng, AGENTS[given.agent]) for rng in teams]))


def report(figures):
    resampled = np.random.default_rng(0).integers(len(figures), size=(400, len(figures)))
    low, high = np.quantile([savings(figures[teams]) for teams in resampled], [0.025, 0.975], axis=0)
    saved, usual = savings(figures), np.array(summed_up(figures))[:, 0]
    print("Trials and repeated judgings are those of one change, a scenario, before any trial is cut.")
    print(f"{'Judged again':28}caught trials repeats on main  calls saved (95%) at {AGENT_CALLS} model calls a trial")
    for way, name in enumerate(WAYS):
        cells = ("{:+4.0%} ({:+4.0%} to {:+4.0%})".format(*each) for each in np.stack([saved, low, high], 2)[:, way])
        print("{:28}{:6.1%} {:6.2f} {:7.2f} {:7.2f} ".format(name, *usual[:, way]), *cells, sep=" ")


if __name__ == "__main__":
    main()
