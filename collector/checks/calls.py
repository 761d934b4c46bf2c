"""Which recorded calls a suite means by a tool's name."""

import re
from collections.abc import Sequence

from regate.datasets import tool_names
from regate.datasets.agents import RecordedCall

Calls = Sequence[RecordedCall]


def names_of(call: RecordedCall) -> set[str]:
    return tool_names.names_of(call.name)


def reached_its_tool(call: RecordedCall) -> bool:
    """A call that failed was still made. But frameworks also record a model's call to a tool that is not there."""
    if not call.error:
        return True
    name = rf"['\"`]?{re.escape(call.name)}['\"`]?"
    absent = rf"unknown tool:? {name}|{name} is not a valid tool|tool {name} (not found|is not on offer)"
    return re.search(absent, call.error, re.IGNORECASE) is None
