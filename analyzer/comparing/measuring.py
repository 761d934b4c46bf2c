"""Each side's trials, cut down to what was measured alike on all sides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from regate.analyzer.comparing.sides import NamedSide
from regate.analyzer.stats.paired import ByScenario
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted, listed
from regate.warehouse.runs.columns import MISSING, Bools, Floats, Ints, labels, named, numbers
from regate.warehouse.runs.files import StoredRun
from regate.warehouse.scales import rescaled

METRICS = ("cost_usd", "tokens", "latency_ms")


@dataclass(frozen=True)
class Measured:
    name: str
    runs: list[str]
    quality: ByScenario
    evaluators: dict[str, ByScenario]
    metrics: dict[str, ByScenario]  # those that it recorded for every scenario
    latencies: Floats
    vetoes: int
    crashes: int
    lost_trials: int


@dataclass(frozen=True)
class Measures:
    scenarios: list[str]
    left_out: int  # scenarios
    sides: list[Measured]
    notes: list[str]


class _Scores:
    """One side's rows, with scenarios and evaluators as places in the lists that all sides share."""

    def __init__(self, side: NamedSide, scenarios: dict[str, int], evaluators: dict[str, int]) -> None:
        self.side = side
        self.scenario, self.evaluator = self._places("scenario_id", scenarios), self._places("evaluator", evaluators)
        self.score, self.crashed = self.numbers("score"), self._has_status("agent_failed")
        self.applies = ~self._has_status("not_applicable")
        run = np.repeat(np.arange(len(side.runs)), [run.scores.num_rows for run in side.runs])
        keys = np.stack([run, self.scenario, np.nan_to_num(self.numbers("trial")).astype(np.intp)])
        _, self.first_rows, trial = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        self.trial = trial.ravel()

    def numbers(self, name: str) -> Floats:
        if name == "tokens":
            return self.numbers("input_tokens") + self.numbers("output_tokens")
        return np.concatenate([numbers(run.scores, name) for run in self.side.runs])

    def per_trial(self, rows: Bools) -> Bools:
        return np.bincount(self.trial, rows, len(self.first_rows)) > 0

    def lowest(self, shared: Bools) -> tuple[Floats, Bools]:
        """Each trial's lowest score, and whether it lost one: the missing score might have been its lowest."""
        due = shared[self.scenario, self.evaluator] & self.applies
        lowest = np.full(len(self.first_rows), np.nan)
        np.fmin.at(lowest, self.trial[due], self.score[due])
        lost = self.per_trial(due & np.isnan(self.score))
        return np.where(lost, np.nan, lowest), lost

    def _places(self, name: str, places: dict[str, int]) -> Ints:
        return np.concatenate([labels(run.scores, name).recoded(places) for run in self.side.runs])

    def _has_status(self, status: str) -> Bools:
        return np.concatenate([labels(run.scores, "status").among(status) for run in self.side.runs])


def measure(sides: Sequence[NamedSide]) -> Measures:
    runs = [run for side in sides for run in side.runs]
    for one, other in combinations(runs, 2):
        for sentence in rescaled(one.info, other.info).values():
            raise RegateError(f"In run {one.info.run_id}, {sentence}".replace("main's run", "run"))
    aliases = renamed(runs)
    names = sorted({aliases.get(name, name) for run in runs for name in labels(run.scores, "scenario_id").names})
    scenarios = {name: place for place, name in enumerate(names)}
    scenarios |= {old: scenarios[new] for old, new in aliases.items()}
    judges = sorted({name for run in runs for name in labels(run.scores, "evaluator").names})
    evaluators = {name: place for place, name in enumerate(judges)}
    rows = [_Scores(side, scenarios, evaluators) for side in sides]

    scored = np.zeros((len(rows), len(names), len(judges)), bool)
    for place, side in enumerate(rows):
        known = ~np.isnan(side.score)
        scored[place, side.scenario[known], side.evaluator[known]] = True
    unlike = _measured_differently(runs, scenarios, evaluators, scored[0].shape)
    shared = scored.all(axis=0) & ~unlike
    qualities = [ByScenario.of(side.scenario[side.first_rows], side.lowest(shared)[0], len(names)) for side in rows]
    common = reduce(np.logical_and, (sample.trials > 0 for sample in qualities))
    if not common.any():
        why = "their checks or judges differ" if unlike.any() else "they have no scored scenario in common"
        raise RegateError(f"{listed(side.name for side in sides)} cannot be compared: {why}.")

    notes = [f"Run {run.info.run_id} was not finished." for run in runs if not run.info.complete]
    if left_out := named(names, ~common & scored.any(axis=(0, 2))):
        notes.append(f"Left out, as not scored alike on every side: {listed(left_out)}.")
    partly = np.asarray(scored.any(axis=0) & ~shared)[common]
    notes += [
        f"{judges[e]} is left out in {counted(int(partly[:, e].sum()), 'scenario')}, as not scored alike on every side."
        for e in np.flatnonzero(partly.any(axis=0))
    ]
    measured = [_measured(side, shared, common, judges) for side in rows]
    return Measures(named(names, common), len(left_out), measured, notes)


def renamed(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Renames only: an id that some run has beside its heir is a scenario of its own."""
    held = [set(labels(run.scores, "scenario_id").names) for run in runs]
    pairs = {(old, s.id) for run in runs if run.outline for s in run.outline.scenarios for old in s.aliases}
    return {
        old: new
        for old, new in sorted(pairs)
        if any(new in ids for ids in held) and not any({old, new} <= ids for ids in held)
    }


def _measured_differently(
    runs: Sequence[StoredRun], scenarios: dict[str, int], evaluators: dict[str, int], shape: tuple[int, ...]
) -> Bools:
    """An import's fingerprint may hold the very prompt that is being compared, so there only the judge counts."""
    seen: dict[tuple[str, int, int], set[str]] = defaultdict(set)
    for run in runs:
        cells = [
            labels(run.scores, "scenario_id").recoded(scenarios),
            labels(run.scores, "evaluator").recoded(evaluators),
        ]
        for name in ("judge", "fingerprint") if run.info.source == "collector" else ("judge",):
            values = labels(run.scores, name)
            for s, e, code in np.unique(np.stack([*cells, values.codes]), axis=1).T.tolist():
                if code != MISSING:
                    seen[name, s, e].add(values.names[code])
    unlike = np.zeros(shape, bool)
    for (_, s, e), found in seen.items():
        unlike[s, e] |= len(found) > 1
    return unlike


def _measured(rows: _Scores, shared: Bools, common: Bools, evaluators: list[str]) -> Measured:
    scenario, (lowest, lost) = rows.scenario[rows.first_rows], rows.lowest(shared)

    def sample(of: Ints, values: Floats) -> ByScenario:
        return ByScenario.of(of, values, len(common)).where(common)

    amounts = {name: np.where(lost, np.nan, rows.numbers(name)[rows.first_rows]) for name in METRICS}
    metrics = {name: sample(scenario, values) for name, values in amounts.items()}
    score = np.where(shared[rows.scenario, rows.evaluator], rows.score, np.nan)
    latencies = amounts["latency_ms"][common[scenario]]
    counts = np.asarray(shared.any(axis=0))
    return Measured(
        name=rows.side.name,
        runs=[run.info.run_id for run in rows.side.runs],
        quality=sample(scenario, lowest),
        evaluators={
            name: sample(rows.scenario[rows.evaluator == e], score[rows.evaluator == e]).where(shared[common, e])
            for e, name in enumerate(evaluators)
            if shared[common, e].any()
        },
        metrics={name: found for name, found in metrics.items() if found.trials.all()},
        latencies=latencies[~np.isnan(latencies)],
        vetoes=int(rows.per_trial(rows.numbers("veto") == 1).sum()),
        crashes=int(rows.per_trial(rows.crashed).sum()),
        lost_trials=int(rows.per_trial(rows.applies & np.isnan(rows.score) & counts[rows.evaluator]).sum()),
    )
