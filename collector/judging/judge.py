"""The judge that needs no code: assertions, a reference answer, groundedness or a rubric, scored by a model."""

import asyncio
import json
from collections.abc import Sequence
from typing import NamedTuple

from regate.collector.adapters.interface import EvaluatorAdapter, LiveTrial
from regate.collector.config import Config
from regate.collector.failures import is_outage
from regate.collector.judging import prompts
from regate.collector.judging.models import UNREADABLE, Model, Models, NoAnswerError
from regate.collector.judging.prompts import Question
from regate.collector.judging.transcripts import Transcript, transcript_of
from regate.collector.messages.model_calls import ModelCall
from regate.collector.redaction.redactor import Redactor
from regate.datasets.evaluators import NO_MODEL, Evaluator
from regate.datasets.scenario import Scenario
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Score
from regate.warehouse.storage import keys

_NO_RESULTS = "The tool calls or their results were not recorded."
_CANNOT_TELL = "could not tell from the incomplete record"


class Ruling(NamedTuple):
    question: Question
    value: float  # on the judge's own scale
    reason: str


class ModelJudge(EvaluatorAdapter):
    def __init__(self, declared: Evaluator, model: Model, redactor: Redactor) -> None:
        self.name, self._declared, self._model, self._redactor = declared.name, declared, model, redactor
        self._system, self._scale = prompts.system_prompt(declared), prompts.scale_of(declared)
        specimen = prompts.user_prompt(Transcript("", ("",), True), "", self._scale)
        scale = [declared.range, declared.direction, declared.labels, sorted(declared.reads)]
        described = json.dumps([model.name, self._system, specimen, declared.settings, scale], sort_keys=True)
        self.judge = self.configuration = f"{model.name}@{keys.digest(described)[:8]}"

    async def prepare(self) -> None:
        await self._model.prepare()

    async def close(self) -> None:
        await self._model.close()

    async def score(self, attempt: LiveTrial) -> Score:
        if not attempt.responses:
            return self._unscored("The response was not recorded.")
        transcript = transcript_of(attempt, self._redactor, tools_matter=self._declared.check != "reference")
        if self._declared.check == "groundedness" and not transcript.has_results:
            return self._unscored(_NO_RESULTS, attempt.trace_problem)
        calls = attempt.judge_calls.setdefault(self.name, [])
        asking = [self._ask(transcript, each, calls) for each in prompts.questions(self._declared, attempt.scenario)]
        replies = await asyncio.gather(*asking, return_exceptions=True) if asking[1:] else [await asking[0]]
        for reply in replies:
            if not isinstance(reply, Ruling | NoAnswerError):
                raise reply
        answers = [reply for reply in replies if isinstance(reply, Ruling)]
        # A loss that running again cannot make up for comes first.
        losses = sorted((reply for reply in replies if isinstance(reply, NoAnswerError)), key=is_outage)
        # A known failure stands, or it would be forgotten with the outage that kept another answer away.
        if losses and all(answer.value for answer in answers):
            return self._unscored(f"The judge {losses[0].what}.", str(losses[0]), outage=is_outage(losses[0]))
        return self._scored(answers, losses, attempt.scenario)

    async def _ask(self, transcript: Transcript, question: Question, calls: list[ModelCall]) -> Ruling | NoAnswerError:
        scale, name = self._scale, self._model.name
        prompt = prompts.user_prompt(transcript, self._redactor.text(question.text), scale)
        try:
            reply = await self._model.ask(self._system, prompt, scale.schema(may_not_know=bool(transcript.gaps)), calls)
        except NoAnswerError as error:
            return error
        reason = str(reply.get("reason") or "").strip()
        if (value := scale.value(reply.get(scale.key))) is not None:
            return Ruling(question, value, reason)
        if transcript.gaps and reply.get(scale.key, "") == scale.unknown:
            return NoAnswerError(
                name, _CANNOT_TELL, f"{' '.join(transcript.gaps)} To “{question.text}” it said: {reason}"
            )
        return NoAnswerError(name, UNREADABLE, json.dumps(reply, ensure_ascii=False))

    def _scored(self, answers: Sequence[Ruling], losses: Sequence[NoAnswerError], scenario: Scenario) -> Score:
        if self._declared.check:
            failed = [answer for answer in answers if not answer.value]
            raw = score = _share(len(failed) + len(losses), len(answers) + len(losses))
        else:
            raw = answers[0].value
            score = self._declared.normalise(raw, scenario)
            failed = list(answers) if score < 1 else []
        reasons = [f"{answer.question.failure} {answer.reason}".strip() for answer in failed]
        lost = [f"Not counted as holding: {len(losses)} more, where the judge {losses[0].what}."] if losses else []
        return Score(
            evaluator=self.name,
            score=score,
            raw_score=raw,
            reason=" ".join(reasons + lost or [answer.reason for answer in answers]).strip() or None,
            summary=" ".join([answer.question.failure for answer in failed] + lost) or None,
            cause="answer" if failed else None,
        )

    def _unscored(self, summary: str, reason: str | None = None, *, outage: bool = False) -> Score:
        return Score(evaluator=self.name, status="unscored", summary=summary, reason=reason or summary, outage=outage)


def model_judges(evaluators: Sequence[Evaluator], config: Config, redactor: Redactor) -> list[ModelJudge]:
    models, judges = Models(config), []
    for declared in evaluators:
        if not declared.model:
            raise RegateError(f"The evaluator {declared.name!r} needs a model. {NO_MODEL}.")
        judges.append(ModelJudge(declared, models.named(declared.model, declared.settings), redactor))
    return judges


def _share(failed: int, asked: int) -> float:
    """The first failure costs half, so that many that hold cannot hide it. Each further one still shows."""
    return 1.0 if not failed else 0.5 * (asked - failed) / max(asked - 1, 1)
