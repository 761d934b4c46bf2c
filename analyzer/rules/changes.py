"""How much each scenario and each evaluator changed, with intervals and pass^k reliability."""

from collections.abc import Sequence

import numpy as np

from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.verdict import EvaluatorChange, Interval, ScenarioChange
from regate.warehouse.runs.columns import Floats, named


def scenario_changes(evidence: Evidence, names: Sequence[str]) -> list[ScenarioChange]:
    """In the order given. A scenario without any score is left out."""
    changes, places = evidence.statistics.changes, {name: s for s, name in enumerate(evidence.scenarios)}
    rows = np.array([places[name] for name in names], np.intp)
    rows = rows[evidence.coverage.scored[rows].any(axis=1)]
    if not len(rows):
        return []
    means, high = evidence.cell_means[rows], changes.high[rows]
    # Where none fell, the one with the lowest score.
    doubt = np.where(np.isnan(high), 4 + means, np.where(means < changes.main[rows], high, 2 + means))
    return [change_on(evidence, int(s), int(e)) for s, e in zip(rows, np.nanargmin(doubt, axis=1), strict=True)]


def worst_first(evidence: Evidence, regressed: Sequence[str]) -> dict[str, ScenarioChange | None]:
    """The whole suite: the regressed scenarios, those without a score, the rest by their change, the untouched."""
    names = named(evidence.scenarios, evidence.in_suite)
    found = sorted(scenario_changes(evidence, names), key=lambda c: (c.change.estimate if c.change else 0, c.candidate))
    changes = {change.scenario_id: change for change in found}
    unscored = [
        name for name in named(evidence.scenarios, evidence.in_suite & ~evidence.untouched) if name not in changes
    ]
    return {name: changes.get(name) for name in (*regressed, *unscored, *changes, *names)}


def change_on(evidence: Evidence, s: int, e: int) -> ScenarioChange:
    changes = evidence.statistics.changes
    main, candidate = float(changes.main[s, e]), float(evidence.cell_means[s, e])
    compared = not np.isnan(changes.high[s, e])
    return ScenarioChange(
        scenario_id=evidence.scenarios[s],
        evaluator=evidence.evaluators[e],
        main=main if compared else None,
        main_trials=int(changes.main_trials[s, e]) if compared else 0,
        candidate=candidate,
        candidate_trials=int(evidence.coverage.scored[s, e]),
        change=Interval(estimate=candidate - main, low=changes.low[s, e], high=changes.high[s, e])
        if compared
        else None,
    )


def evaluator_changes(evidence: Evidence, k: int) -> list[EvaluatorChange]:
    coverage = evidence.coverage
    lost = coverage.outages + coverage.errors
    planned, scored = np.maximum(coverage.planned, coverage.scored + lost).sum(axis=0), coverage.scored.sum(axis=0)
    found = []
    for e, (name, overall) in enumerate(zip(evidence.evaluators, evidence.statistics.overall, strict=True)):
        if not planned[e]:
            continue
        reliable, tried = reliabilities(evidence, e, k), evidence.statistics.changes.candidate_trials[:, e]
        found.append(
            EvaluatorChange(
                evaluator=name,
                scored=int(scored[e]),
                planned=int(planned[e]),
                lost=int(lost[:, e].sum()),
                outages=int(coverage.outages[:, e].sum()),
                mean=mean.value if (mean := evidence.means.by_evaluator.get(name)) else None,
                main=overall.main if overall else _mean(evidence.statistics.changes.main[:, e]),
                candidate=overall.candidate if overall else None,
                change=Interval(estimate=overall.change, low=overall.low, high=overall.high) if overall else None,
                detectable=overall.detectable if overall else None,
                main_reliability=reliable[0] if reliable else None,
                candidate_reliability=reliable[1] if reliable else None,
                reliability_measured=bool(reliable and (tried[tried > 0] >= k).all()),
            )
        )
    return found


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def reliabilities(evidence: Evidence, evaluator: int, k: int) -> tuple[float, float] | None:
    """Main's and the candidate's, over the scenarios that both have and that main has tried k times. None if none.

    A scenario that passed fewer than k trials and was not tried again takes main's chance for the rest. Leaving it out
    would make the candidate look worse than it is, because it is the failing scenarios that get further trials.
    """
    main, candidate = evidence.statistics.passing[..., evaluator]
    changes = evidence.statistics.changes
    main_trials, trials = changes.main_trials[:, evaluator], changes.candidate_trials[:, evaluator]
    both = (main_trials >= k) & (trials > 0)
    if not both.any():
        return None
    main, candidate, main_trials, trials = main[both], candidate[both], main_trials[both], trials[both]
    all_k, seen = np.full(len(main), k), np.minimum(trials, k)
    on_main, in_part = _all_pass(main, main_trials, all_k), _all_pass(main, main_trials, seen)
    rest = np.divide(on_main, in_part, out=(seen == k).astype(float), where=in_part > 0)
    return float(on_main.mean()), float((_all_pass(candidate, trials, seen) * rest).mean())


def _all_pass(rate: Floats, trials: Floats, drawn: Floats) -> Floats:
    """The chance that trials drawn from a record, without replacement, all passed."""
    before = np.arange(drawn.max())[:, None]
    chances = np.maximum(rate * trials - before, 0) / np.maximum(trials - before, 1)
    return np.asarray(np.where(before < drawn, chances, 1).prod(axis=0))
