"""What went wrong in a scenario: the answer, a tool, an argument or the order."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from regate.analyzer.gate.report import Explanation, Failure, ToolPath
from regate.warehouse.records import Cause, Score, Trial

# A wrong tool also spoils its arguments and the answer, so the earliest fault is the cause.
CAUSES: tuple[Cause, ...] = ("crash", "tool", "order", "argument", "answer")
MOST_FAILURES = 3
OTHER_REASONS = "other reasons."  # after their number
MOST_REASONS = 3  # of each
LONGEST_REASON = 240


def explain(scenario_id: str, main: Sequence[Trial], candidate: Sequence[Trial]) -> Explanation:
    usual = usual_scores(main)
    failed = [[score for score in trial.scores if fell_short(score, usual)] for trial in candidate]
    worst = [trial for trial, scores in zip(candidate, failed, strict=True) if scores]
    good = [trial for trial in main if _evidence(trial) and not any(fell_short(s, usual) for s in _evidence(trial))]
    scores = [score for scores in failed for score in scores]
    causes = Counter(_cause(trial, found, good) for trial, found in zip(candidate, failed, strict=True) if found)
    return Explanation(
        scenario_id=scenario_id,
        cause=max(causes, key=lambda cause: (causes[cause], -CAUSES.index(cause)), default=None),
        failures=_grouped(scores),
        usual_tools=commonest_path(good or main),
        new_tools=commonest_path(worst or candidate),
    )


def commonest_path(trials: Iterable[Trial]) -> ToolPath | None:
    paths = Counter(_tools(trial) for trial in trials if trial.tool_calls is not None)
    if not paths:
        return None
    [(tools, count)] = paths.most_common(1)
    return ToolPath(tools=tools, trials=count, out_of=paths.total())


def _evidence(trial: Trial) -> list[Score]:
    return [score for score in trial.scores if score.score is not None]


def usual_scores(trials: Iterable[Trial]) -> dict[str, float]:
    values = defaultdict(list)
    for trial in trials:
        for score in trial.scores:
            if score.score is not None:
                values[score.evaluator].append(score.score)
    return {evaluator: fmean(scores) for evaluator, scores in values.items()}


def fell_short(score: Score, usual: dict[str, float]) -> bool:
    """Clearly under main's mean; a graded judge seldom gives full marks, so under 1 would say little."""
    return score.veto or (score.score is not None and score.score < 0.9 * usual.get(score.evaluator, 1.0))


def _cause(trial: Trial, failed: list[Score], good: Sequence[Trial]) -> Cause:
    causes = {"crash" if score.status == "agent_failed" else score.cause for score in failed}
    if causes & {"crash", "tool", "order", "argument"}:
        return next(cause for cause in CAUSES if cause in causes)
    return _difference_from_main(trial, good, arguments_too="answer" not in causes)


def _difference_from_main(trial: Trial, good: Sequence[Trial], *, arguments_too: bool) -> Cause:
    """Where no check blames the tools: does this trial use them as none of main's good trials do?"""
    recorded = [other for other in good if other.tool_calls is not None]
    if trial.tool_calls is None or not recorded:
        return "answer"
    same_path = [other for other in recorded if _tools(other) == _tools(trial)]
    if not same_path:
        return "order" if any(sorted(_tools(other)) == sorted(_tools(trial)) for other in recorded) else "tool"
    known = {_arguments(other) for other in same_path}
    steady = len(known) <= max(1, len(same_path) // 2)  # free-text arguments differ every time and tell nothing
    return "argument" if arguments_too and steady and _arguments(trial) not in known else "answer"


def _tools(trial: Trial) -> tuple[str, ...]:
    return tuple(call.name for call in trial.tool_calls or ())


def _arguments(trial: Trial) -> str:
    return json.dumps([call.arguments for call in trial.tool_calls or ()], sort_keys=True)


def _grouped(scores: list[Score]) -> list[Failure]:
    groups = defaultdict(list)
    for score in scores:
        # A crash fails every evaluator at once, and is one failure.
        crashed = score.status == "agent_failed"
        groups["agent" if crashed else score.evaluator, score.summary].append(score)
    most = max(map(_trials, groups.values()), default=0)
    common = [(key, group) for key, group in groups.items() if _vetoes(group) or 2 * _trials(group) >= most]
    common.sort(key=lambda each: (not _vetoes(each[1]), -_trials(each[1]), each[0][1] is None))  # the rest is noise
    return [
        Failure(evaluator=evaluator, trials=_trials(alike), veto=_vetoes(alike), summary=summary, reason=reason)
        for (evaluator, summary), group in common[:MOST_FAILURES]
        for reason, alike in _by_reason(group)
    ]


def _by_reason(scores: list[Score]) -> list[tuple[str | None, list[Score]]]:
    """Each reason with the scores that gave it, the commonest first. Past a few, the rest stand together."""
    groups = defaultdict(list)
    for score in scores:
        groups[shortened(score.reason)].append(score)
    ordered = sorted(groups.items(), key=lambda each: (not _vetoes(each[1]), -len(each[1])))
    if len(rest := ordered[MOST_REASONS:]) < 2:
        return ordered
    others = [score for _, group in rest for score in group]
    return [*ordered[:MOST_REASONS], (f"{len(rest)} {OTHER_REASONS}", others)]


def _trials(scores: list[Score]) -> int:
    return max(Counter(score.evaluator for score in scores).values())


def _vetoes(scores: list[Score]) -> bool:
    return any(score.veto for score in scores)


def shortened(reason: str | None) -> str | None:
    text = " ".join((reason or "").split())
    return text[: LONGEST_REASON - 3] + "..." if len(text) > LONGEST_REASON else text or None
