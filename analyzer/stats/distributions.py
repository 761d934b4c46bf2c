"""The few special functions that a verdict needs. Importing them from scipy would add a third to the gate's time."""

from math import erfc, lgamma, log

import numpy as np

from regate.warehouse.runs.columns import Floats

_NORMALS = np.linspace(-8.5, 8.5, 341)
_LOG_ODDS = np.array([log(erfc(-z / 2**0.5) / erfc(z / 2**0.5)) for z in _NORMALS.tolist()])


def normal_quantile(chance: Floats) -> Floats:
    chance = np.clip(chance, 1e-15, 1 - 1e-15)
    return np.interp(np.log(chance / (1 - chance)), _LOG_ODDS, _NORMALS)


def student_975(freedom: float) -> float:
    """The 97.5% point of Student's t, for two degrees of freedom or more (Abramowitz and Stegun 26.7.5)."""
    return 1.95996 + 2.37227 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4


def binomial_tail(count: int, trials: int, rate: float) -> float:
    """The chance of at least `count`, or 1 where that is no more than expected."""
    if count <= trials * rate:
        return 1.0
    first = lgamma(trials + 1) - lgamma(count + 1) - lgamma(trials - count + 1)
    first += count * log(rate) + (trials - count) * log(1 - rate)
    further = np.arange(count, trials)
    return float(np.exp(first) * (1 + np.cumprod((trials - further) / (further + 1) * rate / (1 - rate)).sum()))


def beta_cdf(a: float, b: float, x: Floats) -> Floats:
    """By the series of Abramowitz and Stegun 26.5.4, from whichever end is nearer. For shapes up to about ten."""
    low = x <= 0.5
    near, first, second = np.where(low, x, 1 - x), np.where(low, a, b), np.where(low, b, a)
    terms = np.arange(60).reshape(-1, *[1] * x.ndim)
    series = 1 + np.cumprod((a + b + terms) / (first + 1 + terms) * near, axis=0).sum(axis=0)
    tail = near**first * (1 - near) ** second / first * series * np.exp(lgamma(a + b) - lgamma(a) - lgamma(b))
    return np.asarray(np.where(low, tail, 1 - tail))
