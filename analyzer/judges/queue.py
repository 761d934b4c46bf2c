"""The scores most worth a person's minute."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from regate.analyzer.judges.doubt import Doubts, doubts
from regate.analyzer.judges.judgings import FAILS, PASSES, USUAL_RUNS, Judged, load_judges
from regate.warehouse.records import Series
from regate.warehouse.runs.columns import Floats
from regate.warehouse.store import Warehouse

SPOT_CHECK_EVERY = 5
VETO_STAKE = 3.0
UNUSUAL = 0.25


@dataclass(frozen=True)
class Doubt:
    run_id: str
    scenario_id: str
    trial: int
    evaluator: str
    score: float
    chance_wrong: float  # a rough one, good for ordering
    why: tuple[str, ...]


def review_queue(
    warehouse: Warehouse,
    series: Series,
    last: int = USUAL_RUNS,
    limit: int = 50,
    pass_mark: float | None = None,
    judge: str | None = None,
) -> list[Doubt]:
    """Unreviewed scores of the judges as they are today, the likeliest to be wrong first, and a veto sooner.

    Every fifth is a spot check. Reviews of doubtful scores alone would make any judge look weak.
    """
    judges, reviews = load_judges(warehouse, series, last, pass_mark)
    if not (judges := [judged for judged in judges if judge in (None, judged.name)]):
        return []
    found = [doubts(judged) for judged in judges]
    owner = np.repeat(np.arange(len(judges)), [len(judged.score) for judged in judges])
    item = np.concatenate([np.arange(len(judged.score)) for judged in judges])
    waiting = np.flatnonzero(np.concatenate([np.isnan(j.right_score) & j.recent[j.run] & j.current for j in judges]))
    worth = np.concatenate([d.chance * np.where(j.veto, VETO_STAKE, 1) for j, d in zip(judges, found, strict=True)])
    lots = np.concatenate([_lots(judged) for judged in judges])
    by_worth, by_lot = (waiting[key[waiting].argsort(kind="stable")[:limit]].tolist() for key in (-worth, lots))
    return [
        _doubt(judges[owner[place]], found[owner[place]], item[place], spot_check)
        for place, spot_check in islice(_in_turn(by_worth, by_lot, reviews), limit)
    ]


def _in_turn(by_worth: list[int], by_lot: list[int], done: int) -> Iterator[tuple[int, bool]]:
    """The turns count on from the reviews done, so whoever always takes the first score meets spot checks too."""
    orders, taken = (iter(by_worth), iter(by_lot)), set[int]()
    for turn in range(done + 1, done + 1 + len(by_worth)):
        spot_check = turn % SPOT_CHECK_EVERY == 0
        taken.add(place := next(each for each in orders[spot_check] if each not in taken))
        yield place, spot_check


def _lots(judged: Judged) -> Floats:
    """A random number for each item, which stays as runs and reviews are added."""
    seeds = np.array([zlib.crc32(f"{run.run_id} {judged.name}".encode()) for run in judged.runs], np.uint64)
    names = np.array([zlib.crc32(name.encode()) for name in judged.scenarios], np.uint64)
    mixed = (seeds[judged.run] << np.uint64(32) | names[judged.scenario]) + judged.trial.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(multiplier)
    return np.asarray(mixed / 2.0**64)


def _doubt(judged: Judged, found: Doubts, item: int, spot_check: bool) -> Doubt:
    passes = judged.score[item] >= judged.pass_mark
    against, did = (FAILS, "failed") if passes else (PASSES, "passed")
    others, unlike = found.others[item], found.unlike[item]
    unusual = others > 1 and others - unlike < UNUSUAL * others
    reasons = {
        "A spot check, drawn at random.": spot_check,
        "It vetoed the run.": judged.veto[item],
        f"The judge {did} it in {found.dissents[item]} of {found.judgings[item]} judgings.": found.dissents[item],
        f"{'An exact check' if passes else 'Every exact check'} {did} it.": judged.checks[item] == against,
        f"The other judges {did} it.": judged.peers[item] == against,
        f"The judge {did} {unlike} of this scenario's {others} other trials.": unusual,
    }
    return Doubt(
        run_id=judged.runs[judged.run[item]].run_id,
        scenario_id=judged.scenarios[judged.scenario[item]],
        trial=int(judged.trial[item]),
        evaluator=judged.name,
        score=float(judged.score[item]),
        chance_wrong=float(found.chance[item]),
        why=tuple(reason for reason, holds in reasons.items() if holds) or ("The judge's scores vary here.",),
    )
