"""A model that regate itself asks for a JSON object, and whose failure it is when none comes."""

import asyncio
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from regate.collector.adapters.interface import Agent
from regate.collector.config import Config
from regate.collector.failures import InfrastructureError, ProviderError, UnscoredError
from regate.collector.judging.providers import PROVIDERS, TOOL, Form, Json, Provider
from regate.collector.messages.bodies import completions
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.requests import words_of
from regate.collector.messages.responses import ModelExchange, read_exchanges
from regate.collector.messages.values import first_at, parsed, value_at
from regate.datasets.support.errors import RegateError

OUTAGES_WORTH_RETRYING = 16  # in a row; after them each request is tried once, so that a dead provider wastes no hours

REFUSED = "refused to answer"
UNREADABLE = "gave a reply that could not be read"
TOO_LONG = "could not take in the transcript, which is too long"
_CUT_OFF = "was cut off at its limit of tokens"
_ENDINGS = {
    **dict.fromkeys(("refusal", "content_filter", "content_filtered", "guardrail_intervened"), REFUSED),
    **dict.fromkeys(("length", "max_tokens"), _CUT_OFF),
    "model_context_window_exceeded": TOO_LONG,
}
_TOO_LONG = re.compile(
    r"context.?(?:length|window|size|limit)|too.(?:long|large)|too many (?:input|total)"
    r"|maximum.{0,20}(?:length|tokens)",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content.?(?:filter|policy|management)|invalid_prompt", re.IGNORECASE)
_OF_THE_FORM = re.compile(r"response.?format|json.?schema|output.?(?:config|format)|structured|\btool", re.IGNORECASE)
_OF_THE_MODEL = re.compile(
    r"model.?not.?found|invalid model|model identifier|on-demand throughput|not a (?:valid|chat) model"
    r"|model.{0,80}(?:does not exist|not found)|is pinned to",
    re.IGNORECASE,
)
_SMALLEST_CONTEXT = 1000  # tokens


class NoAnswerError(UnscoredError):
    """`what` completes "The model ...", and quotes nothing."""

    def __init__(self, model: str, what: str, detail: str = "") -> None:
        super().__init__(f"{model} {what}: {detail}" if detail else f"{model} {what}.")
        self.what = what


class UnavailableError(NoAnswerError, InfrastructureError):
    pass


class Model:
    def __init__(self, name: str, config: Config, settings: Mapping[str, Any]) -> None:
        """`name` is PROVIDER:MODEL. `settings` are laid over the body of each request."""
        self.name, self._settings, self._timeout = name, settings, config.timeout
        self._concurrency = config.concurrency or Agent.concurrency
        self._slots = asyncio.Semaphore(self._concurrency)
        self._provider: Provider | None = None
        self._way = (0, True)  # that the model last accepted: the index of the form, and whether with the defaults
        self._outages = 0

    async def prepare(self) -> None:
        """Refuse now if there are no credentials. Nothing is sent."""
        self._opened()

    async def close(self) -> None:
        provider, self._provider = self._provider, None
        if provider:
            await provider.close()

    async def ask(self, system: str, prompt: str, schema: Json, calls: list[ModelCall]) -> Json:
        """The object that the model gave, not yet held against `schema`. Each request is added to `calls`."""
        provider = self._opened()
        async with self._slots:
            index, with_defaults = self._way
            while True:
                exchange = await self._send(provider, system, prompt, schema, (index, with_defaults))
                calls.append(exchange.call)
                said = exchange.call.response_body.decode(errors="replace")
                if exchange.call.status not in (400, 422):
                    break
                if with_defaults and provider.defaults and "temperature" in said.lower():
                    with_defaults = False
                elif index + 1 < len(provider.forms) and _OF_THE_FORM.search(said):
                    index += 1
                else:
                    break
        if exchange.error or not exchange.accepted:
            raise self._failure(provider, exchange, said)
        self._way, self._outages = (index, with_defaults), 0
        self._refuse_a_part(exchange, prompt)
        return self._object_in(exchange, parsed(said))

    def _opened(self) -> Provider:
        if self._provider is None:
            provider, _, model = self.name.partition(":")
            try:
                self._provider = PROVIDERS[provider](model, self._timeout, self._concurrency)
            except RegateError as error:
                raise RegateError(f"The model {self.name} cannot be asked: {error}.") from None
        return self._provider

    async def _send(
        self, provider: Provider, system: str, prompt: str, schema: Json, way: tuple[int, bool]
    ) -> ModelExchange:
        form: Form = provider.forms[way[0]]
        request = _overlaid(provider.request(system, prompt, schema, form), provider.defaults if way[1] else {})
        request, started = _overlaid(request, self._settings), time.time()
        response = await provider.send(request, retry=self._outages < OUTAGES_WORTH_RETRYING)
        # Of the request only the model's name is needed again, for the price.
        call = ModelCall(0, 0, "POST", provider.url, {}, json.dumps({"model": request.get("model")}).encode(), started)
        call.answer(response.status, response.headers, response.body, True, time.time(), response.error)
        return read_exchanges([call])[0]

    def _failure(self, provider: Provider, exchange: ModelExchange, said: str) -> Exception:
        error = exchange.error or ProviderError(exchange.call.status, (), "")
        status = " ".join(filter(None, [f"HTTP {error.status}" if error.status else "", *error.codes[:1]]))
        detail = ": ".join(filter(None, [status, error.message]))
        if error.refuses_credentials:  # its message may quote a part of the key
            return RegateError(
                f"{exchange.host} refused the credentials for {self.name} ({status}). Check {provider.credentials}."
            )
        if error.status == 404 or (error.status == 400 and _OF_THE_MODEL.search(error.message)):
            return RegateError(f"{exchange.host} does not serve the model {self.name} ({detail}). Check its name.")
        # OpenAI answers 429 to a request that no wait would let through.
        if error.status == 413 or error.message.startswith("Request too large"):
            return NoAnswerError(self.name, TOO_LONG, detail)
        if error.kind is InfrastructureError:
            self._outages += 1
            return UnavailableError(self.name, "was throttled" if error.status == 429 else "was unavailable", detail)
        what = TOO_LONG if _TOO_LONG.search(said) else REFUSED if _FILTERED.search(said) else "rejected the request"
        return NoAnswerError(self.name, what, detail)

    def _refuse_a_part(self, exchange: ModelExchange, prompt: str) -> None:
        """Some servers drop what does not fit without a word. No tokenizer makes one token of two words."""
        read = exchange.tokens.input or 0
        if _SMALLEST_CONTEXT <= read < len(prompt.split()) / 2:
            raise NoAnswerError(self.name, TOO_LONG, f"it read only {read:,} tokens")

    def _object_in(self, exchange: ModelExchange, body: Any) -> Json:
        message = next(iter(completions(body)), None) or value_at(body, "output.message")
        if refusal := value_at(message, "refusal"):
            raise NoAnswerError(self.name, REFUSED, str(refusal))
        if what := _ENDINGS.get(str(first_at(body, "choices.0.finish_reason", "stop_reason", "stopReason"))):
            raise NoAnswerError(self.name, what)
        given = [call.arguments for call in exchange.calls if call.name == TOOL] or [words_of(message)]
        found = _whole_object(given[0]) if isinstance(given[0], str) else given[0]
        if len(given) > 1 or not isinstance(found, dict):
            raise NoAnswerError(self.name, UNREADABLE, str(given[0]))
        return found


class Models:
    """Those who ask one model with the same settings share its connections and its limit on requests at once."""

    def __init__(self, config: Config) -> None:
        self._config, self._known = config, dict[str, Model]()

    def named(self, name: str, settings: Mapping[str, Any]) -> Model:
        key = json.dumps([name, settings], sort_keys=True)
        return self._known.setdefault(key, Model(name, self._config, settings))


def _whole_object(text: str) -> Any:
    """An object amid prose, or a key given twice, may be the model quoting what it was shown."""

    def once_each(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError
        return found

    text = text.strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    try:
        return json.loads(text, object_pairs_hook=once_each, strict=False)
    except (ValueError, RecursionError):
        return None


def _overlaid(request: Json, settings: Mapping[str, Any]) -> Json:
    """A setting of null takes the key away."""
    merged = dict(request)
    for key, value in settings.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _overlaid(merged[key], value)
        else:
            merged[key] = value
    return merged
