"""Each scenario's change, on the evaluator whose drop is surest."""

from collections.abc import Sequence

import numpy as np

from regate.analyzer.core.columns import named
from regate.analyzer.core.evidence import Evidence
from regate.analyzer.core.verdict import Interval, ScenarioChange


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
    return [_change(evidence, s, e) for s, e in zip(rows.tolist(), np.nanargmin(doubt, axis=1).tolist(), strict=True)]


def worst_first(evidence: Evidence, regressed: Sequence[str]) -> dict[str, ScenarioChange | None]:
    """The whole suite: the regressed scenarios, then those without a score, then the rest by their change."""
    names = named(evidence.scenarios, evidence.in_suite)
    found = sorted(scenario_changes(evidence, names), key=lambda c: (c.change.estimate if c.change else 0, c.candidate))
    changes = {change.scenario_id: change for change in found}
    return {
        name: changes.get(name) for name in (*regressed, *(name for name in names if name not in changes), *changes)
    }


def _change(evidence: Evidence, s: int, e: int) -> ScenarioChange:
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
