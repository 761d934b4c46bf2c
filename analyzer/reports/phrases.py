"""The words and numbers that every form of the report shares."""

from itertools import groupby

from regate.analyzer.gate.report import Explanation, Failure, Report, ToolPath
from regate.analyzer.rules.verdict import EvaluatorChange, Interval, MetricChange, ScenarioChange
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.records import Outcome
from regate.warehouse.records import Cause

TITLES: dict[Outcome, str] = {
    "pass": "no regression found",
    "fail": "this change is stopped",
    "review": "a maintainer decides",
    "unscored": "too little evidence to judge",
}
CAUSES: dict[Cause, str] = {
    "answer": "wrong answer",
    "tool": "wrong or missing tool",
    "argument": "wrong argument",
    "order": "wrong order of calls",
    "crash": "agent crashed or timed out",
}
MOST_STEPS = 12
MOST_NEW = 10
MOST_MOVES = 15
SHORT_TABLE = 4
NOTHING = "-"


def title(report: Report) -> str:
    return "accepted by a maintainer" if report.accepted else TITLES[report.outcome]


def names(report: Report) -> set[str]:
    """Whatever of the user's own naming its sentences may hold."""
    subjects = (subject.name for finding in report.findings for subject in finding.subjects)
    blamed = (name for finding in report.findings for name in finding.scenarios)
    return {*report.scenario_ids, *(change.evaluator for change in report.evaluators), *subjects, *blamed}


def score(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.0%}"


def record(mean: float | None, trials: int) -> str:
    return "no history" if mean is None else f"{mean:.0%} of {counted(trials, 'trial')}"


def records(change: ScenarioChange) -> str:
    if change.change is None:
        return f"no history, now {record(change.candidate, change.candidate_trials)}"
    now = f"{change.candidate:.0%} of {change.candidate_trials:,}"
    estimate, interval = _in_points(change.change, change.candidate_trials)
    moved = f"{estimate} points" + (f" (95%: {interval})" if interval else "")
    return f"main {record(change.main, change.main_trials)}, now {now}: {moved}"


def scenario_points(change: ScenarioChange) -> str:
    return points(change.change, change.candidate_trials)


def points(change: Interval | None, trials: int | None = None) -> str:
    if change is None:
        return NOTHING
    estimate, interval = _in_points(change, trials)
    return f"{estimate} ({interval})" if interval else estimate


def _in_points(change: Interval, trials: int | None) -> tuple[str, str | None]:
    """The estimate and its interval. One trial's interval spans nearly every score, and tells nothing."""
    values = (change.estimate, change.low, change.high)
    estimate, low, high = (f"{round(value * 100):+d}".replace("+0", "0") for value in values)
    return estimate, None if trials == 1 else f"{low} to {high}"


def tool_path(path: ToolPath) -> str:
    runs = [(name, len(list(calls))) for name, calls in groupby(path.tools)]
    steps = [name if count == 1 else f"{name} x{count}" for name, count in runs]
    more = [f"{len(steps) - MOST_STEPS} more"] if len(steps) > MOST_STEPS else []
    return " > ".join(steps[:MOST_STEPS] + more) or "no tool"


def taken(path: ToolPath) -> str:
    return f"{path.trials} of {path.out_of}"


def tool_lines(explanation: Explanation) -> list[tuple[str, ToolPath]]:
    usual, new = explanation.usual_tools, explanation.new_tools
    if usual and new and usual.tools == new.tools:
        return [("tools, as on main", new)] if new.tools else []
    return [(label, path) for label, path in (("tools on main", usual), ("tools now", new)) if path]


def failure_label(failure: Failure) -> str:
    return f"{counted(failure.trials, 'trial')}{', veto' if failure.veto else ''}"


def failure_text(failure: Failure, *, quote: bool) -> str | None:
    """Only with `quote` may it hold words of a prompt, a response or an argument."""
    return (failure.reason if quote else None) or failure.summary


def failure_lines(change: ScenarioChange, explanation: Explanation, *, quote: bool) -> list[tuple[Failure, str]]:
    """The failures that say more than the scenario's scores do. Those that read alike are one line."""
    lines: dict[tuple[str, str], Failure] = {}
    for failure in explanation.failures:
        if (text := failure_text(failure, quote=quote)) or failure.veto or failure.evaluator != change.evaluator:
            if same := lines.get(key := (failure.evaluator, text or "scored lower")):
                lines[key] = same.model_copy(update={"trials": same.trials + failure.trials})
            else:
                lines[key] = failure
    return [(failure, text) for (_, text), failure in lines.items()]


def worst_scenarios(report: Report) -> list[tuple[ScenarioChange, Explanation | None]]:
    explained = {explanation.scenario_id: explanation for explanation in report.explanations}
    shown = [] if report.outcome == "pass" and not report.accepted else report.scenarios
    return [(change, explained.get(change.scenario_id)) for change in shown]


def errors(report: Report, *, quote: bool) -> list[str]:
    return [f"Why {counted(count, 'score')} went missing: {error}" for error, count in report.errors.items() if quote]


def worst_evaluators_first(report: Report) -> list[EvaluatorChange]:
    return sorted(report.evaluators, key=lambda row: row.change.estimate if row.change else 0)


def evaluators(report: Report) -> tuple[list[EvaluatorChange], str | None]:
    """Those worth a row, the worst first, and one line for the rest where a full table would bury them."""
    ordered = worst_evaluators_first(report)
    perfect = [c.evaluator for c in ordered if c.mean == 1 and score(c.main) == score(1) and c.scored == c.planned]
    if len(perfect) < 2 or len(ordered) <= SHORT_TABLE:
        return ordered, None
    line = f"100% on main and now, with every trial scored: {listed(sorted(perfect), 8)}."
    return [change for change in ordered if change.evaluator not in perfect], line


def reliability_k(report: Report) -> int | None:
    """The k of pass^k, if it was measured. From fewer trials it is mostly main's figure, and is left out."""
    return report.reliability_k if any(change.reliability_measured for change in report.evaluators) else None


def reliability(change: EvaluatorChange) -> str:
    measured = change.reliability_measured
    return f"{score(change.main_reliability)} to {score(change.candidate_reliability)}" if measured else NOTHING


def reliability_key(report: Report) -> str | None:
    k = reliability_k(report)
    return f"pass^{k} is the chance that a scenario passes {k} trials of {k}: on main, then now." if k else None


def evaluator_header(report: Report) -> list[str]:
    reliable = [f"pass^{k}"] if (k := reliability_k(report)) else []
    return ["Evaluator", "Main", "Now", "Change, points (95%)", *reliable, "Scored"]


def evaluator_cells(report: Report, change: EvaluatorChange) -> list[str]:
    """The cells after the evaluator's name."""
    return [
        score(change.main),
        score(change.mean if change.candidate is None else change.candidate),
        points(change.change, change.scored),
        *([reliability(change)] if reliability_k(report) else []),
        f"{change.scored:,} of {change.planned:,}",
    ]


def metric(change: MetricChange) -> str:
    ratio = change.ratio
    spread = f"x{ratio.estimate:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"
    return f"{change.metric}: {change.amount(change.main)} on main, {change.amount(change.candidate)} now, {spread}"


def provenance(report: Report) -> list[tuple[str, str]]:
    code = report.code
    where = [code.branch, code.commit and code.commit[:7], "uncommitted changes" if code.dirty else None]
    candidate = report.run_id + (f" ({', '.join(filter(None, where))})" if any(where) else "")
    if len(report.candidate_runs) > 1:
        candidate += f", pooled with {counted(len(report.candidate_runs) - 1, 'other run')} of the same code"
    suite = counted(len(report.scenario_ids), "scenario")
    size = f"{counted(report.trials, 'trial')} of {suite}"
    if report.untouched:
        size = f"{suite} played back, and {counted(report.trials, 'live trial')}"
    policy = f"version {report.policy_version}" if report.policy_version else "defaults"
    return [
        ("Candidate", f"{candidate}: {size}"),
        ("Baseline", str(report.baseline)),
        ("Verdict", f"{report.verdict_id}, policy {policy}"),
    ]


def account(report: Report) -> list[str]:
    """Without a gain, the verdict's own sentence has named the losses."""
    found = report.account
    if not found:
        return []

    def moves(changes: list[ScenarioChange]) -> str:
        return listed((f"{c.scenario_id} {points(c.change)}" for c in changes), MOST_MOVES)

    lines = (
        [f"Lost, in points: {moves(found.lost)}.", f"Clearly gained: {moves(found.gained)}."] if found.gained else []
    )
    if found.unsettled:
        lines.append(f"May have moved too, on too few trials to tell: {listed(found.unsettled)}.")
    return lines


def remarks(report: Report) -> list[str]:
    notes = [f"Why {accepted.author} accepted it: {accepted.reason}" for accepted in report.accepted]
    notes += account(report)
    notes += [*map(metric, report.metrics), *report.notes]
    if lost := sum(change.lost for change in report.evaluators):
        outages = sum(change.outages for change in report.evaluators)
        notes.append(f"Scores lost: {outages:,} to outages and {lost - outages:,} to other errors.")
    if report.new_scenarios:
        scores = {c.scenario_id: f" ({record(c.candidate, c.candidate_trials)})" for c in report.new_scores}
        new = [name + scores.get(name, "") for name in dict.fromkeys([*scores, *report.new_scenarios])]
        notes.append(f"New, so facing vetoes and floors only: {listed(new, MOST_NEW)}.")
    rules = {finding.rule for finding in report.findings}
    if report.next_trials and report.outcome in ("review", "unscored") and rules.isdisjoint({"baseline", "weakened"}):
        more = f"{counted(sum(report.next_trials.values()), 'more trial')} of {listed(list(report.next_trials), 3)}"
        notes.append(f"{more} could settle this: see `analyzer gate --collect`, or `next_trials` in `--json`.")
    return notes
