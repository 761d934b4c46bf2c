"""An eval set of Google's Agent Development Kit, in a suite's own words."""

import re
from typing import Any

from regate.datasets.support.validation import MisplacedError

CASES = ("eval_cases", "evalCases")


def older_cases(entries: Any, name: str) -> list[dict[str, Any]] | None:
    """Before eval sets, a file listed conversations, or the turns of just one. None for any other file."""
    if not isinstance(entries, list) or not entries:
        return None
    if all(_field(turn, "expected_tool_use") is not None for turn in entries):
        entries = [{"name": name, "data": entries}]
    if not all(any(_field(turn, "query") for turn in _items(entry, "data")) for entry in entries):
        return None
    return [
        {
            "eval_id": entry.get("name"),
            "session_input": entry.get("initial_session"),
            "conversation": list(map(_older_turn, entry["data"])),
        }
        for entry in entries
    ]


def _older_turn(turn: Any) -> dict[str, Any]:
    uses = [
        {"name": _field(u, "tool_name"), "args": _field(u, "tool_input")} for u in _items(turn, "expected_tool_use")
    ]
    return {
        "user_content": {"parts": [{"text": _field(turn, "query")}]},
        "final_response": {"parts": [{"text": _field(turn, "reference")}]},
        "intermediate_data": {"tool_uses": uses},
    }


def scenario_of(case: dict[str, Any]) -> dict[str, Any]:
    if any(_field(_field(case, "session_input"), key) for key in ("state", "events")) or _field(
        case, "final_session_state"
    ):
        raise MisplacedError("regate cannot set or check an ADK session's state. Do that in a hook and an evaluator")
    turns = _items(case, "conversation")
    if not all(_text(_field(turn, "user_content")) for turn in turns):
        raise MisplacedError("A turn has no text in its 'user_content'", "conversation")
    scenario: dict[str, Any] = {
        "id": _field(case, "eval_id"),
        "turns": [
            {
                "input": _text(_field(turn, "user_content")),
                "expected_response": _text(_field(turn, "final_response")) or None,
            }
            for turn in turns
        ],
    }
    if plan := _field(case, "conversation_scenario"):
        scenario |= {"turns": [_field(plan, "starting_prompt")], "simulated_user": _simulated_user(plan)}
    steps = [_field(turn, "intermediate_data") for turn in turns]
    if any(each is not None for each in steps) and not plan:
        scenario["trajectory_match"] = "exact"
        if None not in steps:
            scenario["expected_trajectory"] = [call for each in steps for call in _calls(each)]
        # ADK compares turn by turn, so that a payment before the user's yes fails.
        for turn, each in zip(scenario["turns"], steps, strict=True):
            if each is not None and len(steps) > 1:
                turn["expected_trajectory"] = _calls(each)
    rubrics = [_field(rubric, "rubric_content") for holder in (case, *turns) for rubric in _items(holder, "rubrics")]
    return scenario | {"assertions": [_field(rubric, "text_property") for rubric in rubrics]}


def _simulated_user(plan: Any) -> dict[str, Any]:
    persona = _field(plan, "user_persona")
    if isinstance(persona, str):
        raise MisplacedError(f"The persona {persona!r} is defined within ADK. Give its 'description' here")
    habits = [text for behavior in _items(persona, "behaviors") for text in _items(behavior, "behavior_instructions")]
    described = " ".join(map(str, filter(None, [_field(persona, "description"), *habits])))
    return {"goal": _field(plan, "conversation_plan")} | ({"persona": described} if described else {})


def _field(holder: Any, name: str) -> Any:
    """ADK writes its names in either case."""
    camel = re.sub(r"_(\w)", lambda letter: letter[1].upper(), name)
    return holder.get(name, holder.get(camel)) if isinstance(holder, dict) else None


def _items(holder: Any, name: str) -> list[Any]:
    return found if isinstance(found := _field(holder, name), list) else []


def _text(content: Any) -> str:
    parts = [part for part in _items(content, "parts") if not _field(part, "thought")]
    if any(_field(part, "inline_data") or _field(part, "file_data") for part in parts):
        raise MisplacedError("A turn holds a file or an image, and regate sends only text")
    return "\n".join(text for part in parts if isinstance(text := _field(part, "text"), str))


def _calls(steps: Any) -> list[Any]:
    parts = [part for event in _items(steps, "invocation_events") for part in _items(_field(event, "content"), "parts")]
    calls = _items(steps, "tool_uses") + [call for part in parts if (call := _field(part, "function_call"))]
    return [{"name": _field(call, "name"), "arguments": _field(call, "args")} for call in calls]
