"""The score from which a trial passes, wherever passes are counted. A verdict weighs the scores themselves."""

from regate.warehouse.records import Score

JUDGES_PASS_MARK = 0.75  # 4 on a scale of 1 to 5: a judge's "partly" is no pass
CHECKS_PASS_MARK = 0.5
PASSED_SQL = f"score >= CASE WHEN judge IS NULL THEN {CHECKS_PASS_MARK} ELSE {JUDGES_PASS_MARK} END"


def pass_mark(*, judged: bool) -> float:
    """`judged`: the evaluator's scores name their judge."""
    return JUDGES_PASS_MARK if judged else CHECKS_PASS_MARK


def has_failed(score: Score) -> bool:
    return score.veto or (score.score is not None and score.score < pass_mark(judged=bool(score.judge)))
