"""The watcher under its defaults, on a simulated clock."""

import asyncio
import json
import random
import time

import pytest

from regate.collector.agentcore.telemetry import Telemetry
from regate.collector.agentcore.watcher import TraceWatcher
from regate.collector.config import AgentCoreSettings
from regate.collector.traces.completeness import Certainty

PARTS = 3


class SkippingLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer instead of waiting for it."""

    now = 1.0

    def __init__(self):
        super().__init__()
        self._selector.select = self._skip

    def _skip(self, seconds):
        self.now += (seconds or 0) + 1e-6
        return []

    def time(self):
        return self.now


class DelayedLogs:
    absent = ()

    def __init__(self):
        self.arrivals, self.queries = {}, 0

    async def fetch(self, session_ids, failed, since):
        self.queries += 1
        due = [(each, at) for each in session_ids for at in self.arrivals[each] if at <= time.monotonic()]
        return [json.dumps({"sessionId": each, "at": at}) for each, at in due]

    def problem(self, split):
        return None

    def forget_absent(self):
        pass


@pytest.fixture
def watch(monkeypatch):
    """Waits for sessions whose rows have these delays. Gives the seconds, the queries and each session's rows."""
    loop, logs = SkippingLoop(), DelayedLogs()
    monkeypatch.setattr(time, "monotonic", loop.time)
    watcher = TraceWatcher(logs, AgentCoreSettings())

    async def one(delays, assess, hung_for):
        telemetry = Telemetry(str(len(logs.arrivals)), time.time() - hung_for)
        telemetry.end(failed=bool(hung_for))
        logs.arrivals[telemetry.session_id] = [loop.now + delay for delay in delays]
        return len(telemetry.rows) if await watcher.wait(telemetry, assess) else None

    def run(sessions, assess, hung_for=0):
        started, logs.queries = loop.now, 0
        rows = loop.run_until_complete(asyncio.gather(*(loop.create_task(one(s, assess, hung_for)) for s in sessions)))
        return loop.now - started, logs.queries, rows

    yield run
    loop.close()


def proven(seen):
    return Certainty.PROVEN if len(seen.rows) == PARTS else None


def spread(first, last, seed, sessions=24):
    chance = random.Random(seed)
    return [[chance.uniform(first, last) for _ in range(PARTS)] for _ in range(sessions)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("first", "last"), [(5, 20), (20, 60), (60, 100), (120, 300)])
def test_few_polls_find_the_slowest_trace_soon_and_a_second_round_needs_fewer(watch, first, last, seed):
    seconds, queries, rows = watch(spread(first, last, seed), proven)
    assert set(rows) == {PARTS}
    assert seconds < 1.4 * last
    assert queries <= 9
    assert watch(spread(first, last, seed), proven)[1] < queries


def test_a_row_that_nothing_announces_is_awaited_while_other_traces_still_grow(watch):
    sessions = [[20, 21, 58], *spread(20, 60, 0)]
    _, _, rows = watch(sessions, lambda seen: Certainty.LIKELY if len(seen.rows) > 1 else None)
    assert set(rows) == {PARTS}


def test_doubt_buys_more_time(watch):
    assert watch([[25, 55]], lambda seen: Certainty.DOUBTFUL if seen.rows else None)[2] == [2]


def test_a_hung_session_is_given_up_on_by_the_delays_of_whole_ones(watch):
    watch(spread(5, 20, 0), proven)
    seconds, _, rows = watch([[0], []], lambda seen: Certainty.DOUBTFUL, hung_for=120)
    assert rows == [1, 0]
    assert seconds < 70


def test_without_a_whole_trace_the_rows_of_a_hung_session_may_have_taken_all_its_time(watch):
    assert watch([[5, 200]], lambda seen: Certainty.DOUBTFUL, hung_for=120)[2] == [2]


def test_the_last_poll_is_at_the_deadline(watch):
    seconds, _, rows = watch([[1, 2, 899], [1, 2, 910]], proven)
    assert (round(seconds), rows) == (900, [PARTS, None])
