"""Whose failure a session's was. AgentCore hides the container's error, so its telemetry has to tell."""

from typing import Any

from regate.collector.agentcore.invocation import ContainerError
from regate.collector.agentcore.telemetry import Telemetry
from regate.collector.failures import (
    OUTAGE_STATUSES,
    AgentFailedError,
    Failure,
    InfrastructureError,
    UnscoredError,
    is_bug_text,
    lacks_credentials_text,
    reported_failure,
)
from regate.collector.traces.completeness import Certainty
from regate.collector.traces.sessions import Session, lasting_outage
from regate.collector.traces.spans import Span
from regate.collector.traces.traces import span_error
from regate.datasets.support.errors import RegateError

PROMPT_ENOUGH = 0.8  # of the timeout: a container that answered sooner did not cause it


class AgentTimeoutError(AgentFailedError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The agent did not answer within {seconds:g} s.")
        self.seconds = seconds


def explanation(telemetry: Telemetry, turns: int, failure: AgentFailedError) -> Certainty | None:
    """How surely all has arrived that could explain why the last of so many turns failed."""
    session = telemetry.session
    answered = len(_requests(session)) >= turns
    if session.missing(turns) is None:
        if answered and not _causes(telemetry):  # the container's log may yet name an outage
            return Certainty.DOUBTFUL
        explained = bool(_causes(telemetry))
    else:  # a crash before the agent started leaves only the request's own span
        working = sum(bool(trace.roots) for trace in session.traces)
        explained = answered and working < turns and (bool(telemetry.logged_errors) or not _is_opaque(failure))
    if explained:
        return Certainty.LIKELY
    return Certainty.DOUBTFUL if isinstance(failure, AgentTimeoutError) else None  # spans that hang are never sent


def blame(telemetry: Telemetry, turns: int, failure: AgentFailedError) -> Failure:
    """The failure in its true words and of its true kind."""
    if isinstance(failure, AgentTimeoutError):
        return _blame_timeout(telemetry, turns, failure)
    causes = _causes(telemetry)
    if causes and not is_bug_text(str(causes[0])) and (lost := _service_failure(causes)):
        return lost
    if not _is_opaque(failure):
        return failure
    if causes:
        return AgentFailedError(str(causes[0]))
    if telemetry.session.missing(turns) is None:
        return failure
    return UnscoredError(f"No telemetry arrived to tell a crash from an outage, after this 424: {failure}")


def refuse_missing_credentials(telemetry: Telemetry, failure: AgentFailedError | None) -> None:
    """An agent that cannot reach its model fails alike on main and on every change, so its trials say nothing."""
    session = telemetry.session
    told = [str(failure), *map(str, _causes(telemetry)[:1])] if failure else []
    for trace in session.traces:  # it may have caught the error, and apologised
        calls = [span for span in trace.of_kind("model") if not span.parent or span.parent.kind != "model"]
        told += [str(span_error(span)) for span in calls[-1:] if span.failed]
    if text := next(filter(lacks_credentials_text, told), None):
        needs_user = "workload access token" in text.lower()
        advice = " Under SigV4, AgentCore Identity needs `user_id` under [agentcore]." if needs_user else ""
        raise RegateError(f"The agent lacks credentials or a permission: {text.rstrip('.')}.{advice}")


def hidden_outage(session: Session) -> UnscoredError | None:
    """An agent may catch its provider's error and reply with an apology, which says nothing of its quality."""
    # An agent that serves another as a tool counts too. A model call that was retried and then worked does not.
    gave_up = [span for trace in session.traces for span in trace.of_kind("agent") if span.failed]
    errors = [*(turn.failure for turn in session.turns if turn.failure), *map(span_error, gave_up)]
    return _service_failure([error.failure for error in errors])


def _service_failure(failures: list[Failure]) -> UnscoredError | None:
    for kind in (InfrastructureError, UnscoredError):
        if found := next((each for each in failures if isinstance(each, kind)), None):
            return kind(f"A service that the agent needs failed: {found}")
    return None


def _is_opaque(failure: AgentFailedError) -> bool:
    """Whether an outage could be behind it. A container that answers 400 or 403 means to."""
    return isinstance(failure, ContainerError) and (failure.status is None or failure.status in OUTAGE_STATUSES)


def _blame_timeout(telemetry: Telemetry, turns: int, failure: AgentTimeoutError) -> Failure:
    session = telemetry.session
    if outage := lasting_outage(session):
        return InfrastructureError(f"The agent timed out while its model provider was failing: {outage}")
    requests = _requests(session)
    spent = sum(span.end - span.start for span in requests) / 1e9
    if len(requests) >= turns and spent < failure.seconds * PROMPT_ENOUGH:
        return InfrastructureError(f"The agent answered in {spent:.1f} s, but its reply did not arrive in time.")
    if len(session.traces) < turns:
        return UnscoredError(f"{failure} No telemetry arrived to show that it had begun.")
    return failure


def _causes(telemetry: Telemetry) -> list[Failure]:
    """What ended the session, most telling first."""
    session = telemetry.session
    logged = list(map(_logged_failure, telemetry.logged_errors))
    # Errors that the agent recovered from count only while nothing better has arrived.
    lasting = lasting_outage(session)
    others = [error for error in session.errors if error.kind != "tool" and (lasting or not error.is_outage)]
    fatal = [session.failure] if session.failure else [] if logged else others
    return logged + [error.failure for error in fatal if error.type or error.message or error.is_outage]


def _logged_failure(row: dict[str, Any]) -> Failure:
    text = f"{row['errorType']}: {row.get('errorMessage')}"
    stack = "\n".join(line for line in row.get("stackTrace", ()) if isinstance(line, str))
    told = reported_failure(stack)
    return type(told)(text) if isinstance(told, UnscoredError) else reported_failure(text)


def _requests(session: Session) -> list[Span]:
    """The container's own span for each turn that it has finished."""
    spans = (span for trace in session.traces for span in trace.spans)
    return [span for span in spans if span.is_request and span.parent is None]
