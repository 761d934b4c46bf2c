"""Main's declines gathered into drops, and which of them people have been told of.

Each new run dates a decline anew and may find more of its scenarios, so a drop has no lasting name. It is known by
the time in which it began.
"""

import secrets
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, ValidationError

from regate.analyzer.history.changes import LevelChange, Revision
from regate.analyzer.history.model import MainModel
from regate.warehouse.records import Record, Series
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import DamagedFileError
from regate.warehouse.storage.interface import place
from regate.warehouse.store import Warehouse

MISDATED_RUNS = 6  # by luck, a flaky scenario's fall can show this much earlier or later than it began
CLEAN_FALL = 0.9  # one so deep, once it has lasted, leaves no room for luck
LONGEST_TURN = timedelta(minutes=10)  # after which its job is taken to have died


class Drop(Record):
    series: Series
    declines: list[LevelChange]  # the broadest first
    last_good: Revision  # this and the next: the first decline began between them
    surely_bad: Revision
    as_of: datetime  # main's newest run when it was found


class _Turn(Record):
    job: str
    expires: AwareDatetime


@dataclass(frozen=True)
class ToldDrops:
    warehouse: Warehouse
    series: Series
    share: Callable[[], None] = lambda: None  # for a storage whose new files others do not see at once

    @property
    def _folder(self) -> str:
        return f"{keys.TOLD}/{keys.series_name(self.series)}"

    def read(self) -> list[Drop]:
        storage, drops = self.warehouse.storage, []
        for key in (f"{self._folder}/{name}" for name in storage.names(self._folder) if name.endswith(".json")):
            try:
                drops.append(Drop.model_validate_json(storage.get(key) or b""))
            except ValidationError:
                raise DamagedFileError(place(storage, key), "it describes no drop") from None
        return drops

    def add(self, drop: Drop) -> None:
        text = drop.model_dump_json()
        self.warehouse.storage.create(f"{self._folder}/{keys.digest(text)}.json", text.encode())

    @contextmanager
    def turn(self, main: MainModel) -> Iterator[list[Drop] | None]:
        """The untold drops, which no other job gets meanwhile. None if another job has the turn.

        Turns are numbered files, and only one job can create the next. Main's role on S3 can delete nothing, so an
        empty one ends a turn.
        """
        storage, folder = self.warehouse.storage, f"{self._folder}/turns"
        # Listed before the notes are read, so that whoever has added one since has also taken the next number.
        last = max((int(name) for name in storage.names(folder) if name.isdecimal()), default=0)
        busy = self._is_running(f"{folder}/{last}")
        if not (drops := untold_drops(main, self.read())):
            yield []
        elif busy or not self._take(f"{folder}/{last + 1}"):
            yield None
        else:
            try:
                yield drops
            finally:
                storage.create(f"{folder}/{last + 2}", b"")
                self.share()

    def _is_running(self, key: str) -> bool:
        try:
            return _Turn.model_validate_json(self.warehouse.storage.get(key) or b"").expires > datetime.now(UTC)
        except ValidationError:
            return False

    def _take(self, key: str) -> bool:
        mine = _Turn(job=secrets.token_hex(8), expires=datetime.now(UTC) + LONGEST_TURN).model_dump_json().encode()
        self.warehouse.storage.create(key, mine)
        self.share()
        return self.warehouse.storage.get(key) == mine


def untold_drops(main: MainModel, told: Sequence[Drop]) -> list[Drop]:
    """Those that main has not recovered from. Declines that may have begun together are one drop."""
    times, groups = [run.started_at for run in main.runs], list[list[LevelChange]]()
    for decline in main.declines:
        if not decline.current or any(
            _is_part_of(decline, drop, main.declines) or _trails(decline, drop.declines, times) for drop in told
        ):
            continue
        for group in groups:
            if any(map(decline.overlaps, group)) or _trails(decline, group, times):
                group.append(decline)
                break
        else:
            groups.append([decline])
    run_ids = [run.run_id for run in main.runs]
    return [
        Drop(
            series=main.series,
            declines=group,
            last_good=Revision.of(main.runs[max(run_ids.index(group[0].earliest.run_id) - 1, 0)]),
            surely_bad=group[0].latest,
            as_of=main.runs[-1].started_at,
        )
        for group in groups
    ]


def _trails(decline: LevelChange, drop: Sequence[LevelChange], times: Sequence[datetime]) -> bool:
    """Whether it is a flaky scenario that fell near that drop. Of many such, some always miss its date."""
    if not decline.scenario_id:
        return False
    own, other = (bisect_left(times, each.first_bad.started_at) for each in (decline, drop[0]))
    flaky = decline.before - decline.after < CLEAN_FALL or len(times) - own <= MISDATED_RUNS
    return flaky and abs(own - other) <= MISDATED_RUNS


def _is_part_of(decline: LevelChange, drop: Drop, today: Sequence[LevelChange]) -> bool:
    if decline.first_bad.started_at <= drop.as_of and any(map(decline.overlaps, drop.declines)):
        return True
    # The same fall with a new date, unless another of today's has the old one.
    return decline.earliest.started_at <= drop.as_of and any(
        then.what == decline.what
        and not any(other is not decline and other.what == then.what and other.overlaps(then) for other in today)
        for then in drop.declines
    )
