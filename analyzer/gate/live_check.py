"""The live trial that always runs: a change can break a key or a connection without changing any request."""

from collections.abc import Iterable
from statistics import median

from regate.analyzer.gate.explanation import usual_scores
from regate.analyzer.gate.playback import with_touched
from regate.collector.running.collection import Collection
from regate.warehouse.records import Trial
from regate.warehouse.store import Warehouse

MOST_MISSES = 3  # wrong answers or outages in a row; one alone is what a model does now and then
DISTRUSTED = "Playback found no difference, but a live trial failed, so the whole suite ran live."
VETOED = "Playback found no difference, but its live trial tripped a veto."


def check_live(warehouse: Warehouse, collection: Collection) -> list[str]:
    """Confirms the collection's playback, or withdraws it and returns the scenarios that need trials after all.

    Each provider that the untouched scenarios call must have answered one live trial. After an outage, the playback is
    left unconfirmed, and so counts for nothing.
    """
    playback = collection.outline.playback
    if playback is None or playback.confirmed or not playback.untouched or collection.stopped_by_budget:
        return []
    main = trials_on_main(warehouse, playback.against, playback.untouched)
    touched = (trial for trial in collection.finished_trials() if trial.scenario_id not in main and _was_scored(trial))
    answered = _providers(touched)
    unchecked = _providers(trial for trials in main.values() for trial in trials) - answered
    order, misses = _steadiest_first(collection, main), list[Trial]()
    while unchecked or not answered:
        fitting = [name for name in order if _providers(main[name]) & unchecked] or order
        name = fitting[len(misses) % len(fitting)]
        if (trial := _run_one(collection, name)) is None:
            return []
        if any(score.veto for score in trial.scores):
            collection.note(playback=with_touched(playback, {name: (VETOED, None)}).model_copy(update=_CONFIRMED))
            return []
        if _was_scored(trial) and _providers([trial]) and not _is_wrong(trial, main[name]):
            answered |= _providers([trial])
            unchecked, misses = unchecked - _providers(main[name]), []
            continue
        misses.append(trial)
        if len(misses) == MOST_MISSES and all(map(_had_outage, misses)):
            return []
        if len(misses) == MOST_MISSES or not (_was_scored(trial) or _had_outage(trial)):
            collection.note(playback=with_touched(playback, dict.fromkeys(playback.untouched, (DISTRUSTED, None))))
            return list(playback.untouched)
    collection.note(playback=playback.model_copy(update=_CONFIRMED))
    return []


_CONFIRMED = {"confirmed": True}


def trials_on_main(warehouse: Warehouse, run_ids: Iterable[str], names: Iterable[str]) -> dict[str, list[Trial]]:
    found: dict[str, list[Trial]] = {name: [] for name in names}
    for run_id in run_ids:
        for trial in warehouse.read_trials(warehouse.find_run(run_id), set(found), spans=False):
            found[trial.scenario_id].append(trial)
    return found


def _steadiest_first(collection: Collection, main: dict[str, list[Trial]]) -> list[str]:
    """Critical scenarios come last, since one slip is a veto there.

    Of equally steady ones the slowest comes first: it would be the first to meet a time limit that the change brings.
    """
    critical = {scenario.id for scenario in collection.outline.scenarios if scenario.severity == "critical"}

    def rank(name: str) -> tuple[bool, float, float]:
        latency = median([trial.latency_ms or 0 for trial in main[name]] or [0])
        return name in critical, -round(min(usual_scores(main[name]).values(), default=0), 1), -latency

    return sorted(main, key=rank)


def _run_one(collection: Collection, name: str) -> Trial | None:
    """It is no round of the plan."""
    before, rounds = len(collection.finished_trials()), collection.info.rounds
    collection.run({name: 1})
    collection.note(rounds=rounds)
    if len(trials := collection.finished_trials()) == before:
        return None
    return max((trial for trial in trials if trial.scenario_id == name), key=lambda trial: trial.trial)


def _providers(trials: Iterable[Trial]) -> set[str | None]:
    return {usage.provider for trial in trials for usage in trial.usage or () if usage.calls}


def _was_scored(trial: Trial) -> bool:
    return all(score.status in ("scored", "not_applicable") for score in trial.scores)


def _had_outage(trial: Trial) -> bool:
    lost = [score for score in trial.scores if score.status in ("unscored", "agent_failed")]
    return bool(lost) and all(score.outage for score in lost)


def _is_wrong(trial: Trial, on_main: list[Trial]) -> bool:
    """An agent may catch its client's error and apologise, which only the score shows."""
    usual = usual_scores(on_main)
    return any(score < usual.get(evaluator, 0) / 2 for evaluator, score in usual_scores([trial]).items())
