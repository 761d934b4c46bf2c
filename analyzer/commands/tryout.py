"""`analyzer tryout`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from regate.analyzer.commands import _options as options
from regate.collector.commands._options import checked_model
from regate.datasets.support.commandline import GuardedCommand, notice, warehouse_option
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from regate.analyzer.judges.contest import Contender, Tryout

MOST_CASES = 10


@click.command("tryout", cls=GuardedCommand)
@click.argument("evaluator", required=False)
@click.option(
    "--judge",
    "models",
    multiple=True,
    callback=lambda context, parameter, names: [checked_model(context, parameter, name) for name in names],
    metavar="PROVIDER:MODEL",
    help="A model to try. [default: the present one]",
)
@click.option(
    "--rubric",
    "rubrics",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A text file with a rubric to try.",
)
@click.option(
    "--examples", type=click.IntRange(0, 50), default=0, metavar="N", help="Also try up to N corrections as examples."
)
@click.option("--times", type=click.IntRange(1, 100), default=3, show_default=True, help="Judgings of each score.")
@click.option("--suite", metavar="NAME|FILE", help="The suite's name or file. [default: regate.toml's]")
@options.variant_option
@options.json_option
@warehouse_option
def tryout_command(
    evaluator: str | None,
    models: list[str],
    rubrics: tuple[Path, ...],
    examples: int,
    times: int,
    suite: str | None,
    variant: str | None,
    as_json: bool,
    location: str,
) -> None:
    """Try other models or rubrics on the scores that have been reviewed.

    Each is set beside the present judge of EVALUATOR: agreement with the reviews, flips, cost, and the cases that it
    fixed and broke. No agent runs, and no score changes. The dashboard's Judges page shows the result.

    \b
    Examples:
      analyzer tryout assertions --judge anthropic:claude-haiku-4-5 --judge openai:gpt-5-mini
      analyzer tryout tone --rubric stricter.txt --examples 4
    """
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.judges.tryouts import Challenge, store_tryout, try_judges
    from regate.collector.config import load_config
    from regate.collector.importers.suites import find_suite
    from regate.warehouse.storage.errors import StorageError

    if not (models or rubrics or examples):
        raise click.UsageError("Give something to try: --judge, --rubric or --examples.")
    config, warehouse = load_config(), options.opened(location)
    name, loaded, _ = find_suite(suite, config)
    series = chosen_series(warehouse, name, variant)
    if loaded:
        ready_made = [evaluator] if evaluator in ("assertions", "reference", "groundedness") else []
        has_assertions = any(scenario.assertions for scenario in loaded.scenarios)
        more = [*ready_made, *(["assertions"] if has_assertions else [])]
        loaded = loaded.with_evaluators(config.evaluators).with_evaluators(more).with_judge(config.judge)
    challenge = Challenge(evaluator, models, {str(path): _text(path) for path in rubrics}, examples, times)
    tryout = try_judges(warehouse, series, loaded, config, challenge)
    try:
        store_tryout(warehouse, series, tryout)
    except StorageError as error:
        notice(f"The result could not be stored: {error}")
    return options.print_json(tryout) if as_json else _print(tryout)


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise RegateError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not text:
        raise RegateError(f"{path} is empty, where a rubric is needed.")
    return text


def _print(tryout: "Tryout") -> None:
    from regate.datasets.support.wording import counted, dollars

    cost = "" if tryout.cost_usd is None else f", for {dollars(tryout.cost_usd)}"
    reviews = f"{counted(tryout.reviews, 'reviewed score')} of {counted(tryout.scenarios, 'scenario')}"
    options.say(f"{tryout.evaluator}: {reviews}, each judged {counted(tryout.times, 'time')}{cost}", *tryout.notes, "")
    options.print_table(
        ["Judge", "Agrees with the reviews (95%)", "Flips (95%)", "No score", "1,000 judgings", "Fixed", "Broke"],
        [
            (
                *(each.label, each.agreement, each.flips or "-", each.unscored),
                "-" if each.cost_usd is None else dollars(each.cost_usd),
                *(("-", "-") if each.result == "present" else (len(each.fixed), len(each.broke))),
            )
            for each in tryout.contenders
        ],
    )
    for each in tryout.contenders[1:]:
        options.say("", each.label, each.summary)
        _print_cases(each)
    if winner := tryout.winner:
        options.say("", f"To adopt {winner.label}, make this its entry in the suite's `evaluators`:", "", winner.entry)


def _print_cases(contender: "Contender") -> None:
    rows = [
        (
            word,
            c.run_id,
            c.scenario_id,
            c.trial,
            *map(_score, (c.right_score, c.present, c.score)),
            (c.reason or "")[:120],
        )
        for word, cases in (("broke", contender.broke), ("fixed", contender.fixed))
        for c in cases[:MOST_CASES]
    ]
    if rows:
        options.print_table(["", "Run", "Scenario", "Trial", "Right", "Present", "This", "Its reason"], rows)
    if more := len(contender.broke) + len(contender.fixed) - len(rows):
        options.say(f"--json lists {more:,} more.")


def _score(score: float | None) -> str:
    return "-" if score is None else f"{score:.2g}"


COMMANDS = [tryout_command]
