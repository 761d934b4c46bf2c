"""Which requests go to a model. Paths and bodies decide, so that compatible servers and gateways count."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from enum import Enum
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit


class RequestKind(Enum):
    OTHER = "other"
    MODEL = "model"
    UNREADABLE = "unreadable"


_MODEL = re.compile(
    r"/chat/completions$|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)$"
    r"|:(generate|streamGenerate)Content$|/publishers/.+:(raw|streamRaw)Predict$"
)
# Paths that a help desk or a survey tool has too. The body decides.
_MODEL_IF_NAMED = re.compile(r"/(responses|messages)$")
_UNREADABLE = re.compile(
    r"/(v1|deployments/[^/]+|engines/[^/]+)/completions$|/v1/complete$|/threads/(thread_[^/]+/)?runs"
    r"|/messages/batches$|:batchGenerateContent$|/agentAliases/.+/sessions/|/model/.+/invoke-with-bidirectional-stream$"
)
_FETCHED_LATER = re.compile(r"/responses/resp_[^/]+$")
_PROVIDER = re.compile(
    r"(^|\.)(api\.(openai|anthropic|groq|cohere|deepseek)\.com|api\.(mistral|x|cohere|fireworks|together)\.ai"
    r"|api\.together\.xyz|openrouter\.ai|(openai|services\.ai)\.azure\.com"
    r"|(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com"
    r"|bedrock-(agent-)?runtime(-fips)?\.[\w.-]+\.amazonaws\.com)$"
)
# What a provider serves that can neither hold a conversation nor call a tool.
_NO_CONVERSATION = re.compile(
    r"(embed|rerank)[\w.-]*(:\w+)?$|(count[-_]?tokens|/input_tokens|:computeTokens|/(de)?tokenize|/moderations)$"
    r"|/(traces/ingest|retrieve|cancel|oauth/token|images/(generations|edits|variations))$|:retrieveContexts$"
    r"|/(v1\w*|openai|locations/[^/]+)/(files|uploads|vector_stores|cachedContents|conversations)(/|$)"
    r"|/audio/(speech|transcriptions|translations)$|^/guardrail/",
    re.IGNORECASE,
)
_NO_CHAT_MODEL = re.compile(r"/model/[^/]*(embed|rerank|canvas|titan-image|stability)[^/]*/invoke$|/count-tokens:")
_SOCKET = re.compile(r"/realtime|/responses$|BidiGenerate")
_KEPT_PARAMETERS = frozenset({"alt", "api-version", "beta", "stream"})
_KEPT_HEADERS = frozenset(
    {"content-type", "anthropic-version", "anthropic-beta", "openai-beta", "retry-after", "x-amzn-errortype"}
    | {f"x-amzn-bedrock-{name}" for name in ("guardrailidentifier", "guardrailversion", "content-type")}
    | {f"x-amzn-bedrock-{name}-token-count" for name in ("input", "output", "cache-read-input", "cache-write-input")}
)


def kind_of(method: str, url: str, body: bytes) -> RequestKind:
    parts = urlsplit(url)
    path = unquote(parts.path).rstrip("/")
    if method.upper() != "POST":
        return RequestKind.UNREADABLE if method.upper() == "GET" and _FETCHED_LATER.search(path) else RequestKind.OTHER
    if _MODEL.search(path):
        return RequestKind.OTHER if _NO_CHAT_MODEL.search(path) else RequestKind.MODEL
    if _UNREADABLE.search(path):
        return RequestKind.UNREADABLE
    at_provider = bool(_PROVIDER.search(parts.hostname or ""))
    if _MODEL_IF_NAMED.search(path) and (at_provider or _fields(body).keys() & {"model", "input"}):
        return RequestKind.MODEL
    if _NO_CONVERSATION.search(path):
        return RequestKind.OTHER
    return _kind_by_body(_fields(body)) or (RequestKind.UNREADABLE if at_provider else RequestKind.OTHER)


def _kind_by_body(fields: dict[str, Any]) -> RequestKind | None:
    settings = fields.keys() & {"model", "tools", "max_tokens", "temperature", "anthropic_version", "inferenceConfig"}
    if (settings and _has_items_with(fields.get("messages"), "role")) or _has_items_with(
        fields.get("contents"), "parts"
    ):
        return RequestKind.MODEL
    if "model" in fields and ("prompt" in fields or _has_items_with(fields.get("input"), "role")):
        return RequestKind.UNREADABLE
    if {"model", "tools"} <= fields.keys() or {"model", "input", "instructions"} <= fields.keys():
        return RequestKind.UNREADABLE
    return None


def _fields(body: bytes) -> dict[str, Any]:
    if not any(word in body for word in (b'"model"', b'"messages"', b'"contents"', b'"input"')):
        return {}
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _has_items_with(items: Any, key: str) -> bool:
    return isinstance(items, list) and any(isinstance(item, dict) and key in item for item in items)


def is_model_socket(url: str) -> bool:
    parts = urlsplit(url)
    return bool(_SOCKET.search(parts.path) or _PROVIDER.search(parts.hostname or ""))


def names_model_api(text: str) -> bool:
    """Whether a command line or a script spells out a model's address."""
    urls = re.findall(r"https?://[\w.:-]+(?:/[^\s'\"]*)?", text)
    return "/chat/completions" in text or any(kind_of("POST", url, b"") is not RequestKind.OTHER for url in urls)


def public_url(url: str) -> str:
    """Without user, password, and every parameter that is not known to be harmless."""
    parts = urlsplit(url)
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] in _KEPT_PARAMETERS])
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()


def public_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in headers if name.lower() in _KEPT_HEADERS}
