"""A verdict together with what it rests on. This is what `--json` prints and the warehouse keeps."""

from datetime import datetime
from urllib.parse import urlencode

from regate.analyzer.history.baseline import BaselineSummary
from regate.analyzer.rules.verdict import Verdict
from regate.datasets.support.validation import validated
from regate.warehouse.decisions.records import Outcome, VerdictRecord
from regate.warehouse.records import Cause, Code, Record, Series, Touched

EXIT_CODES: dict[Outcome, int] = {"pass": 0, "fail": 1, "review": 3, "unscored": 4}


class ToolPath(Record):
    tools: tuple[str, ...]
    trials: int  # how many took it
    out_of: int


class Failure(Record):
    """Failed scores of one scenario that share an evaluator, a summary and a reason."""

    evaluator: str
    trials: int
    veto: bool
    summary: str | None  # fit to publish
    reason: str | None  # which may quote the prompt or the response


class Explanation(Record):
    scenario_id: str
    cause: Cause | None  # the earliest thing that went wrong
    failures: list[Failure]
    usual_tools: ToolPath | None  # on main
    new_tools: ToolPath | None  # in the candidate's worst trials


class Acceptance(Record):
    review_id: str
    author: str
    reason: str


class EarlierStop(Record):
    """The newest verdict that stopped this change before, and on which no maintainer has decided."""

    verdict_id: str
    headline: str
    trials: dict[str, int]  # that each scenario blamed so far needs to be cleared


class PlaybackSummary(Record):
    against: tuple[str, ...]  # main's runs whose recordings were played
    touched: list[Touched]
    baseline_kept: bool = False  # a commit of main that needed no baseline run


class Report(Verdict):
    verdict_id: str
    series: Series
    run_id: str
    candidate_runs: list[str]  # that run and those pooled with it
    code: Code
    trials: int
    scenario_ids: list[str]
    baseline: BaselineSummary
    policy_version: int
    explanations: list[Explanation] = []
    errors: dict[str, int] = {}  # why scores are missing, with how many; these may quote a service or the agent
    history_since: dict[str, datetime] = {}  # per scenario: older history was left out, for a merged trade-off
    stand_ins: dict[str, list[str]] = {}  # its accepted run, with the scenarios of which main has no run since
    patches: tuple[str, ...] = ()  # git patch ids of a stopped change, by which its merge is recognised
    agent_patch: str | None = None  # of a stopped change, by which it is recognised on another branch
    accepted: list[Acceptance] = []  # the approvals that turned a stop into this pass
    earlier_stop: EarlierStop | None = None
    untouched: list[str] = []  # the scenarios in which playback found no difference from main
    playback: PlaybackSummary | None = None

    @property
    def headline(self) -> str:
        return self.reasons[0]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]

    def link(self, dashboard_url: str, scenario_id: str | None = None) -> str:
        query = {"suite": self.series.suite, "variant": self.series.variant, "verdict": self.verdict_id}
        query |= {"scenario": scenario_id} if scenario_id else {}
        return f"{dashboard_url.rstrip('/')}/verdict?{urlencode(query)}"


def report_of(record: VerdictRecord) -> Report:
    return validated(Report, record.report, f"verdict {record.verdict_id}")
