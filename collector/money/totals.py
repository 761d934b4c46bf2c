"""What an imported run cost, from the columns of its file."""

import numpy as np
import pyarrow as pa

from regate.warehouse.runs.columns import labels, numbers


def totals_of(scores: pa.Table) -> dict[str, float | None]:
    """The fields of `RunInfo`. A sum with an unknown part is unknown."""
    agent, judges = None, None
    costs, judge_costs = numbers(scores, "cost_usd"), numbers(scores, "judge_cost_usd")
    if np.isfinite(costs).any():
        trials = np.stack([labels(scores, "scenario_id").codes, numbers(scores, "trial")])
        _, trial = np.unique(trials, axis=1, return_inverse=True)
        per_trial = np.full(trial.max() + 1, np.nan)
        np.fmax.at(per_trial, trial.ravel(), costs)  # each of a trial's rows may repeat it
        agent = float(per_trial.sum()) if np.isfinite(per_trial).all() else None
    if agent is not None or np.isfinite(judge_costs).any():
        judged = (numbers(scores, "judge_tokens") > 0) | (labels(scores, "judge").codes >= 0)
        judges = None if np.isnan(judge_costs[judged]).any() else float(np.nansum(judge_costs))
    total = None if agent is None or judges is None else agent + judges
    return {"agent_cost_usd": agent, "judge_cost_usd": judges, "cost_usd": total}
