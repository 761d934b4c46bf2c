"""Tokens as each provider reports and bills them, brought to one meaning."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from regate.collector.messages.values import first_at, value_at

_PLACES = ("usage", "usageMetadata", "message.usage", "response.usage", "metadata.usage", "x_groq.usage")
_BEDROCK_HEADERS = {
    "inputTokenCount": "x-amzn-bedrock-input-token-count",
    "outputTokenCount": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokenCount": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokenCount": "x-amzn-bedrock-cache-write-input-token-count",
}
_CACHE_READS = ("cache_read_input_tokens", "cacheReadInputTokens", "cacheReadInputTokenCount")
_CACHE_WRITES = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cacheWriteInputTokenCount")


class Tokens(NamedTuple):
    input: int | None = None  # with those read from and written to a cache
    output: int | None = None  # with reasoning
    cache_read: int = 0
    cache_write: int = 0


def tokens_of(events: Sequence[Any], headers: Mapping[str, str]) -> Tokens:
    """Of one response. A stream's counts are running totals, so the last of each stands."""
    usage: dict[str, Any] = {
        name: int(headers[header]) for name, header in _BEDROCK_HEADERS.items() if headers.get(header, "").isdecimal()
    }
    for event in events:
        for counts in (first_at(event, *_PLACES), value_at(event, "amazon-bedrock-invocationMetrics")):
            if isinstance(counts, dict):
                usage |= {name: count for name, count in counts.items() if count is not None}
    if events and value_at(events[-1], "eval_count") is not None:  # Ollama's own API
        return Tokens(_count(events[-1], "prompt_eval_count"), _count(events[-1], "eval_count"))
    if "promptTokenCount" in usage:
        tokens = _of_gemini(usage)
    elif "prompt_tokens" in usage or "input_tokens_details" in usage:
        tokens = _of_openai(usage)
    else:
        tokens = _of_anthropic_or_bedrock(usage)
    return Tokens() if tokens.input == 0 else tokens  # no request is empty: a server that does not count says 0


def total(counts: Iterable[int | None]) -> int | None:
    """None if any is unknown."""
    counts = list(counts)
    return None if None in counts else sum(filter(None, counts))


def _of_openai(usage: Mapping[str, Any]) -> Tokens:
    """The input includes what is cached. Some compatible servers bill reasoning that only their total shows."""
    given, written = _count(usage, "prompt_tokens", "input_tokens"), _count(usage, "completion_tokens", "output_tokens")
    if given is not None and (both := _count(usage, "total_tokens")) is not None:
        written = max(written or 0, both - given)
    details = first_at(usage, "prompt_tokens_details", "input_tokens_details")
    read = _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens", *_CACHE_READS)
    return Tokens(
        given, written, read or 0, _count(details, "cache_write_tokens") or _count(usage, *_CACHE_WRITES) or 0
    )


def _of_anthropic_or_bedrock(usage: Mapping[str, Any]) -> Tokens:
    """The input leaves out what is cached."""
    read, written = _count(usage, *_CACHE_READS) or 0, _count(usage, *_CACHE_WRITES) or 0
    given = total([_count(usage, "input_tokens", "inputTokens", "inputTokenCount"), read, written])
    return Tokens(given, _count(usage, "output_tokens", "outputTokens", "outputTokenCount"), read, written)


def _of_gemini(usage: Mapping[str, Any]) -> Tokens:
    """Thoughts are billed as output, and hosted tools' prompts as input. A count of 0 is left out."""
    given = total([_count(usage, "promptTokenCount"), _count(usage, "toolUsePromptTokenCount") or 0])
    written = sum(_count(usage, name) or 0 for name in ("candidatesTokenCount", "thoughtsTokenCount"))
    return Tokens(given, written, _count(usage, "cachedContentTokenCount") or 0)


def _count(usage: Any, *names: str) -> int | None:
    count = first_at(usage, *names)
    return count if type(count) is int and 0 <= count < 2**48 else None
