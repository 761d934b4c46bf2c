"""Commands that look after a warehouse: `check`, `copy`, `delete`, `trim` and `pack`."""

from datetime import datetime

import click

from regate.datasets.support.commandline import notice, printable, warehouse_option
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.commands._shared import existing_warehouse, moment, records


@click.command("check")
@click.option("--repair", is_flag=True, help="Rebuild indexes, and clear away what killed writers left an hour ago.")
@warehouse_option
def check_command(repair: bool, location: str) -> None:
    """Read every stored file, and name those that are damaged or lost. Exits 2 if any is.

    \b
    Example:
      warehouse check --warehouse s3://my-bucket/regate
    """
    from regate.warehouse.upkeep.checking import check

    warehouse = existing_warehouse(location)
    findings = check(warehouse)
    for key in findings.unrecorded if repair else ():
        warehouse.storage.create(key, b"")
    for flaw in findings.flaws:
        if repair and flaw.mend:
            flaw.mend()
        click.echo(printable(f"{'Repaired' if repair and flaw.mend else 'Note'}: {flaw.text}"))
    if not repair and any(flaw.mend for flaw in findings.flaws):
        click.echo("`warehouse check --repair` tidies up.")
    for damage in findings.damaged:
        click.echo(printable(damage))
    click.echo(f"Sound: {records(findings.sound)}.")
    if findings.damaged:
        raise RegateError(
            f"{counted(len(findings.damaged), 'file')} cannot be read. Remove what is damaged, and "
            "`warehouse copy` can then restore it from a backup."
        )


@click.command("copy")
@click.argument("places", nargs=-1, required=True, metavar="[SOURCE] DESTINATION")
@warehouse_option
def copy_command(places: tuple[str, ...], location: str) -> None:
    """Add everything in a warehouse to another. SOURCE defaults to --warehouse.

    Nothing is overwritten or removed, so running it again copies only what is new.

    \b
    Examples:
      warehouse copy s3://my-bucket/regate
      warehouse copy s3://my-bucket/regate backup/
    """
    if len(places) > 2:
        raise click.UsageError("Give a destination, or a source and a destination.")
    from regate.warehouse.store import Warehouse
    from regate.warehouse.upkeep.copying import copy

    source, target = existing_warehouse((location, *places)[-2]), Warehouse(places[-1])
    copied = copy(source, target)
    for refusal in copied.refused:
        notice(refusal)
    there = f" Already there: {copied.already_there:,}." if copied.already_there else ""
    click.echo(printable(f"Copied {records(copied.added)} to {target.location}.{there}"))
    if copied.refused:
        raise RegateError(f"{counted(len(copied.refused), 'file')} could not be copied.")


@click.command("delete")
@click.option("--run", "run_ids", multiple=True, metavar="ID", help="This run. May be repeated.")
@click.option(
    "--older-than",
    "before",
    type=moment,
    metavar="AGE|DATE",
    help="Runs that started before then, such as 90d or 2026-01-31.",
)
@click.option("--review", metavar="ID", help="Give up this review, which is lost.")
@click.option("--policy", type=int, metavar="VERSION", help="Give up this lost version of the policy of --suite.")
@click.option("--suite", help="Only in this suite.")
@click.option("--dry-run", is_flag=True, help="List what would be deleted, and delete nothing.")
@warehouse_option
def delete_command(
    run_ids: tuple[str, ...],
    before: datetime | None,
    review: str | None,
    policy: int | None,
    suite: str | None,
    dry_run: bool,
    location: str,
) -> None:
    """Delete runs and their verdicts for good. Reviewed and pinned runs are kept.

    \b
    Examples:
      warehouse delete --older-than 180d --dry-run
      warehouse delete --run 20260131-101500-9f3c1a7e
    """
    if sum(map(bool, (run_ids, before, review, policy))) != 1:
        raise click.UsageError("Give either --run or --older-than, or --review or --policy for one that is lost.")
    from regate.warehouse.records import DEFAULT_SUITE
    from regate.warehouse.upkeep.deletion import delete, give_up, lost_policy, lost_review, plan_deletion

    warehouse = existing_warehouse(location)
    if review or policy:
        key = lost_review(warehouse, review) if review else lost_policy(warehouse, suite or DEFAULT_SUITE, policy or 0)
        if not dry_run:
            give_up(warehouse, key)
        click.echo(printable(f"{'Would give' if dry_run else 'Gave'} up {key}."))
        return
    deletion = plan_deletion(warehouse, run_ids, before, suite)
    if not dry_run:
        delete(warehouse, deletion)
    deleted, kept = ("Would delete", "Would keep") if dry_run else ("Deleted", "Kept")
    for ref in reversed(deletion.runs):
        click.echo(printable(f"{deleted} {ref.run_id}: {ref.role} of {ref.series}, {ref.started_at:%Y-%m-%d}"))
    for ref, reason in reversed(deletion.kept):
        click.echo(printable(f"{kept} {ref.run_id}: {reason}"))
    click.echo(f"{deleted} {counted(len(deletion.runs), 'run')} and {counted(len(deletion.verdicts), 'verdict')}.")
    for series in deletion.emptied:
        notice(f"That leaves main no run of {series}, so changes cannot be judged until it has one.")
    if deletion.runs and not dry_run and warehouse.location.startswith("s3://"):
        notice("A versioned bucket keeps the old versions until a lifecycle rule expires them.")


@click.command("trim")
@click.option(
    "--older-than", "before", type=moment, required=True, metavar="AGE|DATE", help="Such as 90d or 2026-01-31."
)
@click.option("--remote", default="origin", show_default=True, metavar="NAME|URL", help="Has the branch.")
@click.option("--dry-run", is_flag=True, help="Count what would be deleted, and change nothing.")
def trim_command(before: datetime, remote: str, dry_run: bool) -> None:
    """Delete old runs from the branch regate-warehouse, and make what is left its only commit.

    It keeps what `warehouse delete` keeps and each suite's newest run of main, but only the recordings of main's ten
    newest runs. Run it in the repository, with the right to force-push to that branch.

    \b
    Example:
      warehouse trim --older-than 180d
    """
    import tempfile
    from pathlib import Path

    from regate.warehouse.storage.branch import BRANCH, Branch, git
    from regate.warehouse.store import Warehouse
    from regate.warehouse.upkeep.deletion import delete, outdated_recordings, plan_trim

    url = git("ls-remote", "--get-url", "--", remote).decode().strip()
    with tempfile.TemporaryDirectory() as folder:
        branch = Branch.clone(str(Path(url).absolute()) if Path(url).exists() else url, Path(folder))
        warehouse = Warehouse(branch)
        if not warehouse.series():
            raise RegateError(f"{remote} has no branch {BRANCH} with runs on it.")
        deletion = plan_trim(warehouse, before)
        recordings = outdated_recordings(warehouse)
        if not dry_run:
            delete(warehouse, deletion)
            for key in recordings:
                branch.remove(key)
            branch.replace_history(f"Trim the runs before {before:%Y-%m-%d}")
    gone = f"{counted(len(deletion.runs), 'run')} and {counted(len(deletion.verdicts), 'verdict')}"
    gone += f", and the recordings of {counted(len(recordings), 'older run')}" * bool(recordings)
    kept = f"Kept as reviewed, pinned or main's newest: {len(deletion.kept)}"
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {gone}. {kept}.")


@click.command("pack")
@warehouse_option
def pack_command(location: str) -> None:
    """Bring the summaries that trends read up to date.

    The dashboard does this by itself. Run it after each run on main if the dashboard may not write to the warehouse.

    \b
    Example:
      warehouse pack --warehouse s3://my-bucket/regate
    """
    from regate.warehouse.history import History

    history = History(existing_warehouse(location))
    for series in history.warehouse.series():
        click.echo(printable(f"{series}: {history.pack(series):,} runs and verdicts are packed."))
    history.require_readable()


COMMANDS = [check_command, copy_command, delete_command, trim_command, pack_command]
