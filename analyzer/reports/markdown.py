"""The report for a pull request. Unless asked to quote, it holds no prompt, response or argument value."""

import re
from collections.abc import Iterable
from itertools import accumulate

from regate.analyzer.gate.report import Explanation, Report
from regate.analyzer.reports import phrases, playback
from regate.analyzer.rules.verdict import ScenarioChange
from regate.datasets.support.commandline import printable
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.records import Outcome

MARKS: dict[Outcome, str] = {"pass": "✅", "fail": "❌", "review": "⚠️", "unscored": "⏸️"}
MOST_LINES = 10
MOST_EVALUATORS = 30
LONGEST_LINE = 600
LONGEST_NAME = 200
LONGEST_QUOTE = 240
_SCENARIO_HEADER = ["Scenario", "Main", "Now", "Change, points (95%)", "What went wrong"]
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&!]|(?<![^\W_])_|_(?![^\W_])")
# GitHub links these even when they are escaped, but not across an invisible character.
_LINKED = re.compile(r"(@|#|GH-|:(?=//|\w+:)|www(?=\.))", re.IGNORECASE)


def markdown_report(
    report: Report, *, quote: bool = False, dashboard_url: str | None = None, limit: int | None = None
) -> str:
    """With a `limit` in characters, scenarios are left out from the least suspect up, and counted."""
    head = [f"### {MARKS[report.outcome]} {report.outcome.capitalize()}: {phrases.title(report)}", ""]
    head += [f"Suite {code(str(report.series))}", "", *_bullets(report.reasons), ""]
    tail = _playback(report, quote) + _evaluators(report) + _footer(report, quote, dashboard_url)
    worst = phrases.worst_scenarios(report)
    rows = [_scenario_row(report, *pair, quote, dashboard_url) for pair in worst]
    if not rows:
        return "\n".join(head + tail)

    head += _table(_SCENARIO_HEADER, "|:--|--:|--:|--:|:--|")
    if limit is not None:
        room = limit - len("\n".join(head + tail)) - len(_left_out(len(report.regressed))) - 4
        rows = [row for row, used in zip(rows, accumulate(len(r) + 1 for r in rows), strict=True) if used <= room]
    omitted = max(len(report.regressed), len(worst)) - len(rows)
    return "\n".join([*head, *rows, "", *([_left_out(omitted), ""] if omitted else []), *tail])


def text(words: str) -> str:
    """Words that stay words: no markup, link, mention or line break."""
    return _escaped(_one_line(words, LONGEST_LINE))


def _escaped(line: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", line)
    return _LINKED.sub("\\1\u2060", escaped)


def code(name: str) -> str:
    words = _one_line(name, LONGEST_NAME)
    if re.search(r"[`|\\]", words) or not words:  # these would end the span or its table cell
        return text(words)
    return f"`{words}`"


def _one_line(words: str, longest: int) -> str:
    line = " ".join(printable(words).split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def _bullets(lines: list[str]) -> list[str]:
    more = [f"- And {len(lines) - MOST_LINES:,} more."] if len(lines) > MOST_LINES else []
    return [f"- {text(line)}" for line in lines[:MOST_LINES]] + more


def _left_out(count: int) -> str:
    return f"{counted(count, 'more scenario')} omitted."


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(header: list[str], rule: str) -> list[str]:
    return [_row(header), rule]


def _scenario_row(
    report: Report, change: ScenarioChange, explanation: Explanation | None, quote: bool, dashboard_url: str | None
) -> str:
    name = code(change.scenario_id)
    if dashboard_url:
        name = f"[{name}](<{report.link(dashboard_url, change.scenario_id)}>)"
    lines = []
    if explanation:
        lines += [f"**{phrases.CAUSES[explanation.cause].capitalize()}**"] if explanation.cause else []
        for failure, why in phrases.failure_lines(change, explanation, quote=quote):
            lines.append(f"{code(failure.evaluator)}: {text(why)} ({phrases.failure_label(failure)})")
        for label, path in phrases.tool_lines(explanation):
            lines.append(f"{label.capitalize()}: {code(phrases.tool_path(path))} ({phrases.taken(path)})")
    return _row(
        [
            f"{name}<br>{text(change.evaluator)}" if len(report.evaluators) > 1 else name,
            phrases.record(change.main, change.main_trials),
            phrases.record(change.candidate, change.candidate_trials),
            phrases.scenario_points(change),
            "<br>".join(lines),
        ]
    )


def _playback(report: Report, quote: bool) -> list[str]:
    if not report.playback:
        return []
    found = playback.groups(report.playback, report.regressed, quote=quote)
    lines = [text(playback.headline(report.playback, report.untouched) + playback.scope(report)), ""]
    if found:
        lines += _table(["Touched", "First difference from main"], "|:--|:--|")
        for group in found[: playback.MOST_GROUPS]:
            said = [line for each in group.examples or [group.summary] for line in each.splitlines()][:MOST_LINES]
            lines.append(_row([listed(map(code, group.scenarios)), "<br>".join(map(_with_code, said))]))
        lines += ["", rest, ""] if (rest := playback.left_out(found)) else [""]
    return lines


def _with_code(words: str) -> str:
    """A name between backticks stays code."""
    parts = re.split(r"`([\w.-]+)`", _one_line(words, LONGEST_QUOTE))
    return "".join(code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _evaluators(report: Report) -> list[str]:
    moving, steady = phrases.evaluators(report)
    header = phrases.evaluator_header(report)
    rows = [_row([code(c.evaluator), *phrases.evaluator_cells(report, c)]) for c in moving[:MOST_EVALUATORS]]
    table = [*_table(header, "|:--|" + "--:|" * (len(header) - 1)), *rows, ""] if rows else []
    table += [text(key), ""] if rows and (key := phrases.reliability_key(report)) else []
    return table + ([text(steady), ""] if steady else [])


def _footer(report: Report, quote: bool, dashboard_url: str | None) -> list[str]:
    remarks = phrases.errors(report, quote=quote) + phrases.remarks(report)
    link = [f"[Open in the dashboard](<{report.link(dashboard_url)}>)", ""] if dashboard_url else []
    small = "<br>".join(f"{label}: {text(value)}" for label, value in phrases.provenance(report))
    return [*_bullets(remarks), *([""] if remarks else []), *link, f"<sub>{small}</sub>", ""]
