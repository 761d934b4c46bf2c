import pytest

from tests.lives.life import play, players
from tests.lives.stories import STORIES, quiet_changes
from tests.lives.team import BASELINE_KEPT, BROKEN_JOBS, FALSE_STOP, HARMLESS, PLAYED_BACK

LIVES = 3


@pytest.fixture(scope="module")
def player():
    with players(1) as pool:
        yield pool


@pytest.mark.parametrize("seed", range(LIVES))
def test_no_broken_change_passes_and_no_harmless_one_is_stuck(player, seed):
    """Between them, the lives have every story."""
    stories = list(STORIES)[seed::LIVES]
    life = player.submit(play, seed, stories=stories).result()

    assert not life.breaches, life.diary
    assert life.tally[BROKEN_JOBS], life.diary
    assert life.tally[FALSE_STOP] < life.tally[HARMLESS], life.diary
    if quiet_changes in stories:
        assert life.tally[PLAYED_BACK], life.diary
        assert life.tally[BASELINE_KEPT], life.diary
