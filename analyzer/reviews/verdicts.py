"""Stored verdicts as a maintainer meets them: the one that a command means, and those that wait."""

from collections.abc import Iterable, Sequence

from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.records import VerdictRecord, VerdictReview
from regate.warehouse.store import Warehouse
from regate.warehouse.trends.summaries import VerdictSummary


def chosen_verdict(warehouse: Warehouse, name: str | None) -> VerdictRecord:
    """By its id, or the newest of the run with that id. Unnamed, the newest of all, where no one else stores any."""
    if name is None:
        if warehouse.location.startswith("s3://"):
            raise RegateError("Others store verdicts here too, so name yours: its id is at the end of the report.")
        if not (refs := warehouse.all_verdicts()):
            raise RegateError(f"{warehouse.location} holds no verdict yet. `analyzer gate` gives one.")
        return warehouse.read_verdict(refs[0])
    if not warehouse.has_run(name):
        return warehouse.find_verdict(name)
    if not (verdicts := warehouse.verdicts_of_run(name)):
        raise RegateError(f"Run {name} has no verdict yet. `analyzer gate --run {name}` gives one.")
    return verdicts[0]


def awaiting_review(newest_first: Iterable[VerdictSummary], reviews: Sequence[VerdictReview]) -> list[VerdictSummary]:
    """Each change's newest verdict, if it is `review` and nobody has decided. A failed change waits for its author."""
    newest: dict[object, VerdictSummary] = {}
    for verdict in newest_first:
        code = verdict.code
        newest.setdefault(code.pull_request or (code.branch if code.commit else None) or verdict.run_id, verdict)
    decided = {review.verdict_id for review in reviews}
    return [verdict for verdict in newest.values() if verdict.outcome == "review" and verdict.verdict_id not in decided]
