"""One tool call can leave three spans: the framework's, the MCP client's and the MCP server's. Only one is the call."""

from collections.abc import Callable, Iterator

from regate.collector.traces.spans import Span


def mark_echoes(spans: list[Span]) -> None:
    """Keep the outermost record of each call in a session's linked spans."""
    tools = [span for span in spans if span.kind == "tool"]
    own = [span for span in tools if not span.mcp_tool]
    for span in [span for span in tools if _is_echo(span, own)]:
        span.kind, span.is_echo = "other", True


def _is_echo(span: Span, frameworks_calls: list[Span]) -> bool:
    if not span.mcp_tool:  # two instrumentations of one framework
        above = span.parent
        return bool(above and above.kind == "tool" and above.tool_name == span.tool_name and above.scope != span.scope)
    if next((above.kind for above in span.ancestors() if above.kind != "other"), None) == "tool":
        return True
    if span.serves_mcp and span.parent is None:  # behind a gateway, or in a trace of its own
        return True
    # A client that outlives the request has its own context, so only the time ties its span to the framework's.
    return any(
        call.start <= span.start <= call.end and str(call.tool_name).endswith(span.mcp_tool)
        for call in frameworks_calls
    )


def inner_calls(spans: list[Span], is_guarded: Callable[[str], bool]) -> Iterator[Span]:
    """Guarded MCP calls that no call of the agent's shows, as when a tool of another name makes them."""
    shown = [span for span in spans if span.kind == "tool" and is_guarded(span.tool_name or "")]
    for span in spans:
        if span.is_echo and span.mcp_tool and is_guarded(span.mcp_tool):
            alike = [call for call in shown if str(call.tool_name).endswith(span.mcp_tool)]
            if not any(call in span.ancestors() or call.overlaps(span) for call in alike):
                shown.append(span)
                yield span
