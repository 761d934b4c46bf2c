"""What a check concludes, before it is known whether that is a veto."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from regate.warehouse.records import Cause

if TYPE_CHECKING:
    from jsonschema import ValidationError

_LONGEST_MESSAGE = 300


@dataclass(frozen=True)
class CheckResult:
    score: float | None  # None: what the check needs was not recorded
    cause: Cause | None = None
    summary: str | None = None  # names tools and arguments, but quotes no prompt, response or value
    detail: str | None = None  # may quote anything


PASSED = CheckResult(1.0)


def unrecorded(what: str) -> CheckResult:
    return CheckResult(None, summary=f"The {what} not recorded.")


def broken_rule(error: "ValidationError", whole: str) -> tuple[str, str | None]:
    """Where a value broke its JSON Schema, in words fit for a summary, and the detail."""
    path = error.absolute_path
    # A key that the agent made up could be anything, so only one that the suite has is named.
    subject = str(path[0]) if path and path[0] in error.absolute_schema_path else whole
    # A value that was cut short could no longer be recognised and redacted.
    detail = f"{error.message}." if len(error.message) <= _LONGEST_MESSAGE else None
    return f"{subject} outside the constraint {str(error.validator or 'false')!r}", detail
