"""What playback found, in the words that every form of the report shares."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from regate.analyzer.gate.report import PlaybackSummary, Report
from regate.datasets.support.wording import counted, dollars, listed

if TYPE_CHECKING:
    from regate.analyzer.gate.preview import Preview, Spend

MOST_GROUPS = 8
MOST_EXAMPLES = 3


class Group(NamedTuple):
    """The touched scenarios that share a first difference."""

    summary: str
    scenarios: list[str]
    examples: list[str]  # empty unless quoting is allowed


def groups(playback: PlaybackSummary | None, blamed: list[str], *, quote: bool) -> list[Group]:
    """Those with a blamed scenario first, and then the largest."""
    rank = {name: place for place, name in enumerate(blamed)}

    def place(name: str) -> int:
        return rank.get(name, len(rank))

    found: dict[str, Group] = {}
    for each in sorted(playback.touched if playback else (), key=lambda each: min(map(place, each.scenarios))):
        group = found.setdefault(each.summary, Group(each.summary, [], []))
        group.scenarios.extend(each.scenarios)
        if quote and each.detail and each.detail not in group.examples and len(group.examples) < MOST_EXAMPLES:
            group.examples.append(each.detail)
    for group in found.values():
        group.scenarios.sort(key=place)
    return sorted(found.values(), key=lambda group: (place(group.scenarios[0]), -len(group.scenarios)))


def first_differences(report: Report, *, quote: bool) -> dict[str, str]:
    """By scenario."""
    touched = report.playback.touched if report.playback else ()
    return {name: (quote and each.detail) or each.summary for each in touched for name in each.scenarios}


def headline(playback: PlaybackSummary, untouched: list[str]) -> str:
    touched = sum(len(each.scenarios) for each in playback.touched)
    suite = counted(touched + len(untouched), "scenario")
    if playback.baseline_kept:
        return f"Playback: none of {suite} touched, so run {listed(playback.against)} stays main's baseline."
    if not (touched or untouched):
        return "Playback: what it found does not count."
    return f"Playback: {f'{touched:,}' if touched else 'none'} of {suite} touched."


def scope(report: Report) -> str:
    """Said after the headline, so that no one takes the figures for the whole suite's."""
    touched = report.playback and report.playback.touched
    return " Only those had live trials, and the figures here are theirs." if touched and report.untouched else ""


def left_out(found: list[Group]) -> str | None:
    if not (rest := found[MOST_GROUPS:]):
        return None
    scenarios = counted(sum(len(group.scenarios) for group in rest), "scenario")
    return f"And {counted(len(rest), 'more difference')} in {scenarios}: see --json."


def plain_lines(playback: PlaybackSummary, blamed: list[str], *, quote: bool) -> Iterator[str]:
    found = groups(playback, blamed, quote=quote)
    for group in found[:MOST_GROUPS]:
        yield f"  {listed(group.scenarios)}"
        yield from (f"    {line}" for text in group.examples or [group.summary] for line in text.splitlines())
    if rest := left_out(found):
        yield f"  {rest}"


def preview_lines(preview: "Preview", *, quote: bool) -> Iterator[str]:
    if preview.playback:
        yield headline(preview.playback, preview.untouched)
        yield from plain_lines(preview.playback, [], quote=quote)
    else:
        yield f"No playback, since {preview.not_played}."
    yield f"The first round would take {_spend(preview.first_round)}."
    if preview.at_most.trials > preview.first_round.trials:
        yield f"Further rounds could bring that to {_spend(preview.at_most)}."
    yield "No live trial ran, and this is no verdict."


def _spend(spend: "Spend") -> str:
    parts = [counted(spend.model_calls, "model call")] if spend.model_calls else []
    parts += [] if spend.cost_usd is None else [dollars(spend.cost_usd)]
    unpriced = " (cost unknown)" if spend.cost_usd is None else ""
    return counted(spend.trials, "live trial") + (f": about {' and '.join(parts)}" if parts else "") + unpriced
