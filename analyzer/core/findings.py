"""What a rule of the gate reports, and how findings add up to an outcome."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from regate.warehouse.decisions import Outcome

Rule = Literal["veto", "floor", "regression", "coverage", "baseline", "weakened", "metric", "crash", "suspect"]
PRECEDENCE: tuple[Outcome, ...] = ("fail", "unscored", "review", "pass")


@dataclass(frozen=True)
class Finding:
    """One reason not to pass. Its message holds ids, names and numbers, never a prompt or a response."""

    rule: Rule
    outcome: Outcome
    message: str
    subjects: tuple[str, ...]  # stable names such as "regression:refund", each of which an approval must cover
    scenarios: tuple[str, ...] = ()


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    return min((finding.outcome for finding in findings), key=PRECEDENCE.index, default="pass")
