"""Statistics, policy, verdicts, calibration and reports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regate.analyzer.rules.compare import compare
    from regate.analyzer.rules.policy import Policy
    from regate.analyzer.rules.verdict import Verdict

__all__ = ["Policy", "Verdict", "compare"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `analyzer --help` does not wait for numpy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.rules.{name.lower()}"), name)
