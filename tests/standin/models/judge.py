"""A simulated judge, and a check of each request against the types of the provider's own SDK."""

import json
import re
from functools import cache

from pydantic import TypeAdapter

from tests.standin.models.simulated import Answer


def events(request):
    """The transcript in a judge's prompt."""
    return [json.loads(line) for line in request.prompt.partition("Transcript:\n")[2].split("\n\n")[0].splitlines()]


def literal(request):
    """A statement or a reference holds if the agent said its last word."""
    word = re.findall(r"\w+", request.prompt)[-1]
    said = " ".join(event.get("agent", "") for event in events(request))
    return Answer(data={"reason": f"It said {said!r}.", "verdict": "pass" if word in said else "fail"})


def check(request):
    """Raises for what the SDK's types do not allow. botocore holds Bedrock's requests against its model itself."""
    if request.api != "converse":
        known, adapter = _types(request.api)
        assert request.body.keys() <= known
        adapter.dump_python(adapter.validate_python(request.body), mode="json")  # its iterables are lazy


@cache
def _types(api):
    if api == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming as Parameters
    else:
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Parameters
    return Parameters.__annotations__.keys(), TypeAdapter(Parameters)
