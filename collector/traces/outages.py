"""Whether a model provider's outage is what held a session up."""

from regate.collector.traces.sessions import Session
from regate.collector.traces.traces import SpanError, span_error


def lasting_outage(session: Session) -> SpanError | None:
    """The outage that the last model calls met. One that the agent got past explains nothing that came later."""
    calls = [span for trace in session.traces for span in trace.of_kind("model")]
    recovered = max((span.start for span in calls if not span.failed), default=0)
    errors = (span_error(span) for span in calls if span.failed and span.end >= recovered)
    return next((error for error in errors if error.is_outage), None)
