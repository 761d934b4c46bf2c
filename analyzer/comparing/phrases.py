"""The words and numbers that the terminal and the dashboard share."""

from regate.analyzer.comparing.records import Matchup, SideBySide, SideFigures, Standing
from regate.analyzer.rules.verdict import Interval

QUALITY = "Quality is the mean of each trial's lowest score."
STANDINGS: dict[Standing, str] = {
    "better": "better",
    "worse": "worse",
    "as_good": "as good",
    "undecided": "could be chance",
}


def share(value: Interval) -> str:
    return f"{value.estimate:.0%} ({100 * value.low:.0f} to {100 * value.high:.0f})"


def latency(side: SideFigures) -> str:
    return "" if side.latency_ms is None else f"{side.latency_ms:,.0f} ms ({side.latency_p95_ms:,.0f})"


def ratios(matchup: Matchup) -> list[str]:
    """Of cost, or else of tokens, and of latency."""
    found = {name: f"x{r.estimate:.2f} ({r.low:.2f} to {r.high:.2f})" for name, r in matchup.ratios.items()}
    tokens = f"{found['tokens']} in tokens" if "tokens" in found else "-"
    return [found.get("cost_usd", tokens), found.get("latency_ms", "-")]


def evaluators(result: SideBySide) -> list[str]:
    """Those that say more than quality does: it is the score of a lone one, and a perfect one took nothing from it."""
    names = list(result.sides[0].evaluators)
    return [name for name in names if len(names) > 1 and any(s.evaluators[name].estimate < 1 for s in result.sides)]
