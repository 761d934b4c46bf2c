"""Simulated teams that open pull requests, with simulated reviews of which one in ten is wrong."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from regate.analyzer import Policy
from regate.analyzer.gate.case import load_case
from regate.analyzer.gate.judging import judge_case, store_report
from regate.analyzer.reviews.recording import allowed_labels, review_verdict
from regate.analyzer.rules.decide import decide, outcome_under
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.rules.rows import LastCoding
from regate.analyzer.stats.evidence import LastFit
from regate.warehouse.records import Code, RunInfo, Series
from tests.benchmarks.simulation_teams import (
    REGRESSIONS,
    Agent,
    one_broken,
    pass_fail,
    score_table,
    try_scenarios,
)

SERIES = Series(suite="simulated")
START = datetime(2026, 1, 1, tzinfo=UTC)
WRONG_REVIEWS = 0.1
REGRESSING = 0.12  # of pull requests
NOTICED = 0.5  # of the regressions that pass


@dataclass
class Team:
    rng: np.random.Generator
    agent: Agent
    churn: float  # the standard deviation by which a harmless change moves a scenario's pass rate
    moved: float = 1.0  # the share of scenarios that it moves
    in_log_odds: bool = False  # so that flaky scenarios move most, and steady ones hardly
    trials: int | None = None  # of a pull request; None follows the gate's own plan
    main_runs: int = 20
    main_trials: int = 3
    scoring: object = pass_fail

    def __post_init__(self):
        self.main = [self.table(n, self.agent, self.evenly(self.main_trials)) for n in range(self.main_runs)]
        self.history = pa.concat_tables(self.main).combine_chunks()
        self.runs = self.main_runs
        self.context = Circumstances(last_fit=LastFit(), last_coding=LastCoding())

    def evenly(self, trials):
        return np.full(len(self.agent.rates), trials)

    def table(self, run, agent, counts, spent=None):
        scenarios = np.arange(len(counts)).repeat(counts)
        trials = np.arange(len(scenarios)) - (counts.cumsum() - counts)[scenarios]
        trials += 0 if spent is None else spent[scenarios]
        scores = try_scenarios(self.rng, agent, self.scoring, scenarios)
        return score_table(np.full(len(scenarios), run), scenarios, trials, scores)

    def harmless(self):
        rates = self.agent.rates
        moves = self.rng.normal(0, self.churn, len(rates)) * (self.rng.random(len(rates)) < self.moved)
        if self.in_log_odds:
            return self.agent.shifted(moves / np.mean(rates * (1 - rates)))
        return replace(self.agent, rates=(rates + moves).clip(0, 1))

    def broken(self):
        return one_broken(self.rng, self.harmless())[0]

    def regressed(self):
        return self.rng.choice([one_broken, *REGRESSIONS])(self.rng, self.harmless())[0]

    def collect(self, agent, policy):
        """The candidate's table and its evidence."""
        if self.trials:
            table = self.table(self.main_runs, agent, self.evenly(self.trials))
            return table, weigh(self.history, table, policy, self.context)
        table, spent = self.history.slice(0, 0), self.evenly(0)
        for done in range(policy.rounds + 1):
            evidence = weigh(self.history, table, policy, replace(self.context, rounds_done=done))
            verdict = decide(evidence, policy)
            if not verdict.next_trials:
                break
            counts = np.array([verdict.next_trials.get(f"case-{s:05}", 0) for s in range(len(spent))])
            table = pa.concat_tables([table, self.table(self.main_runs, agent, counts, spent)])
            spent += counts
        return table, evidence

    def stop_rate(self, change, policy, runs):
        return np.mean([outcome_under(self.collect(change(), policy)[1], policy) != "pass" for _ in range(runs)])

    def store_main(self, warehouse):
        for number, table in enumerate(self.main):
            store(warehouse, number, table, "baseline")

    def open_pull_request(self, warehouse, agent):
        """Gate it as the command does, and give the stored verdict with its report."""
        self.runs += 1
        run = store(warehouse, self.runs, self.collect(agent, Policy())[0], "candidate")
        report = judge_case(warehouse, load_case(warehouse, run))
        store_report(warehouse, report)
        return warehouse.read_verdict(next(warehouse.verdicts(SERIES))), report

    def work(self, warehouse, reviews, reviewed=0.8, most_runs=400):
        """Open pull requests until there are that many reviews. Only stops and noticed regressions get one."""
        done = 0
        for _ in range(most_runs):
            real = self.rng.random() < REGRESSING
            verdict, report = self.open_pull_request(warehouse, self.regressed() if real else self.harmless())
            said_real = real != (self.rng.random() < WRONG_REVIEWS)
            if report.outcome == "pass":
                label = "missed" if real and said_real and self.rng.random() < NOTICED else None
            else:
                label = ("regression" if said_real else "false_alarm") if self.rng.random() < reviewed else None
            if label in allowed_labels(report):
                review_verdict(warehouse, verdict, label, "simulated reviewer", "Simulated.")
                done += 1
            if done == reviews:
                break
        return done


def store(warehouse, number, table, role):
    """Each change has a branch of its own, or the gate would hold one's stop against the next."""
    code, started = Code(branch=f"change-{number}" if role == "candidate" else None), START + timedelta(hours=number)
    info = RunInfo(run_id=f"run-{number}", series=SERIES, role=role, started_at=started, code=code)
    return warehouse.store_run(info, table.drop_columns(["run_id", "started_at"]))


def usual_agent(rng, scenarios):
    """Some scenarios nearly always pass, and the rest are flaky."""
    steady = rng.random(scenarios) < rng.uniform(0.45, 0.7)
    rates = np.where(steady, rng.uniform(0.97, 1, scenarios), rng.beta(4, 1.6, scenarios))
    return Agent(rates, rng.uniform(0.6, 0.95, scenarios))
