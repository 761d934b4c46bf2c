"""Redaction of whole columns. Arrow finds the few cells that may hold a secret, and the `Redactor` sees only those."""

import json
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.importers.rows import Integers, Mask, ParsedColumn, of_each_text, to_arrow, with_cells
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.arrays import column, to_numpy
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall, Trial

TEXT_COLUMNS = ("prompt", "response", "error", "reason")


def redact(columns: dict[str, pa.Array], trials: Integers, redactor: Redactor) -> dict[str, pa.Array]:
    """The text columns and tool_calls, redacted. A sensitive argument's value is hidden in every row of its trial."""
    pattern = redactor.suspect_pattern()
    names = [name for name in (*TEXT_COLUMNS, "tool_calls") if name in columns]
    with ThreadPoolExecutor() as pool:
        suspects = dict(zip(names, pool.map(lambda name: _matches(columns[name], pattern), names), strict=True))
    echoes: dict[int, set[str]] = defaultdict(set)
    redacted = {}
    if "tool_calls" in columns:
        rows = suspects.pop("tool_calls")
        texts = _cells(columns["tool_calls"], rows)
        done = {text: _redact_calls(text, redactor) for text in set(texts)}
        for trial, text in zip(trials[rows].tolist(), texts, strict=True):
            echoes[trial] |= done[text][1]
        redacted["tool_calls"] = with_cells(columns["tool_calls"], rows, [done[text][0] for text in texts])
    echoing = np.isin(trials, [trial for trial, values in echoes.items() if values])
    for name, suspect in suspects.items():
        rows = suspect | echoing
        cells = zip(trials[rows].tolist(), _cells(columns[name], rows), strict=True)
        texts = [text and redactor.text(text, echoes.get(trial, ())) for trial, text in cells]
        redacted[name] = with_cells(columns[name], rows, texts)
    return redacted


def redact_ids(ids: ParsedColumn[str], redactor: Redactor) -> ParsedColumn[str]:
    """Two that differ only in their secrets would be judged as one, so they are refused."""
    suspects = set(_cells(names := column(ids.values, pa.string()), _matches(names, redactor.suspect_pattern())))
    redacted = ids.map(lambda name: redactor.name(name) if name in suspects else name)
    if len(redacted.values) < len(ids.values):
        ((name, _),) = Counter(map(redactor.name, ids.values)).most_common(1)
        raise RegateError(f"Several names read {name!r} once their secrets are hidden. Give them other names.")
    return redacted


def _matches(cells: pa.Array, pattern: str) -> Mask:
    found = of_each_text(cells, lambda texts: pc.match_substring_regex(texts, pattern))
    mask = np.zeros(len(cells), bool)
    mask[to_numpy(pc.indices_nonzero(found), 0)] = True
    return mask


def _cells(cells: pa.Array, rows: Mask) -> list[str]:
    return list(cells.filter(to_arrow(rows)).to_pylist()) if rows.any() else []


def _redact_calls(text: str, redactor: Redactor) -> tuple[str, set[str]]:
    from regate.collector.importers.calls import encode_calls

    calls = tuple(ToolCall(**call) for call in json.loads(text))
    trial = redactor.trial(Trial(scenario_id="", trial=0, tool_calls=calls))
    return encode_calls([vars(call) for call in trial.tool_calls or ()]), redactor.sensitive_values(calls)
