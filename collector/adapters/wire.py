"""What a trial's model calls show: its tool calls, whether those are all, its tokens and whose failure it was."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from regate.collector.adapters.interface import LiveTrial
from regate.collector.failures import Failure
from regate.collector.messages.blame import blamed
from regate.collector.messages.conversation import Asked, Conversation, is_answer_tool
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.record import Completeness, overlaid
from regate.collector.messages.responses import ModelExchange, read_exchanges
from regate.collector.messages.usage import total
from regate.datasets.scenario import Scenario
from regate.datasets.tool_names import covers
from regate.warehouse.records import ToolCall, Usage

_UNPLACED = (
    "A model call could not be read, or placed in a trial{}, so tool calls may be missing from the record. "
    "Make each one over HTTP, in the trial's own task or thread or in one that it starts."
)


def add_model_calls(attempt: LiveTrial, failure: Failure | None) -> Failure | None:
    """Add their tool calls and tokens to a trial that has ended, and say whose failure it is."""
    exchanges = read_exchanges(attempt.model_calls)
    if exchanges or attempt.unplaced_calls:
        _add_usage(attempt, exchanges)
        _add_tool_calls(attempt, [each for each in exchanges if not each.embeds])
    return blamed(exchanges, failure)


def usage_of(calls: Iterable[ModelCall]) -> tuple[Usage, ...]:
    """By model."""
    return _usage(read_exchanges(calls))


def _usage(exchanges: Iterable[ModelExchange]) -> tuple[Usage, ...]:
    by_model = defaultdict(list)
    for exchange in exchanges:
        if exchange.accepted:
            by_model[exchange.model, exchange.host].append(exchange.tokens)
    return tuple(
        Usage(
            model=model,
            provider=host,
            calls=len(tokens),
            input_tokens=total(each.input for each in tokens),
            output_tokens=total(each.output for each in tokens),
            cache_read_tokens=sum(each.cache_read for each in tokens),
            cache_write_tokens=sum(each.cache_write for each in tokens),
        )
        for (model, host), tokens in by_model.items()
    )


def _add_usage(attempt: LiveTrial, exchanges: Sequence[ModelExchange]) -> None:
    attempt.usage = (*_usage(exchanges), *([Usage()] if attempt.unplaced_calls else []))
    tokens = [exchange.tokens for exchange in exchanges if exchange.accepted]
    unplaced = [None] if attempt.unplaced_calls else []
    attempt.input_tokens = _count([*(each.input for each in tokens), *unplaced], attempt.input_tokens)
    attempt.output_tokens = _count([*(each.output for each in tokens), *unplaced], attempt.output_tokens)


def _count(counts: Sequence[int | None], reported: int | None) -> int | None:
    """Frameworks take an unknown count for 0, so the agent's own total stands only if it knows more."""
    if counts and None not in counts:
        return total(counts)
    return reported if reported and reported > sum(filter(None, counts)) else None


def _add_tool_calls(attempt: LiveTrial, exchanges: Sequence[ModelExchange]) -> None:
    scenario, conversation = attempt.scenario, Conversation(exchanges)
    asked = [each for each in conversation.asked if _reached_the_agent(each, exchanges, scenario)]
    calls = [
        call
        for index, call in overlaid(
            [each.recorded for each in asked], attempt.tool_calls or (), scenario.argument_constraints
        )
        if index is None or _is_named(call, scenario) or not asked[index].is_the_answer(_told(call), attempt.responses)
    ]
    is_vouched_for = attempt.tool_calls is not None and attempt.coverage is Completeness.COMPLETE
    gap = _unseen(attempt, exchanges) or (None if is_vouched_for else _gap(exchanges, conversation))
    heard = {exchange.call.turn for exchange in exchanges if exchange.accepted}
    heard_every_turn = heard.issuperset(range(len(attempt.responses) or 1))
    if gap:
        attempt.coverage, attempt.trace_problem = Completeness.PARTIAL, attempt.trace_problem or gap
    elif is_vouched_for or (heard_every_turn and _calls_tools_by_api(exchanges, asked)):
        attempt.coverage = Completeness.COMPLETE
    elif calls:
        attempt.coverage = min(attempt.coverage, Completeness.SOME_TOOLS)
    elif heard_every_turn and attempt.coverage >= Completeness.SOME_TOOLS:
        attempt.coverage = Completeness.TEXT_ONLY
    elif attempt.tool_calls is None:
        return
    attempt.only_asked = frozenset(call.name for call in calls) - {call.name for call in attempt.tool_calls or ()}
    attempt.tool_calls = calls


def _unseen(attempt: LiveTrial, exchanges: Sequence[ModelExchange]) -> str | None:
    """A model call of which nothing is known. It may be a sub-agent's, which the reply would not show either."""
    for exchange in exchanges:
        if not exchange.readable:
            return f"A response from {exchange.host} could not be read, so tool calls may be missing from the record."
    why = f" ({attempt.unplaced_reason})" if attempt.unplaced_reason else ""
    return _UNPLACED.format(why) if attempt.unplaced_calls else None


def _gap(exchanges: Sequence[ModelExchange], conversation: Conversation) -> str | None:
    """What the agent's own complete account makes up for."""
    for exchange in exchanges:
        is_open = exchange.call.ended is None or (exchange.accepted and not exchange.finished)
        if is_open and not _was_retried(exchange, exchanges):
            return f"A response from {exchange.host} broke off, so tool calls may be missing from the record."
    if conversation.has_stray_result:
        return "The model was sent the result of a tool call that is missing from the record."
    return None


def _calls_tools_by_api(exchanges: Sequence[ModelExchange], asked: Sequence[Asked]) -> bool:
    """An agent that offers its model no tool may read calls out of its text, or choose them in code."""
    offered = (tool for exchange in exchanges for tool in exchange.request.tools.items())
    names = {name for name, description in offered if is_answer_tool(name, description)}
    seen = [*(name for exchange in exchanges for name in exchange.request.tools), *(each.call.name for each in asked)]
    return any(name not in names for name in seen)


def _reached_the_agent(asked: Asked, exchanges: Sequence[ModelExchange], scenario: Scenario) -> bool:
    """A response that broke off and was asked for again was thrown away. A forbidden call counts even there."""
    exchange = asked.exchange
    forbidding = (part for _, part in scenario.parts_expecting("forbidden_tools"))
    is_kept = asked.answered or exchange.finished or any(part.forbids(asked.call.name or "") for part in forbidding)
    return is_kept or not _was_retried(exchange, exchanges)


def _was_retried(exchange: ModelExchange, exchanges: Sequence[ModelExchange]) -> bool:
    return any(each.finished and each.follows(exchange) and each.asks_the_same(exchange) for each in exchanges)


def _told(call: ToolCall) -> object:
    return call.error if call.result is None else call.result


def _is_named(call: ToolCall, scenario: Scenario) -> bool:
    """A tool that the scenario checks by name is a tool, whatever it looks like."""
    names = (*scenario.ever_forbidden, *scenario.argument_constraints, *scenario.expected_tools)
    return any(covers(name, call.name) for name in names if name != "*")
