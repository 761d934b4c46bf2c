"""Statistics, policy, verdicts, calibration and reports."""

from typing import TYPE_CHECKING

from regate.datasets.support.exports import lazily

if TYPE_CHECKING:
    from regate.analyzer.gate.report import Report
    from regate.analyzer.gate.running import run_gate
    from regate.analyzer.rules.compare import compare
    from regate.analyzer.rules.policy import Policy
    from regate.analyzer.rules.verdict import Verdict

__all__ = ["Policy", "Report", "Verdict", "compare", "run_gate"]
__getattr__ = lazily(
    __name__,
    compare="rules.compare",
    Policy="rules.policy",
    Verdict="rules.verdict",
    Report="gate.report",
    run_gate="gate.running",
)
