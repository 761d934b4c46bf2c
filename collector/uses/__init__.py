"""What users' code uses: the agent's files, packages and variables, and those behind each evaluator's fingerprint."""

from regate.collector.uses.agent import as_they_are_now, changed_between, changed_settings
from regate.collector.uses.digests import with_hooks

__all__ = ["as_they_are_now", "changed_between", "changed_settings", "with_hooks"]
