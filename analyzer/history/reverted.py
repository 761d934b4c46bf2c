"""The runs of main whose change was taken back. The statistics see such a dip too, but only with history around it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile

from regate.collector.ci.git import changes_between, is_for_people
from regate.collector.uses import changed_between
from regate.warehouse.store import StoredRun

Step = Mapping[str, tuple[str, str]]  # all that differs from one run to the next, with its value before and after
# While other changes stay, the runs since a change also show what those did. So only a few of them are given up.
MOST_RUNS_AMID_OTHERS = 3


def reverted_runs(runs: Sequence[StoredRun]) -> set[int]:
    """Their places among `runs`, which are oldest first."""
    trees = [run.info.code.tree or "" for run in runs]
    pairs = list(pairwise(trees))
    places = set(_undone([{"tree": pair} if all(pair) and pair[0] != pair[1] else {} for pair in pairs]))
    watched = list(takewhile(lambda uses: uses and "subprocess" not in uses, (run.agent_uses or {} for run in runs)))
    if len(watched) == len(runs):
        steps = [{key: (old[key], new[key]) for key in changed_between(old, new)} for old, new in pairwise(watched)]
        places.update(_undone(steps))
    elif len(runs) > 2 and any(trees):
        places.update(_undone(changes_between(pairs), lambda file: is_for_people(file, trees[-1])))
    return places


def _undone(steps: Sequence[Step], is_idle: Callable[[str], bool] = lambda _: False) -> Iterator[int]:
    """Step i leads to run i + 1. What `is_idle` may have come with a change without being taken back with it."""
    for start, change in enumerate(steps):
        left = dict(change)
        for end in range(start + 1, len(steps)) if change else ():
            for key, (before, after) in steps[end].items():
                if (first := left.pop(key, (before, after))[0]) != after:
                    left[key] = first, after
            stayed = change.keys() & left.keys()
            is_recent = end - start <= MOST_RUNS_AMID_OTHERS
            if not left or (is_recent and len(stayed) < len(change) and all(map(is_idle, stayed))):
                yield from range(start + 1, end + 1)
                break
