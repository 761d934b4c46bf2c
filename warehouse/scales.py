"""Whether two runs read their evaluators' values alike. Scores read in different ways cannot be compared."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from regate.warehouse.records import RunInfo, Scale
from regate.warehouse.store import StoredRun, Warehouse
from regate.warehouse.tables import to_numpy

_COLUMNS = ["evaluator", "score", "raw_score"]
_ROUNDING = 1e-6


def rescaled(warehouse: Warehouse, info: RunInfo, main: StoredRun, scores: pa.Table | None = None) -> dict[str, str]:
    """Each evaluator whose range or direction is not that of main's run, with a sentence that says so.

    Given the run's `scores`, a run of main's that recorded no scales is checked by its raw values.
    """
    if not info.scales or info.source == main.info.source == "collector":  # their fingerprints hold the scale
        return {}
    if (theirs := main.info.scales) is not None:
        other = {name: f"{theirs[name]}" for name, scale in info.scales.items() if theirs.get(name, scale) != scale}
    elif scores is not None:
        (stored,) = warehouse.read_runs([main.ref], _COLUMNS)
        # A share or a verdict fits no range, so only values that do fit here can show anything.
        misfits = set(_misfits(stored.scores, info.scales)) - set(_misfits(scores, info.scales))
        other = dict.fromkeys(sorted(misfits), "another range or direction")
    else:
        other = {}
    return {
        name: f"{name!r} is read as {info.scales[name]}, but main's run {main.info.run_id} has {scale}."
        for name, scale in other.items()
    }


def _misfits(scores: pa.Table, scales: Mapping[str, Scale]) -> Iterator[str]:
    evaluators = scores["evaluator"].cast(pa.string()).dictionary_encode().combine_chunks()
    codes, score, raw = to_numpy(evaluators.indices, 0), *(to_numpy(scores[name], np.nan) for name in _COLUMNS[1:])
    for code, name in enumerate(evaluators.dictionary.to_pylist()):
        if scale := scales.get(name):
            share = (raw[codes == code] - scale.low) / (scale.high - scale.low)
            if (abs((1 - share if scale.lower_is_better else share) - score[codes == code]) > _ROUNDING).any():
                yield name
