"""Whether an image may ship: the verdicts on the runs that were collected from it."""

import re
from collections.abc import Sequence
from itertools import islice

from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.records import VerdictRef
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse

SEARCHED_VERDICTS = 500  # of each suite and variant
BATCH = 20
_DIGEST = re.compile(r"(?:.*@)?(sha256:[0-9a-f]{64})")


def digest_of(image: str | None) -> str | None:
    found = _DIGEST.fullmatch(image or "")
    return found[1] if found else None


def verdicts_on(warehouse: Warehouse, image: str) -> list[VerdictRef]:
    """The newest verdict on this image, for each suite and variant that has one."""
    if not (digest := digest_of(image)):
        raise RegateError(f"{image} names no digest. A tag can be moved, so give REPOSITORY@sha256:DIGEST.")
    return [verdict for series in warehouse.series() if (verdict := _newest(warehouse, series, digest))]


def objections(verdicts: Sequence[VerdictRef], suite: str | None, variants: Sequence[str]) -> list[str]:
    """Every verdict must be a pass, and the suite must have one, in each of the variants."""
    stopped = [f"{v.series} has the verdict {v.outcome} ({v.verdict_id})." for v in verdicts if v.outcome != "pass"]
    gated = {verdict.series.variant for verdict in verdicts if suite in (None, verdict.series.suite)}
    if not gated:
        return [*stopped, f"No verdict{f' of the suite {suite}' if suite else ''} is about this image."]
    return stopped + [
        f"No verdict of the variant {name} is about this image." for name in variants if name not in gated
    ]


def _newest(warehouse: Warehouse, series: Series, digest: str) -> VerdictRef | None:
    verdicts = islice(warehouse.verdicts(series), SEARCHED_VERDICTS)
    runs = {ref.run_id: ref for role in ("candidate", "baseline") for ref in warehouse.runs(series, role)}
    while batch := list(islice(verdicts, BATCH)):
        kept = [verdict for verdict in batch if verdict.run_id in runs]
        for verdict, run in zip(kept, warehouse.read_runs([runs[v.run_id] for v in kept], []), strict=True):
            if digest_of(run.info.image) == digest:
                return verdict
    return None
