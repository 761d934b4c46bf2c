"""Past runs, kept weighed. Weighing a run takes as long as gating it, so a few come first and the rest follow."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import streamlit as st

from regate.analyzer.calibration.backtest import Backtest, backtest
from regate.analyzer.calibration.calibrate import Calibration, calibrate
from regate.analyzer.calibration.replay import Replay
from regate.analyzer.rules.policy import Policy
from regate.dashboard import lookups
from regate.dashboard.site import Site, View, remembered
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Series

FIRST_RUNS = 20
POLL_SECONDS = 1


@dataclass(frozen=True)
class ReplayView:
    """What can be shown of one variant without waiting."""

    view: View  # which may be an earlier one, while newer runs are weighed
    last: int
    weighed: bool = True  # this and the next: as far as was asked, and up to date
    calibrated: bool = True

    def tried(self, policy: Policy) -> Backtest:
        return _tried(self.view, self.last, policy.model_dump_json())

    def proposal(self) -> Calibration:
        return _proposal(self.view, self.last)


class _Kept:
    def __init__(self) -> None:
        self.replay: Replay | None = None
        self.worker: threading.Thread | None = None
        self.weighed: View | None = None
        self.calibrated: View | None = None


def of_every_variant(view: View, wanted: int) -> tuple[ReplayView, ...]:
    """One policy governs all of a suite's variants. The view's own comes first."""
    others = (each for each in view.site.series() if each.suite == view.series.suite and each != view.series)
    return tuple(
        _so_far(View(view.site, series, view.history.token(series)), wanted) for series in (view.series, *others)
    )


def advance(view: View, wanted: int, shown: tuple[ReplayView, ...], policies: Sequence[Policy]) -> None:
    """Go on in the background, and draw the page again at the next stage. `policies` are those that it will try."""

    def work(series: Series, kept: _Kept) -> None:
        whole = ReplayView(View(view.site, series, view.history.token(series)), wanted)
        try:
            with suppress(RegateError):  # the page then meets it too, and reports it
                for policy in policies:
                    whole.tried(policy)
                kept.weighed = whole.view
                if series == view.series:
                    whole.proposal()
        finally:
            kept.weighed = kept.calibrated = whole.view

    @st.fragment(run_every=POLL_SECONDS)
    def wait() -> None:
        with suppress(RegateError):
            if of_every_variant(view, wanted) != shown:
                st.rerun()
        for series in (each.view.series for each in shown if not each.calibrated):
            kept = _kept(view.site, series, wanted)
            if not (kept.worker and kept.worker.is_alive()):
                kept.worker = threading.Thread(target=work, args=(series, kept), daemon=True)
                kept.worker.start()

    if not all(each.calibrated for each in shown):
        wait()


def _so_far(view: View, wanted: int) -> ReplayView:
    """A short history is done while the page waits."""
    kept, whole = _kept(view.site, view.series, wanted), ReplayView(view, wanted)
    if kept.calibrated == view or sum(lookups.run_counts(view).values()) <= FIRST_RUNS:
        return whole
    if kept.weighed is None:
        return ReplayView(view, FIRST_RUNS, weighed=False, calibrated=False)
    return replace(whole, view=kept.weighed, weighed=kept.weighed == view, calibrated=False)


@remembered
def _proposal(view: View, last: int) -> Calibration:
    return calibrate(_refreshed(view, last))


@lru_cache(256)
def _tried(view: View, last: int, settings: str) -> Backtest:
    return backtest(_refreshed(view, last), Policy.model_validate_json(settings))


@remembered
def _refreshed(view: View, last: int) -> Replay:
    kept = _kept(view.site, view.series, last)
    if kept.replay:
        kept.replay.refresh()
    else:
        kept.replay = Replay(view.warehouse, view.series, last)
    return kept.replay


@lru_cache(64)
def _kept(site: Site, series: Series, last: int) -> _Kept:
    return _Kept()
