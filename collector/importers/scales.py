"""Each evaluator's range and direction, which are declared and never guessed."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from regate.collector.importers import cells
from regate.collector.importers.cells import Spelling
from regate.collector.importers.rows import FileRows, Floats, Mask, ParsedColumn
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.records import Scale

if TYPE_CHECKING:
    from regate.datasets.suite import Suite

EVERY_EVALUATOR = "*"
ROUNDING = 1e-9  # a mean or a cosine can come out a hair off 1


@dataclass(frozen=True)
class Scales:
    """What the user declared for this import, by evaluator. It holds over what the suite declares."""

    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    lower_is_better: frozenset[str] = frozenset()

    def declares(self, evaluator: str) -> bool:
        return not {evaluator, EVERY_EVALUATOR}.isdisjoint({*self.ranges, *self.lower_is_better})


def parse_scales(ranges: Iterable[str], lower_is_better: Iterable[str]) -> Scales:
    """From `helpfulness=1:5`, or `1:5` for every evaluator."""
    parsed = {}
    for text in ranges:
        name, _, bounds = text.rpartition("=")
        found = re.fullmatch(r"\s*(-?\d+(?:\.\d+)?)\s*(?::|\.\.|-|,)\s*(-?\d+(?:\.\d+)?)\s*", bounds)
        if not found or float(found[1]) >= float(found[2]):
            raise RegateError(f"--range {text}: write the lowest and the highest value, as in helpfulness=1:5.")
        parsed[name.strip() or EVERY_EVALUATOR] = float(found[1]), float(found[2])
    return Scales(parsed, frozenset(lower_is_better))


def read_scores(rows: FileRows) -> tuple[Floats, ParsedColumn[Spelling]]:
    """Each row's value, NaN where it has none, and how it was written."""
    if (values := rows.plain_numbers("score", pa.float64())) is not None:
        return values, ParsedColumn.constant(Spelling.NUMBER, len(rows))
    read = rows.parsed("score", lambda text: cells.score(text, rows.decimal_mark))
    values = read.each(lambda cell: cell[0] if cell else math.nan)
    return values, read.map(lambda cell: cell[1] if cell else Spelling.NUMBER)


def normalise(
    rows: FileRows,
    read: tuple[Floats, ParsedColumn[Spelling]],
    counted: tuple[Mask, Mask],
    names: tuple[ParsedColumn[str], ParsedColumn[str]],
    scales: Mapping[str, Scale],
    suite: "Suite | None",
) -> Floats:
    """The counted values from 0 to 1 with higher better, and NaN for the rest.

    `counted`: the rows that must be in range, and those that count only if they are. `names`: scenarios and evaluators.
    """
    (values, spelling), (plain, doubtful), (scenarios, evaluators) = read, counted, names
    declared = {name: (scale.low, scale.high, scale.lower_is_better) for name, scale in scales.items()}
    codes = evaluators.codes if len(set(declared.values())) > 1 else [0]  # one scale for all needs no array of them
    low, high, lower = (np.array(part)[codes] for part in zip(*declared.values(), strict=True))
    if spelling.values != [Spelling.NUMBER]:
        on_own_scale = spelling.each(lambda kind: kind == Spelling.NUMBER)
        low, high = np.where(on_own_scale, low, 0), np.where(on_own_scale, high, 1)
        lower = lower & spelling.each(lambda kind: kind != Spelling.VERDICT)
    shares = np.where(plain | doubtful, (values - low) / (high - low), np.nan)
    outside = (shares < -ROUNDING) | (shares > 1 + ROUNDING)
    shares[outside] = np.nan
    if (outside := outside & plain).any():
        row = int(outside.argmax())
        option = "--range LOW:HIGH" if len(declared) == 1 else f"--range '{evaluators[row]}=LOW:HIGH'"
        problem = f"is outside the range of {evaluators[row]!r}, {low[row % len(low)]:g} to {high[row % len(high)]:g}"
        raise rows.refuse_cell(row, "score", f"{problem}. If its range is another, give it with {option}")
    if suite and "Builtin.Refusal" in declared:
        refusing = {scenario.id for scenario in suite.scenarios if scenario.should_refuse}
        lower = lower & ~(scenarios.each(refusing.__contains__) & evaluators.each("Builtin.Refusal".__eq__))
    shares = shares.clip(0, 1)
    shares[shares > 1 - ROUNDING] = 1
    return np.where(lower, 1 - shares, shares) if lower.any() else shares


def without_unbounded(rows: FileRows, scales: Scales, suite: "Suite | None") -> FileRows:
    """A harness may report counts beside its scores. One that leaves 0 to 1 is imported only with a declared range."""
    declared = {evaluator.name for evaluator in suite.evaluators} if suite else set()
    if not (doubtful := {name for name in rows.unbounded - declared if not scales.declares(name)}):
        return rows
    values, evaluators = read_scores(rows)[0], rows.parsed("evaluator", str)
    outside = {evaluators[row] for row in np.flatnonzero((values < 0) | (values > 1 + ROUNDING)).tolist()}
    for name in sorted(left_out := doubtful & outside):
        rows.notices.append(f"{name!r} is not from 0 to 1, so it was left out. Add --range '{name}=LOW:HIGH'.")
    return rows.take(np.flatnonzero(~evaluators.each(left_out.__contains__)))


def declared_scales(rows: FileRows, evaluators: list[str], scales: Scales, suite: "Suite | None") -> dict[str, Scale]:
    _check_names(rows, scales, evaluators)
    return {name: _scale(name, rows, scales, suite) for name in evaluators}


def on_a_scale(values: Floats, spelling: ParsedColumn[Spelling], evaluators: ParsedColumn[str]) -> list[str]:
    """The evaluators with a value that is no mere pass or fail."""
    read = ~np.isnan(values) & spelling.each(lambda kind: kind != Spelling.VERDICT)
    return [evaluators.values[code] for code in np.flatnonzero(np.bincount(evaluators.codes[read])).tolist()]


def _check_names(rows: FileRows, scales: Scales, evaluators: list[str]) -> None:
    for name in sorted({*scales.ranges, *scales.lower_is_better} - {EVERY_EVALUATOR, *evaluators}):
        known = did_you_mean(name, evaluators) or f" Its evaluators are {', '.join(evaluators[:20])}."
        raise RegateError(f"{rows.file} has no evaluator {name!r}.{known}")


def _scale(name: str, rows: FileRows, scales: Scales, suite: "Suite | None") -> Scale:
    declared = next((e for e in suite.evaluators if name in (e.name, e.agentcore)), None) if suite else None
    if declared is None and re.fullmatch(r"Builtin\.[\w-]+|ThirdParty\.[\w-]+\.[\w-]+", name):
        from regate.datasets.evaluators import Evaluator

        declared = Evaluator.model_validate(name)  # AgentCore documents their directions
    is_directed = scales.declares(name) or (declared and "direction" in declared.model_fields_set)
    if re.fullmatch(r"ThirdParty\.DeepEval\.(Toxicity|Bias)", name) and not is_directed:
        raise RegateError(
            f"DeepEval has turned {name} round between its versions. If low scores are good here, give "
            f"--lower-is-better {name}; if high ones are, give --range {name}=0:1."
        )
    usual = declared.range if declared else (0.0, 1.0)
    lower = declared.direction == "lower" if declared else name in rows.lower_is_better
    low, high = scales.ranges.get(name) or scales.ranges.get(EVERY_EVALUATOR) or usual
    lower = lower or not scales.lower_is_better.isdisjoint({name, EVERY_EVALUATOR})
    return Scale(low=low, high=high, lower_is_better=lower)
