"""Floors: the least mean score that a policy allows, per evaluator and per tag."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.rows import Coded, Rows
from regate.analyzer.rules.verdict import Finding
from regate.datasets.support.arrays import column, to_numpy
from regate.datasets.support.validation import did_you_mean
from regate.datasets.support.wording import listed
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import Bools, Floats, Ints, named

ROUNDING = 1e-9
MOST_NAMED = 10


class Mean(NamedTuple):
    """A mean of scenario means, so that extra trials of one scenario do not give it more weight."""

    value: float
    scenarios: int
    lowest: tuple[str, ...]  # the scenarios that pull it down most


@dataclass(frozen=True)
class Means:
    by_evaluator: dict[str, Mean]
    by_tag: dict[str, dict[str, Mean]]
    untagged: dict[str, list[str]]  # per tag, the scenarios that have it on main but not in the candidate
    evaluators: list[str]  # this and the next: those of the candidate and of main's latest run
    tags: list[str]


def tagged_scenarios(table: pa.Table, rows: Rows, scenarios: int) -> dict[str, Bools]:
    if "tags" not in table.column_names or table["tags"].null_count == table.num_rows:
        return {}
    if not pa.types.is_nested(table["tags"].type):
        return {}
    first_row = np.full(scenarios, -1)
    if table["tags"].null_count:  # a scenario's tags need not be on each of its rows
        rows = rows.where(to_numpy(table["tags"].is_valid().combine_chunks().cast(pa.int8()), 0)[rows.position] == 1)
    first_row[rows.scenario[::-1]] = rows.position[::-1]
    tagged: dict[str, Bools] = {}
    present = np.flatnonzero(first_row >= 0)
    lists = table["tags"].take(column(first_row[present].tolist(), pa.int64())).to_pylist()
    for s, tags in zip(present.tolist(), lists, strict=True):
        for tag in tags or ():
            if tag not in tagged:
                tagged[tag] = np.zeros(scenarios, bool)
            tagged[tag][s] = True
    return tagged


def measure_means(
    coded: Coded,
    cell_means: Floats,
    tags: Mapping[str, Bools],
    main_tags: Mapping[str, Bools],
    latest: Rows,
    untouched: Bools,
) -> Means:
    """The `untouched` scenarios count, but are never named for a low mean."""

    def means(chosen: Ints) -> dict[str, Mean]:
        cells = cell_means[chosen]
        counts, sums = np.isfinite(cells).sum(axis=0), np.nansum(cells, axis=0)
        lowest = chosen[
            np.argsort(np.where(untouched[chosen, None], np.nan, cells), axis=0, kind="stable")[:MOST_NAMED]
        ]
        return {
            name: Mean(
                float(sums[e] / counts[e]),
                int(counts[e]),
                tuple(coded.scenarios[s] for s in lowest[:, e].tolist() if cell_means[s, e] < 1 and not untouched[s]),
            )
            for e, name in enumerate(coded.evaluators)
            if counts[e]
        }

    present = np.bincount(coded.candidate.scenario, minlength=len(coded.scenarios)) > 0
    lost = {tag: had & present & ~tags.get(tag, np.zeros_like(had)) for tag, had in main_tags.items()}
    return Means(
        by_evaluator=means(np.arange(len(cell_means))),
        by_tag={tag: means(np.flatnonzero(chosen)) for tag, chosen in tags.items()},
        untagged={tag: named(coded.scenarios, gone) for tag, gone in lost.items() if gone.any()},
        evaluators=named(coded.evaluators, (coded.per_cell(coded.candidate) + coded.per_cell(latest)).any(axis=0)),
        tags=[*{**tags, **main_tags}],
    )


def near_a_floor(means: Means, policy: Policy) -> bool:
    """Whether a mean is under its floor, or so near that one trial a scenario cannot tell."""
    held = [(means.by_evaluator.get(evaluator), floor) for evaluator, floor in policy.floors.items()]
    held += [(mean, floor) for tag, floor in policy.tag_floors.items() for mean in means.by_tag.get(tag, {}).values()]
    return any(mean and mean.value < floor + mean.scenarios**-0.5 for mean, floor in held)


def idle_floors(means: Means, policy: Policy) -> list[Finding]:
    """A floor on a name that nothing has would guard nothing."""
    return [
        Finding(
            "floor",
            "unscored",
            f"The policy has a floor for the {kind} {name!r}, which neither main nor the candidate has."
            f"{did_you_mean(name, known)} Correct the policy.",
            (Subject("unmatched", name, within=kind),),
        )
        for kind, floors, known in (
            ("evaluator", policy.floors, means.evaluators),
            ("tag", policy.tag_floors, means.tags),
        )
        for name in floors
        if name not in known
    ]


def floor_findings(means: Means, policy: Policy) -> list[Finding]:
    findings = idle_floors(means, policy)
    for evaluator, floor in policy.floors.items():
        if (mean := means.by_evaluator.get(evaluator)) and mean.value < floor - ROUNDING:
            message = f"{evaluator} averages {mean.value:.3f}, under its floor of {floor:g}."
            findings.append(Finding("floor", "fail", message, (Subject("floor", evaluator),), mean.lowest))
    for tag, floor in policy.tag_floors.items():
        for evaluator, mean in means.by_tag.get(tag, {}).items():
            if mean.value < floor - ROUNDING:
                message = f"Scenarios tagged {tag} average {mean.value:.3f} on {evaluator}, "
                message += f"under their floor of {floor:g}."
                findings.append(
                    Finding("floor", "fail", message, (Subject("floor", evaluator, within=tag),), mean.lowest)
                )
        if names := means.untagged.get(tag):
            message = f"The tag {tag}, which has a floor, was taken off {listed(names)}."
            subjects = tuple(Subject("untagged", name, within=tag) for name in names)
            findings.append(Finding("weakened", "review", message, subjects, tuple(names)))
    return findings
