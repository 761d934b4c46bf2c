"""Nothing marks a trace complete, so this looks for what its own spans show to be missing."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from regate.collector.messages.parts import Call, Result, parts_of
from regate.collector.traces.content import (
    finish_reason,
    has_content,
    messages,
    reply,
    said,
    tool_arguments,
    tool_result,
)
from regate.collector.traces.requested import without_spans
from regate.collector.traces.spans import CYCLE, STRANDS_SCOPE, Document, Span
from regate.collector.traces.traces import INPUT_TOKENS, Trace, token_count

HIDING_PLACE = 10**9  # nanoseconds without a span: room for a model to ask for a tool and read its result


def gaps(traces: list[Trace], turns: int | None, split: bool) -> Iterator[str]:
    """Why the session's traces are not whole, in words that quote nothing of the agent's."""
    arrived = sum(bool(trace.agents) for trace in traces)
    if not any(trace.spans for trace in traces):
        yield "only event records arrived, and no span" if any(t.stray_records for t in traces) else "no span arrived"
    if arrived < (turns or 1):
        yield f"the agent's span arrived for {arrived} of {turns} turns" if arrived else "no agent span arrived"
    call_ids = {str(span.attribute("gen_ai.tool.call.id")) for trace in traces for span in trace.of_kind("tool")}
    cycle_ids = {span.attribute(CYCLE) for trace in traces for span in trace.spans}
    for trace in traces:
        if trace.agents:
            yield from (f"trace {trace.id} {gap}" for gap in _turn_gaps(trace, call_ids, cycle_ids, split))
        elif trace.roots or trace.stray_records:
            yield f"trace {trace.id} lacks its agent span"
    if without_spans(traces, [call for trace in traces for call in _answered_model_calls(trace)]):
        yield "the span of a tool that the model called did not arrive"


def _turn_gaps(trace: Trace, call_ids: set[str], cycle_ids: set[object], split: bool) -> Iterator[str]:
    if trace.stray_records:
        yield "has event records without their spans"
    if _has_orphans(trace):
        yield "has spans without their parents"
    if split and not _has_records(trace):
        yield "has spans without their event records"
    if trace.agents[0].scope == STRANDS_SCOPE:
        yield from (f"lacks {gap}" for gap in _strands_gaps(trace, call_ids, cycle_ids))


def ends_in_an_answer(trace: Trace) -> bool:
    """Whether a Strands agent finished, and the model call in which it did is there."""
    calls = _strands_model_calls(trace)
    return bool(calls) and finish_reason(trace.agents[-1]) == "end_turn" and not _requested(calls[-1])


def _answered_model_calls(trace: Trace) -> list[Span]:
    """Those that another followed. What the last asks for may never run: it can be the answer, or await approval."""
    has_other_framework = any(agent.scope != STRANDS_SCOPE for agent in trace.of_kind("agent"))
    calls = trace.of_kind("model") if has_other_framework else []
    return [call for call in calls if call.end <= calls[-1].start and not call.failed]


def _has_orphans(trace: Trace) -> bool:
    """The top span's parent is never exported. Nor, at times, is the span by which one service calls an agent."""
    if len({root.parent_id for root in trace.roots}) == 1:
        return False
    above_agents = {above for agent in trace.agents for above in (agent, *agent.ancestors())}
    return trace.agents[0].scope == STRANDS_SCOPE or not above_agents.issuperset(trace.roots)


def _has_records(trace: Trace) -> bool:
    tools = (span for span in trace.of_kind("tool") if not span.mcp_tool)  # MCP's own spans may have no content
    if any(not span.records and tool_arguments(span) is None and tool_result(span)[0] is None for span in tools):
        return False
    agent = trace.agents[-1]
    if agent.scope == STRANDS_SCOPE:
        return all(has_content(span) or span.failed for span in (agent, *_strands_model_calls(trace)))
    if agent.failed or has_content(agent):
        return True
    spoke = (said(span, "output") for span in trace.spans if span.kind in ("agent", "model"))
    return "traceloop.span.kind" not in agent.attributes and any(spoke)


def _strands_model_calls(trace: Trace) -> list[Span]:
    return [span for span in trace.of_kind("model") if span.scope == STRANDS_SCOPE]


def _strands_gaps(trace: Trace, call_ids: set[str], cycle_ids: set[object]) -> Iterator[str]:
    """Strands gives every tool call a span, so the model's messages tell which spans there must be."""
    agent, calls = trace.agents[-1], _strands_model_calls(trace)
    ended_normally = not agent.failed and finish_reason(agent) == "end_turn"
    expected = {call_id for call in calls for call_id in _answered(call)}
    if ended_normally or agent.failed:  # an interrupted agent may never run the tools that it was about to
        expected.update(call_id for call in calls[: None if ended_normally else -1] for call_id in _requested(call))
    if expected - call_ids:
        yield "the span of a tool that the model called"
    cycles = {span for span in trace.spans if CYCLE in span.attributes}
    broken_off = not calls or _requested(calls[-1]) or cycles - {call.parent for call in calls}
    # In split mode a call's record does not tell this turn's earlier calls from other turns', so the cycles must.
    lacks_a_cycle = {cycle.attribute("event_loop.parent_cycle_id") for cycle in cycles} - {None} - cycle_ids
    if ((ended_normally and broken_off) or lacks_a_cycle) and not _accounts_for_tokens(agent, calls):
        yield "the span of a model call"


def _accounts_for_tokens(agent: Span, calls: list[Span]) -> bool:
    total = token_count([agent], INPUT_TOKENS)
    return bool(total) and token_count(calls, INPUT_TOKENS) == total


def _requested(call: Span) -> list[str]:
    blocks = [block for message in reply(call) for block in message.blocks]
    return _call_ids(blocks, Call)


def _answered(call: Span) -> Iterator[str]:
    """The tool calls that the model was shown since the user last spoke."""
    for message in reversed(messages(call, "input")):
        results = _call_ids(message.blocks, Result)
        if message.role == "user" and not results:
            return
        yield from (*results, *_call_ids(message.blocks, Call))


def _call_ids(blocks: list[Document], kind: type[Call | Result]) -> list[str]:
    return [part.id for block in blocks for part in parts_of(block) if isinstance(part, kind) and part.id]


class Certainty(IntEnum):
    DOUBTFUL = 0  # something hints at a span that is not there
    LIKELY = 1
    PROVEN = 2  # its own spans account for every call and all the time


def certainty(traces: list[Trace]) -> Certainty:
    turns = [trace for trace in traces if trace.agents]
    others = [span for trace in turns if trace.agents[0].scope != STRANDS_SCOPE for span in trace.spans]
    return Certainty.DOUBTFUL if not turns or without_spans(traces, others) else min(map(_of, turns))


def _of(trace: Trace) -> Certainty:
    parents = {span.parent for span in trace.spans}
    leaves = {span for span in trace.spans if span not in parents and span.name != "mcp.session"}  # open, not at work
    working = [span for span in trace.spans if span.kind in ("model", "tool") or span in leaves]
    if trace.agents[0].scope == STRANDS_SCOPE:
        return Certainty.PROVEN if _proves_itself(trace, working) else Certainty.LIKELY
    idle = any(_has_room(agent, working) for agent in trace.agents)
    return Certainty.DOUBTFUL if idle or not trace.of_kind("model") else Certainty.LIKELY


def _proves_itself(trace: Trace, working: list[Span]) -> bool:
    """Its messages vouch for a Strands agent's own calls, but not for another agent beside it or within a tool."""
    request, *others = trace.roots
    return (
        not others
        and request.is_request
        and ends_in_an_answer(trace)
        and not _has_room(request, [*trace.agents, *working])
        and not any(_has_room(tool, (s for s in trace.spans if s.parent is tool)) for tool in trace.of_kind("tool"))
    )


def _has_room(outer: Span, covering: Iterable[Span]) -> bool:
    """Whether the covering spans leave a long stretch of the outer one unaccounted for."""
    reached = outer.start
    for start, end in sorted((span.start, span.end) for span in covering if span is not outer):
        if min(start, outer.end) - reached > HIDING_PLACE:
            return True
        reached = max(reached, end)
    return outer.end - reached > HIDING_PLACE
