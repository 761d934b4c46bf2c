"""Runs agents, reads traces, scores trials and imports results."""

from typing import TYPE_CHECKING

from regate.datasets.support.exports import lazily

if TYPE_CHECKING:
    from regate.collector.failures import AgentFailedError, InfrastructureError
    from regate.collector.running.collection import run_suite

__all__ = ["AgentFailedError", "InfrastructureError", "run_suite"]
__getattr__ = lazily(
    __name__, AgentFailedError="failures", InfrastructureError="failures", run_suite="running.collection"
)
