"""A comparison in plain words."""

from collections.abc import Mapping, Sequence
from math import ceil

from regate.analyzer.comparing.records import Matchup, SideFigures
from regate.analyzer.rules.verdict import Interval
from regate.datasets.support.wording import counted, listed
from regate.warehouse.runs.baselines import LEAST_SCORED_SHARE

_PRICES = {"cost_usd": "cost", "tokens": "tokens"}


def sentence(matchup: Matchup, first: SideFigures, second: SideFigures) -> str:
    gap, a, b = matchup.difference, first.name, second.name
    for side in (first, second):
        if _is_thin(side):
            lost = f"{side.lost_trials:,} of its {side.trials + side.lost_trials:,} trials"
            return f"{b} cannot be judged against {a}: {side.name} lost a score in {lost}. Run it again."
    if matchup.standing == "undecided":
        words = (
            f"It is too early to say whether {b} is as good as {a}: it scores between {_range(gap)}{_price(matchup)}"
        )
        more = f"{counted(matchup.more_trials or 0, 'more trial')} ({matchup.trials_needed:,} a scenario on each side)"
        return f"{words}.{_caveats(matchup, first, second)} About {more} would tell."
    if matchup.standing == "as_good":
        words = f"{b} is as good as {a}, within {counted(max(ceil(-100 * gap.low), 1), 'point')}"
    else:
        low, high = sorted(round(abs(100 * end)) for end in (gap.low, gap.high))
        words = f"{b} is {matchup.standing} than {a}, by {_points(gap.estimate)} ({low} to {high})"
    return f"{words}{_price(matchup)}.{_caveats(matchup, first, second)}"


def conclusion(sides: Sequence[SideFigures], matchups: Mapping[tuple[str, str], Matchup]) -> str:
    """Of more than two: the cheapest that is as good as the best, or else the closest rival that may be."""
    if len(sides) == 2:
        return matchups[sides[0].name, sides[1].name].sentence
    best = max(
        sides, key=lambda side: (not _is_thin(side), side.quality.estimate, -(side.cost_usd or side.tokens or 0))
    )
    thin = {side.name for side in sides if _is_thin(side)}
    rivals = {side.name: matchups[best.name, side.name] for side in sides if side is not best}
    worse = [name for name, rival in rivals.items() if rival.standing == "worse" and name not in thin]
    if len(worse) == len(rivals):
        closest = max(rivals.values(), key=lambda rival: rival.difference.estimate)
        return f"{best.name} is the best of the {len(sides)}. {closest.sentence}"
    # Of each pair, it is the cheaper that has to show itself as good.
    close = {
        name: matchups[name, best.name] if _price_ratio(rival) > 1 else rival
        for name, rival in rivals.items()
        if name not in worse
    }
    open_ = [name for name, matchup in close.items() if matchup.standing == "undecided" or name in thin]
    chosen = min(close, key=lambda name: (_price_ratio(rivals[name]) > 1, name in open_, _price_ratio(rivals[name])))
    words = [f"{best.name} scores highest, though not clearly."]
    if worse:
        words.append(f"{listed(worse)} {'is' if len(worse) == 1 else 'are'} clearly worse.")
    if others := [name for name in open_ if name != chosen]:
        words.append(f"There are too few trials to place {listed(others)}.")
    return " ".join([*words, close[chosen].sentence])


def _is_thin(side: SideFigures) -> bool:
    return side.trials < LEAST_SCORED_SHARE * (side.trials + side.lost_trials)


def _points(share: float) -> str:
    return counted(max(round(abs(100 * share)), 1), "point")


def _range(gap: Interval) -> str:
    return f"{_points(gap.low)} lower and {max(round(100 * gap.high), 0)} higher"


def _price_ratio(matchup: Matchup) -> float:
    return next((matchup.ratios[name].estimate for name in _PRICES if name in matchup.ratios), 1.0)


def _price(matchup: Matchup) -> str:
    """In dollars where both sides have them, or else in tokens."""
    for name, noun in _PRICES.items():
        if ratio := matchup.ratios.get(name):
            if abs(ratio.estimate - 1) < 0.03 or (ratio.low <= 1 <= ratio.high and abs(ratio.estimate - 1) < 0.1):
                amount = "about the same"
            elif ratio.estimate < 1:
                amount = f"{float(f'{100 * ratio.estimate:.2g}'):g}% of the"
            else:
                amount = f"{ratio.estimate:,.{2 if ratio.estimate < 1.1 else 1}f} times the"
            return f", {'at' if name == 'cost_usd' else 'with'} {amount} {noun}"
    return ""


def _caveats(matchup: Matchup, first: SideFigures, second: SideFigures) -> str:
    """What one figure for quality would hide."""
    words = ""
    lower = [f"{name} ({_points(gap.estimate)})" for name, gap in matchup.evaluators.items() if gap.high < 0]
    if lower and matchup.standing != "worse":
        words += f" {second.name} is clearly worse on {listed(lower)}, though."
    for side in (first, second):
        if side.vetoes:
            words += f" {side.name} was vetoed in {counted(side.vetoes, 'trial')}."
    return words
