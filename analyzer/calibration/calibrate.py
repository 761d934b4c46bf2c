"""A proposal for the policy that meets a budget of false stops. Nothing is stored."""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.calibration.backtest import STOPS, Errors, backtest, errors_of
from regate.analyzer.calibration.fitting import LEAST_REVIEWS, Fit, Harmless, Sample
from regate.analyzer.calibration.replay import Replay
from regate.analyzer.policy.versions import Difference, differences
from regate.analyzer.rules.decide import outcome_under
from regate.analyzer.rules.policy import Policy
from regate.datasets.support.validation import validated
from regate.datasets.support.wording import counted

CLEAR_GAIN = 1.5  # regressions caught, for which thresholds that meet the budget are tightened
LIKELY = 0.75
LEAST_FOR_FLOORS = 40  # harmless runs
MOST_REVIEWS_ASKED = 100
FOLDS = 5


@dataclass(frozen=True)
class Calibration:
    policy: Policy  # the proposal; the policy in force when there is none
    based_on: int  # that policy's version
    changes: list[Difference]
    reasons: list[str]
    before: Errors  # under the policy in force
    after: Errors  # each run under a proposal that was fitted without it
    reviews: int  # that it could use
    more_reviews: int  # that would help; 0 when the evidence is enough


@dataclass(frozen=True)
class _Plan:
    """What the whole evidence allows. The values themselves are fitted anew for each fold."""

    reasons: list[str]
    more_reviews: int = 0
    tolerances: bool = False
    grey_zone: bool = False
    floors: bool = False


def calibrate(replay: Replay, budget: float | None = None) -> Calibration:
    """`budget` is the share of harmless changes that may be stopped, by default the policy's `false_stops`."""
    current, version = replay.policy, replay.version
    base = current if budget is None else validated(Policy, current.model_dump() | {"false_stops": budget}, "budget")
    past = replay.runs(current)
    sample = Sample(replay, base)
    fit = Fit(sample, np.ones(len(sample.runs), bool))
    plan = _plan(sample, fit)
    proposal = _proposal(sample, fit, plan)

    held_out = {}
    if proposal != base:
        fold = np.arange(len(sample.runs)) * FOLDS // len(sample.runs)
        proposals = [_proposal(sample, Fit(sample, fold != number), plan) for number in range(FOLDS)]
        held_out = {run.run_id: proposals[number] for run, number in zip(sample.runs, fold, strict=True)}
    stopped = np.array([weighed.outcome(held_out.get(run.run_id, proposal)) in STOPS for run, weighed in past], bool)
    before = backtest(replay, current)
    return Calibration(
        policy=proposal,
        based_on=version,
        changes=differences(current, proposal),
        reasons=plan.reasons + _explanations(base, proposal) + _on_planted(sample, current, proposal),
        before=Errors(before.false_stops, before.misses, before.unchanged_stops),
        after=errors_of([run for run, _ in past], stopped),
        reviews=int(sample.reviewed.sum()),
        more_reviews=plan.more_reviews,
    )


def _proposal(sample: Sample, fit: Fit, plan: _Plan) -> Policy:
    policy = sample.base
    if plan.tolerances:
        tolerant = sample.tolerances.policy(fit.tolerance(policy.false_stops))
        policy = policy.model_copy(update={"churn": tolerant.churn, "min_drops": tolerant.min_drops})
    if plan.grey_zone:
        policy = policy.model_copy(update={"grey_zone": fit.grey_zone(policy)})
    return policy.model_copy(update={"floors": fit.floors(policy)}) if plan.floors else policy


def _plan(sample: Sample, fit: Fit) -> _Plan:
    budget, reviews = sample.base.false_stops, int(sample.reviewed.sum())
    reviewed = reviews >= LEAST_REVIEWS
    over = [group for group in (fit.changes, fit.repeats) if group.is_over(sample.stopped, budget)]
    floors = fit.changes.size * reviewed + fit.repeats.size >= LEAST_FOR_FLOORS
    found = _findings(sample, fit, reviewed)
    if over:
        best = sample.tolerances.stopped[fit.tolerance(budget)]
        helps = all(group.share(best) < group.share(sample.stopped) for group in over)
        if any(group.share(best) > budget for group in over):
            found.append(
                "No thresholds meet it without missing too much. Look for a flaky judge with `analyzer judges`, and "
                "for flaky scenarios with `analyzer quarantine list`."
            )
        return _Plan(found, max(LEAST_REVIEWS - reviews, 0), helps, reviewed, floors)
    if reviewed and sample.base.churn and _catches_more(sample, fit):
        return _Plan([*found, "Stricter ones would meet it too, and catch more."], 0, True, reviewed, floors)
    if more := _more_reviews(sample, fit.changes, reviews):
        waiting, changes = int((sample.was_stop & ~sample.reviewed).sum()), int(sample.is_change.sum())
        thin = f"The evidence is thin ({counted(reviews, 'review')} of {counted(changes, 'change')}), so nothing moves."
        ask = f"About {counted(more, 'more review')} would help"
        ask += f"; there {'is' if waiting == 1 else 'are'} {counted(waiting, 'stop')} without one." if waiting else "."
        return _Plan([*found, f"{thin} {ask}"], more)
    if not reviewed:
        found.append(f"Only {sample.stopped.sum()} of {len(sample.runs):,} runs are stopped, which the budget allows.")
    seems_over = any(group.share(sample.stopped) > budget for group in (fit.changes, fit.repeats) if group.known)
    why = "The excess is small, or may be chance" if seems_over else "The thresholds suit this team"
    return _Plan([*found, f"{why}, so the tolerances stay."], 0, False, reviewed, floors)


def _findings(sample: Sample, fit: Fit, reviewed: bool) -> list[str]:
    groups = {f"about {fit.changes.size:.0f} harmless changes": fit.changes} if reviewed else {}
    groups |= {f"{counted(int(fit.repeats.size), 'run')} of unchanged code": fit.repeats} if fit.repeats.size else {}
    shares = [f"{group.share(sample.stopped):.0%} of {name}" for name, group in groups.items()]
    budget = f"{sample.base.false_stops * 100:g}%"
    return [f"The thresholds stop {' and '.join(shares)}, against a budget of {budget}."] if shares else []


def _catches_more(sample: Sample, fit: Fit) -> bool:
    budget = sample.base.false_stops
    stricter = sample.tolerances.stopped[fit.tolerance(budget)]
    within = fit.changes.within(stricter, budget) >= LIKELY and not fit.repeats.is_over(stricter, budget)
    return bool(within and stricter @ fit.real >= sample.stopped @ fit.real + CLEAR_GAIN)


def _more_reviews(sample: Sample, changes: Harmless, reviews: int) -> int:
    """As many as would, at the rates so far, show the thresholds to be over the budget. None if they seem within it."""
    budget = sample.base.false_stops
    if reviews < LEAST_REVIEWS:
        all_harmless = Harmless(sample.is_change.astype(float))
        return 0 if all_harmless.within(sample.stopped, budget) >= LIKELY else LEAST_REVIEWS - reviews
    for more in range(5, MOST_REVIEWS_ASKED + 1, 5):
        if Harmless(changes.weights, changes.known * (1 + more / reviews)).is_over(sample.stopped, budget):
            return more
    return MOST_REVIEWS_ASKED if changes.share(sample.stopped) > 2 * budget else 0


def _on_planted(sample: Sample, current: Policy, proposal: Policy) -> list[str]:
    if (proposal.churn, proposal.min_drops) == (current.churn, current.min_drops) or not sample.planted:
        return []
    now, then = (sum(outcome_under(seen, policy) in STOPS for seen in sample.planted) for policy in (current, proposal))
    return [f"Of {len(sample.planted)} scenarios broken on purpose in past runs, it stops {then} ({now} now)."]


def _explanations(base: Policy, proposal: Policy) -> list[str]:
    lowered = any(proposal.floors[name] < floor for name, floor in base.floors.items())
    lines = {
        f"Scenarios may move up and down by {proposal.churn * 100:.0f} points or so.": proposal.churn > base.churn,
        "Small drops of the whole suite were false alarms, so they no longer count.": proposal.min_drops
        != base.min_drops,
        "Clear failures were false alarms, so more stops go to a review.": proposal.grey_zone > base.grey_zone,
        "The grey zone held real regressions, so more stops fail outright.": proposal.grey_zone < base.grey_zone,
        "New floors lie well under every harmless run, to stop a slow slide.": proposal.floors.keys()
        > base.floors.keys(),
        "A floor that stopped harmless changes is lowered.": lowered,
    }
    return [line for line, holds in lines.items() if holds]
