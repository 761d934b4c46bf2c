"""Tries other models, rubrics and examples on the scores that maintainers have reviewed."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import product
from typing import Any

from regate.analyzer.judges.contest import Entrant, Tryout, contenders, stored_form
from regate.analyzer.judges.reviewed import ReviewedTrial, examples_from, held_out, reviewed_trials
from regate.analyzer.reviews.recording import latest_score_reviews
from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.config import Config
from regate.collector.judging.judge import ModelJudge, model_judges
from regate.collector.money.spending import Spending
from regate.collector.redaction.redactor import Redactor
from regate.collector.running.console import progress
from regate.datasets.evaluators import Evaluator
from regate.datasets.suite import Suite
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean, validated
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.records import ScoreReview, TryoutRecord
from regate.warehouse.records import Score, Series
from regate.warehouse.runs.tables import new_id
from regate.warehouse.store import Warehouse

PRESENT = "The present judge"
_STORED = (
    "The present judge stands by the scores that were reviewed, since it is no model judge of the suite. If it is "
    "noisy, that is hard on it: the queue picks its doubtful scores."
)
_CHECK_OF = {"assertions": "assertions", "expected_response": "reference"}

Judgings = list[list[Score]]  # of one review, by judge


@dataclass(frozen=True)
class Challenge:
    """Each model is tried with each rubric."""

    evaluator: str | None = None  # None: the only one with reviews
    models: Sequence[str] = ()
    rubrics: Mapping[str, str] = field(default_factory=dict)  # by a name for each
    examples: int = 0
    times: int = 3


def try_judges(warehouse: Warehouse, series: Series, suite: Suite | None, config: Config, asked: Challenge) -> Tryout:
    """`suite` has all its evaluators and their models."""
    name, reviews = _reviews(warehouse, series, asked.evaluator)
    redactor = Redactor(config.secret_variables(), config.sensitive_arguments)
    redactor.add_sensitive(suite.sensitive_arguments if suite else ())
    declared = next((each for each in (suite.evaluators if suite else ()) if each.name == name), None)
    present = declared if declared and declared.asks_a_model and declared.model else None
    challengers = _challengers(name, declared, config, asked)
    like = next(iter(challengers.values()))
    cases, notes = reviewed_trials(warehouse, reviews, suite, present or like, redactor)
    if asked.examples and cases:
        examples = examples_from(cases, like, asked.examples)
        challengers |= {
            f"{label} with {counted(len(examples), 'example')}": each.model_copy(
                update={"examples": (*each.examples, *examples)}
            )
            for label, each in challengers.items()
        }
    same = present and present.model_dump()
    challengers = {label: each for label, each in challengers.items() if each.model_dump() != same}
    entered = ({PRESENT: present} if present else {}) | challengers
    kept = held_out(cases, [example for each in entered.values() for example in each.examples])
    if len(kept) < len(cases):
        notes.append(f"Left out {counted(len(cases) - len(kept), 'review')} of the scenarios that serve as examples.")
    if not kept:
        raise RegateError(" ".join([f"No review of {name!r} is left to try a judge on.", *notes]))
    if not challengers:
        raise RegateError("That is the present judge. Give another --judge, a --rubric, or --examples.")

    judges, spending = model_judges(list(entered.values()), config, redactor), Spending(config)
    try:
        judged = asyncio.run(_judge_all(kept, judges, asked.times, spending, redactor))
    except RegateError as error:
        raise RegateError(redactor.text(str(error))) from None
    rows = _comparable(kept, judged, notes)
    entrants = [
        Entrant(label, judge.judge, redactor.value(_declaration(each)), [row[place] for _, row in rows])
        for place, ((label, each), judge) in enumerate(zip(entered.items(), judges, strict=True))
    ]
    if not present:
        entrants.insert(0, Entrant(PRESENT, None, None, [[case.stored] for case, _ in rows]))
        notes.append(_STORED)
    used = [case.review for case, _ in rows]
    cost: Any = spending.totals()["judge_cost_usd"]
    scenarios = len({review.scenario_id for review in used})
    found = contenders(used, entrants[0], entrants[1:])
    return Tryout(name, datetime.now(UTC), len(used), scenarios, asked.times, found, notes, cost)


def store_tryout(warehouse: Warehouse, series: Series, tryout: Tryout) -> None:
    record = TryoutRecord(
        review_id=new_id(),
        series=series,
        created_at=tryout.created_at,
        evaluator=tryout.evaluator,
        report=stored_form(tryout),
    )
    warehouse.store_review(record)


def _reviews(warehouse: Warehouse, series: Series, name: str | None) -> tuple[str, list[ScoreReview]]:
    reviews = latest_score_reviews(warehouse.score_reviews(series)).values()
    names = sorted({review.evaluator for review in reviews})
    if not names or (name is not None and name not in names):
        which, hint = (f" by {name!r}", did_you_mean(name, names)) if name else ("", "")
        raise RegateError(f"No score{which} in {series} has been reviewed.{hint} Begin with `analyzer review queue`.")
    if name is None and len(names) > 1:
        raise RegateError(f"Name the judge to try others against: {listed(names, 10)} have reviews.")
    return name or names[0], [review for review in reviews if review.evaluator == (name or names[0])]


def _challengers(name: str, declared: Evaluator | None, config: Config, asked: Challenge) -> dict[str, Evaluator]:
    fields = declared.model_dump(exclude_defaults=True) if declared else {"name": name}
    if not (declared and declared.asks_a_model):
        fields = {key: fields[key] for key in fields.keys() & {"name", "range", "direction", "labels", "reads"}}
        if not asked.rubrics:
            if len(reads := list(fields.get("reads", ()))) != 1 or reads[0] not in _CHECK_OF:
                raise RegateError(
                    f"{name!r} is no model judge of the suite, so what it asks is not known. Give --rubric FILE, "
                    "or the suite's file with --suite."
                )
            fields = {"name": name, "check": _CHECK_OF[reads[0]]}
    if not (models := asked.models or list(filter(None, [fields.get("model") or config.judge]))):
        raise RegateError("Name a model to try with --judge PROVIDER:MODEL.")
    found = {}
    for model, (label, rubric) in product(models, asked.rubrics.items() or [("", fields.get("rubric"))]):
        # Settings are written in one provider's words.
        is_same = str(fields.get("model")).partition(":")[0] == model.partition(":")[0]
        settings: object = fields.get("settings", {}) if is_same else {}
        declaration = {**fields, "settings": settings, "model": model, "rubric": rubric}
        found[f"{model}, {label}" if label else model] = validated(Evaluator, declaration, label or "--judge")
    return found


def _declaration(declared: Evaluator) -> dict[str, Any]:
    implied = {"judge", "reads"} if declared.check else {"judge"}
    return declared.model_dump(mode="json", exclude_defaults=True, exclude=implied)


async def _judge_all(
    cases: Sequence[ReviewedTrial], judges: Sequence[ModelJudge], times: int, spending: Spending, redactor: Redactor
) -> dict[int, Judgings]:
    """By the case's place. A case gets every judge or none, so that a spent budget leaves them comparable."""
    judged: dict[int, Judgings] = {}
    waiting = iter(enumerate(cases))

    async def once(judge: ModelJudge, case: ReviewedTrial) -> Score:
        attempt = LiveTrial.of_stored(case.scenario, case.trial)
        trial = case.trial.model_copy(update={"scores": (await judge.score(attempt),)})
        return redactor.trial(spending.charge(trial, attempt)).scores[0]

    async def worker() -> None:
        for place, case in waiting:
            if not spending.allows_another():
                return
            judged[place] = [[await once(judge, case) for _ in range(times)] for judge in judges]
            advance(case.trial.model_copy(update={"trial": place}))

    try:
        for judge in judges:
            await judge.prepare()
        with progress(len(cases), "Judging", quiet=False) as advance:
            async with asyncio.TaskGroup() as workers:
                for _ in range(spending.config.concurrency or Agent.concurrency):
                    workers.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        for judge in judges:
            await judge.close()
    spending.refuse_unknown()
    return judged


def _comparable(
    cases: Sequence[ReviewedTrial], judged: dict[int, Judgings], notes: list[str]
) -> list[tuple[ReviewedTrial, Judgings]]:
    """An outage says nothing of a judge, so what it cost one judge is taken from all."""
    if len(judged) < len(cases):
        notes.append(f"Left out {counted(len(cases) - len(judged), 'review')}, because the budget was spent.")
    rows, outages = [], []
    for place in sorted(judged):
        own = [[score for score in scores if not score.outage] for scores in judged[place]]
        if all(own):
            rows.append((cases[place], own))
        else:
            outages.append(judged[place][own.index([])][0].reason)
    if outages:
        notes.append(f"Left out {counted(len(outages), 'review')} lost to an outage. {outages[0]}")
    if not rows:
        raise RegateError(" ".join(["No review was judged by every judge.", *notes]))
    return rows
