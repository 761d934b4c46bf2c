"""How far a whole run moves with no change to the code, and where main's level is now.

Each run is main's level, plus a wobble of its own, plus trial noise, and the level is steady or has taken one of the
`courses`. The forecast averages a Bayesian regression over courses and sizes (Hoeting and others 1999).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.courses import courses
from regate.analyzer.stats.scores import Floats

# Sizes are in log-odds. Each is listed with its prior probability.
WOBBLES = {0.0: 0.5, 0.1: 0.05, 0.2: 0.1, 0.35: 0.2, 0.55: 0.12, 0.9: 0.03, 1.5: 0.003, 3.0: 1e-4, 8.0: 1e-5}
MOVE = 0.8  # the standard deviation of a step or a slide
TAIL = 5  # degrees of freedom of a run's wobble: bad days are commoner than a normal curve allows

_WOBBLE = np.array(list(WOBBLES))[:, None] ** 2
_LOG_PRIOR = np.log(list(WOBBLES.values()))[:, None]


class Wobble(NamedTuple):
    """The shift that all scenarios of the next run will share."""

    mean: float
    variance: float
    draws: Floats  # one per replay
    support: float  # the log odds that the runs wobble or moved, against their being all alike


def forecast(level: Floats, noise: Floats, counted: float, replays: int) -> Wobble:
    """`level` and `noise` are per run. `counted` is the variance of main's level that the caller already allows for."""
    moves = courses(len(level))
    shapes, ahead = np.vstack([np.zeros_like(level), moves.shapes]).T, np.append(0, moves.ahead)

    # Arrays are [size of wobble, course], and the first course is the steady one.
    precision = 1 / (noise + _WOBBLE)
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
    wobble = _WOBBLE.repeat(len(ahead))

    weight = np.exp(log_weight - log_weight.max())
    support = float(log_weight.max() + np.log(weight.sum()) - log_weight[0])
    weight /= weight.sum()
    pick, normal, heavy = _draws(replays)
    model = np.searchsorted(weight.cumsum()[:-1], pick)
    mean = float(weight @ state)
    return Wobble(
        mean,
        float(weight @ (doubt + wobble + (state - mean) ** 2)),
        state[model] + np.sqrt(doubt[model]) * normal + np.sqrt(wobble[model]) * heavy,
        support,
    )


@cache
def _draws(replays: int) -> tuple[Floats, Floats, Floats]:
    """The same for every evaluator, because a bad day is bad for all of them."""
    rng = np.random.default_rng(0)
    heavy = rng.standard_t(TAIL, replays // 2)
    heavy = np.concatenate([heavy, -heavy])  # scaled below to be no lighter than a normal curve at its 95% point
    return (
        (rng.permutation(replays) + 0.5) / replays,
        rng.standard_normal(replays),
        heavy * 1.7 / np.sort(heavy)[-replays // 20],
    )
