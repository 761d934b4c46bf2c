"""Plays lives. A seed decides all that happens in one."""

import multiprocessing
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.lives.checkout import SERVICES
from tests.lives.commands import warm_up
from tests.lives.service import model
from tests.lives.stories import STORIES
from tests.lives.team import BREACHES, PULL_REQUESTS, Team
from tests.standin.models.server import ModelServer
from tests.standin.models.simulated import Answer


class Life(NamedTuple):
    seed: int
    tally: Counter
    diary: str

    @property
    def breaches(self):
        return sum(self.tally[kind] for kind in BREACHES)


def players(processes):
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=warm_up)


def _answer(folder, request):
    try:
        return Answer(model.answer(request.prompt, request.system, folder))
    except model.RefusedError as refusal:
        return Answer(status=refusal.args[0])


def play(seed, pull_requests=0, stories=()):
    """The given stories, and then random ones until that many pull requests have been opened."""
    with tempfile.TemporaryDirectory(prefix="life-") as folder, ModelServer(partial(_answer, Path(folder))) as server:
        team, planned = Team(seed, Path(folder).resolve(), server.url), list(stories)
        while planned or team.tally[PULL_REQUESTS] < pull_requests:
            story = planned.pop(0) if planned else team.random.choices(list(STORIES), list(STORIES.values()))[0]
            team.diary.append(story.__name__.replace("_", " ").capitalize())
            story(team, team.random.choice(SERVICES))
        team.check_warehouse()
    return Life(seed, team.tally, "\n".join(team.diary))
