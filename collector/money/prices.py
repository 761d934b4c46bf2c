"""The price of tokens: that in regate.toml, else that in the list which genai-prices ships. Nothing is fetched."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from regate.collector.config import Price
from regate.warehouse.records import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_BEDROCK_ID = re.compile(r"arn:aws[\w-]*:bedrock:|([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|ai21|deepseek)\.")
_SNAPSHOT = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8})$")
# Behind a gateway these still cost what their makers ask. Open weights cost whatever their host does, or nothing.
_CLOSED = re.compile(r"(gpt-(?!oss)|chatgpt-|o\d|text-embedding-|claude-|gemini-|grok-)")


class Prices:
    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {name.lower(): price for name, price in overrides.items()}

    def of(self, usages: Iterable[Usage]) -> float | None:
        """US dollars, or None if any count or price is unknown.

        A long prompt may have a higher rate, so give calls apart where their input adds up to a long one.
        """
        costs = [self._cost(usage) for usage in usages]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def knows(self, usage: Usage) -> bool:
        return bool(self._override(usage) or _listed(usage.model, usage.provider))

    def _cost(self, usage: Usage) -> float | None:
        price = self._override(usage)
        if price and not (price.input or price.output or price.cache_read or price.cache_write):
            return 0.0
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = usage.cache_read_tokens + usage.cache_write_tokens
        fresh = max(usage.input_tokens - cached, 0)
        if price:
            return (
                fresh * price.input
                + usage.output_tokens * price.output
                + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
                + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
            ) / 1e6
        if not (listed := _listed(usage.model, usage.provider)):
            return None
        import genai_prices

        provider, model = listed
        tokens = genai_prices.Usage(
            input_tokens=fresh + cached,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        try:
            return float(model.calc_price(tokens, provider).total_price)
        except ValueError:  # counts that no provider would send, such as negative ones
            return None

    def _override(self, usage: Usage) -> Price | None:
        """The exact name, then the name without its date or path, then the longest pattern."""
        name = (usage.model or "").lower()
        bare = name.rpartition("/")[2]
        for spelling in (name, bare, _SNAPSHOT.sub("", name), _SNAPSHOT.sub("", bare)):
            if spelling in self._overrides:
                return self._overrides[spelling]
        patterns = [pattern for pattern in self._overrides if fnmatchcase(name, pattern) or fnmatchcase(bare, pattern)]
        return self._overrides[max(patterns, key=len)] if patterns else None


@cache
def _listed(model: str | None, host: str | None) -> "tuple[Provider, ModelInfo] | None":
    if not model:
        return None
    from genai_prices.data_snapshot import get_snapshot

    name = model.lower().removeprefix("models/")
    bare = name.rpartition("/")[2]
    ways: list[tuple[str, str | None, str | None]] = [(name, None, f"https://{host}/")] if host else []
    if _BEDROCK_ID.match(name):
        ways.append((bare, "aws", None))
    elif _CLOSED.match(bare):
        ways.append((bare, None, None))
    for spelling, provider, url in ways:
        with suppress(LookupError):
            return get_snapshot().find_provider_model(spelling, None, provider, url)
    return None
