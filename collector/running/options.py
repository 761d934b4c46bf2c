"""What one collection is asked to do, over and above regate.toml."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path

from regate.collector.agents.opening import AgentGiven
from regate.collector.config import CONFIG_FILE, Config
from regate.datasets.reading.loading import load_suite
from regate.datasets.suite import Scenario, Suite
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.records import Code, Shard


@dataclass(frozen=True, kw_only=True)
class Options:
    suite: str | Path | Suite | None = None
    agent: AgentGiven | None = None
    python: str | Path | None = None
    evaluators: Sequence[str] = ()  # beside those of the suite and of regate.toml
    judge: str | None = None  # PROVIDER:MODEL
    trials: int | None = None
    branch: str | None = None
    run_id: str | None = None
    variant: str | None = None
    scenarios: Sequence[str] = ()  # ids, or patterns with * and ?
    tags: Sequence[str] = ()
    shard: Shard | None = None
    concurrency: int | None = None
    timeout: float | None = None
    budget: float | None = None  # US dollars
    resume: str | None = None  # a run's id, or `last`
    code: Code | None = None  # in place of what git says
    started_at: datetime | None = None
    quiet: bool = False
    stateless: bool = False  # an agent given as an object remembers nothing, so it can be played back

    def over(self, config: Config) -> Config:
        given = {name: getattr(self, name) for name in ("trials", "variant", "concurrency", "timeout", "budget")}
        given["judge"] = self.judge
        given["python"] = self.python and Path(self.python)
        if not isinstance(self.suite, Suite):
            given["suite"] = self.suite and Path(self.suite).absolute()
        return config.model_copy(update={name: value for name, value in given.items() if value is not None})

    def load_suite(self, config: Config) -> Suite:
        """The suite with all its evaluators, refused if any part of it would go unchecked."""
        given = self.suite or config.suite
        if given is None:
            raise RegateError(f"Name the suite's file on the command line, or as `suite` in {CONFIG_FILE}.")
        suite = given if isinstance(given, Suite) else load_suite(Path(given))
        suite = suite.with_evaluators(config.declared_evaluators(self.evaluators)).with_judge(config.judge)
        suite.check_runnable()
        suite.check_playable()
        return suite

    def filter(self, suite: Suite) -> list[Scenario]:
        """The scenarios that match one of the patterns and have one of the tags. Each of those must match something."""
        chosen = list(suite.scenarios)
        if self.scenarios:
            ids = [scenario.id for scenario in chosen]
            wanted = {match for pattern in self.scenarios for match in _matches(pattern, ids, "scenario", suite)}
            chosen = [scenario for scenario in chosen if scenario.id in wanted]
        if self.tags:
            tags = list({tag for scenario in suite.scenarios for tag in scenario.tags})
            wanted = {match for pattern in self.tags for match in _matches(pattern, tags, "tag", suite)}
            chosen = [scenario for scenario in chosen if wanted.intersection(scenario.tags)]
        if not chosen:
            raise RegateError("No scenario matches both --scenario and --tag, so there is nothing to run.")
        return chosen

    def share(self, scenarios: list[Scenario]) -> list[Scenario]:
        """This shard's scenarios: every nth, so that neighbours of like cost are spread out."""
        if self.shard is None:
            return scenarios
        if self.shard.count > len(scenarios):
            raise RegateError(f"{self.shard.count} shards are more than the {len(scenarios)} scenarios to run.")
        return scenarios[self.shard.index - 1 :: self.shard.count]


def _matches(pattern: str, names: list[str], kind: str, suite: Suite) -> list[str]:
    found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
    if not found:
        raise RegateError(f"No {kind} of the suite {suite.name!r} matches {pattern!r}.{did_you_mean(pattern, names)}")
    return found
