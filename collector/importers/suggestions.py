"""The `--column` options that would probably import a file. They are only ever suggested."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from regate.collector.importers import cells
from regate.collector.importers.columns import OTHER_NAMES, column_name

SAMPLE_ROWS = 200
NO_SCORE = re.compile(
    r"(?:^|[\W_])(?:id|index|idx|row|no|number|unnamed|latency|duration|time|seconds|ms|tokens?|cost|price|usd|epoch"
    r"|attempt|seed|temperature|threshold|weight|num|counts?|turns|steps|version|status|expected|reference|target)(?:[\W_]|$)"
)
MOST_SCORE = 100
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def likely_columns(
    headings: Sequence[str], rows: Iterable[Sequence[str]], found: Collection[str]
) -> list[tuple[str, str]]:
    """Fields with their headings, or nothing unless those give all that is required."""
    sample = list(islice(rows, SAMPLE_ROWS))
    filled = {
        heading: values
        for position, heading in enumerate(headings)
        if heading.strip() and column_name(heading) in (None, "passed", "prompt", "status")
        if (values := [row[position] for row in sample if not cells.is_nothing(row[position])])
    }

    def named(field: str) -> list[str]:
        words = (field, *OTHER_NAMES[field])
        return [heading for word in words for heading in filled if cells.keyword(heading.rpartition(".")[2]) == word]

    # Failing a known name: a column of ids, then any text that varies.
    texts = [heading for heading, values in filled.items() if not _are_scores(values, math.inf)]
    texts.sort(key=lambda heading: (len(set(filled[heading])) == 1, not cells.keyword(heading).endswith("_id")))
    # A row's number would pass to another question when the rows are sorted, and a UUID is often new in each run.
    ids = [h for h in named("scenario_id") if not (_are_positions(filled[h]) or UUID.fullmatch(filled[h][0]))]
    scores = [
        heading
        for heading, values in filled.items()
        if _are_scores(values, MOST_SCORE) and not NO_SCORE.search(cells.keyword(heading))
        if heading not in (*named("scenario_id"), *named("prompt"), *named("response"))
    ]
    scores = [heading for heading in scores if column_name(heading) is None] or scores[:1]
    is_long = len(scores) == 1 and "score" not in found
    # Beside metrics.value, metrics.name is the evaluator.
    beside = [h for h in filled if is_long and "." in h and h == f"{scores[0].rpartition('.')[0]}.name"]
    ids = [heading for heading in ids if heading not in beside]
    chosen = {
        "scenario_id": (ids or named("prompt") or named("scenario_id") or texts)[:1],
        "score": scores,
        "evaluator": [heading for heading in named("evaluator") + beside if heading not in ids[:1]][:1],
        **{field: named(field)[:1] for field in ("prompt", "response", "error")},
    }
    if not all(chosen[field] or field in found for field in ("scenario_id", "score")):
        return []
    return [(field, heading) for field, each in chosen.items() if field not in found for heading in each]


def _are_scores(values: list[str], most: float) -> bool:
    try:
        return not any(
            abs(cells.score(value, cells.DecimalMark.COMMA if "," in value else cells.DecimalMark.POINT)[0]) > most
            for value in values
        )
    except ValueError:
        return False


def _are_positions(values: list[str]) -> bool:
    return values in ([str(number) for number in range(start, start + len(values))] for start in (0, 1))
