"""The review queue: one judge's score at a time, settled with one click or key."""

from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from regate.analyzer.judges.queue import Doubt, review_queue
from regate.analyzer.reviews.recording import ScoreKey, judged_trial, latest_score_reviews, review_score
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import message, show
from regate.warehouse.decisions.records import ScoreReview

BATCH = 12
MOST_QUEUED = 200
LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)  # on the keys 1 to 5
_NAMING = ("run", "scenario", "trial", "evaluator")
_judged = remembered(judged_trial)


@dataclass
class Sitting:
    """One visitor's batch. It keeps its order while reviews and runs arrive, so a key never lands on a surprise."""

    batch: dict[ScoreKey, Doubt] = field(default_factory=dict)
    skipped: set[ScoreKey] = field(default_factory=set)


def page(place: Place, visitor: Visitor) -> None:
    view, reviewed = place.view, _reviewed(place.view)
    sitting: Sitting = st.session_state.setdefault(f"sitting-{view.series!r}", Sitting())
    if not _left(sitting, reviewed):
        doubts = {(d.run_id, d.scenario_id, d.trial, d.evaluator): d for d in _queue(view)}
        sitting.batch = dict([item for item in doubts.items() if item[0] not in sitting.skipped][:BATCH])
    key = _named(place) or next(iter(_left(sitting, reviewed)), None)
    if key is None:
        message("No score of the recent runs is left to review.")
        return
    card, listing = st.columns([2.4, 1])
    with card:
        _score(place, key, sitting, reviewed.get(key), visitor)
    with listing:
        show("batch", view, sitting=sitting, reviewed=reviewed, chosen=key)


def _score(place: Place, key: ScoreKey, sitting: Sitting, review: ScoreReview | None, visitor: Visitor) -> None:
    view, (run_id, scenario_id, number, evaluator) = place.view, key
    run = view.warehouse.find_run(run_id)
    trial, score = _judged(view.warehouse, run, scenario_id, number, evaluator)

    def settle(right_score: float | None) -> None:
        author, note = visitor.author(), st.session_state.get(f"note-{key}", "")
        review_score(view.warehouse, run, scenario_id, number, evaluator, author, note, right_score)
        controls.go(place, **dict.fromkeys(_NAMING))

    def skip() -> None:
        sitting.skipped.add(key)
        controls.go(place, **dict.fromkeys(_NAMING))

    # The buttons come first, so that they stay under the pointer whatever the length of the response.
    with controls.row(align="center"):
        if visitor.may_review:
            right = controls.attempt(partial(settle, None))
            st.button("Right", f"right-{key}", type="primary", shortcut="Y", on_click=right)
            with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
                st.caption("or it should be", width="content")
                for digit, level in enumerate(LEVELS, 1):
                    wrong = controls.attempt(partial(settle, level))
                    st.button(f"{level:.0%}", f"{digit}-{key}", shortcut=str(digit), on_click=wrong)
        st.button("Skip", f"skip-{key}", type="tertiary", shortcut="S", on_click=skip)
    doubt = sitting.batch.get(key)
    show("doubt", view, run=run, trial=trial, score=score, why=doubt.why if doubt else (), review=review)
    if visitor.may_review:
        hint = "A note to keep with your review, if you like"
        st.text_input("Note", key=f"note-{key}", placeholder=hint, label_visibility="collapsed")


def _named(place: Place) -> ScoreKey | None:
    run_id, scenario_id, _, evaluator = map(place.get, _NAMING)
    return (run_id, scenario_id, place.number("trial", 0), evaluator) if run_id else None


def _left(sitting: Sitting, reviewed: dict[ScoreKey, ScoreReview]) -> list[ScoreKey]:
    return [key for key in sitting.batch if key not in reviewed and key not in sitting.skipped]


@remembered
def _queue(view: View) -> list[Doubt]:
    return review_queue(view.warehouse, view.series, limit=MOST_QUEUED)


@remembered
def _reviewed(view: View) -> dict[ScoreKey, ScoreReview]:
    return latest_score_reviews(view.history.score_reviews(view.series))
