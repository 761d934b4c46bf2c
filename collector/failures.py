"""Whose failure it was: the agent's, which counts against it; an outside service's, which is forgotten; or unknown.

The worker imports this too, so it needs only the standard library of Python 3.10.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

# How the kind of a failure was told: users' code raised it by name, its type is a bug's, or only its words suggest it.
Basis = Literal["declared", "bug", "text"] | None


class AgentFailedError(Exception):
    """The agent's own code crashed or timed out. The trial fails."""

    basis: Basis = None


class TimedOutError(AgentFailedError):
    """The agent ran out of time."""


class UnscoredError(Exception):
    """There is no score, and the change may be why. Running again does not make up for it."""

    basis: Basis = None


class InfrastructureError(UnscoredError):
    """An outage of an outside service. Raise it from an agent or an evaluator to leave a trial unscored."""


Failure = AgentFailedError | UnscoredError

THROTTLING_STATUSES = frozenset({402, 429, 529})
OUTAGE_STATUSES = THROTTLING_STATUSES | {408, 500, 502, 503, 504}

# By name, so that no library has to be installed. Only the clients of AWS and of model providers use these.
_OUTAGE_NAMES = frozenset(
    """
    InfrastructureError ThrottlingException ThrottledException TooManyRequestsException ServiceQuotaExceededException
    ProvisionedThroughputExceededException RequestLimitExceeded SlowDown ServiceUnavailableException
    InternalServerException ModelNotReadyException ModelTimeoutException ModelStreamErrorException
    ModelThrottledException EndpointConnectionError RateLimitError APIConnectionError APITimeoutError OverloadedError
    """.lower().split()
)
# These may as well come from the agent's own database, cache or service.
_UNAVAILABLE_NAMES = frozenset(
    """
    Throttling ServiceUnavailable ServiceUnavailableError InternalServerError ResourceExhausted DeadlineExceeded
    ConnectTimeoutError ReadTimeoutError ConnectionClosedError ConnectError ConnectTimeout ReadTimeout ReadError
    RemoteProtocolError ConnectionError ConnectionRefusedError ConnectionResetError gaierror
    """.lower().split()
)
_CREDENTIAL_NAMES = frozenset(
    """
    NoCredentialsError PartialCredentialsError NoRegionError TokenRetrievalError UnauthorizedSSOTokenError
    ExpiredTokenException ExpiredToken UnrecognizedClientException InvalidClientTokenId AccessDeniedException
    """.lower().split()
)
_BUGS = (ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError)
_PROVIDER_LIBRARIES = ("openai", "anthropic", "litellm")
_OUTSIDE_LIBRARIES = re.compile(
    r"(?:openai|anthropic|litellm|botocore|groq|mistralai|cohere|together|ollama|huggingface_hub|pydantic_ai"
    r"|google\.(?:genai|api_core)|azure\.(?:ai|core))(?:\.|$)"
)
_PROVIDER_ADDRESSES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT")
_PROVIDER = re.compile(
    r"openai|anthropic|bedrock|botocore|litellm|gemini|vertex ?ai|mistral|cohere\b|groq|openrouter|model provider"
    r"|\bLLM\b|(?:generativelanguage|aiplatform)\.googleapis|google\.(?:genai|api_core)|model_name"
    r"|/(?:chat/completions|v1/(?:messages|responses|completions|embeddings))\b",
    re.IGNORECASE,
)
_OUTAGE_TEXT = re.compile(
    rf"\b(?:{'|'.join(sorted(_OUTAGE_NAMES))})\b|rate_limit_(?:error|exceeded)|insufficient_quota|overloaded_error"
    r"|exceeded your current quota|\b(?:API error|error code): (?:40[28]|429|50[0234]|529)\b"
    r"|(?:could not connect to the|(?:read|connect) timeout on) endpoint url"
    r"|an error occurred \((?:throttling|internal(?:server|failure)|serviceunavailable|50[0234])",
    re.IGNORECASE,
)
_STATUS = r"(?:HTTP(?: error)?|status(?:.code)?|error)[:=]? ?"
_THROTTLED_TEXT = re.compile(
    r"too many (?:requests|tokens)|rate.?limit(?:ed|.exceeded|.reached|.hit|.error)|\brate exceeded"
    rf"|\bthrottl(?:ed|ing)\b|(?<!disk )quota exceeded|resource_?exhausted|(?:{_STATUS}|^)[45]29\b"
    r"|(?:^|: )rate.?limit\b",
    re.IGNORECASE,
)
_UNAVAILABLE_TEXT = re.compile(
    rf"\b(?:{'|'.join(sorted(_UNAVAILABLE_NAMES))})\b|{_STATUS}(?:408|50[234])\b|status_code: 500\b|\boverloaded\b"
    r"|service unavailable|bad gateway|gateway time.?out|connection (?:refused|reset|error)|ECONN(?:REFUSED|RESET)",
    re.IGNORECASE,
)
_BACKEND = re.compile(r"\b(?:redis|postgres\w*|psycopg\w*|mysql|mongo\w*|database|cache|backend)\b", re.I)
_ASSERTION = re.compile(
    r"\bassert(?:ion\w*)?\b|(?:^|: )expected\b|\b(?:to|not|should) (?:contain|equal|match|include|mention)\b",
    re.IGNORECASE,
)
_BUG = re.compile(
    r"\b(?:Arithmetic|ZeroDivision|Attribute|Import|Lookup|Key|Index|Name|UnboundLocal|Type|Value|JSONDecode|Syntax"
    r"|Reference|Validation)Error\b|OutputParserException|not valid JSON"
    r"|(?i:\b(?:answer(?:ed)?|said|replied|(?:output|reply|response) was|(?:unexpected|bad|wrong) (?:output|reply))\b)"
    r"|(?i:\bmissing (?:concept|term|keyword|phrase))"
)
# Quoted text is data, unless it is an error's own field or argument, or an address.
_QUOTED = re.compile(
    r"""(?P<own>(?:error\w*|exception|message|detail|type|code|status|host)["']?\s*[:=(]\s*(?<!Error: )"""
    r"""|error (?='\d{3} ))?"""
    r"""(?<!\w)(?P<mark>["'])(?!https?://)(?:(?!(?P=mark)).){0,2000}(?P=mark)(?!\s*:)""",
    re.IGNORECASE,
)
_LANGCHAIN_WRAPPER = "ValueError: Error raised by bedrock service: "  # it does not use `raise ... from`
_LONGEST_TEXT = 20_000
_OUTAGE_CODES = _OUTAGE_NAMES | frozenset(
    """
    rate_limit_error rate_limit_exceeded insufficient_quota billing_error billing_hard_limit_reached overloaded_error
    server_is_overloaded server_error api_error timeout_error service_unavailable_error UNAVAILABLE RESOURCE_EXHAUSTED
    """.lower().split()
)
_CREDENTIAL_CODES = _CREDENTIAL_NAMES | {
    "invalid_api_key",
    "api_key_invalid",
    "authentication_error",
    "permission_error",
}
# Libraries that find no key raise a built-in error, which only its own words tell from a bug.
_NO_KEY = re.compile(
    r"(?:\w+\.)*\w+: \W?(?:Could not resolve authentication method|Missing key inputs argument|No API key was provided"
    r"|The api_key client option must be set|Missing credentials\b|Workload access token has not been set)"
    r"|KeyError: ['\"][A-Z0-9_]*(?:API_KEY|AUTH_TOKEN|ACCESS_KEY(?:_ID)?|BEARER_TOKEN_BEDROCK)['\"]"
)
_REFUSED_KEY = re.compile(
    rf"(?:\w+\.)*(?:\w+: )?(?:An error occurred \()?(?:{'|'.join(sorted(_CREDENTIAL_NAMES))})\b"
    r"|(?:\w+\.)*(?:Authentication|PermissionDenied)Error: Error code: 40[13]\b",
    re.IGNORECASE,
)
_NEVER_SENT = frozenset({"LocalProtocolError", "UnsupportedProtocol", "InvalidURL"})  # by the HTTP client
_TOO_LONG_CODES = frozenset({"context_length_exceeded", "exceed_context_size_error", "request_too_large"})
_REJECTION_CODES = frozenset({"invalid_request_error", "invalid_prompt", "validationexception", "content_filter"})


class ProviderError(NamedTuple):
    """A model provider's own word on a call that failed."""

    status: int | None  # None: the connection failed. 200: the error came in the body or in mid-stream
    codes: tuple[str, ...]
    message: str

    @property
    def refuses_credentials(self) -> bool:
        return self._has(_CREDENTIAL_CODES) or (self.status in (401, 403, 407) and not self._has(_OUTAGE_CODES))

    @property
    def kind(self) -> type[Failure]:
        if self._has(_TOO_LONG_CODES):
            return AgentFailedError
        if self.status is None and self.message in _NEVER_SENT:
            return AgentFailedError
        if self.status is None or self.status in OUTAGE_STATUSES or self.status > 504:
            return InfrastructureError
        if "credit balance is too low" in self.message:  # Anthropic gives it no status or code of its own
            return InfrastructureError
        # Compatible servers give these two types to any error, so they do not outweigh a status.
        if self._has(_OUTAGE_CODES if self.status == 200 else _OUTAGE_CODES - {"server_error", "api_error"}):
            return InfrastructureError
        return UnscoredError if self.status == 200 and not self._has(_REJECTION_CODES) else AgentFailedError

    def _has(self, codes: frozenset[str]) -> bool:
        return any(code.lower() in codes for code in self.codes)


def failure_of(error: BaseException, text: str) -> Failure:
    """What an exception from a user's code amounts to, in the words of `text`."""
    return failure_from(raised(error, text))


def raised(error: BaseException, text: str) -> dict[str, Any]:
    """An exception as plain data, to leave the process that holds it."""
    kind = _kind(error, set())
    return {
        "kind": next(name for name, each in _KINDS.items() if each is kind),
        "text": text,
        "basis": _basis(error),
        "credentials": lacks_credentials(error),
    }


def failure_from(data: Mapping[str, Any]) -> Failure:
    """The inverse of `raised`."""
    failure = _KINDS[data["kind"]](data["text"])
    failure.basis = data.get("basis")
    return failure


def reported_failure(text: str) -> Failure:
    """The same for an error of which only the words arrived: an HTTP reply, a log line, a span's status, a file."""
    failure = _kind_of_text(text)(text)
    failure.basis = "text"
    return failure


def is_outage(error: BaseException) -> bool:
    """Whether the error is a recognised outage of an outside service, or was raised from one."""
    return _kind(error, set()) is InfrastructureError


def is_outage_text(text: str) -> bool:
    return _kind_of_text(text) is InfrastructureError


def is_assertion_text(text: str) -> bool:
    """Whether the words are those of a check that failed."""
    return _ASSERTION.search(_last_raised(text)) is not None


def is_bug_text(text: str) -> bool:
    """Whether the words are those of a bug, whatever they go on to quote."""
    return _kind_of_text(text) is AgentFailedError and bool(_BUG.search(_last_raised(text)) or is_assertion_text(text))


def lacks_credentials(error: BaseException) -> bool:
    """Whether a provider refused the credentials that the agent was given, which says nothing of its quality."""
    return any(
        _names(cause) & _CREDENTIAL_NAMES
        or _NO_KEY.match(f"{type(cause).__name__}: {cause}")
        or (
            type(cause).__module__.startswith(_PROVIDER_LIBRARIES)
            and (_status(cause) in (401, 403) or (_status(cause) is None and "api_key" in str(cause)))
        )
        for cause in causes(error)
    )


def lacks_credentials_text(text: str) -> bool:
    """The same of `Type: message`. What a message goes on to quote does not count."""
    return bool(_NO_KEY.match(text) or _REFUSED_KEY.match(text))


def describe(error: BaseException) -> str:
    """One line for a report."""
    if isinstance(error, Failure) and str(error):
        return str(error)
    if members := _members(error):
        return "; ".join(map(describe, members))
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error and all those behind it, up to one that says the fault is the agent's own."""
    pending, seen = [error], set()
    while pending:
        current = pending.pop()
        if id(current) in seen or isinstance(current, AgentFailedError):
            continue
        seen.add(id(current))
        yield current
        context = None if current.__suppress_context__ else current.__context__
        pending += filter(None, (_cause(current), context, *_members(current)))


_KINDS: dict[str, type[Failure]] = {"outage": InfrastructureError, "unscored": UnscoredError, "agent": AgentFailedError}
_BY_BLAME = tuple(_KINDS.values())


def _kind(error: BaseException, seen: set[int]) -> type[Failure]:
    """Only `raise ... from` passes an outage on. An error raised while handling one is a fault of the handler."""
    if isinstance(error, Failure):
        return next(kind for kind in _BY_BLAME if isinstance(error, kind))
    if isinstance(error, _BUGS) or id(error) in seen:
        return AgentFailedError
    seen = seen | {id(error)}
    if members := _members(error):
        return max((_kind(member, seen) for member in members), key=_BY_BLAME.index)
    own, cause = _own_kind(error), _cause(error)
    return own if cause is None else min(own, _kind(cause, seen), key=_BY_BLAME.index)


def _basis(error: BaseException) -> Basis:
    if isinstance(error, Failure):
        return None if isinstance(error, TimedOutError) else "declared"
    if isinstance(error, _BUGS):
        return "bug"
    typed = (_names(each) & (_OUTAGE_NAMES | _UNAVAILABLE_NAMES) or _status(each) for each in causes(error))
    return None if any(typed) else "text"


def _own_kind(error: BaseException) -> type[Failure]:
    names, status, address = _names(error), _status(error), _address(error)
    if names & _OUTAGE_NAMES:
        return InfrastructureError
    if names & _UNAVAILABLE_NAMES or status in OUTAGE_STATUSES:
        outside = any(_OUTSIDE_LIBRARIES.match(kind.__module__) for kind in type(error).__mro__)
        throttled = status in THROTTLING_STATUSES and not address
        named = _names_provider(address or _unquoted(str(error)))
        own = _BACKEND.search(f"{type(error).__module__} {error}")
        return InfrastructureError if outside or ((throttled or named) and not own) else UnscoredError
    if isinstance(error, ValueError):  # whose message quotes data
        return _kind_of_text(f"ValueError: {error}")
    return _kind_of_text(str(error))


def _kind_of_text(text: str) -> type[Failure]:
    said = _unquoted(_last_raised(text.replace(_LANGCHAIN_WRAPPER, "")))
    outage, throttled, unavailable = (each.search(said) for each in (_OUTAGE_TEXT, _THROTTLED_TEXT, _UNAVAILABLE_TEXT))
    first = min((found.start() for found in (outage, throttled, unavailable) if found), default=None)
    if first is None or _BUG.search(said[:first]) or _ASSERTION.search(said[:first]):
        return AgentFailedError
    outside = _names_provider(said) or (throttled and "://" not in said)
    return InfrastructureError if outage or (outside and not _BACKEND.search(said)) else UnscoredError


def _last_raised(text: str) -> str:
    """Of a traceback: the exception that ended it, then those that it was raised from, without lines of code."""
    if "Traceback (most recent call last)" not in text:
        return text[:_LONGEST_TEXT]
    chain = text.rpartition("During handling of the above exception")[2].split("The above exception was the direct")
    lines = (line for part in reversed(chain) for line in re.split(r"\n|\\n", part) if not line.startswith(" "))
    raised = "\n".join(lines)[:_LONGEST_TEXT]
    return raised.replace("ValueError", "Error", 1) if len(chain) > 1 else raised


def _unquoted(text: str) -> str:
    return _QUOTED.sub(lambda found: found[0] if found["own"] else "", text[:_LONGEST_TEXT])


def _names_provider(text: str) -> bool:
    addresses = filter(None, map(os.environ.get, _PROVIDER_ADDRESSES))
    return bool(_PROVIDER.search(text)) or any(address in text for address in addresses)


def _members(error: BaseException) -> tuple[BaseException, ...]:
    """By name, since before Python 3.11 a group comes from a backport."""
    is_group = any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__)
    return tuple(getattr(error, "exceptions", ())) if is_group else ()


def _cause(error: BaseException) -> BaseException | None:
    cause = error.__cause__ or getattr(error, "original_exception", None)  # Strands
    return cause if isinstance(cause, BaseException) else None


def _address(error: BaseException) -> str:
    """The URL that failed, as httpx, requests, aiohttp and urllib tell it."""
    with suppress(RuntimeError):  # httpx, of an error without a request
        request = getattr(error, "request", None) or getattr(error, "request_info", None) or error
        return str(getattr(request, "url", None) or "").partition("?")[0]
    return ""


def _names(error: BaseException) -> set[str]:
    # A closed pipe is a ConnectionError too, but no service's doing.
    names = set() if isinstance(error, BrokenPipeError) else {kind.__name__.lower() for kind in type(error).__mro__}
    response = getattr(error, "response", None)
    if isinstance(response, dict) and isinstance(response.get("Error"), dict):  # botocore
        names.add(str(response["Error"].get("Code")).lower())
    return names


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        found = (getattr(holder, name, None) for holder in (error, response) for name in ("status_code", "status"))
        status = next((value for value in found if isinstance(value, int)), getattr(error, "code", None))
    return status if isinstance(status, int) else None
