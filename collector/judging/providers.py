"""One request for a JSON object, through each provider's own client, which also signs it and retries it."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from regate.collector.worker.threads import in_thread
from regate.datasets.support.errors import RegateError

# How the object is asked for: as the API's structured output, as the arguments of a tool, or by the prompt alone.
Form = Literal["schema", "tool", "text"]
Json = dict[str, Any]

TOOL = "give_answer"
RETRIES = 4
_ABOUT_THE_TOOL = "Give your answer."
_ANTHROPIC_MAX_TOKENS = 8192  # required there, and thinking counts towards it


class Response(NamedTuple):
    status: int | None  # None: the connection failed
    body: bytes = b""
    headers: Mapping[str, str] = {}
    error: str | None = None


class Provider(ABC):
    url: str
    forms: tuple[Form, ...]  # in order of preference
    defaults: Json = {}  # settings that a model may reject, and is then asked without
    key: str | None = None  # the variable that holds it, which a workflow fills from a secret
    address: str | None = None  # the variable that names another server than the provider's own

    @abstractmethod
    def __init__(self, model: str, timeout: float, concurrency: int) -> None: ...

    @property
    def credentials(self) -> str:
        """Where a user mends them."""
        key = str(self.key)
        return key if os.getenv(key) else f"{key}, which is not set (no .env file is read for it)"

    @abstractmethod
    def request(self, system: str, prompt: str, schema: Json, form: Form) -> Json: ...

    @abstractmethod
    async def send(self, request: Json, *, retry: bool) -> Response: ...

    @abstractmethod
    async def close(self) -> None: ...


class _Posting(Provider):
    """OpenAI's and Anthropic's clients are built alike. Their `post` spares the time that typed requests take."""

    _library: Any
    _client: Any
    _path: str

    async def send(self, request: Json, *, retry: bool) -> Response:
        options = {"max_retries": RETRIES if retry else 0}
        try:
            return Response(200, await self._client.post(self._path, body=request, cast_to=bytes, options=options))
        except self._library.APIStatusError as error:
            return Response(error.status_code, error.response.content, dict(error.response.headers))
        except self._library.APIConnectionError as error:
            return Response(None, error=type(error.__cause__ or error).__name__)

    async def close(self) -> None:
        await self._client.close()


class OpenAI(_Posting):
    forms = ("schema", "tool", "text")
    defaults = {"temperature": 0}
    key: str = "OPENAI_API_KEY"
    address: str = "OPENAI_BASE_URL"

    def __init__(self, model: str, timeout: float, concurrency: int) -> None:
        key, address = os.getenv(self.key), os.getenv(self.address)
        if not (key or address):
            raise RegateError(f"set {self.key}, or {self.address} for a server that needs no key")
        import openai

        self._library, self._model, self._path = openai, model, "/chat/completions"
        self._client = openai.AsyncOpenAI(
            api_key=key or "none", base_url=address or "https://api.openai.com/v1", timeout=timeout
        )
        self.url = str(self._client.base_url).rstrip("/") + self._path

    def request(self, system: str, prompt: str, schema: Json, form: Form) -> Json:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        request: Json = {"model": self._model, "messages": messages}
        if form == "schema":
            described = {"name": TOOL, "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": described}
        elif form == "tool":
            function = {"name": TOOL, "description": _ABOUT_THE_TOOL, "parameters": schema}
            request["tools"] = [{"type": "function", "function": function}]
            request["tool_choice"] = {"type": "function", "function": {"name": TOOL}}
        return request


class Anthropic(_Posting):
    forms = ("schema", "tool", "text")
    key: str = "ANTHROPIC_API_KEY"
    address: str = "ANTHROPIC_BASE_URL"

    def __init__(self, model: str, timeout: float, concurrency: int) -> None:
        if not (os.getenv(self.key) or os.getenv("ANTHROPIC_AUTH_TOKEN")):
            raise RegateError(f"set {self.key}")
        import anthropic

        self._library, self._model, self._path = anthropic, model, "/v1/messages"
        address = os.getenv(self.address) or "https://api.anthropic.com"
        self._client = anthropic.AsyncAnthropic(base_url=address, timeout=timeout)
        self.url = str(self._client.base_url).rstrip("/") + self._path

    def request(self, system: str, prompt: str, schema: Json, form: Form) -> Json:
        request: Json = {
            "model": self._model,
            "max_tokens": _ANTHROPIC_MAX_TOKENS,
            "system": system,
            "messages": [{"role": "user", "content": prompt}],
        }
        if form == "schema":
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        elif form == "tool":
            request["tools"] = [{"name": TOOL, "description": _ABOUT_THE_TOOL, "input_schema": schema}]
            request["tool_choice"] = {"type": "tool", "name": TOOL}
        return request


class Bedrock(Provider):
    forms = ("tool", "schema", "text")  # more of its models take a tool than a schema
    defaults = {"inferenceConfig": {"temperature": 0}}
    credentials = "the AWS credentials, which need bedrock:InvokeModel on this model"

    def __init__(self, model: str, timeout: float, concurrency: int) -> None:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError

        config = Config(
            retries={"mode": "standard", "total_max_attempts": _attempts()},
            connect_timeout=min(10, timeout),
            read_timeout=timeout,
            max_pool_connections=concurrency,
        )
        try:
            session = boto3.Session()
            in_arn = model.split(":")[3] if model.startswith("arn:") and model.count(":") > 4 else None
            if not (region := in_arn or os.getenv("AWS_REGION") or session.region_name):
                raise RegateError("set AWS_REGION")
            if not (os.getenv("AWS_BEARER_TOKEN_BEDROCK") or session.get_credentials()):
                raise RegateError("no AWS credentials were found")
            self._client: Any = session.client("bedrock-runtime", region, config=config)
        except (BotoCoreError, ValueError) as error:
            raise RegateError(f"the AWS configuration cannot be used ({error})") from None
        self._model = model
        self.url = f"{self._client.meta.endpoint_url}/model/{quote(model, safe='')}/converse"

    def request(self, system: str, prompt: str, schema: Json, form: Form) -> Json:
        request: Json = {"system": [{"text": system}], "messages": [{"role": "user", "content": [{"text": prompt}]}]}
        if form == "schema":
            structure = {"jsonSchema": {"name": TOOL, "schema": json.dumps(schema)}}
            request["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
        elif form == "tool":
            tool = {"name": TOOL, "description": _ABOUT_THE_TOOL, "inputSchema": {"json": schema}}
            request["toolConfig"] = {"tools": [{"toolSpec": tool}], "toolChoice": {"tool": {"name": TOOL}}}
        return request

    async def send(self, request: Json, *, retry: bool) -> Response:
        """botocore stops retrying by itself when it has failed often."""
        from botocore import exceptions

        try:
            answer = await in_thread(self._client.converse, modelId=self._model, **request)
        except exceptions.ClientError as error:
            told: Any = error.response
            body = {"code": told["Error"].get("Code"), "message": told["Error"].get("Message")}
            return Response(told["ResponseMetadata"]["HTTPStatusCode"], json.dumps(body).encode())
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            return Response(None, error=type(error).__name__)
        except exceptions.BotoCoreError as error:  # the credentials, or `settings` that Converse does not have
            raise RegateError(f"The model bedrock:{self._model} cannot be asked: {error}") from None
        answer.pop("ResponseMetadata", None)
        return Response(200, json.dumps(answer, default=str).encode())

    async def close(self) -> None:
        self._client.close()


def _attempts() -> int:
    given = os.getenv("AWS_MAX_ATTEMPTS", "")
    return int(given) if given.isdecimal() and int(given) else 1 + RETRIES


PROVIDERS: dict[str, type[Provider]] = {"openai": OpenAI, "anthropic": Anthropic, "bedrock": Bedrock}
