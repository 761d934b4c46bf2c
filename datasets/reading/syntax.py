"""What to say of a syntax error, by the text at which it stands. The first hint that matches is taken."""

import json
import re

_FENCE = {r"^```": "Remove the ``` lines around the content."}
YAML_HINTS = _FENCE | {
    r"^ *\t": "Indent with spaces, not tabs.",
    r"(^ *|[:-])\xa0": "Replace the no-break space with an ordinary one.",
    r"": "Check the indentation, and put quotes around text that holds ': ' or begins with a symbol.",
}
JSON_HINTS = _FENCE | {
    r"\A.?(//|/\*|#)": "JSON has no comments.",
    r"\A,\s*([]}]|\Z)": "Remove the last comma.",
    r"\A.?['\u201c\u201d]": "JSON needs plain double quotes.",
}


def hint(hints: dict[str, str], text: str) -> str:
    return next((f" {advice}" for pattern, advice in hints.items() if re.search(pattern, text, re.MULTILINE)), "")


def json_hint(error: json.JSONDecodeError, hints: dict[str, str] = JSON_HINTS) -> str:
    return hint(hints, error.doc[: error.pos].rstrip()[-1:] + error.doc[error.pos : error.pos + 80])
