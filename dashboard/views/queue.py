"""The review queue: one judge's score at a time, settled with one click or key."""

from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from regate.analyzer.judges.queue import Doubt, review_queue
from regate.analyzer.reviews.recording import ScoreKey, judged_trial, latest_score_reviews, review_score
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import Site, View, remembered
from regate.dashboard.ui import controls, writes
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import message, render, show
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.decisions.records import ScoreReview
from regate.warehouse.records import RunRef, Scale

BATCH = 12
QUARTERS = [(f"{quarter / 4:.0%}", str(quarter + 1), quarter / 4) for quarter in range(5)]  # label, key, score
_NAMING = ("run", "scenario", "trial", "evaluator")
_judged = remembered(judged_trial)


@dataclass
class Sitting:
    """One visitor's batch. Only their own answer moves it on, so a key never lands on a surprise."""

    batch: dict[ScoreKey, Doubt] = field(default_factory=dict)
    skipped: set[ScoreKey] = field(default_factory=set)
    card: ScoreKey | None = None

    def left(self, reviewed: dict[ScoreKey, ScoreReview]) -> list[ScoreKey]:
        return [key for key in self.batch if key not in reviewed and key not in self.skipped]


def page(place: Place, visitor: Visitor) -> None:
    view, judge, reviewed = place.view, place.get("judge") or None, _reviewed(place.view)
    sitting: Sitting = st.session_state.setdefault(f"sitting-{view.series!r}-{judge}", Sitting())
    if not sitting.batch:
        sitting.batch = _next_batch(view, judge, sitting)
    sitting.card = sitting.card or next(iter(sitting.left(reviewed)), None)
    key = _named(place) or sitting.card
    card, listing = st.columns([2.4, 1])
    with card:
        if key:
            _score(place, key, sitting, reviewed.get(key), visitor)
        else:
            _between_batches(view, judge, sitting, reviewed)
    if sitting.batch:
        with listing:
            show("batch", view, sitting=sitting, reviewed=reviewed, chosen=key, judge=judge)


def _next_batch(view: View, judge: str | None, sitting: Sitting) -> dict[ScoreKey, Doubt]:
    queued = _queue(view, judge, BATCH + len(sitting.skipped))
    doubts = {(d.run_id, d.scenario_id, d.trial, d.evaluator): d for d in queued}
    return dict([item for item in doubts.items() if item[0] not in sitting.skipped][:BATCH])


def _between_batches(view: View, judge: str | None, sitting: Sitting, reviewed: dict[ScoreKey, ScoreReview]) -> None:
    more, skipped = bool(_next_batch(view, judge, sitting)), len(sitting.skipped - reviewed.keys())

    def go_on(*, with_skipped: bool) -> None:
        sitting.batch = {}
        if with_skipped:
            sitting.skipped.clear()

    with controls.row("answers", align="center"):
        if more:
            st.button("Next batch", type="primary", shortcut="N", on_click=partial(go_on, with_skipped=False))
        if skipped:
            st.button("Return to the skipped", on_click=partial(go_on, with_skipped=True))
    said = ["This batch is done. To correct an answer, click it in the list."] if sitting.batch else []
    said += [f"You skipped {counted(skipped, 'score')}."] if skipped else []
    said += [] if more or skipped else ["No score of the recent runs is left to review."]
    message(" ".join(said))


def _score(place: Place, key: ScoreKey, sitting: Sitting, review: ScoreReview | None, visitor: Visitor) -> None:
    view, (run_id, scenario_id, number, evaluator) = place.view, key
    run = view.warehouse.find_run(run_id)
    trial, score = _judged(view.warehouse, run, scenario_id, number, evaluator)
    scale, turn = _scale(view.site, run, evaluator), f"{key}-{writes.visit().writes}"

    def leave() -> None:
        if sitting.card == key:
            sitting.card = None

    def settle(right_score: float | None) -> None:
        author, note = visitor.author(), st.session_state.get(f"note-{turn}", "")
        if (newest := latest_score_reviews(view.history.score_reviews(view.series)).get(key)) and newest != review:
            raise RegateError(f"{newest.author} has just reviewed this score. To replace that review, answer again.")
        review_score(view.warehouse, run, scenario_id, number, evaluator, author, note, right_score)
        leave()

    def skip() -> None:
        sitting.skipped.add(key)
        leave()

    answer = partial(writes.attempt, then=lambda: controls.go(place, **dict.fromkeys(_NAMING)))
    # The buttons come first, so that they stay under the pointer whatever the length of the response.
    with controls.row("answers", align="center"):
        if visitor.may_review:
            st.button("Right", f"right-{turn}", type="primary", shortcut="Y", on_click=answer(partial(settle, None)))
            with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
                st.html(render("small", text="or it should be"), width="content")
                for label, digit, level in _levels(scale):
                    st.button(label, f"{label}-{turn}", shortcut=digit, on_click=answer(partial(settle, level)))
        st.button("Skip", f"skip-{turn}", type="tertiary", shortcut="S", on_click=answer(skip))
    doubt = sitting.batch.get(key)
    show("doubt", view, run=run, trial=trial, score=score, why=doubt.why if doubt else (), review=review)
    if not visitor.may_review:
        message(writes.VIEW_ONLY)
        return
    with controls.row():
        hint = "A note, if you like. Enter leaves it."
        st.text_input("Note", key=f"note-{turn}", placeholder=hint, label_visibility="collapsed")
        with st.popover("Another score"):
            span = f"From {scale.low:g} to {scale.high:g}"
            st.number_input(span, value=None, key=f"exact-{turn}", format="%g")
            exactly = answer(lambda: settle(_as_score(st.session_state.get(f"exact-{turn}"), scale)))
            st.button("It should be that", f"exactly-{turn}", on_click=exactly)


def _levels(scale: Scale) -> list[tuple[str, str | None, float]]:
    """The judge's own marks where it has a few, and else quarters."""
    marks = range(int(scale.low), int(scale.high) + 1)
    whole = (marks.start, marks.stop - 1) == (scale.low, scale.high) and 0 <= scale.low < scale.high <= 10
    if not whole or scale in (Scale(), Scale(low=1, high=5)):
        return [*QUARTERS]
    return [(str(mark), str(mark % 10) if mark < 10 or scale.low else None, _as_score(mark, scale)) for mark in marks]


def _as_score(value: float | None, scale: Scale) -> float:
    if value is None or not scale.low <= value <= scale.high:
        raise RegateError(f"Give the right score on the judge's own scale: {scale}.")
    share = (value - scale.low) / (scale.high - scale.low)
    return 1 - share if scale.lower_is_better else share


def _named(place: Place) -> ScoreKey | None:
    run_id, scenario_id, _, evaluator = map(place.get, _NAMING)
    return (run_id, scenario_id, place.number("trial", 0), evaluator) if run_id else None


@remembered
def _scale(site: Site, run: RunRef, evaluator: str) -> Scale:
    return (site.warehouse.read_runs([run], [])[0].info.scales or {}).get(evaluator, Scale())


@remembered
def _queue(view: View, judge: str | None, limit: int) -> list[Doubt]:
    return review_queue(view.warehouse, view.series, limit=limit, judge=judge)


@remembered
def _reviewed(view: View) -> dict[ScoreKey, ScoreReview]:
    return latest_score_reviews(view.history.score_reviews(view.series))
