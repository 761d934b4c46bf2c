"""Whose failure a trial's was, by what the model providers answered."""

from collections.abc import Sequence

from regate.collector.failures import AgentFailedError, Failure, InfrastructureError, ProviderError, UnscoredError
from regate.collector.messages.responses import ModelExchange
from regate.datasets.support.errors import RegateError


def blamed(exchanges: Sequence[ModelExchange], failure: Failure | None) -> Failure | None:
    """The trial's `failure`, corrected. A refused key stops the run."""
    if not exchanges or (failure is not None and failure.basis == "declared"):
        return failure
    lasting = [(each, each.error) for each in exchanges if each.error and not _got_past(each, exchanges)]
    for exchange, error in lasting:
        if error.refuses_credentials:  # its message may quote a part of the key
            raise RegateError(
                f"The agent lacks credentials or a permission: {_told(exchange, error._replace(message=''))}"
            )
    if failure is None:  # it swallowed the error, so its answer says nothing of its quality
        losses = (error.kind(_told(exchange, error)) for exchange, error in lasting)
        return next((loss for loss in losses if isinstance(loss, UnscoredError)), None)
    if failure.basis == "bug":
        return failure
    # What it went on from does not explain how it ended.
    for exchange, error in reversed(lasting):
        if not any(_was_answered(each) and each.follows(exchange) for each in exchanges) and (
            exchange.call.turn == exchanges[-1].call.turn
        ):
            return failure if type(failure) is error.kind else error.kind(f"{failure} ({_told(exchange, error)})")
    only_sounds_like_one = isinstance(failure, InfrastructureError) and failure.basis == "text"
    if only_sounds_like_one and not any(error.kind is InfrastructureError for _, error in lasting):
        return AgentFailedError(str(failure))
    return failure


def _got_past(failed: ModelExchange, exchanges: Sequence[ModelExchange]) -> bool:
    return any(_was_answered(each) and each.follows(failed) and each.asks_the_same(failed) for each in exchanges)


def _was_answered(exchange: ModelExchange) -> bool:
    """A provider that rejects the request itself is up."""
    error = exchange.error
    return exchange.accepted if error is None else error.kind is AgentFailedError and not error.refuses_credentials


def _told(exchange: ModelExchange, error: ProviderError) -> str:
    what = {None: "failed to answer", 200: "reported an error"}.get(error.status, f"answered HTTP {error.status}")
    code = f" {error.codes[0]}" if error.codes else ""
    model = f" for {exchange.model}" if exchange.model else ""
    return f"{exchange.host} {what}{code}{model}: {error.message}".removesuffix(": ")
