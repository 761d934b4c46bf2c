import httpx
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from regate.collector import failures
from regate.collector.failures import (
    AgentFailedError,
    InfrastructureError,
    UnscoredError,
    failure_of,
    is_outage,
    lacks_credentials,
    reported_failure,
)


def aws(code, status):
    return ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, "Converse")


def http(status, url="https://api.openai.com/v1/chat/completions"):
    return httpx.HTTPStatusError("", request=httpx.Request("GET", url), response=httpx.Response(status))


def while_handling(error, context):
    error.__context__ = context
    return error


def provider(name, status):
    return type(name, (Exception,), {"status_code": status, "__module__": "anthropic"})()


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        aws("ThrottlingException", 400),
        aws("throttlingException", 200),
        aws("ServiceQuotaExceededException", 400),
        aws("Anything", 503),
        EndpointConnectionError(endpoint_url="http://127.0.0.1"),
        http(429),
        httpx.ConnectError("", request=httpx.Request("POST", "http://127.0.0.1/v1/messages")),
        InfrastructureError("the search API is down"),
        provider("APIStatusError", 529),
        RuntimeError("429 Too Many Requests"),
        caused(ValueError(), caused(RuntimeError(), http(502))),
        ExceptionGroup("tools", [http(429), http(503)]),
    ],
)
def test_outages(error):
    assert is_outage(error)


@pytest.mark.parametrize(
    "error",
    [
        aws("ValidationException", 400),
        http(404),
        provider("BadRequestError", 400),
        NameError("name 'RateLimitError' is not defined"),
        ValueError("no order 429"),
        BrokenPipeError(),
        caused(AgentFailedError("my fault"), http(503)),
        caused(KeyError("price"), http(503)),
        while_handling(KeyError("price"), ConnectionRefusedError()),
        while_handling(RuntimeError("no fallback"), aws("ThrottlingException", 400)),
        ExceptionGroup("tools", [KeyError(), http(503)]),
        AssertionError("rate limit exceeded"),
        RuntimeError("cannot use 'Sorry, rate limit exceeded'"),
        OSError(122, "Disk quota exceeded"),
    ],
)
def test_the_agents_own_failures(error):
    assert type(failure_of(error, "")) is AgentFailedError
    assert not lacks_credentials(error)


@pytest.mark.parametrize(
    "error",
    [
        ConnectionRefusedError("the cache is down"),
        httpx.ConnectError(""),
        http(503, "http://127.0.0.1/orders"),
        http(429, "http://127.0.0.1/orders?q=openai"),
        caused(RuntimeError("no stock"), ConnectionError()),
        type("ServiceUnavailable", (Exception,), {"__module__": "neo4j.exceptions"})(),
    ],
)
def test_a_backend_that_is_down_is_a_loss_but_no_outage(error):
    assert type(failure_of(error, "")) is UnscoredError


def chained(link, last):
    stack = 'Traceback (most recent call last):\n  File "a.py", line 1\n    except RateLimitError:\n'
    return f"{stack}openai.RateLimitError: slow down\n\n{link}\n\n{stack}{last}"


WORDS = {
    InfrastructureError: [
        "Error code: 429 - {'error': {'message': 'Rate limit reached'}}",
        'HTTP 500: {"error": "ThrottlingException: Too many tokens"}',
        "RateLimitError('slow down')",
        "RuntimeError('429 Too Many Requests')",
        "rate limit exceeded",
        "HTTP 429",
        "APIStatusError: 529 Overloaded",
        "ValueError: Error raised by bedrock service: ThrottlingException",
        "ConnectionError: HTTPSConnectionPool(host='api.openai.com', port=443)",
        "API error: 503 Service Unavailable",
        "openai.InternalServerError: try again",
        "ModelHTTPError: status_code: 503, model_name: small",
        "Server error '503 Service Unavailable' for url 'https://api.anthropic.com/v1/messages'",
        chained("The above exception was the direct cause of the following exception:", "ValueError: no model"),
    ],
    UnscoredError: [
        "HTTP 502: Bad Gateway",
        "ConnectionError: shipping provider unreachable",
        "redis ConnectionError while caching the openai reply",
        "redis.exceptions.ConnectionError: Error 111",
        "Client error '429 Too Many Requests' for url 'http://127.0.0.1/orders'",
    ],
    AgentFailedError: [
        "AssertionError: the answer has RateLimitError in it",
        'Expected output to contain "rate limit exceeded"',
        "'too many requests' not found in the text",
        "The agent said: too many requests",
        "KeyError: 'ThrottlingException'",
        "no order 429",
        "The output does not mention the rate limit exceeded policy",
        chained("During handling of the above exception, another exception occurred:", "RuntimeError: no fallback"),
    ],
}


@pytest.mark.parametrize(("text", "kind"), [(text, kind) for kind, texts in WORDS.items() for text in texts])
def test_an_error_in_words(text, kind):
    assert type(reported_failure(text)) is kind


def test_refused_credentials():
    assert lacks_credentials(aws("ExpiredTokenException", 403))
    assert lacks_credentials(caused(ValueError(), provider("AuthenticationError", 401)))
    assert not lacks_credentials(http(403, "http://127.0.0.1"))  # a tool may be refusing the scenario's role


@pytest.mark.parametrize(
    ("error", "lacks"),
    [
        (TypeError('"Could not resolve authentication method. Expected either api_key or auth_token"'), True),
        (ValueError("No API key was provided. Please pass a valid API key."), True),
        (ValueError("Missing key inputs argument! To use the Google AI API, provide (`api_key`) arguments."), True),
        (KeyError("OPENAI_API_KEY"), True),
        (KeyError("api_key"), False),
        (ValueError("The model said: No API key was provided"), False),
        (RuntimeError("The user wrote AccessDeniedException"), False),
    ],
)
def test_a_missing_key_is_known_by_its_librarys_own_words(error, lacks):
    assert failures.lacks_credentials(error) == failures.lacks_credentials_text(failures.describe(error)) == lacks
