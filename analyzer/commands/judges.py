"""`analyzer judges`."""

from typing import TYPE_CHECKING

import click

from regate.analyzer.commands import _options as options
from regate.datasets.support.commandline import GuardedCommand

if TYPE_CHECKING:
    from regate.analyzer.judges.agreement import Agreement
    from regate.analyzer.judges.noise import Noise
    from regate.analyzer.judges.reliability import JudgeReport

MOST_SCENARIOS = 5
last_option = click.option(
    "--last", type=click.IntRange(1), default=30, show_default=True, metavar="N", help="Read N runs of each role."
)
pass_mark_option = click.option(
    "--pass-mark", type=click.FloatRange(0, 1), help="The least score that passes. [default: each judge's own]"
)


@click.command("judges", cls=GuardedCommand)
@last_option
@pass_mark_option
@options.report_options
def judges_command(
    last: int, pass_mark: float | None, suite: str | None, variant: str | None, as_json: bool, location: str
) -> None:
    """Show how far each judge can be trusted.

    Flips come from trials that were judged more than once (`collector rejudge`), and agreement from reviews
    (`analyzer review queue`).

    \b
    Example:
      analyzer judges --pass-mark 0.5
    """
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.judges.reliability import assess_judges
    from regate.datasets.support.wording import counted

    warehouse = options.opened(location)
    series = chosen_series(warehouse, suite, variant)
    assessment = assess_judges(warehouse, series, last, pass_mark)
    if as_json:
        return options.print_json(assessment)
    if not assessment.judges:
        return options.say(f"No judge has scored the recent runs of {series}.")
    options.say(f"Judges of {series}, over {counted(assessment.runs, 'run')}")
    for judge in assessment.judges:
        _print_judge(judge)
    return None


def _print_judge(judge: "JudgeReport") -> None:
    options.say("", f"{judge.name}: {judge.standing}, with a pass mark of {judge.pass_mark:g}", judge.summary)
    options.say(*(f"Notice, from run {notice.run_id}: {notice.message}" for notice in judge.notices), "")
    rows: list[tuple[str, object, str]] = []
    if repeats := judge.repeats:
        among = f"{repeats.trials:,} trials, judged {repeats.judgings:.2g} times each"
        rows += [("Differing scores", repeats.differing, among), ("Flips", repeats.flips, among)]
    if agreement := judge.agreement:
        rows.append(("Right by the reviews", agreement.exact, f"{agreement.reviews:,} reviews"))
    if checks := judge.exact_checks:
        sides = f"{checks.trials:,} trials: {checks.lenient:,} more lenient, {checks.strict:,} stricter"
        rows.append(("Against the exact checks", checks.rate, sides))
    if rows:
        options.print_table([judge.identity or "", "Share (95%)", "Of"], rows)
    if judge.agreement:
        _print_confusion(judge.agreement)
    if noisy := [noise for noise in judge.scenarios[:MOST_SCENARIOS] if noise.judge]:
        options.say("")
        options.print_table(["Scenario", "Agent's s.d.", "Judge's s.d.", "Judge's share", "Flips"], map(_cells, noisy))


def _print_confusion(agreement: "Agreement") -> None:
    levels = [f"{level:.2g}" for level in agreement.levels]
    options.say("")
    rows = [(f"should be {level}", *counts) for level, counts in zip(levels, agreement.confusion, strict=True)]
    options.print_table(["The judge gave", *levels], rows)


def _cells(noise: "Noise") -> list[str]:
    agent = "-" if noise.agent is None else f"{noise.agent**0.5:.2f}"
    share = "-" if noise.judge_share is None else f"{noise.judge_share:.0%}"
    return [noise.scenario_id, agent, f"{noise.judge**0.5:.2f}", share, f"{noise.flips} of {noise.trials}"]


COMMANDS = [judges_command]
