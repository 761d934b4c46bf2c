import pytest

from tests.lives.life import play, players
from tests.lives.stories import STORIES
from tests.lives.team import BROKEN_JOBS, FALSE_STOP, HARMLESS

LIVES = 3


@pytest.fixture(scope="module")
def player():
    with players(1) as pool:
        yield pool


@pytest.mark.parametrize("seed", range(LIVES))
def test_no_broken_change_passes_and_no_harmless_one_is_stuck(player, seed):
    """Between them, the lives have every story."""
    life = player.submit(play, seed, stories=list(STORIES)[seed::LIVES]).result()

    assert not life.breaches, life.diary
    assert life.tally[BROKEN_JOBS], life.diary
    assert life.tally[FALSE_STOP] < life.tally[HARMLESS], life.diary
