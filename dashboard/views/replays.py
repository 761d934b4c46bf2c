"""Past runs, kept weighed. Weighing a run takes as long as gating it, so a few come first and the rest follow."""

import threading
from contextlib import suppress
from enum import IntEnum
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


class Stage(IntEnum):
    STARTED = 0
    WEIGHED = 1
    CALIBRATED = 2


class _Kept:
    def __init__(self) -> None:
        self.replay: Replay | None = None
        self.worker: threading.Thread | None = None
        self.stage = Stage.STARTED


def stage(view: View, wanted: int) -> Stage:
    """A short history is done while the page waits."""
    short = sum(lookups.run_counts(view).values()) <= FIRST_RUNS
    return Stage.CALIBRATED if short else _kept(view.site, view.series, wanted).stage


def advance(view: View, wanted: int, shown: Stage) -> None:
    """Go on in the background, and draw the page again at the next stage."""
    kept = _kept(view.site, view.series, wanted)

    def weigh() -> None:
        try:
            with suppress(RegateError):  # the page then meets it too, and reports it
                tried(view, wanted, lookups.policy(view)[0])
                kept.stage = Stage.WEIGHED
                proposal(view, wanted)
        finally:
            kept.stage = Stage.CALIBRATED

    @st.fragment(run_every=POLL_SECONDS)
    def wait() -> None:
        if kept.stage > shown:
            st.rerun()

    if kept.worker is None:
        kept.worker = threading.Thread(target=weigh, daemon=True)
        kept.worker.start()
    wait()


def tried(view: View, last: int, policy: Policy) -> Backtest:
    return _tried(view, last, policy.model_dump_json())


@remembered
def proposal(view: View, last: int) -> Calibration:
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


@lru_cache(8)
def _kept(site: Site, series: Series, last: int) -> _Kept:
    return _Kept()
