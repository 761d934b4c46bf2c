"""How far a whole run moves with no change to the code, and where main's level is now.

Each run is main's level, plus an effect of its own, plus trial noise, and the level is steady or has taken one of the
`Paths`. The forecast averages a Bayesian regression over paths and sizes.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.tuning import MOVE, RUN_EFFECTS, SLIDE_CHANCE, SLIDE_RUNS, STEP_CHANCE, STEP_RUNS, TAIL
from regate.warehouse.runs.columns import Floats

_VARIANCES = np.array(list(RUN_EFFECTS))[:, None] ** 2
_LOG_PRIOR = np.log(list(RUN_EFFECTS.values()))[:, None]


class RunEffect(NamedTuple):
    """The shift that all scenarios of the next run will share."""

    mean: float
    variance: float
    draws: Floats  # one per simulation
    support: float  # the log odds that the runs run effect or moved, against their being all alike


def forecast(level: Floats, noise: Floats, counted: float, simulations: int) -> RunEffect:
    """`level` and `noise` are per run. `counted` is the variance of main's level that the caller already allows for."""
    moves = level_paths(len(level))
    shapes, ahead = np.vstack([np.zeros_like(level), moves.shapes]).T, np.append(0, moves.ahead)

    # Arrays are [size of run effect, path], and the first path is the steady one.
    precision = 1 / (noise + _VARIANCES)
    total = precision.sum(axis=1, keepdims=True)
    usual, middle = precision @ level[:, None] / total, precision @ shapes / total
    surprise = level - usual
    sureness = precision @ shapes**2 - total * middle**2 + 1 / MOVE**2
    move = (precision * surprise) @ shapes / sureness
    misfit = (precision * surprise**2 - np.log(precision)).sum(axis=1, keepdims=True) + np.log(total)
    misfit = misfit + np.log(sureness * MOVE**2) - move**2 * sureness
    log_weight = (_LOG_PRIOR + np.append(0, moves.log_odds) - misfit / 2).ravel()
    # A rise is not counted on, since a lucky run or two would raise the bar for every candidate.
    state = (usual + np.minimum(move, 0) * (ahead - middle)).ravel()
    doubt = (np.maximum(1 / total - counted, 0) + (move < 0) * (ahead - middle) ** 2 / sureness).ravel()
    run_effect = _VARIANCES.repeat(len(ahead))

    weight = np.exp(log_weight - log_weight.max())
    support = float(log_weight.max() + np.log(weight.sum()) - log_weight[0])
    weight /= weight.sum()
    pick, normal, heavy = _draws(simulations)
    model = np.searchsorted(weight.cumsum()[:-1], pick)
    mean = float(weight @ state)
    return RunEffect(
        mean,
        float(weight @ (doubt + run_effect + (state - mean) ** 2)),
        state[model] + np.sqrt(doubt[model]) * normal + np.sqrt(run_effect[model]) * heavy,
        support,
    )


@cache
def _draws(simulations: int) -> tuple[Floats, Floats, Floats]:
    """The same for every evaluator, because a bad day is bad for all of them."""
    rng = np.random.default_rng(0)
    heavy = rng.standard_t(TAIL, simulations // 2)
    heavy = np.concatenate([heavy, -heavy])  # scaled below to be no lighter than a normal curve at its 95% point
    return (
        (rng.permutation(simulations) + 0.5) / simulations,
        rng.standard_normal(simulations),
        heavy * 1.7 / np.sort(heavy)[-simulations // 20],
    )


class LevelPaths(NamedTuple):
    shapes: Floats  # [path, run]: from 0 to 1 at the newest run
    ahead: Floats  # per path, the value at the next run
    log_odds: Floats  # per path, its prior probability over that of a steady level


@lru_cache(maxsize=64)
def level_paths(runs: int) -> LevelPaths:
    ago = np.arange(runs)[::-1]
    steps = np.arange(1, min(runs, STEP_RUNS + 1))
    slides = np.minimum(SLIDE_RUNS, runs - 1)[: len(SLIDE_RUNS) * (runs > 2)]
    return LevelPaths(
        np.vstack([ago < steps[:, None], np.maximum(1 - ago / slides[:, None], 0)]),
        np.concatenate([np.ones(len(steps)), 1 + 1 / slides]),
        np.log([STEP_CHANCE] * len(steps) + [SLIDE_CHANCE] * len(slides)),
    )
