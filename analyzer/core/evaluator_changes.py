"""Each evaluator's change over the suite, with its interval and its pass^k reliability."""

import numpy as np

from regate.analyzer.core.evidence import Evidence
from regate.analyzer.core.verdict import EvaluatorChange, Interval
from regate.analyzer.stats.reliability import reliabilities
from regate.analyzer.stats.scores import Floats


def evaluator_changes(evidence: Evidence, k: int) -> list[EvaluatorChange]:
    coverage = evidence.coverage
    lost = coverage.outages + coverage.errors
    planned, scored = np.maximum(coverage.planned, coverage.scored + lost).sum(axis=0), coverage.scored.sum(axis=0)
    found = []
    for e, (name, overall) in enumerate(zip(evidence.evaluators, evidence.statistics.overall, strict=True)):
        if not planned[e]:
            continue
        reliable = reliabilities(evidence.statistics, e, k)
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
            )
        )
    return found


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
