"""How far each judge can be trusted."""

from dataclasses import dataclass
from typing import Literal

from regate.analyzer.judges.agreement import Agreement, Disagreement, measure_agreement, measure_disagreement
from regate.analyzer.judges.judgings import USUAL_RUNS, Judged, load_judges
from regate.analyzer.judges.noise import Noise, Repeats, measure_noise
from regate.analyzer.judges.notices import Notice, notices
from regate.datasets.support.wording import counted
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse

Standing = Literal["good", "doubtful", "weak", "unknown"]

LEAST_REVIEWS = 20
WEAK_KAPPA, GOOD_KAPPA = 0.4, 0.6  # the ends of "moderate" in Landis and Koch
NEARLY_ALWAYS = 0.9  # right this often, a judge is not held to kappa, which is low wherever nearly everything passes
DOUBTFUL_FLIPS, WEAK_FLIPS = 0.1, 0.25


@dataclass(frozen=True)
class JudgeReport:
    """The figures are those of the judge's present identity."""

    name: str
    identity: str | None
    pass_mark: float
    scores: int
    standing: Standing
    summary: str
    repeats: Repeats | None
    agreement: Agreement | None
    exact_checks: Disagreement | None
    notices: list[Notice]
    scenarios: list[Noise]


@dataclass(frozen=True)
class Assessment:
    judges: list[JudgeReport]
    runs: int


def assess_judges(
    warehouse: Warehouse, series: Series, last: int = USUAL_RUNS, pass_mark: float | None = None
) -> Assessment:
    """Over the newest `last` runs of main, of changes and of judging again, and older ones with reviewed scores."""
    judges, _ = load_judges(warehouse, series, last, pass_mark)
    return Assessment([_report(each) for each in judges], len(judges[0].runs) if judges else 0)


def _report(judged: Judged) -> JudgeReport:
    repeats, scenarios = measure_noise(judged)
    agreement = measure_agreement(judged)
    return JudgeReport(
        name=judged.name,
        identity=judged.identity_of(int(judged.current.argmax())),
        pass_mark=judged.pass_mark,
        scores=int(judged.current.sum()),
        standing=_standing(repeats, agreement),
        summary=f"{_on_reviews(agreement)} {_on_repeats(repeats)}",
        repeats=repeats,
        agreement=agreement,
        exact_checks=measure_disagreement(judged),
        notices=notices(judged),
        scenarios=scenarios,
    )


def _standing(repeats: Repeats | None, agreement: Agreement | None) -> Standing:
    """Only reviews can make a judge good, for one that never wavers may still be wrong."""
    flips, kappa = 0.0, None
    if repeats and repeats.flips.count:
        flips = repeats.flips_in_three * repeats.flips.low / repeats.flips.estimate  # at the least
    if agreement and _is_enough(agreement):
        kappa = 1 if agreement.exact.estimate >= NEARLY_ALWAYS else agreement.kappa
    if flips > WEAK_FLIPS or (
        agreement and kappa is not None and kappa < WEAK_KAPPA and agreement.exact.high < NEARLY_ALWAYS
    ):
        return "weak"
    if flips > DOUBTFUL_FLIPS or (kappa is not None and kappa < GOOD_KAPPA):
        return "doubtful"
    return "unknown" if kappa is None else "good"


def _is_enough(agreement: Agreement) -> bool:
    return agreement.representative and agreement.reviews >= LEAST_REVIEWS


def _on_reviews(agreement: Agreement | None) -> str:
    if agreement is None:
        return "None of its scores has been reviewed."
    kappa = "" if agreement.kappa is None else f" (kappa {agreement.kappa:.2f})"
    reviews, share = counted(agreement.reviews, "review"), f"{agreement.exact.estimate:.0%}"
    if _is_enough(agreement):
        return f"Going by {reviews}, it is right {share} of the time{kappa}."
    return f"It was right in {share} of {reviews}, but too few of them were of ordinary scores to go by."


def _on_repeats(repeats: Repeats | None) -> str:
    if repeats is None:
        return "It has not judged any trial twice."
    trials = counted(repeats.trials, "trial")
    return f"It both passed and failed {repeats.flips.estimate:.1%} of the {trials} that it judged more than once."
