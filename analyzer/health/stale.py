"""Where a suite has fallen behind its agent: uncovered and uncalled tools, and scenarios that never pass."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.analyzer.history.set_aside import MainHistory
from regate.analyzer.history.tables import joined
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import Outline, Record, Series
from regate.warehouse.runs.columns import MISSING, labels, numbers
from regate.warehouse.runs.pass_marks import pass_mark
from regate.warehouse.store import Warehouse

if TYPE_CHECKING:
    from regate.datasets.suite import Suite

COLUMNS = ("run_id", "scenario_id", "trial", "evaluator", "score", "judge", "tools")
USUAL_RUNS = 30
FEWEST_TRIALS = 3


class ToolInScenarios(Record):
    tool: str
    scenarios: tuple[str, ...]


class NeverPassing(Record):
    scenario_id: str
    evaluator: str
    trials: int
    best: float


class Staleness(Record):
    series: Series
    runs: int
    of_main: bool
    uncovered_tools: tuple[ToolInScenarios, ...]  # with the scenarios in which they were called
    uncalled_tools: tuple[ToolInScenarios, ...]  # with the scenarios that expect them and never saw them called
    always_failing: tuple[NeverPassing, ...]
    tools_unchecked: str | None  # why the tools could not be compared

    @property
    def is_stale(self) -> bool:
        return bool(self.uncovered_tools or self.uncalled_tools or self.always_failing)


def find_stale(warehouse: Warehouse, series: Series, suite: "Suite | None" = None, runs: int = USUAL_RUNS) -> Staleness:
    """From main's latest runs or, while it has none, the latest candidate. Without `suite`, the runs' own outline."""
    history = MainHistory(warehouse, share=False)
    main = history.run_timeline(series, "baseline")
    history.require_readable()
    refs = main.refs(main.points[:runs]) or list(islice(warehouse.runs(series, "candidate"), 1))
    if not refs:
        raise RegateError(f"{warehouse.location} has no run of {series}.")
    stored = warehouse.read_runs(refs, COLUMNS, dictionary=True)
    table = joined([run.scores for run in stored], COLUMNS)
    expected, guarded = _expectations(suite, next((run.outline for run in stored if run.outline), None))
    called = _called(table)
    unchecked = "the runs record no tool calls" if not called else "no suite is known" if not expected else None
    current = set(expected) or set(labels(stored[0].scores, "scenario_id").names)
    called = {scenario: tools for scenario, tools in called.items() if scenario in current and not unchecked}
    covered = guarded.union(*expected.values())
    uncovered, uncalled = defaultdict(list), defaultdict(list)
    for scenario, tools in sorted(called.items()):
        for tool in tools:
            if covered.isdisjoint(_names(tool)):
                uncovered[tool].append(scenario)
        for tool in set(expected[scenario]).difference(*map(_names, tools)):
            uncalled[tool].append(scenario)
    return Staleness(
        series=series,
        runs=len(main.points[:runs]) or 1,
        of_main=refs[0].role == "baseline",
        uncovered_tools=_by_tool(uncovered),
        uncalled_tools=_by_tool(uncalled),
        always_failing=tuple(each for each in _never_passing(table) if each.scenario_id in current),
        tools_unchecked=unchecked,
    )


def _expectations(suite: "Suite | None", outline: Outline | None) -> tuple[dict[str, tuple[str, ...]], set[str]]:
    """Each scenario's expected tools, and the tools that a guard checks without expecting them."""
    if suite is None:
        return {scenario.id: scenario.expected_tools for scenario in (outline.scenarios if outline else ())}, set()
    guarded = {tool for scenario in suite.scenarios for tool in scenario.argument_constraints}
    return {scenario.id: scenario.expected_tools for scenario in suite.scenarios}, guarded


def _names(tool: str) -> set[str]:
    return {tool, tool.rpartition("___")[2]}  # a gateway's target___tool


def _by_tool(scenarios: dict[str, list[str]]) -> tuple[ToolInScenarios, ...]:
    ordered = sorted(scenarios.items(), key=lambda item: (-len(item[1]), item[0]))
    return tuple(ToolInScenarios(tool=tool, scenarios=tuple(names)) for tool, names in ordered)


def _called(table: pa.Table) -> dict[str, set[str]]:
    """The tools called in each scenario whose calls were recorded at all."""
    recorded = table.filter(table["tools"].is_valid())
    if not recorded.num_rows:
        return {}
    tools, scenarios = recorded["tools"].combine_chunks(), labels(recorded, "scenario_id")
    called: dict[str, set[str]] = {scenarios.names[code]: set() for code in np.unique(scenarios.codes).tolist()}
    calls = pa.table({"tool": tools.flatten(), "row": pc.list_parent_indices(tools)})
    if calls.num_rows:
        names = labels(calls, "tool")
        pairs = scenarios.codes[numbers(calls, "row").astype(int)].astype(np.int64) * len(names.names) + names.codes
        for scenario, tool in (divmod(pair, len(names.names)) for pair in np.unique(pairs).tolist()):
            called[scenarios.names[scenario]].add(names.names[tool])
    return called


def _never_passing(table: pa.Table) -> Iterator[NeverPassing]:
    scenarios, evaluators, scores = labels(table, "scenario_id"), labels(table, "evaluator"), numbers(table, "score")
    shape, scored = (len(scenarios.names), len(evaluators.names)), ~np.isnan(scores)
    cells = scenarios.codes[scored], evaluators.codes[scored]
    trials, best = np.zeros(shape, int), np.zeros(shape)
    np.add.at(trials, cells, 1)
    np.maximum.at(best, cells, scores[scored])
    judged = np.bincount(evaluators.codes, labels(table, "judge").codes != MISSING, shape[1])
    found = np.argwhere((trials >= FEWEST_TRIALS) & (best < [pass_mark(judged=bool(each)) for each in judged])).tolist()
    for s, e in sorted(found, key=lambda cell: (scenarios.names[cell[0]], evaluators.names[cell[1]])):
        yield NeverPassing(
            scenario_id=scenarios.names[s], evaluator=evaluators.names[e], trials=int(trials[s, e]), best=best[s, e]
        )


def staleness_text(report: Staleness) -> str:
    source = f"{counted(report.runs, 'run')} on main" if report.of_main else "the latest run, as main has none"
    lines = [f"{report.series} {'is stale' if report.is_stale else 'shows no sign of being stale'}, going by {source}."]
    if report.uncovered_tools:
        lines += ["", "Tools that the agent calls and no scenario expects. Add a scenario or an expectation for each:"]
        lines += [f"  {each.tool}: called in {listed(each.scenarios)}" for each in report.uncovered_tools]
    if report.uncalled_tools:
        lines += ["", "Expected tools that are never called. Was the tool renamed or removed?"]
        lines += [f"  {each.tool}: expected in {listed(each.scenarios)}" for each in report.uncalled_tools]
    if report.always_failing:
        lines += ["", "Scenarios that always fail, and so can show no regression. Mend the agent or the expectation:"]
        lines += [
            f"  {each.scenario_id}: its best {each.evaluator} in {counted(each.trials, 'trial')} is {each.best:.2g}"
            for each in report.always_failing
        ]
    if report.tools_unchecked:
        lines += ["", f"Tools were not compared, since {report.tools_unchecked}."]
    return "\n".join(lines)
