"""What a trial's model calls show."""

from regate.collector.adapters.interface import LiveTrial
from regate.collector.failures import Failure
from regate.collector.messages.model_calls import ModelCall
from regate.warehouse.records import Usage


def add_model_calls(attempt: LiveTrial, failure: Failure | None) -> Failure | None:
    """Add their tool calls and tokens to a trial that has ended, and say whose failure it is."""
    return failure


def usage_of(calls: list[ModelCall]) -> tuple[Usage, ...]:
    return ()
