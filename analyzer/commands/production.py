"""The command `production`."""

import click

from regate.analyzer.commands import _options as options
from regate.datasets.support.commandline import warehouse_option

BAR = 20  # characters for a score of 1


@click.command("production")
@click.argument("name", required=False)
@click.option("--days", type=click.IntRange(0, 3650), default=30, show_default=True, help="How far back, before today.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@warehouse_option
def production_command(name: str | None, days: int, as_json: bool, location: str) -> None:
    """Show production's scores day by day, as `collector evaluations` imported them, and when they dropped.

    NAME is the evaluation's; without it, all are shown. No verdict rests on these scores.

    \b
    Example:
      analyzer production bookshop_live --days 14
    """
    from dataclasses import asdict
    from datetime import UTC, datetime, timedelta

    from regate.analyzer.health.production import production_trend
    from regate.analyzer.reports.declines import sentence_by_days
    from regate.datasets.support.errors import RegateError
    from regate.datasets.support.wording import counted, did_you_mean

    warehouse = options.opened(location)
    stored = warehouse.series("production")
    if not (chosen := [series for series in stored if name in (None, series.suite)]):
        hint = did_you_mean(name or "", [s.suite for s in stored]) or " Import some with `collector evaluations NAME`."
        raise RegateError(f"{warehouse.location} has no scores of {name or 'production'}.{hint}")
    since = datetime.now(UTC).date() - timedelta(days)
    trends = {series: production_trend(warehouse, series, since) for series in chosen}
    if as_json:
        each = [
            ({"evaluation": series.suite, "region": series.variant, "evaluator": evaluator}, of_evaluator)
            for series, trend in trends.items()
            for evaluator, of_evaluator in trend.items()
        ]
        options.print_json(
            {
                "days": [names | asdict(day) for names, one in each for day in one.days],
                "declines": [names | dict(decline) for names, one in each for decline in one.declines],
            }
        )
        return
    for series, trend in trends.items():
        options.say(
            f"{series}: " + ("the mean score of each day, with its 95% interval" if trend else f"none since {since}")
        )
        for evaluator, of_evaluator in trend.items():
            options.say("", evaluator)
            for day in of_evaluator.days:
                level = "no score"
                if day.mean is not None:
                    level = f"{'#' * round(day.mean * BAR):<{BAR}}  {day.mean:.2f} ({day.low:.2f} to {day.high:.2f})"
                unscored = f", {day.unscored} unscored" if day.unscored else ""
                options.say(f"  {day.day}  {level}  {counted(day.sessions, 'session')}{unscored}")
            options.say(*(f"  {sentence_by_days(decline)}" for decline in of_evaluator.declines))


COMMANDS = [production_command]
