"""What the statistics found, in a maintainer's words."""

from collections import defaultdict

from regate.analyzer.rules.changes import scenario_changes
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.verdict import Finding, LossesAndGains
from regate.analyzer.stats.decision import Decision, Thresholds, would_notice
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import named

NOTABLE = 0.015  # the least allowance for main's own losses that the notes mention
NEXT_TO_NEVER = 0.02  # of main's trials pass
SMALL_DROP = 0.1  # a policy that tolerates more than this, or any churn, may also let a broken scenario pass


def regression_findings(evidence: Evidence, decision: Decision, account: LossesAndGains | None) -> list[Finding]:
    if decision.outcome == "pass":
        return []
    names = [evidence.scenarios[s] for s in decision.culprits]
    likely = names[: decision.likely]
    also = [change for change in account.lost if change.scenario_id not in likely] if account else []
    likely += [change.scenario_id for change in also]
    names = list(dict.fromkeys(likely + names))
    evaluators = [evidence.evaluators[e] for e in decision.evaluators]
    evaluators = list(dict.fromkeys(evaluators + [change.evaluator for change in also]))
    verb = "got worse" if decision.clear else "may have got worse"
    subjects = [Subject("regression", name) for name in likely]
    overall = evidence.statistics.overall[decision.evaluators[0]]
    assert overall, "an evaluator that got worse was compared"
    means = f"from {_percent(overall.main, overall.candidate)} to {_percent(overall.candidate, overall.main)}"

    if decision.kind == "all":
        whole = "The touched part of the suite" if evidence.untouched.any() else "The suite as a whole"
        message = f"{whole} {verb}{_on(evidence, evaluators)}"
        if overall.change < 0:
            message += f": {evaluators[0] if len(evaluators) > 1 else 'its mean'} fell {means}"
        subjects = [Subject("drop", name) for name in evaluators]
    elif len(likely) == 1:
        [change] = scenario_changes(evidence, likely)
        message = (
            f"{likely[0]} {verb}{_on(evidence, [change.evaluator])}: from {change.main:.0%} over "
            f"{counted(change.main_trials, 'trial')} on main to {change.candidate:.0%} over {change.candidate_trials:,}"
        )
    else:
        message = f"{counted(len(likely), 'scenario')} {verb}{_on(evidence, evaluators)}: {listed(likely)}"
        if overall.change < 0:
            message += f". The mean{f' of {evaluators[0]}' if len(evaluators) > 1 else ''} fell {means}"
    message += f". {_how_unusual(decision.p_value, len(evidence.statistics.simulations))}"
    if decision.trade_off and overall.low > 0:
        part = "touched scenarios" if evidence.untouched.any() else "suite"
        message += f" The {part} improved overall, though, {means}."
    elif decision.trade_off and account and account.gained:
        gained = listed(change.scenario_id for change in account.gained)
        message += f" It is a trade-off: {gained} gained about as much, or more."
    return [Finding("regression", decision.outcome, message, tuple(subjects), tuple(names))]


def why_it_passes(evidence: Evidence, thresholds: Thresholds) -> list[str]:
    if evidence.context.first_on_main:
        return ["No veto and no broken floor. This is main's first run, so there is nothing to compare it with."]
    compared = {e: overall for e, overall in enumerate(evidence.statistics.overall) if overall}
    played = bool(evidence.untouched.any())
    if played and not (evidence.in_suite & ~evidence.untouched).any():
        return ["The change touches no scenario: it does what main did with every recording, and a live trial worked."]
    first = min((overall.first_run for overall in compared.values()), default=0)
    runs = len(set(evidence.history_runs[first:]).difference(evidence.crashed_runs))
    reasons = [f"No veto, and no sign of a regression against {counted(runs, 'run')}."]
    if not compared:
        return reasons
    # A check on a few scenarios can never be sure of its mean, and would say nothing about the run.
    widest = max(overall.scenarios for overall in compared.values())
    missable = {
        e: min(overall.detectable + thresholds.min_drop[e], 1)
        for e, overall in compared.items()
        if overall.scenarios >= widest / 2
    }
    e = max(missable, key=missable.__getitem__)
    mean = f"the mean of {evidence.evaluators[e]}" if len(compared) > 1 else "the suite's mean"
    if played:
        mean = f"the touched scenarios' mean{f' of {evidence.evaluators[e]}' * (len(compared) > 1)}"
    sentence = f"A drop of up to {_points(missable[e])} in {mean} could have been missed."
    if missable[e] >= 1:
        sentence = f"The trials are too few to show a drop in {mean}."

    changes = evidence.statistics.changes
    working = ((changes.main >= 0.5) & (changes.candidate_trials > 0)).any(axis=1)
    missed = named(evidence.scenarios, working & ~would_notice(evidence.statistics, thresholds))
    caught = int(working.sum()) - len(missed)
    if (total := int(working.sum())) and not thresholds.churn and max(thresholds.min_drop) <= SMALL_DROP:
        where = f"{caught:,} of" if caught < total else "any of"
        scenarios = f"the {total:,} {'touched ' * played}scenarios that work"
        scenarios = scenarios if total > 1 else f"the {'touched ' * played}scenario that works"
        if caught:
            sentence += f" A complete break would have been caught in {where if total > 1 else ''} {scenarios} on main"
            sentence += f", but not in {listed(missed, 3)}." if missed else "."
        else:
            sentence += (
                " The complete break of one scenario could be missed too: that takes more trials, or more runs of main."
            )
    return [*reasons, " ".join(sentence.split())]


def notes(evidence: Evidence, policy: Policy) -> list[str]:
    found = []
    if names := named(evidence.scenarios, evidence.quarantined & evidence.in_suite):
        found.append(f"In quarantine, so facing vetoes only: {listed(names)}.")
    changes = evidence.statistics.changes
    idle = (changes.main <= NEXT_TO_NEVER) & (changes.main_trials >= policy.full_trials) & (changes.candidate == 0)
    if names := named(evidence.scenarios, idle.any(axis=1)):
        on = _on(evidence, named(evidence.evaluators, idle.any(axis=0)))
        found.append(f"Failing{on} here as on main, so no change can make it worse: {listed(names)}.")
    moved, outliers, allowed = defaultdict(list), set[int](), {}
    for name, overall in zip(evidence.evaluators, evidence.statistics.overall, strict=True):
        if overall:
            outliers.update(run for run in overall.outlier_runs if run > overall.first_run)
            moved[overall.first_run].append(name)
            if overall.allowed >= NOTABLE:
                allowed[name] = overall.allowed
    for run, evaluators in sorted(moved.items()):
        if run:
            run_id = evidence.history_runs[run]
            found.append(
                f"The baseline{_on(evidence, evaluators)} starts at run {run_id}, since older runs are too unlike the "
                "newer ones. `analyzer drift` says whether main has changed."
            )
    if allowed:
        found.append(
            f"Main's newest or worst runs score below its mean{_on(evidence, list(allowed))}, "
            f"so a drop of up to {_points(max(allowed.values()))} counts as unchanged."
        )
    left_out = {
        "since the agent mostly crashed or scored next to nothing": evidence.crashed_runs,
        "being far from the runs on both sides": [evidence.history_runs[run] for run in sorted(outliers)],
    }
    found += [f"Left out of main's history, {why}: {listed(runs)}." for why, runs in left_out.items() if runs]
    unmeasured = [name for name in policy.max_rises if name not in {change.metric for change in evidence.metrics}]
    if unmeasured and evidence.statistics.compared:
        found.append(f"Not compared, because main or the candidate did not record it: {listed(unmeasured)}.")
    return found


def _on(evidence: Evidence, evaluators: list[str]) -> str:
    """An import that names no evaluator has one called `score`, which is not worth naming."""
    return "" if evidence.evaluators == ["score"] else f" on {listed(evaluators)}"


def _how_unusual(p_value: float, simulations: int) -> str:
    if p_value <= 1 / (simulations + 1):
        return f"None of {simulations:,} simulated runs of unchanged code looks this bad."
    return f"Unchanged code looks this bad in about 1 in {float(f'{1 / p_value:.2g}'):,.0f} runs."


def _points(share: float) -> str:
    return counted(max(round(share * 100), 1), "point")


def _percent(share: float, beside: float) -> str:
    """With a decimal where it takes one to tell the two apart."""
    return f"{share:.1%}" if abs(share - beside) < 0.03 else f"{share:.0%}"
