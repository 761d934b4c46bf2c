"""The words and numbers that the terminal and the dashboard share."""

from regate.analyzer.comparing.records import SideBySide, SideFigures, Standing
from regate.analyzer.rules.verdict import Interval
from regate.datasets.support.wording import dollars

QUALITY = "Quality is the mean of each trial's lowest score."
DOUBT = "Unless it is marked clear, one scenario's difference could be chance."
STANDINGS: dict[Standing, str] = {
    "better": "better",
    "worse": "worse",
    "as_good": "as good",
    "undecided": "could be chance",
}


def figures(result: SideBySide) -> list[tuple[str, list[str]]]:
    """Rows with a cell for each side. A row that no side has is left out."""
    sides, names = result.sides, list(result.sides[0].evaluators)
    # Quality is the score of a lone evaluator, and a perfect one took nothing from it.
    telling = [name for name in names if len(names) > 1 and any(s.evaluators[name].estimate < 1 for s in sides)]
    rows = [
        ("Quality (95%)", [_share(side.quality) for side in sides]),
        *((f"- {name}", [_share(side.evaluators[name]) for side in sides]) for name in telling),
        ("Cost a trial", ["" if side.cost_usd is None else dollars(side.cost_usd) for side in sides]),
        ("Tokens a trial", ["" if side.tokens is None else f"{side.tokens:,.0f}" for side in sides]),
        ("Latency (p95)", [_latency(side) for side in sides]),
        ("Crashed", [f"{side.crashes:,}" if side.crashes else "" for side in sides]),
        ("Vetoed", [f"{side.vetoes:,}" if side.vetoes else "" for side in sides]),
        ("Trials", [f"{side.trials:,}" for side in sides]),
    ]
    return [(name, [cell or "-" for cell in cells]) for name, cells in rows if any(cells)]


def columns(result: SideBySide) -> dict[str, list[str]]:
    """With a cell for each matchup: cost, or else tokens, latency, and what quality as a whole may hide."""
    known = {name for matchup in result.matchups for name in matchup.ratios}
    prices = {"Cost": "cost_usd"} if "cost_usd" in known else {"Tokens": "tokens"}
    found = {
        heading: [_ratio(matchup.ratios.get(name)) for matchup in result.matchups]
        for heading, name in (prices | {"Latency": "latency_ms"}).items()
        if name in known
    }
    real = [
        ", ".join(f"{name} {100 * gap.estimate:+.0f}" for name, gap in m.evaluators.items()) for m in result.matchups
    ]
    several = len(result.sides[0].evaluators) > 1
    return found | ({"Real on single evaluators": [cell or "-" for cell in real]} if several and any(real) else {})


def _share(value: Interval) -> str:
    return f"{value.estimate:.0%} ({100 * value.low:.0f} to {100 * value.high:.0f})"


def _latency(side: SideFigures) -> str:
    return "" if side.latency_ms is None else f"{side.latency_ms:,.0f} ms ({side.latency_p95_ms:,.0f})"


def _ratio(value: Interval | None) -> str:
    if value is None:
        return "-"
    low, high = f"{value.low:.2f}", f"{value.high:.2f}"
    return f"x{value.estimate:.2f}" + (f" ({low} to {high})" if low != high else "")
