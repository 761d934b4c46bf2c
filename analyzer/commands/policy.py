"""Commands that change the policy: `policy` and `quarantine`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regate.analyzer.commands import _options as options
from regate.datasets.support.commandline import GuardedGroup, warehouse_option
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from regate.analyzer.rules.policy import Policy
    from regate.warehouse.decisions.records import PolicyRecord
    from regate.warehouse.store import Warehouse

_VERSION = click.IntRange(0, 999_999_999)
file_argument = click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
set_option = click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change one setting, such as floors.judge=0.7."
)


@click.group("policy", cls=GuardedGroup)
def policy_command() -> None:
    """Show and change the gate's policy, which is kept in numbered versions.

    \b
    Example:
      analyzer policy set --set false_stops=0.02 -m "Stops cost us more than misses"
    """


@policy_command.command("show")
@click.argument("version", type=_VERSION, required=False)
@options.suite_option
@options.json_option
@warehouse_option
def show(version: int | None, suite: str | None, as_json: bool, location: str) -> None:
    """Print a version, by default the one in force. Version 0 is the defaults.

    \b
    Example:
      analyzer policy show 2
    """
    from regate.analyzer.policy.files import policy_text
    from regate.analyzer.policy.versions import stored_policy

    warehouse, suite = _opened(location, suite)
    policy, version = stored_policy(warehouse, suite, version)
    if as_json:
        return options.print_json({"suite": suite, "version": version, "settings": policy})
    record = warehouse.policy(suite, version) if version else None
    origin = f"by {record.author} on {record.created_at:%Y-%m-%d}: {record.note}" if record else "the defaults"
    return options.say(f"# Version {version} for {suite}, {' '.join(origin.split())}", policy_text(policy).rstrip())


@policy_command.command("export")
@file_argument
@click.option("--version", type=_VERSION, metavar="N", help="[default: the one in force]")
@options.suite_option
@warehouse_option
def export(file: Path | None, version: int | None, suite: str | None, location: str) -> None:
    """Write the policy as YAML, or as JSON to a .json file, for editing and `policy set`.

    \b
    Example:
      analyzer policy export policy.yaml
    """
    from regate.analyzer.policy.files import policy_text, write_policy
    from regate.analyzer.policy.versions import stored_policy

    policy, version = stored_policy(*_opened(location, suite), version)
    if file is None:
        return click.echo(policy_text(policy).encode(), nl=False)
    write_policy(file, policy)
    return options.say(f"Wrote version {version} to {file}.")


@policy_command.command("set")
@file_argument
@set_option
@options.note_option
@options.suite_option
@options.author_option
@warehouse_option
def set_command(
    file: Path | None, settings: tuple[str, ...], note: str, suite: str | None, author: str | None, location: str
) -> None:
    """Save a new version, from a YAML or JSON file or from single settings.

    Thresholds that the file leaves out become the defaults. Quarantines and pins that it leaves out stay.

    \b
    Examples:
      analyzer policy set policy.yaml -m "A floor for the judge"
      analyzer policy set --set floors.helpfulness=0.7
    """
    from regate.analyzer.policy.versions import change_policy

    if not (file or settings):
        raise RegateError("Give a policy file, or a setting such as --set false_stops=0.02.")
    warehouse, suite = _opened(location, suite)
    note = note or f"Set {f'from {file.name}' if file else ', '.join(settings)}"
    saved = change_policy(warehouse, suite, lambda now: edited(now, file, settings), options.signed(author), note)
    print_saved(warehouse, saved)


@policy_command.command("history")
@options.suite_option
@options.json_option
@warehouse_option
def history(suite: str | None, as_json: bool, location: str) -> None:
    """List the versions, newest first.

    \b
    Example:
      analyzer policy history
    """
    warehouse, suite = _opened(location, suite)
    records = warehouse.policies(suite)
    if as_json:
        return options.print_json(records)
    rows = [(r.version, f"{r.created_at:%Y-%m-%d %H:%M}", r.author, r.note) for r in records]
    return options.print_table(["Version", "When (UTC)", "Who", "Note"], [*rows, (0, "", "", "The defaults")])


@policy_command.command("diff")
@click.argument("old", type=_VERSION, required=False)
@click.argument("new", type=_VERSION, required=False)
@options.suite_option
@warehouse_option
def diff(old: int | None, new: int | None, suite: str | None, location: str) -> None:
    """Compare two versions. NEW is by default the one in force, and OLD the one before it.

    \b
    Example:
      analyzer policy diff 0 3
    """
    from regate.analyzer.policy.versions import differences, stored_policy

    warehouse, suite = _opened(location, suite)
    after, new = stored_policy(warehouse, suite, new)
    before, old = stored_policy(warehouse, suite, max(new - 1, 0) if old is None else old)
    lines = [f"  {difference}" for difference in differences(before, after)]
    options.say(f"From version {old} to {new}:", *lines or ["  no difference"])


@policy_command.command("rollback")
@click.argument("version", type=_VERSION)
@options.note_option
@options.suite_option
@options.author_option
@warehouse_option
def rollback(version: int, note: str, suite: str | None, author: str | None, location: str) -> None:
    """Save an earlier version's thresholds as the newest. Quarantines and pins stay.

    \b
    Example:
      analyzer policy rollback 2 -m "Version 3 let a regression through"
    """
    from regate.analyzer.policy.versions import roll_back

    warehouse, suite = _opened(location, suite)
    print_saved(warehouse, roll_back(warehouse, suite, version, options.signed(author), note))


@policy_command.command("pin")
@click.argument("run")
@options.note_option
@options.author_option
@warehouse_option
def pin_command(run: str, note: str, author: str | None, location: str) -> None:
    """Make a release's run a second baseline, which shows a slow slide.

    \b
    Example:
      analyzer policy pin release-1.4
    """
    from regate.analyzer.policy.versions import pin

    warehouse = options.opened(location)
    print_saved(warehouse, pin(warehouse, run, options.signed(author), note))


@policy_command.command("unpin")
@click.argument("run")
@options.note_option
@options.suite_option
@options.author_option
@warehouse_option
def unpin_command(run: str, note: str, suite: str | None, author: str | None, location: str) -> None:
    """Stop comparing with a pinned release.

    \b
    Example:
      analyzer policy unpin release-1.4
    """
    from regate.analyzer.policy.versions import unpin

    warehouse = options.opened(location)
    warehouse, suite = _opened(location, warehouse.find_run(run).series.suite if warehouse.has_run(run) else suite)
    print_saved(warehouse, unpin(warehouse, suite, run, options.signed(author), note))


def edited(policy: "Policy", file: Path | None, settings: tuple[str, ...]) -> "Policy":
    from regate.analyzer.policy.files import read_policy, with_settings

    return with_settings(read_policy(file, policy) if file else policy, settings)


def print_saved(warehouse: "Warehouse", record: "PolicyRecord") -> None:
    from regate.analyzer.policy.versions import differences, stored_policy

    before, after = (stored_policy(warehouse, record.suite, record.version - back)[0] for back in (1, 0))
    options.say(f"Saved version {record.version} of the policy for {record.suite}:")
    options.say(*(f"  {difference}" for difference in differences(before, after)))


def _opened(location: str, suite: str | None) -> "tuple[Warehouse, str]":
    from regate.analyzer.history.series import chosen_suite

    warehouse = options.opened(location)
    return warehouse, chosen_suite(warehouse, suite)


@click.group("quarantine", cls=GuardedGroup)
def quarantine_command() -> None:
    """Keep a flaky scenario from stopping changes for a while. It still runs, shows and faces vetoes.

    \b
    Example:
      analyzer quarantine add refund --days 14 -m "The payment sandbox times out"
    """


@quarantine_command.command("add")
@click.argument("scenario")
@click.option("--days", type=click.IntRange(1, 90), default=14, show_default=True, help="How long, today included.")
@options.reason_option
@options.suite_option
@options.author_option
@warehouse_option
def add(scenario: str, days: int, reason: str, suite: str | None, author: str | None, location: str) -> None:
    """Put a scenario in quarantine, or extend its time there.

    \b
    Example:
      analyzer quarantine add refund -m "The payment sandbox times out"
    """
    from regate.analyzer.history.series import chosen_suite
    from regate.analyzer.policy.quarantine import quarantine

    warehouse, until = options.opened(location), datetime.now(UTC).date() + timedelta(days=days - 1)
    suite = chosen_suite(warehouse, suite)
    print_saved(warehouse, quarantine(warehouse, suite, scenario, until, options.signed(author), reason))


@quarantine_command.command("lift")
@click.argument("scenario")
@options.note_option
@options.suite_option
@options.author_option
@warehouse_option
def lift_command(scenario: str, note: str, suite: str | None, author: str | None, location: str) -> None:
    """End a quarantine early.

    \b
    Example:
      analyzer quarantine lift refund
    """
    from regate.analyzer.history.series import chosen_suite
    from regate.analyzer.policy.quarantine import lift

    warehouse = options.opened(location)
    print_saved(warehouse, lift(warehouse, chosen_suite(warehouse, suite), scenario, options.signed(author), note))


@quarantine_command.command("list")
@options.report_options
def list_command(suite: str | None, variant: str | None, as_json: bool, location: str) -> None:
    """List the quarantines, and the scenarios flaky enough to consider.

    \b
    Example:
      analyzer quarantine list
    """
    from regate.analyzer.health.flaky import suggestions
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.history.set_aside import MainHistory
    from regate.analyzer.policy.versions import stored_policy

    warehouse, today = options.opened(location), datetime.now(UTC).date()
    series = chosen_series(warehouse, suite, variant)
    entries, flaky = stored_policy(warehouse, series.suite)[0].quarantines, suggestions(MainHistory(warehouse), series)
    if as_json:
        return options.print_json({"quarantines": entries, "suggestions": flaky})
    rows = [(q.scenario_id, f"{q.until}{' (over)' * (q.until < today)}", q.author, q.reason) for q in entries]
    if rows:
        options.print_table(["In quarantine", "Until", "Who", "Reason"], rows)
    options.say("" if rows else "No scenario is in quarantine.\n")
    if flaky:
        return options.print_table(["Flaky", "Why"], [(each.scenario_id, each.reason) for each in flaky])
    return options.say("No other scenario is flaky enough to suggest." if rows else "None is flaky enough to suggest.")


COMMANDS = [policy_command, quarantine_command]
