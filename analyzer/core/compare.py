"""The gate as one library call."""

import pyarrow as pa

from regate.analyzer.core.decide import decide
from regate.analyzer.core.evidence import Context, weigh_coded
from regate.analyzer.core.policy import Policy
from regate.analyzer.core.rows import code_tables
from regate.analyzer.core.validation import check_columns, check_policy_names, check_rows
from regate.analyzer.core.verdict import Verdict


def compare(history: pa.Table, candidate: pa.Table, policy: Policy | None = None) -> Verdict:
    """Judge a candidate against main's history. The same tables always give the same verdict.

    Both tables have a row for each score, with `run_id`, `started_at`, `scenario_id`, `trial`, `evaluator` and
    `score` (0 to 1, higher is better; null when not scored). An empty candidate gets the opening plan in `next_trials`.
    """
    policy = policy or Policy()
    check_columns(history, "history")
    check_columns(candidate, "candidate")
    coded = code_tables(history, candidate, {})
    check_rows(coded, history, candidate)
    evidence = weigh_coded(coded, history, candidate, policy, Context())
    check_policy_names(evidence, history, candidate, policy)
    return decide(evidence, policy)
