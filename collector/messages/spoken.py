"""The words that a user would see in a reply: no reasoning, arguments or drafts."""

import re
from collections.abc import Mapping
from typing import Any

from regate.collector.messages.parts import MODEL_ROLES, USER_ROLES, listed, role_of
from regate.collector.messages.values import as_text, first_at, value_at
from regate.datasets.support.errors import RegateError

PLAIN_NAMES = ("answer", "final_answer", "reply", "final_output")
_VAGUE_NAMES = ("result", "output", "text", "content", "message", "completion", "output_text", "generated_text")
_IN_AN_ENVELOPE = tuple(f"data.{name}" for name in ("response", *PLAIN_NAMES))
_ANSWER_PATHS = (
    *("response", *PLAIN_NAMES, *_IN_AN_ENVELOPE, *_VAGUE_NAMES),
    *("choices.0.message", "choices.0.text", "candidates.0.content", "parts"),
)
_OF_A_MODEL = ("refusal", "blocks")  # OpenAI's and LlamaIndex's, in place of `content`
_NOT_FOR_THE_USER = re.compile(r"reason|think|thought|arg(?:ument)?s|tool|function|code_interp|audio\.", re.I)
_TAG = "think|thinking|thought|reasoning|scratchpad"
_REASONING = re.compile(
    rf"<({_TAG})>.*?</\1>\s*|<(?:{_TAG})>(?!`| tags?\b).*|\[THINK\].*?(?:\[/THINK\]|\Z)\s*",
    re.DOTALL | re.IGNORECASE,
)
# The prompt's template opened it, or it stands in gpt-oss's channels before the final one.
_ENDS_REASONING = re.compile(r"\A.*?(?:</think>|<\|channel\|>final<\|message\|>)\s*", re.DOTALL)


def without_reasoning(text: str) -> str:
    return _ENDS_REASONING.sub("", _REASONING.sub("", text)) if "<" in text or "[THINK]" in text else text


def refuse_two_answers(value: Any) -> None:
    if first_at(value, "response", *_IN_AN_ENVELOPE) is not None or value_at(value, "error"):
        return
    beside_message = ("message", "data") * (first_at(value, *_VAGUE_NAMES[:4]) is None)
    for names in (PLAIN_NAMES, (*_VAGUE_NAMES, *beside_message)):
        texts = {text.strip(): name for name in names if isinstance(text := value_at(value, name), str) and text}
        if len(texts) > 1:
            first, second = list(texts.values())[:2]
            raise RegateError(
                f"The agent's reply has both `{first}` and `{second}`, and either could be its answer. "
                "From a function, return it as `response`. "
                f'For a server, write response = "{second}" or "{first}" in its table of regate.toml.'
            )
        if texts:
            return


def has_named_answer(value: Any) -> bool:
    """Anything but a `message`, which beside an error is the error's."""
    return first_at(value, "response", *PLAIN_NAMES, *_VAGUE_NAMES[:4]) is not None


def answer_in(value: Any) -> str | None:
    if value_at(value, "error") and not has_named_answer(value):
        return None
    if isinstance(results := value_at(value, "results"), Mapping):  # of the agents of a Strands swarm or graph
        last = first_at(value, "node_history.-1.node_id", "execution_order.-1.node_id")
        if isinstance(last, str) and last in results:
            return text_in(results[last])
    if value_at(value, "kind") in ("task", "status-update"):  # of A2A
        said = [value_at(artifact, "parts") for artifact in listed(value_at(value, "artifacts"))]
        return "\n\n".join(filter(None, map(text_in, said or [value_at(value, "status.message")])))
    if value_at(value, "tasks_output") is not None:  # CrewAI's, whose earlier tasks are drafts
        return text_in(value_at(value, "raw"))
    if (found := first_at(value, *_ANSWER_PATHS, *_OF_A_MODEL * (role_of(value) in MODEL_ROLES))) is not None:
        return text_in(found)
    last = value_at(value, "messages.-1")  # a worker reports in the user's role, under its name
    return "" if role_of(last) in USER_ROLES and not value_at(last, "name") else text_in(last)


def text_in(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        if said := [message for message in value if role_of(message) in MODEL_ROLES]:
            return answer_in(said[-1]) or ""
        if any(_block_text(block) is not None or is_private(block) for block in value):
            return _of_blocks(value)
    inner = answer_in(value)
    return as_text(value) if inner is None else inner


def _of_blocks(blocks: list[Any]) -> str:
    """Text before a tool's call is a message of its own."""
    messages = [""]
    for block in blocks:
        if not is_private(block):
            messages[-1] += _block_text(block) or ""
        elif "tool" in kind_of(block) or value_at(block, "toolUse"):
            messages.append("")
    return "\n\n".join(filter(None, messages))


def _block_text(block: Any) -> str | None:
    if cited := listed(value_at(block, "citationsContent.content")):  # Bedrock's
        return _of_blocks(cited)
    text = first_at(block, "content" if value_at(block, "part_kind") == "text" else "text", "refusal")
    return text if isinstance(text, str) else None


def kind_of(item: Any) -> str:
    paths = ("type", "part_kind", "block_type", "event", "delta.part_delta_kind", "part.part_kind")
    return " ".join(kind for path in paths if isinstance(kind := value_at(item, path), str))


def is_private(item: Any) -> bool:
    marked = value_at(item, "thought") is True or first_at(item, "reasoningContent", "toolUse", "function_call")
    return bool(marked or _NOT_FOR_THE_USER.search(kind_of(item)))
