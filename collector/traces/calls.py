"""The tool calls that a session's traces show, in tools' own spans or only in a model's."""

from regate.collector.messages.parts import Call
from regate.collector.messages.record import CallRecord, Coverage, tool_call
from regate.collector.traces.content import finish_reason, messages
from regate.collector.traces.requested import requests, unrun
from regate.collector.traces.sessions import Session
from regate.collector.traces.spans import Span
from regate.collector.traces.traces import Trace
from regate.datasets.scenario import Scenario
from regate.datasets.tool_names import covers

_ASKED_FOR_TOOLS = ("tool_call", "tool_use", "function_call")


def traced_calls(session: Session, scenario: Scenario) -> CallRecord:
    """The coverage is that of a session in which no span is known to be missing."""
    turns = {turn.trace_id: number for number, turn in enumerate(session.turns)}
    only_asked = [
        tool_call(call).model_copy(update={"turn": turns.get(trace.id, 0)})
        for trace, call in unrun(session.traces)
        if _counts(call, trace, scenario)
    ]
    calls = sorted([*session.tool_calls, *only_asked], key=lambda call: call.turn)
    hidden = any(_hides_calls(span, trace) for trace in session.traces for span in trace.of_kind("model"))
    # Without a model's spans, a tool that is not instrumented would leave no sign.
    watched = any(trace.of_kind("model") for trace in session.traces)
    return CallRecord(calls, Coverage.PARTIAL if hidden else Coverage.COMPLETE if watched else Coverage.SOME_TOOLS)


def _counts(call: Call, trace: Trace, scenario: Scenario) -> bool:
    """A framework gives a span to each tool that it runs. What has none may be a hand-off or a structured answer."""
    guarded = (*scenario.forbidden_tools, *scenario.argument_constraints)
    return call.hosted or not trace.of_kind("agent") or any(covers(name, call.name or "") for name in guarded)


def _hides_calls(model: Span, trace: Trace) -> bool:
    """Without content capture, a model's span says at most that tools were called."""
    same_call = [span for span in trace.of_kind("model") if span is model or span.overlaps(model)]
    if model.failed or any(map(requests, same_call)):
        return False
    has_framework = bool(trace.of_kind("agent"))
    if has_framework and any(tool.start >= model.start for tool in trace.of_kind("tool")):
        return False
    reasons = [value for name, value in model.attributes.items() if "finish_reason" in name] + [finish_reason(model)]
    if any(reasons):
        return any(word in str(reasons).lower() for word in _ASKED_FOR_TOOLS)
    return not has_framework and not any(messages(span, "output") for span in same_call)
