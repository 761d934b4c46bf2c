"""Someone tries a cheaper model on a checkout of main, with no gate to stop it. That run must not set main's bar."""

from collections.abc import Mapping
from itertools import takewhile

import pyarrow as pa

from regate.collector.uses import changed_settings
from regate.datasets.support.wording import listed
from regate.warehouse.records import RunInfo
from regate.warehouse.runs.baselines import why_no_baseline
from regate.warehouse.store import Warehouse

CLEARLY_LOWER = 2  # standard errors
_COLUMNS = ["scenario_id", "evaluator", "trial", "status", "score"]


def why_an_experiment(warehouse: Warehouse, info: RunInfo, uses: Mapping[str, str], scores: pa.Table) -> str | None:
    """One that scores as usual does no harm, so a variable such as a seed may differ from run to run."""
    refs = warehouse.runs(info.series, "baseline")
    same_commit = takewhile(lambda ref: ref.commit and (info.code.commit or "").startswith(ref.commit), refs)
    runs = (run for ref in same_commit for run in warehouse.read_runs([ref], _COLUMNS))
    usual = next((run for run in runs if not why_no_baseline(run.info, run.scores)), None)
    if not (usual and (changed := changed_settings(usual.agent_uses, uses))):
        return None
    if why_no_baseline(info, scores) or not _is_clearly_lower(scores, usual.scores):  # an unfit run has its own error
        return None
    names, branch = listed([key.partition(":")[2] or "agent" for key in changed], 3), info.code.branch
    return (
        f"Run {usual.info.run_id} of this commit had another {names} and scored higher: this run is no baseline. "
        f"If these are now the settings of {branch}, repeat it with --branch {branch}."
    )


def _is_clearly_lower(now: pa.Table, before: pa.Table) -> bool:
    """By Mantel's test, with each scenario and evaluator as a stratum."""
    ours, theirs = _cells(now), _cells(before)
    shortfall = variance = 0.0
    for cell in ours.keys() & theirs.keys():
        both = ours[cell] + theirs[cell]
        mean = sum(both) / len(both)
        shortfall += mean * len(ours[cell]) - sum(ours[cell])
        spread = sum((score - mean) ** 2 for score in both) / (len(both) - 1)
        variance += spread * len(ours[cell]) * len(theirs[cell]) / len(both)
    return bool(shortfall > CLEARLY_LOWER * variance**0.5 + 1e-9)


def _cells(scores: pa.Table) -> dict[tuple[str, str], list[float]]:
    cells: dict[tuple[str, str], list[float]] = {}
    for row in scores.select(_COLUMNS).to_pylist():
        if row["score"] is not None:
            cells.setdefault((row["scenario_id"], row["evaluator"]), []).append(row["score"])
    return cells
