import click

from regate.datasets.errors import RegateError
from regate.datasets.wording import counted
from regate.warehouse.commandline import printable, warehouse_option
from regate.warehouse.commands._shared import existing_warehouse, records


@click.command("check")
@click.option("--repair", is_flag=True, help="Rebuild indexes, and clear away what killed writers left an hour ago.")
@warehouse_option
def command(repair: bool, location: str) -> None:
    """Read every stored file, and name those that are damaged or lost. Exits 2 if any is.

    \b
    Example:
      warehouse check --warehouse s3://my-bucket/regate
    """
    from regate.warehouse.upkeep.checking import check

    warehouse = existing_warehouse(location)
    findings = check(warehouse)
    for key in findings.unrolled if repair else ():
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
