"""`analyzer reproduce`."""

import click

from regate.analyzer.commands._options import opened, say
from regate.warehouse.commandline import GuardedCommand, warehouse_option


@click.command("reproduce", cls=GuardedCommand)
@click.argument("verdict", required=False)
@warehouse_option
def command(verdict: str | None, location: str) -> None:
    """Reach a stored verdict again from its runs and its policy version.

    VERDICT is a verdict's id or a run's, by default the newest verdict. Exits 0 when the outcome and the findings are
    the same, and 1 when they are not. Nothing is stored.

    \b
    Example:
      analyzer reproduce new-prompt
    """
    from regate.analyzer.reviews.choice import chosen_verdict
    from regate.analyzer.reviews.reproduction import reproduce
    from regate.datasets.wording import counted

    warehouse = opened(location)
    found = reproduce(warehouse, chosen_verdict(warehouse, verdict))
    stored, again = found.stored, found.again
    basis = f"{counted(len(stored.baseline.runs), 'baseline run')} and version {stored.policy_version} of the policy"
    say(f"Verdict {stored.verdict_id} {'is' if found.same else 'is NOT'} reproduced from {basis}.")
    say(f"Stored: {stored.outcome}. {stored.headline}", f"Now:    {again.outcome}. {again.reasons[0]}")
    if stored.method_version != again.method_version:
        say(f"Version {stored.method_version} of the method gave it, and this is version {again.method_version}.")
    raise click.exceptions.Exit(0 if found.same else 1)
