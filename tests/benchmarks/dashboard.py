"""Every page on a short history and on a long one, and its rerun beside a bare Streamlit page's.

uv run python -m tests.benchmarks.dashboard
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import httpx
import pyarrow as pa
import pyarrow.compute as pc

from regate.analyzer.gate.case import load_case
from regate.analyzer.gate.judging import judge_case, store_report
from regate.dashboard.server.access import Access
from regate.dashboard.server.serving import settings
from regate.warehouse.history import History
from regate.warehouse.records import Series
from regate.warehouse.runs.tables import new_id
from regate.warehouse.store import Warehouse
from regate.warehouse.upkeep.deletion import delete, plan_deletion
from tests.benchmarks.gate_speed import SimulatedSuite
from tests.benchmarks.processes import show
from tests.dashboard.serving import DRAWN, browser, dashboard, free_port, session

SHORT, LONG = 20, 2000
ROUNDS, RERUNS = 3, 15
PAGES = {
    "Health": "",
    "Verdicts": "verdicts",
    "A verdict": "verdict",
    "Runs": "runs",
    "A run": "run?run={newest}",
    "Compare, choosing": "compare",
    "Compare": "compare?side1=run-1&side2=run-4&side3={newest}",
    "Failures": "failures",
    "Scenarios": "scenarios",
    "A scenario": "scenario?scenario=customer-question-00001",
    "Judges": "judges",
    "Review queue": "judges?tab=queue",
    "Thresholds": "thresholds",
}
BARE = """
import plotly.graph_objects as go
import streamlit as st

rows = {"run": list(range(60)), "mean": [number % 7 / 10 for number in range(60)]}
st.plotly_chart(go.Figure(go.Scatter(x=rows["run"], y=rows["mean"])))
st.dataframe(rows)
"""


class Team:
    """Every fourth run is a change that is stopped. Only the newest are really gated; older verdicts are copies."""

    def __init__(self, folder, scenarios, runs):
        self.folder, self.suite = folder, SimulatedSuite(scenarios)
        self.warehouse = Warehouse(folder / ".regate")
        columns = self.suite.columns
        columns["judge"] = pc.if_else(
            pc.equal(columns["evaluator"], "helpfulness"), "simulated", pa.scalar(None, "utf8")
        )
        self.runs = 0
        self._fill(runs - 1)
        self._newest = self._add_run()

    def _fill(self, runs):
        refs = [self._add_run(broken=2 * (number % 4 == 3)) for number in range(runs)]
        reports = [judge_case(self.warehouse, load_case(self.warehouse, ref)) for ref in refs[3::4][-40:]]
        for ref in refs[3::4][:-40]:
            copy = {"verdict_id": new_id(), "run_id": ref.run_id, "candidate_runs": [ref.run_id]}
            store_report(self.warehouse, reports[0].model_copy(update=copy))
        for report in reports:
            store_report(self.warehouse, report)
        History(self.warehouse).pack(Series())

    def renew(self):
        """Another run takes the newest one's place, so that nothing is cached and the history keeps its length."""
        delete(self.warehouse, plan_deletion(self.warehouse, [self._newest.run_id]))
        self._newest = self._add_run()

    def _add_run(self, broken=0):
        self.runs += 1
        return self.warehouse.store_run(*self.suite.run(self.runs, broken))

    def link(self, page):
        return PAGES[page].format(newest=f"run-{self.runs}")


@contextmanager
def bare_page(folder):
    """On Streamlit's own server, with the dashboard's settings."""
    port = free_port()
    (folder / "bare.py").write_text(BARE)
    start = f"import streamlit as st; st.App('bare.py').run(config={settings(Access(), '127.0.0.1', port)!r})"
    with subprocess.Popen([sys.executable, "-c", start], cwd=folder) as server:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
                client.get(f"http://127.0.0.1:{port}/_stcore/health")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def load(tab, url):
    tab.goto(url)
    tab.wait_for_function(DRAWN, timeout=240_000)
    assert not tab.locator('[data-testid="stException"], .rg [role="alert"]').count(), f"{url} shows an error"


def replayed(tab, size):
    """The thresholds page first shows the newest few runs, and weighs the rest in the background."""
    notice = tab.get_by_text("Working out the calibrated proposal")
    if notice.count():
        seconds = timed(lambda: notice.wait_for(state="detached", timeout=600_000))
        print(f"Thresholds, {size}: the earlier runs and the proposal follow {seconds:.1f} s later", flush=True)


def histories(tab, teams, urls):
    """A page is loaded in Chromium until its charts are drawn, each time just after a run has arrived."""
    held = []
    for url in urls:
        load(tab, url)
    for page in PAGES:
        rounds = []
        for _ in range(1 + ROUNDS):
            for team in teams:
                team.renew()
            rounds.append([timed(load, tab, f"{url}/{team.link(page)}") for team, url in zip(teams, urls, strict=True)])
            replayed(tab, "100 scenarios")
        for when, (short, long) in {
            "first visit": rounds[0],
            "new run": map(median, zip(*rounds[1:], strict=True)),
        }.items():
            held.append(show(f"{page}, {when}: {LONG:,} runs ({long:.2f} s) / {SHORT} runs", long / short, 1.5, "x"))
    return held


def reruns(team, url, bare_url):
    """From the request to the script's last message, over the WebSocket."""
    held = []
    with session(url) as ours, session(bare_url) as bare:
        for page in PAGES:
            rounds = [(timed(ours.open, team.link(page)), timed(bare.open, "")) for _ in range(1 + RERUNS)][1:]
            mine, floor = map(median, zip(*rounds, strict=True))
            held.append(show(f"{page}, rerun ({mine * 1000:.0f} ms) / bare page", mine / floor, 2, "x"))
        moves = [timed(ours.open, f"thresholds?churn={percent / 100}") for percent in range(1, RERUNS)]
        print(f"Thresholds, a slider moved to a new value: {median(moves) * 1000:.0f} ms", flush=True)
    return held


def wide(tab, team):
    with dashboard(team.folder) as url:
        for page in PAGES:
            first, again = (timed(load, tab, f"{url}/{team.link(page)}") for _ in range(2))
            print(f"{page}, 5,000 scenarios: {first:.1f} s at first, then {again:.1f} s", flush=True)


def main(folder):
    teams = [Team(folder / name, 100, runs) for name, runs in (("short", SHORT), ("long", LONG))]
    with browser() as chromium:
        tab = chromium.new_page()
        with ExitStack() as servers:
            urls = [servers.enter_context(dashboard(team.folder)) for team in teams]
            held = histories(tab, teams, urls)
            tab.goto("about:blank")
            held += reruns(teams[1], urls[1], servers.enter_context(bare_page(folder)))
        wide(tab, Team(folder / "wide", 5000, 12))
    return all(held)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
