"""The suite that `--suite` and regate.toml point to, and what it says an imported run should have held."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.config import Config
from regate.collector.importers.rows import FileRows, group_keys
from regate.datasets.reading.spreadsheets import SUFFIXES
from regate.datasets.support.arrays import to_numpy
from regate.warehouse.records import Outline, PlannedScenario

if TYPE_CHECKING:
    from regate.datasets.suite import Scenario, Suite

SUITE_FILES = (".yaml", ".yml", ".json", ".jsonl", *SUFFIXES)
ANY_FINGERPRINT = ""


class NamedSuite(NamedTuple):
    name: str | None
    suite: "Suite | None" = None  # when it is the file given, or the one in regate.toml
    folder: Path | None = None


def find_suite(given: str | None, config: Config) -> NamedSuite:
    is_file = given is not None and given.lower().endswith(SUITE_FILES)
    path = Path(given) if given and is_file else config.suite
    if path is None:
        return NamedSuite(given)
    from regate.datasets.reading.loading import load_suite

    suite = load_suite(path)
    if given and not is_file and given != suite.name:
        return NamedSuite(given)
    return NamedSuite(suite.name, suite, path.absolute().parent)


def with_suites_ids(rows: FileRows, suite: "Suite | None") -> FileRows:
    """An id that looks like a position is a name after all when the suite has it."""
    known = {name for scenario in suite.scenarios for name in (scenario.id, *scenario.aliases)} if suite else set()
    if known.isdisjoint(rows.positions.values()):
        return rows
    ids = rows.parsed("scenario_id", lambda name: rows.positions.get(name, name)).arrow(pa.string())
    return rows.with_column("scenario_id", ids)


def planned(scenario: "Scenario", trials: int, evaluators: dict[str, str]) -> PlannedScenario:
    return PlannedScenario(
        id=scenario.id,
        trials=trials,
        aliases=scenario.aliases,
        severity=scenario.severity,
        tags=scenario.tags,
        evaluators=evaluators,
        expected_tools=scenario.expected_tools,
    )


def outline_of(table: pa.Table, suite: "Suite") -> Outline | None:
    """The suite's scenarios and the file's own. None when they have none in common.

    A scenario that the file lacks has no trials planned here, since another file of the same commit may hold them.
    """
    scenarios, evaluators = (pc.dictionary_encode(table[n]).combine_chunks() for n in ("scenario_id", "evaluator"))
    names, codes = scenarios.dictionary.to_pylist(), to_numpy(scenarios.indices, 0)
    known = {scenario.id: scenario for scenario in suite.scenarios}
    if known.keys().isdisjoint(names):
        return None
    trials = np.bincount(codes[np.unique(group_keys(codes, to_numpy(table["trial"], 0)), return_index=True)[1]])
    scored_by: dict[str, dict[str, str]] = {name: {} for name in names}
    first_rows: dict[str, int] = {}
    for row in np.unique(group_keys(codes, to_numpy(evaluators.indices, 0)), return_index=True)[1].tolist():
        scored_by[names[codes[row]]][evaluators[row].as_py()] = ANY_FINGERPRINT
        first_rows.setdefault(names[codes[row]], row)
    found = []
    for name, count in zip(names, trials.tolist(), strict=True):
        own = PlannedScenario(id=name, trials=count, evaluators=scored_by[name])
        stored = {column: table[column][first_rows[name]].as_py() for column in ("severity", "tags")}
        entry = planned(known[name], count, scored_by[name]) if name in known else own
        found.append(entry.model_copy(update={"severity": stored["severity"], "tags": tuple(stored["tags"] or ())}))
    return Outline(scenarios=(*found, *(planned(s, 0, {}) for s in suite.scenarios if s.id not in scored_by)))
