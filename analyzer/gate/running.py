"""Running a suite and gating it from Python."""

from collections.abc import Sequence
from pathlib import Path

from regate.analyzer.gate.collecting import collect_case
from regate.analyzer.gate.judging import judge_case, store_report
from regate.analyzer.gate.report import Report
from regate.collector.agents.opening import AgentGiven
from regate.collector.config import load_config
from regate.collector.running.options import Options
from regate.datasets.suite import Suite
from regate.warehouse.store import Warehouse, named_warehouse


def run_gate(
    suite: str | Path | Suite | None = None,
    agent: AgentGiven | None = None,
    *,
    warehouse: str | Path | Warehouse | None = None,
    baseline: Sequence[str] = (),
    branch: str | None = None,
    variant: str | None = None,
    trials: int | None = None,
    live: bool = False,
) -> Report:
    """What `analyzer gate --collect` does, except that it prints no report and tells no CI system."""
    store = named_warehouse(warehouse)
    options = Options(suite=suite, agent=agent, branch=branch, variant=variant, trials=trials, quiet=True)
    report = judge_case(store, collect_case(store, load_config(), options, baseline, live=live))
    if report.candidate_runs:
        store_report(store, report)
    return report
