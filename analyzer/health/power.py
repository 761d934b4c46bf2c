"""What a suite can detect, what more trials would buy, and how often its vetoes would stop unchanged code."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from regate.analyzer.history.baseline import main_history
from regate.analyzer.history.merges import MainLine
from regate.analyzer.history.trade_offs import merged_trade_offs
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.rules.decide import thresholds_for
from regate.analyzer.rules.evidence import since_trade_offs, to_scores
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.rows import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, SEVERITY_RANKS, Coded, Rows, code_tables
from regate.analyzer.rules.suite_changes import compare_suites
from regate.analyzer.rules.verdict import Interval
from regate.analyzer.stats.intervals import wilson
from regate.analyzer.stats.power import estimate_power
from regate.analyzer.stats.scores import Scores, ratio
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code, Record, RunInfo, Series, renames
from regate.warehouse.runs.columns import Bools, named
from regate.warehouse.store import Warehouse

USUAL_TRIALS = (1, 2, 3, 5, 10)
ATTEMPTS = 100
_COLUMNS = [name for name in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS) if name != "tags"]


@dataclass(frozen=True)
class GateBaseline:
    policy: Policy
    runs: list[RunInfo]  # oldest first
    coded: Coded
    rows: Rows  # made under today's fingerprints, and since any accepted trade-off
    quarantined: Bools  # per scenario

    def scores(self) -> Scores:
        return to_scores(self.rows, self.quarantined)


class Detection(Record):
    """With this many trials a scenario, the share of each kind of regression that is stopped."""

    trials: int
    one_broken: float  # a steady scenario fails every trial
    one_halved: float  # it fails half of them
    all_five_points: float  # all scenarios together lose five points
    detectable: dict[str, float]  # per evaluator, the drop in its mean that four runs in five would catch
    unguarded: list[str]  # scenarios that work on main, yet could fail every trial without a stop


class VetoRisk(Record):
    scenario_id: str
    critical: bool
    vetoes: int  # of main's trials
    trials: int
    chance: Interval  # that a run of unchanged code, with the full number of trials, is vetoed


class PowerReport(Record):
    series: Series
    runs: int
    scenarios: int
    full_trials: int
    attempts: int  # at most, behind each share
    detections: list[Detection]
    vetoes: list[VetoRisk]  # critical scenarios, and others that tripped a guard on main; the likeliest first
    any_veto: float  # the chance that at least one of them vetoes a run of unchanged code


def power_report(warehouse: Warehouse, series: Series, trials: Sequence[int] = ()) -> PowerReport:
    main = _gate_baseline(warehouse, series)
    if main is None or not len((scores := main.scores()).score):
        raise RegateError(f"Main has no finished run of {series} to learn from. Record one with `collector run`.")
    coded, policy = main.coded, main.policy
    counts = sorted(set(trials or (*USUAL_TRIALS, policy.full_trials)))
    detections = [
        Detection(
            trials=power.trials,
            one_broken=power.one_broken,
            one_halved=power.one_halved,
            all_five_points=power.all_five_points,
            detectable={name: drop for name, drop in zip(coded.evaluators, power.detectable, strict=True) if drop},
            unguarded=named(coded.scenarios, power.unguarded),
        )
        for power in estimate_power(scores, coded.shape, thresholds_for(coded.evaluators, policy), counts, ATTEMPTS)
    ]
    vetoes = _veto_risks(main)
    return PowerReport(
        series=series,
        runs=len(main.runs),
        scenarios=int(np.count_nonzero(np.bincount(scores.scenario))),
        full_trials=policy.full_trials,
        attempts=ATTEMPTS,
        detections=detections,
        vetoes=vetoes,
        any_veto=1 - float(np.prod([1 - risk.chance.estimate for risk in vetoes])),
    )


def _veto_risks(main: GateBaseline) -> list[VetoRisk]:
    rows, (scenarios, _) = main.rows.where(~np.isnan(main.rows.score) | main.rows.veto), main.coded.shape
    # A trial that trips several evaluators is one veto.
    trial = (rows.trial - rows.trial.min()) * len(main.runs) + rows.run
    trial = trial * scenarios + rows.scenario
    trials, vetoes = (
        np.bincount(np.unique(each) % scenarios, minlength=scenarios).astype(float)
        for each in (trial, trial[rows.veto])
    )
    latest = rows.where(rows.run == rows.run.max())
    critical = main.coded.value_per_cell(latest, latest.severity).max(axis=1) == SEVERITY_RANKS["critical"]
    share = ratio(vetoes, trials)
    chance, low, high = (
        1 - (1 - each.clip(0, 1)) ** main.policy.full_trials for each in (share, *wilson(share, trials))
    )
    return [
        VetoRisk(
            scenario_id=main.coded.scenarios[s],
            critical=critical[s],
            vetoes=int(vetoes[s]),
            trials=int(trials[s]),
            chance=Interval(estimate=chance[s], low=low[s], high=high[s]),
        )
        for s in np.argsort(-chance, kind="stable")
        if critical[s] or vetoes[s]
    ]


def _gate_baseline(warehouse: Warehouse, series: Series) -> GateBaseline | None:
    """What the gate would compare the next change with. None if main has no usable run."""
    policy, _ = stored_policy(warehouse, series.suite)
    if not (ref := next(warehouse.runs(series, "baseline"), None)):
        return None
    [newest] = warehouse.read_runs([ref], ["run_id"])
    # Without its commit, so that the runs are taken by time, which a shallow clone cannot cut short.
    by_time = newest.info.model_copy(update={"code": Code()})
    history = main_history(warehouse, by_time, set(), policy.baseline_runs, _COLUMNS)
    if not history.runs:
        return None
    infos = [shards[0].info for shards in history.runs]
    _, merged = merged_trade_offs(warehouse, infos[0], history, MainLine(infos[0], infos), pinned=False)
    outline = history.runs[0][0].outline
    aliases = renames(outline.scenarios if outline else ())

    coded = code_tables(history.table, history.table.slice(0, 0), aliases)
    rows = since_trade_offs(coded, compare_suites(coded)[1], history.table, merged.history_since)
    names, by_id = policy.quarantined(datetime.now(UTC).date()), {info.run_id: info for info in infos}
    quarantined = np.array([name in names for name in coded.scenarios])
    return GateBaseline(policy, [by_id[run_id] for run_id in coded.history_runs], coded, rows, quarantined)
