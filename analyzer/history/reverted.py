"""The runs of main whose change was taken back. The statistics see such a dip too, but only with history around it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile

from regate.collector.ci.git import changes_between, is_for_people
from regate.collector.ci.hunks import Hunk, hunks_between
from regate.collector.uses import changed_between
from regate.warehouse.store import StoredRun

Step = Mapping[str, tuple[str, str]]  # all that differs from one run to the next, with its value before and after
# While other changes stay, the runs since a change also show what those did. So only a few of them are given up.
MOST_RUNS_AMID_OTHERS = 3


def reverted_runs(runs: Sequence[StoredRun], tip: str | None = None, tested: Sequence[Hunk] = ()) -> set[int]:
    """Their places among `runs`, which are oldest first.

    `tip` is main's tree, which may hold a revert that no run has yet. `tested` is what the tested code changes in it.
    """
    trees = [run.info.code.tree or "" for run in runs]
    watched = list(takewhile(lambda uses: uses and "subprocess" not in uses, (run.agent_uses or {} for run in runs)))
    places, used = set[int](), None
    if len(watched) == len(runs):
        steps = [{key: (old[key], new[key]) for key in changed_between(old, new)} for old, new in pairwise(watched)]
        places.update(_undone(steps))
        used = {key.removeprefix("file:") for uses in watched for key in uses}
    pairs = list(pairwise([*trees, *filter(None, [tip])]))
    if len(pairs) < 2 or not any(trees):
        return places

    def is_idle(file: str) -> bool:
        return is_for_people(file, tip or trees[-1]) if used is None else file not in used

    places.update(_undone([{"tree": pair} if all(pair) and pair[0] != pair[1] else {} for pair in pairs]))
    steps = [{f: blobs for f, blobs in step.items() if used is None or f in used} for step in changes_between(pairs)]
    places.update(_undone(steps, is_idle))
    # Only in the tested change's own files is it worth reading lines, to find a revert amid other edits of one file.
    if files := {f for f in {hunk.file for hunk in tested} if sum(f in step for step in steps) > 1 and not is_idle(f)}:
        places.update(_made_again(hunks_between(pairs, files), tested))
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


def _made_again(steps: Sequence[Sequence[Hunk]], tested: Sequence[Hunk]) -> Iterator[int]:
    """The runs, however many, with an edit that main took back and the tested change makes again."""
    for hunk in tested:
        made = None
        for place, step in enumerate(steps):
            if made is not None and hunk.undone() in step:
                yield from range(made + 1, place + 1)
                made = None
            elif made is None and hunk in step:
                made = place
