"""`--dry-run`: only the playback, with what the live trials would cost by main's newest run."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from regate.analyzer.gate.live_check import trials_on_main
from regate.analyzer.gate.report import PlaybackSummary
from regate.warehouse.records import Playback, Record, Series, Trial
from regate.warehouse.store import Warehouse


class Spend(Record):
    """An estimate. A figure is None where main's run does not show it."""

    trials: int
    model_calls: int | None
    cost_usd: float | None  # the agent's and the judges'


class Preview(Record):
    series: Series
    untouched: list[str]
    playback: PlaybackSummary | None
    not_played: str | None = None  # why there was no playback
    first_round: Spend
    at_most: Spend  # under the policy's limits, if every round leaves doubt


def preview_of(
    warehouse: Warehouse,
    series: Series,
    main_runs: Sequence[str],
    playback: Playback | None,
    not_played: str | None,
    plans: tuple[Mapping[str, float], Mapping[str, float]],
) -> Preview:
    """`plans` are the trials of each scenario in the first round, and at most."""
    main = trials_on_main(warehouse, main_runs, {*plans[0], *plans[1]})
    first_round, at_most = (_spend(plan, main) for plan in plans)
    return Preview(
        series=series,
        untouched=list(playback.untouched) if playback else [],
        playback=playback and PlaybackSummary(against=playback.against, touched=list(playback.touched)),
        not_played=not_played,
        first_round=first_round,
        at_most=at_most,
    )


def _spend(plan: Mapping[str, float], main: Mapping[str, list[Trial]]) -> Spend:
    def total(of: Callable[[Trial], float | None]) -> float | None:
        """A scenario that main lacks is taken to cost what the others do."""
        known = {name: [value for trial in main[name] if (value := of(trial)) is not None] for name in main}
        means = {name: fmean(values) for name, values in known.items() if values}
        if not means:
            return None
        usual = fmean(means.values())
        return sum(trials * means.get(name, usual) for name, trials in plan.items())

    calls = total(lambda trial: sum(usage.calls for usage in trial.usage) if trial.usage else None)
    return Spend(trials=round(sum(plan.values())), model_calls=calls and round(calls), cost_usd=total(_dollars))


def _dollars(trial: Trial) -> float | None:
    judged = [score.judge_cost_usd for score in trial.scores if score.judge_tokens or score.judge_cost_usd]
    costs = [trial.cost_usd, *judged]
    return None if None in costs else sum(filter(None, costs))
