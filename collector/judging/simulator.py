"""The model that plays a scenario's simulated user."""

from collections.abc import Iterable

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.payloads import prompt_text
from regate.collector.config import Config
from regate.collector.failures import InfrastructureError, UnscoredError, is_outage
from regate.collector.judging.models import UNREADABLE, Models, NoAnswerError
from regate.collector.judging.transcripts import line
from regate.collector.redaction.redactor import Redactor
from regate.datasets.scenario import Scenario
from regate.datasets.simulated_user import SimulatedUser

_SCHEMA = {
    "type": "object",
    "properties": {"done": {"type": "boolean"}, "message": {"type": "string"}},
    "required": ["done", "message"],
    "additionalProperties": False,
}
_NOTHING_YET = "Nothing has been said yet. Open the conversation."


class Simulator:
    def __init__(self, scenarios: Iterable[Scenario], config: Config, redactor: Redactor) -> None:
        models = Models(config)
        users = {scenario.id: scenario.simulated_user for scenario in scenarios if scenario.simulated_user}
        self._models = {name: models.named(user.model or "", user.settings) for name, user in users.items()}
        self._redactor = redactor

    async def prepare(self) -> None:
        for model in self._models.values():
            await model.prepare()

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()

    async def speak(self, attempt: LiveTrial) -> str | None:
        """The user's next message, or None to end. A failure is left in the attempt, since it is not the agent's."""
        user = attempt.scenario.simulated_user
        if user is None or len(attempt.responses) >= user.max_turns:
            return None
        try:
            return await self._ask(user, attempt)
        except NoAnswerError as error:
            kind = InfrastructureError if is_outage(error) else UnscoredError
            attempt.user_failure = kind(f"The simulated user failed. {error}")
            return None

    async def _ask(self, user: SimulatedUser, attempt: LiveTrial) -> str | None:
        model, hide = self._models[attempt.scenario.id], self._redactor.text
        # They see what a person would: no tool call or result.
        said = [
            line(event)
            for turn, response in zip(attempt.scenario.turns, attempt.responses, strict=True)
            for event in ({"user": prompt_text(self._redactor.value(turn.input))}, {"agent": hide(response)})
        ]
        reply = await model.ask(hide(user.instructions), "\n".join(said) or _NOTHING_YET, _SCHEMA, attempt.user_calls)
        done, message = reply.get("done"), reply.get("message")
        if done is True and said:
            return None
        if not (isinstance(done, bool) and isinstance(message, str) and message.strip()):
            raise NoAnswerError(model.name, UNREADABLE, line(reply))
        return message.strip()
