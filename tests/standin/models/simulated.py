"""The simulated model: what it is asked and what it answers, in no provider's form."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Use(NamedTuple):
    name: str
    arguments: dict
    id: str = ""  # the server gives it one


class Said(NamedTuple):
    role: str  # user, assistant, or tool for a tool's result
    text: str


@dataclass
class Request:
    api: str  # chat, responses, anthropic, converse, invoke or gemini
    model: str
    stream: bool
    body: dict
    conversation: list[Said]
    tools: dict[str, dict]  # the schema of each tool on offer
    system: str = ""
    schema: dict | None = None  # of the structured answer that it asks for
    forced: str | None = None  # the tool that it must call, or * for any
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def prompts(self):
        return [said.text for said in self.conversation if said.role == "user"]

    @property
    def prompt(self):
        return (self.prompts or [""])[-1]

    @property
    def results(self):
        """Those of tools since the last prompt."""
        start = max((index for index, said in enumerate(self.conversation) if said.role == "user"), default=0)
        return [said.text for said in self.conversation[start:] if said.role == "tool"]


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments), issued together
    data: Any = None  # a structured answer, sent as JSON text or as a call of the tool that the request forces
    cached_tokens: int = 0  # of the input
    cache_write_tokens: int = 0  # likewise, at Anthropic and Bedrock
    reasoning_tokens: int = 0  # of the output, at OpenAI and Gemini
    status: int = 200
    code: str | None = None  # the provider's own, by default the usual one for the status
    message: str = "A simulated error."
    mid_stream: bool = False  # a stream reports the status in place of its last events
    cut: bool = False  # the connection closes before the last events
    delay: float = 0.0  # seconds


@dataclass
class Served:
    """The server's own record of a call. The totals include cached and reasoning tokens."""

    number: int
    request: Request
    answer: Answer
    input_tokens: int = 0
    output_tokens: int = 0


_STEP = re.compile(r"\b(call|and) ([\w.-]+) (?=\{)")
_BLANK = {"string": "simulated", "integer": 1, "number": 1.0, "boolean": True, "array": [], "null": None}


def obedient(request):
    """Obeys `call TOOL {JSON}` in the prompt, one after another; `and TOOL {JSON}` joins the call before it.

    It leaves out tools that are not on offer. Then it repeats the tools' results and every prompt that it was sent.
    """
    steps, end = [], 0
    while found := _STEP.search(request.prompt, end):
        arguments, end = json.JSONDecoder().raw_decode(request.prompt, found.end())
        if found[2] in request.tools:
            if found[1] == "call" or not steps:
                steps.append([])
            steps[-1].append((found[2], arguments))
    answered = len(request.results)
    for step in steps:
        if answered <= 0:
            return Answer(calls=step)
        answered -= len(step)
    if schema := request.schema or request.tools.get(answer_tool(request)):
        return Answer(data=example(schema))
    return Answer(f"Results: {' | '.join(request.results)}. Heard: {' | '.join(request.prompts)}")


def answer_tool(request):
    """Frameworks list the tool that takes a structured answer last."""
    return list(request.tools)[-1] if request.forced == "*" else request.forced


def example(schema, root=None):
    """A value that fits a JSON schema."""
    root = root or schema
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return example(schema["anyOf"][0], root)
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: example(each, root) for name, each in schema["properties"].items()}
    return _BLANK.get(str(schema.get("type")).lower(), {})


def text_in(content):
    """Of a string, or of a list of any provider's blocks."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(block.get("text") or (json.dumps(block["json"]) if "json" in block else "") for block in content)


def halves(text):
    """A stream sends text and arguments in pieces."""
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]
