"""The scores that maintainers have reviewed, as cases to try a judge on and as examples for its prompt."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from regate.collector.adapters.interface import LiveTrial
from regate.collector.config import Config
from regate.collector.judging.judge import model_judges
from regate.collector.judging.prompts import questions
from regate.collector.judging.transcripts import transcript_of
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.collector.running.runner import trial_record
from regate.collector.scoring.scorer import digest
from regate.collector.uses import with_hooks
from regate.datasets.evaluators import Evaluator, Example
from regate.datasets.suite import Scenario, Suite, fingerprints
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.decisions.records import ScoreReview
from regate.warehouse.records import Score, Trial
from regate.warehouse.store import Warehouse

_GONE = "whose run or response is not stored"
_EDITED = "whose scenario has been edited or removed since"


@dataclass(frozen=True)
class ReviewedTrial:
    review: ScoreReview
    scenario: Scenario
    trial: Trial
    stored: Score  # that was reviewed
    transcript: str


def reviewed_trials(
    warehouse: Warehouse, reviews: Iterable[ScoreReview], suite: Suite | None, asked: Evaluator, redactor: Redactor
) -> tuple[list[ReviewedTrial], list[str]]:
    """Those that a judge like `asked` can be tried on, in an arbitrary but fixed order, and notes on the rest."""
    known = {name: each for each in (suite.scenarios if suite else ()) for name in (each.id, *each.aliases)}
    by_run = defaultdict(list)
    for review in reviews:
        by_run[review.run_id].append(review)
    found, left_out = [], Counter[str]()
    for run_id, of_run in by_run.items():
        if not (ref := warehouse.stored_run(run_id)):
            left_out[_GONE] += len(of_run)
            continue
        outline = warehouse.read_runs([ref], [])[0].outline
        hooks = outline.hooks if outline else None
        read = warehouse.read_trials(ref, {review.scenario_id for review in of_run}, spans=False)
        trials = {(trial.scenario_id, trial.trial): trial for trial in read}
        for review in of_run:
            trial = trials.get((review.scenario_id, review.trial))
            stored = trial and next((each for each in trial.scores if each.evaluator == review.evaluator), None)
            if not (trial and stored) or trial.response is None:
                left_out[_GONE] += 1
            elif scenario := _as_judged(known.get(trial.scenario_id), trial, stored, asked, hooks):
                transcript = transcript_of(LiveTrial.of_stored(scenario, trial), redactor)
                found.append(ReviewedTrial(review, scenario, trial, stored, transcript.text))
            else:
                left_out[_EDITED] += 1
    found.sort(key=lambda case: digest(case.review.run_id, case.review.scenario_id, str(case.review.trial)))
    return found, [f"Left out {counted(count, 'review')} {why}." for why, count in left_out.items()]


def examples_from(cases: Sequence[ReviewedTrial], asked: Evaluator, most: int) -> tuple[Example, ...]:
    """Corrections, one a scenario. At least half of all reviews, and of the corrections, stay held out."""
    corrections = [case for case in cases if case.review.label == "wrong"]
    examples: list[Example] = []
    for case in sorted(corrections, key=lambda case: not case.review.reason):
        if len(examples) == most or not held_out([case], [*asked.examples, *examples]):
            continue
        asking = [each.text for each in questions(asked, case.scenario)] if asked.reads else []
        example = Example(
            transcript=case.transcript,
            question="\n".join(["All of these together:"] * (len(asking) > 1) + asking) or None,
            score=case.review.right_score,
            reason=case.review.reason,
        )
        if all(2 * len(held_out(some, [*examples, example])) >= len(some) for some in (cases, corrections)):
            examples.append(example)
    if not examples:
        raise RegateError(
            f"Too few corrections to spare one as an example: there are {len(corrections):,}, and at least half must "
            "be held out, in other scenarios. Review more with `analyzer review queue`, or leave out --examples."
        )
    return tuple(examples)


def held_out(cases: Iterable[ReviewedTrial], examples: Iterable[Example]) -> list[ReviewedTrial]:
    """Another trial of an example's scenario is nearly the example itself, so the whole scenario is left out."""
    shown = {_prompts(example.transcript) for example in examples}
    return [case for case in cases if _prompts(case.transcript) not in shown]


def _prompts(transcript: str) -> str:
    return json.dumps([line for line in transcript.splitlines() if line.startswith('{"user"')])


def _as_judged(
    scenario: Scenario | None, trial: Trial, stored: Score, asked: Evaluator, hooks: str | None
) -> Scenario | None:
    """A review holds only for the question that the reviewer saw."""
    if scenario and trial.prompt and REDACTED not in trial.prompt:
        prompt = trial_record(LiveTrial.of_stored(scenario, trial), ()).prompt
        scenario = scenario if prompt == trial.prompt else None
    if not asked.reads:
        return scenario or Scenario(id=trial.scenario_id, turns=[(trial.prompt or "").strip() or "(not recorded)"])
    if scenario is None or not any(map(scenario.expects, asked.reads)):
        return None
    # With the judge as it was then, a fingerprint that differs shows an edit of the scenario.
    then = asked.model_copy(update={"model": (stored.judge or "").rpartition("@")[0]})
    if then.model and stored.judge == model_judges([then], Config(), Redactor())[0].judge:
        now = with_hooks(fingerprints(scenario, [], [then]), hooks)[then.name]
        return scenario if digest(now, stored.judge or "") == stored.fingerprint else None
    return scenario
