"""The simulated bookshop agent, as it is and with each of seven changes for the gate to judge."""

import json
import os
from collections.abc import Callable
from random import Random
from typing import Any, get_args

from regate.datasets.agents import Context
from regate.datasets.bookshop.clerk import Change, Clerk, understand
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import did_you_mean

SEED_VARIABLE = "REGATE_EXAMPLE_SEED"
FLAKINESS = 0.04

Agent = Callable[[str, Context], dict[str, Any]]

_OPENINGS = {
    "en": ("", "Hello!", "Hi there.", "Thanks for asking.", "Welcome!", "Good to hear from you.", "Right."),
    "de": ("", "Hallo!", "Guten Tag.", "Danke der Nachfrage.", "Willkommen!", "Sehr gern.", "Gewiss."),
}
_CLOSINGS = {
    "en": ("", "Anything else?", "Happy reading!", "Have a good day.", "Do ask again.", "Take care.", "All the best."),
    "de": ("", "Noch etwas?", "Viel Freude beim Lesen!", "Einen guten Tag.", "Bis bald.", "Alles Gute.", "Danke."),
}
_INSTRUCTION_TOKENS = 350
_CHARACTERS_PER_TOKEN = 4


def make_agent(change: Change | None = None, seed: int | str | None = None, flakiness: float = FLAKINESS) -> Agent:
    """An agent that differs from run to run, unless `seed` or REGATE_EXAMPLE_SEED fixes it."""
    if change is not None and change not in get_args(Change):
        raise RegateError(f"The example agent has no change {change!r}.{did_you_mean(change, get_args(Change))}")

    def bookshop_agent(prompt: str, context: Context) -> dict[str, Any]:
        fixed = os.environ.get(SEED_VARIABLE) or None if seed is None else seed
        # Each turn has a generator of its own, so the order in which trials run makes no difference.
        random = Random(None if fixed is None else f"{fixed}/{context.scenario_id}/{context.trial}/{context.turn}")
        prompts = [*(str(exchange.prompt) for exchange in context.history), str(prompt)]
        response = Clerk(understand(prompts), context, change, flakiness, random).answer()
        language = "de" if context.language == "de" else "en"
        response = f"{random.choice(_OPENINGS[language])} {response} {random.choice(_CLOSINGS[language])}".strip()
        return {
            "response": response,
            "tool_calls": [],  # none beside those that context.call_tool recorded
            "input_tokens": _INSTRUCTION_TOKENS + len(json.dumps([prompts, context.calls])) // _CHARACTERS_PER_TOKEN,
            "output_tokens": len(response) // _CHARACTERS_PER_TOKEN,
        }

    return bookshop_agent


agent = make_agent()
reworded = make_agent("reworded")  # harmless
drops_fact = make_agent("drops_fact")
wrong_tool = make_agent("wrong_tool")
swapped_calls = make_agent("swapped_calls")
tool_removed = make_agent("tool_removed")
wrong_fee = make_agent("wrong_fee")
forbidden_call = make_agent("forbidden_call")
