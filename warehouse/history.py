"""Questions about a long history, answered from packs that refresh by themselves."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pyarrow as pa

from regate.warehouse.decisions.ledger import policy_folder, review_folder, verdict_folder
from regate.warehouse.decisions.records import Outcome, ScoreReview, VerdictReview
from regate.warehouse.records import Role, RunInfo, Series
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import Unreadable
from regate.warehouse.store import Warehouse
from regate.warehouse.trends.sources import PackedFolder, PackSource, RunSource, VerdictSource
from regate.warehouse.trends.summaries import RunSummary, VerdictSummary
from regate.warehouse.trends.timeline import Timeline, where
from regate.warehouse.trends.tool_paths import PathTaken, tool_paths

Item = TypeVar("Item")

_RUN_FIGURES = [name for name in RunSummary.model_fields if name not in ("ref", "info")]


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int  # on all pages


class History:
    """Keep one for as long as the process lives. Threads may share it, and every answer is up to date.

    Tables run from the oldest run to the newest, over those that are fit to be a baseline, with a commit's shards
    joined. `last` keeps that many of the newest. An evaluator or a tag of None stands for all of them together.
    """

    def __init__(self, warehouse: Warehouse, *, share: bool = True) -> None:
        """Without `share`, new packs go to this machine's cache, as they do when the warehouse refuses them.

        So too in a checkout of the history branch, where merging packs would delete files that git tracks.
        """
        self.warehouse, self._storage = warehouse, warehouse.storage
        self._share = share and not os.path.exists(f"{warehouse.location}/.git")  # noqa: PTH110 - it must not raise
        self._packed: dict[str, PackedFolder] = {}
        self._verdict_reviews: dict[Series, tuple[str, list[VerdictReview]]] = {}
        self._score_reviews: dict[Series, tuple[str, list[ScoreReview]]] = {}

    def token(self, series: Series) -> str:
        """Changes when a run, verdict, review or policy of the series is added or removed."""
        folders = [keys.run_folder(series, role) for role in keys.ROLES]
        folders += [f"{review_folder(series)}/scores", f"{review_folder(series)}/tryouts", policy_folder(series.suite)]
        return keys.digest(*map(self._storage.stamp, folders), self.decisions_token(series))

    def decisions_token(self, series: Series) -> str:
        """Changes only with the verdicts and their reviews."""
        return keys.digest(self._storage.stamp(verdict_folder(series)), str(len(self.verdict_reviews(series))))

    def main_token(self, series: Series) -> str:
        """Changes only with main's runs."""
        return self._storage.stamp(keys.run_folder(series, "baseline"))

    def runs(
        self, series: Series, role: Role, offset: int = 0, limit: int | None = 50, search: str = ""
    ) -> Page[RunSummary]:
        """Newest first. `search` looks in the id, the branch, the commit and the pull request's number."""
        if not (timeline := self.run_timeline(series, role)):
            return Page([], 0)
        rows = timeline.matching(["key", "size", "info", *_RUN_FIGURES], search, ["run_id", "branch", "commit"], "info")
        summaries = [
            RunSummary(
                ref=keys.run_ref(row.pop("key"), row.pop("size")),
                info=RunInfo.model_validate_json(row.pop("info")),
                **row,
            )
            for row in rows.slice(offset, limit).to_pylist()
        ]
        return Page(summaries, rows.num_rows)

    def verdicts(
        self,
        series: Series,
        offset: int = 0,
        limit: int | None = 50,
        search: str = "",
        outcomes: Sequence[Outcome] | None = None,
        run_id: str | None = None,
    ) -> Page[VerdictSummary]:
        """Newest first. `search` looks in the ids, the branch, the commit, the pull request and the headline."""
        if not (timeline := self.verdict_timeline(series)):
            return Page([], 0)
        searched = ["verdict_id", "run_id", "branch", "commit", "headline"]
        rows = timeline.matching(["summary", "outcome", "run_id"], search, searched, "summary")
        rows = rows if outcomes is None else where(rows, "outcome", outcomes)
        rows = rows if run_id is None else where(rows, "run_id", [run_id])
        texts = rows["summary"].slice(offset, limit).to_pylist()
        return Page([VerdictSummary.model_validate_json(text) for text in texts], rows.num_rows)

    def verdict_reviews(self, series: Series) -> list[VerdictReview]:
        folder = f"{review_folder(series)}/timeline"
        stamp = self._storage.stamp(folder)
        known, reviews = self._verdict_reviews.get(series, ("", []))
        if known != stamp:
            reviews = self.warehouse.verdict_reviews(series)
            # A review is noted in the timeline a moment before it is stored.
            if len(reviews) >= sum(1 for _ in self._storage.files(folder)):
                self._verdict_reviews[series] = stamp, reviews
        return reviews

    def score_reviews(self, series: Series) -> list[ScoreReview]:
        stamp = self._storage.stamp(f"{review_folder(series)}/scores")
        if self._score_reviews.get(series, ("", []))[0] != stamp:
            self._score_reviews[series] = stamp, self.warehouse.score_reviews(series)
        return self._score_reviews[series][1]

    def trend(self, series: Series, last: int | None = None, tag: str | None = None) -> pa.Table:
        """Each run's mean on each evaluator, over the scenarios with that tag. See `TREND_SCHEMA`."""
        main = self.run_timeline(series, "baseline")
        return where(main.means(main.points[:last], by_tag=tag is not None), "tag", [tag])

    def tag_trend(self, series: Series, last: int | None = None, evaluator: str | None = None) -> pa.Table:
        """Each run's mean for each tag, on that evaluator."""
        main = self.run_timeline(series, "baseline")
        return where(main.means(main.points[:last]), "evaluator", [evaluator])

    def costs(self, series: Series, last: int | None = None) -> pa.Table:
        """Each run's cost, latency and tokens. See `COST_SCHEMA`."""
        main = self.run_timeline(series, "baseline")
        return main.costs(main.points[:last])

    def cells(self, series: Series, last: int | None = 30, evaluator: str | None = None, offset: int = 0) -> pa.Table:
        """Each scenario in each run, leaving out the newest `offset` runs. See `CELL_SCHEMA`."""
        main = self.run_timeline(series, "baseline")
        return where(main.cells(main.points[offset:][:last]), "evaluator", [evaluator])

    def scenario(self, series: Series, scenario_ids: Sequence[str], last: int | None = 100) -> pa.Table:
        """One scenario on every evaluator, given its id and any earlier ones. See `CELL_SCHEMA`."""
        main = self.run_timeline(series, "baseline")
        return where(main.cells(main.points[:last]), "scenario_id", scenario_ids)

    def tool_paths(self, series: Series, scenario_ids: Sequence[str], last: int = 10) -> list[PathTaken]:
        """The tool sequences that a scenario took, commonest first. This one reads the runs themselves."""
        main = self.run_timeline(series, "baseline")
        return tool_paths(self.warehouse, main.refs(main.points[:last]), scenario_ids)

    def problems(self, series: Series | None = None) -> list[Unreadable]:
        """The files that the answers so far had to leave out. Whoever shows an answer must show these with it."""
        folders = [packed for name, packed in list(self._packed.items()) if series in (None, keys.series_of(name))]
        return [problem for packed in folders for problem in packed.problems]

    def require_readable(self) -> None:
        for problem in self.problems():
            raise problem

    def pack(self, series: Series) -> int:
        """Bring the warehouse's own packs up to date, or raise. Gives the number of runs and verdicts in them."""
        timelines = [*(self.run_timeline(series, role) for role in keys.ROLES), self.verdict_timeline(series)]
        for packed in self._packed.values():
            packed.packs.share()
        return sum(map(len, timelines))

    def run_timeline(self, series: Series, role: Role) -> Timeline:
        return self._folder(keys.run_folder(series, role), RunSource(self._storage, series, role)).timeline()

    def verdict_timeline(self, series: Series) -> Timeline:
        return self._folder(verdict_folder(series), VerdictSource(self.warehouse, series)).timeline()

    def _folder(self, folder: str, source: PackSource[Any]) -> PackedFolder:
        if folder not in self._packed:
            self._packed.setdefault(folder, PackedFolder(self._storage, folder, source, share=self._share))
        return self._packed[folder]
