"""Commands that try thresholds on past runs: `backtest` and `calibrate`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regate.analyzer.commands import _options as options
from regate.analyzer.commands.policy import edited, file_argument, print_saved, set_option
from regate.datasets.support.commandline import GuardedCommand, notice

if TYPE_CHECKING:
    from regate.analyzer.calibration.backtest import Backtest, Errors

MOST_FLIPS = 20
last_option = click.option(
    "--last", type=click.IntRange(1), default=500, show_default=True, metavar="N", help="Replay the newest N runs."
)


@click.command("backtest", cls=GuardedCommand)
@file_argument
@click.option("--version", type=click.IntRange(0, 999_999_999), metavar="N", help="Try this stored version.")
@set_option
@last_option
@options.report_options
@options.long_computation()
def backtest_command(
    file: Path | None,
    version: int | None,
    settings: tuple[str, ...],
    last: int,
    suite: str | None,
    variant: str | None,
    as_json: bool,
    location: str,
) -> None:
    """Replay a policy over past runs: which verdicts flip, and its false stops and misses.

    The policy is FILE, or a stored version, or the one in force, with any --set on top. Nothing is stored.

    \b
    Examples:
      analyzer backtest --set churn=0.1
      analyzer backtest policy.yaml
    """
    from regate.analyzer.calibration.backtest import backtest
    from regate.analyzer.calibration.replay import Replay
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.policy.checks import check_policy
    from regate.analyzer.policy.versions import differences, stored_policy
    from regate.datasets.support.wording import counted

    warehouse = options.opened(location)
    series = chosen_series(warehouse, suite, variant)
    stored, _ = stored_policy(warehouse, series.suite, version)
    policy = edited(stored, file, settings)
    check_policy(warehouse, series.suite, stored, policy)
    replay = Replay(warehouse, series, last)
    tried, changes = backtest(replay, policy), differences(replay.policy, policy)
    if as_json:
        runs = [asdict(each.run) | {"replayed": each.outcome} for each in tried.runs]
        flips = [each.run.run_id for each in tried.flips]
        return options.print_json(vars(tried) | {"policy": policy, "runs": runs, "flips": flips})
    options.say(f"Replayed {counted(len(tried.runs), 'run')} of {series} under version {replay.version} of the policy")
    options.say(*(f"  with {change}" for change in changes), "")
    print_errors({"In force": backtest(replay, replay.policy), "Tried": tried} if changes else {"In force": tried})
    if tried.unreviewed_stops:
        options.say(f"{counted(tried.unreviewed_stops, 'stop')} without a review: see `analyzer review verdict`.")
    return _print_flips(tried)


def print_errors(columns: Mapping[str, "Errors"]) -> None:
    names = {
        "false_stops": "Harmless changes stopped",
        "misses": "Real regressions missed",
        "unchanged_stops": "Unchanged code stopped",
    }
    rows = []
    for field, name in names.items():
        rates = [getattr(errors, field) for errors in columns.values()]
        rows.append([name, *(rate or "unknown" for rate in rates), rates[-1].out_of if rates[-1] else 0])
    options.print_table(["With 95% intervals", *columns, "Runs"], rows)


def _print_flips(tried: "Backtest") -> None:
    from regate.analyzer.rules.approvals import LABELS
    from regate.datasets.support.wording import counted

    flips = tried.flips
    options.say("", f"{counted(len(flips), 'verdict')} would flip." if flips else "No verdict would flip.")
    rows = [
        (
            run.run_id,
            f"{run.started_at:%Y-%m-%d}",
            run.branch or "",
            run.outcome,
            outcome,
            LABELS[run.label] if run.label else "",
        )
        for run, outcome in flips[:MOST_FLIPS]
    ]
    if rows:
        options.print_table(["Run", "Day", "Branch", "Was", "Would be", "Reviewed as"], rows)
    if len(flips) > MOST_FLIPS:
        options.say(f"And {len(flips) - MOST_FLIPS:,} more: see --json.")


@click.command("calibrate", cls=GuardedCommand)
@click.option(
    "--budget",
    type=click.FloatRange(0, 0.5, min_open=True),
    metavar="SHARE",
    help="The share of harmless changes that may be stopped, such as 0.05. [default: the policy's false_stops]",
)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the proposal as a policy file.")
@click.option("--apply", is_flag=True, help="Save the proposal as a new version of the policy.")
@options.note_option
@options.author_option
@last_option
@options.report_options
@options.long_computation()
def calibrate_command(
    budget: float | None,
    output: Path | None,
    apply: bool,
    note: str,
    author: str | None,
    last: int,
    suite: str | None,
    variant: str | None,
    as_json: bool,
    location: str,
) -> None:
    """Propose thresholds, floors and a grey zone, from the reviews and from runs of unchanged code.

    Nothing changes without --apply.

    \b
    Examples:
      analyzer calibrate
      analyzer calibrate --budget 0.02 --apply
    """
    from regate.analyzer.calibration.calibrate import calibrate
    from regate.analyzer.calibration.replay import Replay
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.policy.files import write_policy
    from regate.analyzer.policy.versions import save_policy
    from regate.datasets.support.wording import counted

    warehouse = options.opened(location)
    series = chosen_series(warehouse, suite, variant)
    found = calibrate(Replay(warehouse, series, last), budget)
    if output:
        write_policy(output, found.policy)
    saved = None
    if apply and found.changes:
        note = note or f"Calibrated from {counted(found.reviews, 'review')}"
        saved = save_policy(
            warehouse, series.suite, found.policy, options.signed(author), note, based_on=found.based_on
        )
    if as_json:
        return options.print_json(vars(found) | {"saved_version": saved and saved.version})
    options.say(*found.reasons, "")
    print_errors(
        {"In force": found.before} | ({"Proposed, on runs it did not fit": found.after} if found.changes else {})
    )
    options.say("")
    if saved:
        return print_saved(warehouse, saved)
    if not found.changes:
        return options.say("No change is proposed.")
    options.say("Proposed:", *(f"  {change}" for change in found.changes))
    return notice("Nothing has changed yet. Save the proposal with --apply.")


COMMANDS = [backtest_command, calibrate_command]
