"""Whether two runs read their evaluators' values alike. Scores read in different ways cannot be compared."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from regate.datasets.support.arrays import to_numpy
from regate.warehouse.records import RunInfo, Scale
from regate.warehouse.runs.files import StoredRun
from regate.warehouse.store import Warehouse

_COLUMNS = ["evaluator", "score", "raw_score"]
_ROUNDING = 1e-6


def rescaled(run: RunInfo, main: RunInfo) -> dict[str, str]:
    """Each evaluator whose range or direction is not that of main's run, with a sentence that says so."""
    if not run.scales or not main.scales or run.source == main.source == "collector":  # whose fingerprints hold them
        return {}
    return {
        name: f"{name!r} is read as {scale}, but in main's run {main.run_id} as {main.scales[name]}."
        for name, scale in run.scales.items()
        if main.scales.get(name, scale) != scale
    }


def rescaled_since(warehouse: Warehouse, main: StoredRun, run: RunInfo, scores: pa.Table) -> dict[str, str]:
    """The same for a run yet to be stored. Where main's run recorded no scales, its raw values tell."""
    if main.info.scales is not None or not run.scales:
        return rescaled(run, main.info)
    (stored,) = warehouse.read_runs([main.ref], _COLUMNS)
    # A share or a verdict fits no range, so only values that do fit here can show anything.
    misfits = set(_misfits(stored.scores, run.scales)) - set(_misfits(scores, run.scales))
    return {
        name: f"{name!r} is read as {run.scales[name]}, but not so in main's run {main.info.run_id}."
        for name in sorted(misfits)
    }


def _misfits(scores: pa.Table, scales: Mapping[str, Scale]) -> Iterator[str]:
    evaluators = scores["evaluator"].cast(pa.string()).dictionary_encode().combine_chunks()
    codes, score, raw = to_numpy(evaluators.indices, 0), *(to_numpy(scores[name], np.nan) for name in _COLUMNS[1:])
    for code, name in enumerate(evaluators.dictionary.to_pylist()):
        if scale := scales.get(name):
            share = (raw[codes == code] - scale.low) / (scale.high - scale.low)
            if (abs((1 - share if scale.lower_is_better else share) - score[codes == code]) > _ROUNDING).any():
                yield name
