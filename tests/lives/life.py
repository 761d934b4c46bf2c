"""Plays lives. A seed decides all that happens in one."""

import multiprocessing
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.lives.checkout import SERVICES
from tests.lives.commands import warm_up
from tests.lives.stories import STORIES
from tests.lives.team import BREACHES, PULL_REQUESTS, Team


class Life(NamedTuple):
    seed: int
    tally: Counter
    diary: str

    @property
    def breaches(self):
        return sum(self.tally[kind] for kind in BREACHES)


def players(processes):
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=warm_up)


def play(seed, pull_requests=0, stories=()):
    """The given stories, and then random ones until that many pull requests have been opened."""
    with tempfile.TemporaryDirectory(prefix="life-") as folder:
        team, planned = Team(seed, Path(folder).resolve()), list(stories)
        while planned or team.tally[PULL_REQUESTS] < pull_requests:
            story = planned.pop(0) if planned else team.random.choices(list(STORIES), list(STORIES.values()))[0]
            team.diary.append(story.__name__.replace("_", " ").capitalize())
            story(team, team.random.choice(SERVICES))
        team.check_warehouse()
    return Life(seed, team.tally, "\n".join(team.diary))
