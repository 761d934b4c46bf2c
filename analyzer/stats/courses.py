"""The courses that main's level may have taken: a step at one of its recent runs, or a slide up to the newest."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.scores import Floats

STEP_CHANCE = 0.01  # that a given merge moved the whole suite
SLIDE_CHANCE = 0.02  # of a slide of each length
STEP_RUNS = 40  # an older step has little weight in what main is now
SLIDE_RUNS = (6, 16, 48)


class Courses(NamedTuple):
    shapes: Floats  # [course, run]: from 0 to 1 at the newest run
    ahead: Floats  # per course, the value at the next run
    log_odds: Floats  # per course, its prior probability over that of a steady level


@lru_cache(maxsize=64)
def courses(runs: int) -> Courses:
    ago = np.arange(runs)[::-1]
    steps = np.arange(1, min(runs, STEP_RUNS + 1))
    slides = np.minimum(SLIDE_RUNS, runs - 1)[: len(SLIDE_RUNS) * (runs > 2)]
    return Courses(
        np.vstack([ago < steps[:, None], np.maximum(1 - ago / slides[:, None], 0)]),
        np.concatenate([np.ones(len(steps)), 1 + 1 / slides]),
        np.log([STEP_CHANCE] * len(steps) + [SLIDE_CHANCE] * len(slides)),
    )
