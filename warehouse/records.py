"""A run, as the collector makes it and the warehouse keeps it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, JsonValue

FORMAT_VERSION = 2
DEFAULT_SUITE = "default"
DEFAULT_VARIANT = "default"

ScoreStatus = Literal["scored", "agent_failed", "unscored", "not_applicable"]
Severity = Literal["minor", "normal", "critical"]
Cause = Literal["answer", "tool", "argument", "order", "crash"]
Role = Literal["baseline", "candidate", "judging", "production"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Series(Record):
    """Runs are compared only within one suite and one variant (a region, a language)."""

    suite: str = DEFAULT_SUITE
    variant: str = DEFAULT_VARIANT

    def __str__(self) -> str:
        return self.suite if self.variant == DEFAULT_VARIANT else f"{self.suite} ({self.variant})"


class Code(Record):
    """The code that a run tested. What is not known stays None."""

    branch: str | None = None
    commit: str | None = None  # on a pull request, the test merge
    tree: str | None = None
    dirty: bool = False
    head_commit: str | None = None  # the tip of the pull request's own branch
    head_tree: str | None = None
    pull_request: int | None = None


class Shard(Record):
    index: int  # from 1
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class Scale(Record):
    """How an evaluator's own values became scores."""

    low: float = 0.0
    high: float = 1.0
    lower_is_better: bool = False

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}, {'lower' if self.lower_is_better else 'higher'} is better"


class RunInfo(Record):
    """What is known of a run without reading its trials."""

    run_id: str
    series: Series = Series()
    role: Role  # baseline: made on main. No verdict rests on judging (stored trials judged again) or production
    started_at: AwareDatetime
    finished_at: AwareDatetime | None = None
    code: Code = Code()
    complete: bool = True  # False when it was interrupted, or stopped by its budget
    filtered: bool = False  # only some of the suite's scenarios were chosen
    shard: Shard | None = None
    configuration: str | None = None  # fingerprint of the agent's settings; only equal ones are pooled
    derived_from: str | None = None  # the run that this one resumes (and whose trials it holds) or judges again
    source: str = "collector"  # or the format it was imported from
    agent: str | None = None
    agent_version: str | None = None
    image: str | None = None
    rounds: int = 1  # how many rounds of a trial plan it took
    # Where the gate had stopped it, and ran more trials only to list what it lost and gained: those it had by then.
    stopped_after: dict[str, int] = {}
    cost_usd: float | None = None  # the next two together; each is an estimate, and None if a part of it is unknown
    agent_cost_usd: float | None = None
    judge_cost_usd: float | None = None
    unpriced_models: tuple[str, ...] = ()
    prices: str | None = None  # a digest of those in regate.toml, if it has any
    spent_budget_usd: float | None = None  # the budget, if it stopped the run
    scales: dict[str, Scale] | None = None  # by evaluator; None in a run from before they were recorded
    checkout: str | None = None  # a digest of the git checkout in which it was collected or imported
    imported_at: AwareDatetime | None = None


class PlannedScenario(Record):
    id: str
    trials: int  # planned in this run; 0 when a filter or another shard has it
    aliases: tuple[str, ...] = ()  # earlier ids, whose history it keeps
    severity: Severity = "normal"
    tags: tuple[str, ...] = ()
    evaluators: dict[str, str] = {}  # those that apply to it, each with the `fingerprint` that its scores carry
    given: str | None = None  # a digest of its turns and context
    expected_tools: tuple[str, ...] = ()


def renames(scenarios: Iterable[PlannedScenario]) -> dict[str, str]:
    """Each earlier id with today's."""
    return {old: scenario.id for scenario in scenarios for old in scenario.aliases}


class Touched(Record):
    """Scenarios that count as touched for one reason: mostly the first difference from main in their playback."""

    summary: str  # without any prompt, response or argument value, so fit to publish
    detail: str | None = None  # may quote them
    scenarios: tuple[str, ...] = ()


class Playback(Record):
    """What a candidate did with main's recordings."""

    against: tuple[str, ...] = ()  # main's newest run, or all its shards
    untouched: tuple[str, ...] = ()
    touched: tuple[Touched, ...] = ()
    confirmed: bool = False  # a live trial has worked, without which nothing counts as untouched
    baseline_kept: bool = False  # it is a commit of main that needed no baseline run


class Outline(Record):
    """The whole suite as a run meant to test it, whatever came back. An import has none: its plan is its rows."""

    scenarios: tuple[PlannedScenario, ...]
    # A digest of each file, folder, package and variable that the agent used. None where that could not be watched.
    agent_uses: dict[str, str] | None = None
    shared_files: tuple[str, ...] = ()  # the agent's files that an evaluator uses too, outside its fingerprint
    hooks: str | None = None  # a digest of the set-up and teardown, which every fingerprint includes
    judge: str | None = None  # the model of the judges and simulated users that name none
    rescored: tuple[str, ...] = ()  # the runs that hold main's trials as this run's new or edited evaluators score them
    playback: Playback | None = None
    calls_model: dict[str, bool] = {}  # by scenario, of a watched agent; absent where no trial could show it
    folder: str | None = None  # of regate.toml, within the repository


class ToolCall(Record):
    name: str
    arguments: JsonValue = None
    result: JsonValue = None
    error: str | None = None
    turn: int = 0
    step: int | None = None  # calls of a turn that share a step were issued together and have no order


class Usage(Record):
    """One model's part in a trial. A count is None when a call's is not known."""

    model: str | None = None  # as the provider's response names it, else as the request does
    provider: str | None = None  # the host that was called
    calls: int = 0  # those that it answered, wholly or in part
    input_tokens: int | None = None  # all of them, those read from and written to a cache included
    output_tokens: int | None = None  # reasoning included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Score(Record):
    evaluator: str
    status: ScoreStatus = "scored"
    score: float | None = None  # 0 to 1, higher is better; 0 when the agent failed; None unless it is evidence
    raw_score: float | None = None  # on the evaluator's own scale
    reason: str | None = None  # may quote the prompt or the response
    summary: str | None = None  # the reason without any prompt, response or argument value, so fit to publish
    cause: Cause | None = None
    veto: bool = False
    outage: bool = False  # unscored because an outside service was down, so it may be run again and forgotten
    fingerprint: str | None = None  # of the scenario, its fixtures and this evaluator's configuration
    judge: str | None = None  # the judge's identity; None for an exact check
    judge_tokens: int | None = None
    judge_cost_usd: float | None = None
    repeats: tuple[float, ...] = ()  # every judging of this same trial, from 0 to 1, when there were several


class Trial(Record):
    scenario_id: str
    trial: int  # from 0
    severity: Severity = "normal"
    tags: tuple[str, ...] = ()
    prompt: str | None = None
    prompts: tuple[str, ...] | None = None  # of each turn, where the scenario has several; `prompt` joins them
    response: str | None = None
    responses: tuple[str, ...] | None = None  # of each finished turn, where the scenario has several
    tool_calls: tuple[ToolCall, ...] | None = None  # None: not recorded, which is not the same as no call
    error: str | None = None
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    usage: tuple[Usage, ...] | None = None  # by model; None when no model call was recorded
    cost_usd: float | None = None  # of the agent's model calls; None when a count or a price is unknown
    session_id: str | None = None
    spans: str | None = None  # redacted trace documents as JSON, kept so that the trial can be judged again
    scores: tuple[Score, ...] = ()


class RunRef(Record):
    """What a listing alone tells of a stored run."""

    key: str
    run_id: str
    series: Series
    role: Role
    started_at: datetime
    commit: str | None  # its first 12 characters
    size: int
