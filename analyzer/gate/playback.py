"""Playback as the gate uses it: which scenarios need live trials, and why."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from regate.analyzer.gate.case import Case
from regate.collector.ci.git import git_output
from regate.collector.running.collection import Collection
from regate.collector.running.playing import NOT_RECORDED
from regate.warehouse.records import Playback, Touched
from regate.warehouse.runs.columns import named

Why = tuple[str, str | None]  # a difference's summary and its detail

BLAMED = "An earlier verdict on this change blamed it."
OWED = "An earlier run of this change lost its trials."
CRITICAL = "It is critical, and main has fewer recordings of it than it needs trials."
NO_SCORE = "Main's newest run has a veto in it, or lacks one of its scores."
LATENCY = "the policy limits latency_ms, which only live trials show"
DEADLINE = "the change edits a timeout, which only live trials can try"
_OF_DEADLINES = "[Tt]ime_?[Oo]ut|TIME_?OUT|[Dd]eadline|DEADLINE|wait_for|move_on_after|fail_after"


def why_not_played(case: Case, collection: Collection) -> str | None:
    if not collection.can_play_back:
        return "the agent is remote, or runs in the caller's own process"
    if not case.history.runs or case.history.problem:
        return "there is no baseline"
    # A recording answers at once, so it shows nothing of how long the agent takes.
    if "latency_ms" in case.policy.max_rises:
        return LATENCY
    return DEADLINE if _edits_a_deadline(case, collection) else None


def _edits_a_deadline(case: Case, collection: Collection) -> bool:
    """Whether a line that differs from main's, in a file that the agent uses, speaks of one."""
    main = case.history.stored[0]
    uses = (outline.agent_uses or {} for outline in (main.outline, collection.outline) if outline)
    files = {f":(top,literal){key.removeprefix('file:')}" for used in uses for key in used if key.startswith("file:")}
    if not (files and main.info.code.commit):
        return False
    return bool(git_output("diff", "--name-only", f"-G{_OF_DEADLINES}", main.info.code.commit, "--", *sorted(files)))


def play_back(case: Case, collection: Collection) -> Playback | None:
    """None where main has nothing to play, as with an agent that calls no model."""
    main = case.history.runs[0]
    played = collection.play_back([run.ref for run in main])
    if all(each.difference == NOT_RECORDED for each in played.values()):
        return None
    touched: dict[str, Why] = {}
    for name, each in played.items():
        if each.difference:
            touched[name] = each.difference.summary, each.difference.detail
    for scenario in collection.outline.scenarios:
        few = scenario.id in played and played[scenario.id].recordings < case.policy.full_trials
        if few and scenario.severity == "critical":
            touched.setdefault(scenario.id, (CRITICAL, None))
    for name, why in _owed_by_the_change(case).items():
        if name in played:
            touched.setdefault(name, (why, None))
    playback = with_touched(Playback(against=tuple(run.info.run_id for run in main), untouched=tuple(played)), touched)
    if not playback.untouched:
        return playback
    # The rules have the last word on what main's scores can stand in for.
    outline = collection.outline.model_copy(update={"playback": playback})
    evidence = replace(case, pool=replace(case.pool, runs=[], outline=outline)).evidence(0)
    refused = set(named(evidence.scenarios, ~evidence.untouched))
    return with_touched(playback, {name: (NO_SCORE, None) for name in playback.untouched if name in refused})


def with_touched(playback: Playback, touched: Mapping[str, Why]) -> Playback:
    groups: dict[Why, list[str]] = defaultdict(list)
    for name, why in touched.items():
        groups[why].append(name)
    more = [
        Touched(summary=summary, detail=None if detail == summary else detail, scenarios=tuple(names))
        for (summary, detail), names in groups.items()
    ]
    untouched = tuple(name for name in playback.untouched if name not in touched)
    return playback.model_copy(update={"untouched": untouched, "touched": (*playback.touched, *more)})


def _owed_by_the_change(case: Case) -> dict[str, str]:
    """Recordings hold only some of what a model can answer, so they cannot clear what live trials have shown."""
    owed = {}
    if live := case.pool.run_live():
        evidence = case.evidence()
        owed = {name: OWED for name in named(evidence.scenarios, evidence.coverage.lost_trials() > 0) if name in live}
    suspects = case.earlier_stop.trials if case.earlier_stop else {}
    return owed | {case.aliases.get(name, name): BLAMED for name in suspects}
