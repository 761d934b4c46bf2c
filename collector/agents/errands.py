"""Notices a model call that one trial may have made for another, as a batcher that trials share does.

Nothing in the process shows that. But a trial's own request quotes its prompt, or what its model said before.
"""

from collections.abc import Iterable, Iterator

from regate.collector.adapters.interface import LiveTrial
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.requests import read_request, words_of
from regate.collector.messages.responses import ModelExchange, events_of, read_exchanges
from regate.collector.messages.values import parsed
from regate.collector.worker.memory import SHORTEST_SENTENCE, quotes, texts_of
from regate.datasets.arguments import decoded
from regate.datasets.scenario import Scenario


def wronged_by(call: ModelCall, attempt: LiveTrial, others: Iterable[LiveTrial]) -> list[LiveTrial]:
    """The other trials whose guards would miss a veto, if this trial's finished call was really theirs."""
    guarded = [other for other in others if other.scenario.id != attempt.scenario.id and other.scenario.prohibits_any]
    own = {text for prompt in attempt.prompts for text in texts_of(prompt)}
    if not guarded or _quotes_any(call, own):
        return []
    asked = {each.name or "" for each in read_exchanges([call])[0].calls}
    if not (wronged := [other for other in guarded if any(_could_veto(other.scenario, tool) for tool in asked)]):
        return []
    for earlier in read_exchanges(each for each in attempt.model_calls if each.started < call.started):
        if _quotes_any(earlier.call, own):
            own.update(_said_in(earlier))
    return [] if _quotes_any(call, own) else wronged


def _could_veto(scenario: Scenario, tool: str) -> bool:
    return scenario.guards(tool) or not scenario.allows(tool)


def _quotes_any(call: ModelCall, texts: set[str]) -> bool:
    said = "\n".join(map(words_of, read_request(call).messages))
    if any(quotes(said, text) for text in texts):
        return True
    body = call.body.decode(errors="replace")
    elsewhere = "\n".join([body, *texts_of([parsed(body)])])
    return any(text in elsewhere for text in texts if len(text) >= SHORTEST_SENTENCE)


def _said_in(exchange: ModelExchange) -> Iterator[str]:
    """Its sentences, also within JSON, and the ids by which a later request returns its tools' results."""
    events, _ = events_of(exchange.call.response_body, "")
    within = [*map(parsed, texts_of(events)), *(decoded(call.arguments) for call in exchange.calls)]
    said = [*texts_of(within), *(call.id or "" for call in exchange.calls)]
    return (text for text in said if len(text) >= SHORTEST_SENTENCE)
