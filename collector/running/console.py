"""What a collection shows on standard error, and how it keeps an agent's prints off standard output."""

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from regate.collector.ci.systems import in_ci, log_hides_text
from regate.collector.money.spending import cost_lines
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.commandline import notice
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import RunInfo, Trial
from regate.warehouse.runs.baselines import why_no_baseline

_REASONS_SHOWN = 3
_LONGEST_REASON = 300
_MISSING_KEY = re.compile(r"^KeyError: '([A-Z][A-Z0-9_]{2,60})'")  # a variable's name, which a public log may show
# An agent may wrap a stream in one of its own, which would close ours when it is freed.
_replaced: set[TextIO] = set()
_SECONDS_BETWEEN_LINES = 15

Show = Callable[[Counter[str]], None]


class _Stream:
    """Writes to whichever stream `choose` gives at the time."""

    def __init__(self, choose: Callable[[], TextIO], clean: Callable[[str], str] = str) -> None:
        self._choose, self._clean = choose, clean

    def write(self, text: str) -> int:
        self._choose().write(self._clean(text) if isinstance(text, str) else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._choose(), name)


@cache
def _nowhere() -> TextIO:
    return Path(os.devnull).open("w", encoding="utf-8", errors="replace")


@contextmanager
def prints_diverted(redactor: Redactor) -> Iterator[None]:
    """Send what is printed in this process, as by an agent given as an object, to standard error, redacted.

    A CI job's log gets no standard output, where Strands prints every response.
    """
    stdout, stderr = sys.stdout, sys.stderr
    hidden = log_hides_text()
    errors: Any = _Stream(lambda: stderr, redactor.text)
    diverted: Any = _Stream(_nowhere) if hidden else errors
    stdout.flush()
    saved = os.dup(1)
    os.dup2(_nowhere().fileno() if hidden else 2, 1)
    sys.stdout, sys.stderr = diverted, errors
    try:
        yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
        _replaced.update((sys.stdout, sys.stderr))
        sys.stdout, sys.stderr = stdout, stderr


def summary(info: RunInfo, trials: Sequence[Trial]) -> str:
    """Each evaluator's mean with how much it rests on, then the commonest errors."""
    values: dict[str, list[float | None]] = {}
    errors: Counter[tuple[str, str]] = Counter()
    vetoed: dict[str, None] = {}
    for trial in trials:
        for score in trial.scores:
            if score.status != "not_applicable":
                values.setdefault(score.evaluator, []).append(score.score)
            if score.veto:
                vetoed[trial.scenario_id] = None
        if (state := state_of(trial)) != "scored":
            reason = trial.error or next(f"{s.evaluator}: {s.reason}" for s in trial.scores if s.status != "scored")
            reason = reason.partition(":")[0] if log_hides_text() else reason  # the rest may quote the conversation
            errors[state, " ".join(reason.split())[:_LONGEST_REASON]] += 1
    width = max(map(len, values), default=0)
    branch = f" on {info.code.branch}" if info.code.branch else ""
    has_scores = any(score.score is not None for trial in trials for score in trial.scores)
    kind = f"a {info.role} run" if has_scores else "an unscored run"
    lines = [f"Stored {counted(len(trials), 'trial')} of {info.series}{branch} as {kind}."]
    for evaluator, expected in values.items():
        scores = [value for value in expected if value is not None]
        mean = f"{sum(scores) / len(scores):.2f}" if scores else "   -"
        lines.append(f"  {evaluator:<{width}}  {mean}  ({len(scores):,} of {len(expected):,} scored)")
    lines += cost_lines(info)
    if vetoed:
        lines.append(f"Vetoes in {counted(len(vetoed), 'scenario')}: {listed(vetoed)}")
    shown = errors.most_common(_REASONS_SHOWN)
    lines += [f"{state.capitalize()} in {counted(count, 'trial')}: {reason}" for (state, reason), count in shown]
    if others := errors.total() - sum(count for _, count in shown):
        lines.append(f"Other errors in {counted(others, 'trial')}.")
    return "\n".join(lines)


def missing_baseline(info: RunInfo, scores: pa.Table) -> str | None:
    """Why main's job must go red: changes would go on being compared with older runs, or with none."""
    if info.role != "baseline" or (info.filtered and not in_ci()) or not (why := why_no_baseline(info, scores)):
        return None
    errors = Counter(scores["error"].drop_null().to_pylist() if "error" in scores.column_names else ())
    sentences = [f"Run {info.run_id} is no baseline: {why}."]
    for error, _ in errors.most_common(1):
        missing = _MISSING_KEY.search(error)
        shown = error.partition(":")[0] if log_hides_text() else " ".join(error.split())[:_LONGEST_REASON]
        sentences.append(f"Is {missing[1]} set for this job?" if missing else f"The likely cause: {shown}")
    return " ".join(sentences)


def state_of(trial: Trial) -> str:
    statuses = {score.status for score in trial.scores}
    if "agent_failed" in statuses:
        return "agent failed"
    return "unscored" if "unscored" in statuses else "scored"


@contextmanager
def progress(total: int, label: str, *, quiet: bool) -> Iterator[Callable[[Trial], None]]:
    """Gives a function to call with each finished trial. One that comes twice is counted once."""
    states: dict[tuple[str, int], str] = {}
    counts: Counter[str] = Counter()

    def advance(trial: Trial) -> None:
        key = trial.scenario_id, trial.trial
        if key in states:
            counts[states[key]] -= 1
        states[key] = state_of(trial)
        counts[states[key]] += 1
        show(counts)

    with ExitStack() as stack:
        show = _bar(stack, total, label) if sys.stderr.isatty() and not quiet else _log(total, label)
        yield (lambda _: None) if quiet else advance


def _log(total: int, label: str) -> Show:
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show(counts: Counter[str]) -> None:
        nonlocal next_line
        if time.monotonic() > next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            notice(", ".join([f"{label}: {counts.total()} of {total} trials", *_trouble(counts)]))

    return show


def _bar(stack: ExitStack, total: int, label: str) -> Show:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)  # it relays the agent's prints
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    bar = stack.enter_context(Progress(*columns, console=console, transient=True, redirect_stdout=False))
    task = bar.add_task("", total=total)
    return lambda counts: bar.update(task, completed=counts.total(), description=", ".join(_trouble(counts)))


def _trouble(counts: Counter[str]) -> list[str]:
    return [f"{counts[state]} {state}" for state in ("agent failed", "unscored") if counts[state]]
