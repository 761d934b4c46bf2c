from datetime import datetime

import click

from regate.datasets.wording import counted
from regate.warehouse.commandline import notice, printable, warehouse_option
from regate.warehouse.commands._shared import existing_warehouse, moment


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
def command(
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
