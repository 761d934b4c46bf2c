"""From the sides' measures to their figures, matchups and conclusion."""

from collections.abc import Sequence
from itertools import combinations
from math import ceil

import numpy as np

from regate.analyzer.comparing.measuring import Measured, Measures, measure
from regate.analyzer.comparing.records import Matchup, ScenarioScores, SideBySide, SideFigures, Standing
from regate.analyzer.comparing.sentences import conclusion, sentence
from regate.analyzer.comparing.sides import NamedSide
from regate.analyzer.rules.verdict import Interval
from regate.analyzer.stats.intervals import rate_changes
from regate.analyzer.stats.moves import clear_moves
from regate.analyzer.stats.paired import ByScenario, Estimate, difference, mean_of
from regate.analyzer.stats.tuning import LEAST_MOVE
from regate.datasets.support.wording import counted

MARGIN = 0.05
SPARE = 0.7  # of the width that would just decide, since the further trials are noisy too
GROWTHS = 1.1 ** np.arange(1, 100)


def set_side_by_side(entrants: Sequence[NamedSide], margin: float = MARGIN) -> SideBySide:
    measures = measure(entrants)
    sides = {side.name: _contender(side) for side in measures.sides}
    pairs = list(combinations(measures.sides, 2))
    matchups = {}
    for first, second in pairs + [(second, first) for first, second in pairs]:
        found = _matchup(first, second, len(pairs), margin)
        words = sentence(found, sides[first.name], sides[second.name])
        matchups[first.name, second.name] = found.model_copy(update={"sentence": words})
    lost = [
        f"{side.name} lost a score in {counted(side.lost_trials, 'trial')}. Such trials are left out."
        for side in sides.values()
        if side.lost_trials
    ]
    compared = len(measures.scenarios)
    partly = f" That is on only {compared:,} of the {compared + measures.left_out:,} scenarios."
    return SideBySide(
        suite=entrants[0].runs[0].info.series.suite,
        scenarios=compared,
        margin=margin,
        sides=list(sides.values()),
        matchups=list(matchups.values())[: len(pairs)],
        differing=_differing(measures),
        notes=measures.notes + lost,
        conclusion=conclusion(list(sides.values()), matchups) + partly * bool(measures.left_out),
    )


def _interval(estimate: Estimate, comparisons: int = 1, lowest: float = -1) -> Interval:
    value, reach = estimate.value, estimate.reach(comparisons)
    return Interval(estimate=value, low=max(value - reach, lowest), high=min(value + reach, 1))


def _contender(side: Measured) -> SideFigures:
    means = {name: float(sample.mean.mean()) for name, sample in side.metrics.items()}
    return SideFigures(
        name=side.name,
        runs=side.runs,
        trials=int(side.quality.trials.sum()),
        quality=_interval(mean_of(side.quality), lowest=0),
        evaluators={name: _interval(mean_of(sample), lowest=0) for name, sample in side.evaluators.items()},
        vetoes=side.vetoes,
        crashes=side.crashes,
        lost_trials=side.lost_trials,
        cost_usd=means.get("cost_usd"),
        tokens=means.get("tokens"),
        latency_ms=means.get("latency_ms"),
        latency_p95_ms=float(np.quantile(side.latencies, 0.95)) if "latency_ms" in means else None,
    )


def _matchup(first: Measured, second: Measured, pairs: int, margin: float) -> Matchup:
    estimate = difference(first.quality, second.quality)
    gap = _interval(estimate, pairs)
    standing: Standing = (
        "better" if gap.low > 0 else "worse" if gap.high < 0 else "as_good" if gap.low >= -margin else "undecided"
    )
    by_evaluator = {
        name: _interval(difference(sample, second.evaluators[name]), pairs * len(first.evaluators))
        for name, sample in first.evaluators.items()
    }
    needed = more = None
    if standing == "undecided":
        # Either the difference shows, or a loss beyond the margin is ruled out. Part of what is seen may be chance.
        seen = estimate.value
        deciding = SPARE * max(abs(seen) - estimate.reach() / 2, min(margin, max(abs(seen), margin + seen)))
        growth = next((g for g in GROWTHS.tolist() if estimate.reach(pairs, g) <= deciding), float(GROWTHS[-1]))
        trials = np.concatenate([first.quality.trials, second.quality.trials])
        needed = ceil(growth / float((1 / trials).mean()))
        more = int(np.maximum(needed - trials, 0).sum())
    return Matchup(
        first=first.name,
        second=second.name,
        difference=gap,
        real=standing in ("better", "worse"),
        standing=standing,
        evaluators={name: found for name, found in by_evaluator.items() if found.low > 0 or found.high < 0},
        ratios={
            name: _ratio(sample, second.metrics[name], pairs)
            for name, sample in first.metrics.items()
            if name in second.metrics and sample.mean.any()
        },
        trials_needed=needed,
        more_trials=more,
    )


def _ratio(first: ByScenario, second: ByScenario, pairs: int) -> Interval:
    """By the delta method: the noise of what is left once the first side is scaled to the second."""
    ratio = float(second.mean.mean() / first.mean.mean())
    scaled = ByScenario(first.trials, first.mean * ratio, first.variance * ratio**2)
    reach = difference(scaled, second, bounded=False).reach(pairs) / float(first.mean.mean())
    return Interval(estimate=ratio, low=max(ratio - reach, 0), high=ratio + reach)


def _differing(measures: Measures) -> list[ScenarioScores]:
    means = np.array([side.quality.mean for side in measures.sides])
    trials = np.array([side.quality.trials for side in measures.sides])
    pairs = list(combinations(range(len(means)), 2))
    one, other = (list(places) for places in zip(*pairs, strict=True))
    # Each pair of sides in each scenario is a test of its own.
    columns = (values.reshape(-1, 1) for values in (means[one], means[other], trials[one], trials[other]))
    moves = clear_moves(rate_changes(*columns))
    clear = np.asarray((moves.lost | moves.gained).reshape(len(pairs), -1).any(axis=0))
    spread = np.ptp(means, axis=0)
    return [
        ScenarioScores(
            scenario_id=measures.scenarios[s],
            quality=means[:, s].tolist(),
            trials=trials[:, s].astype(int).tolist(),
            clear=bool(clear[s]),
        )
        for s in np.lexsort((-spread, ~clear)).tolist()
        if spread[s] >= LEAST_MOVE - 1e-9
    ]
