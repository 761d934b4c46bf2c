"""The results of a batch or an online evaluation, which AgentCore writes to CloudWatch Logs, session by session."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Any, NamedTuple

from regate.collector.agentcore.catalog import Definition
from regate.collector.agentcore.logs import SPANS_GROUP
from regate.collector.agentcore.services import CONTROL, DATA, LOGS, Services
from regate.collector.traces.spans import Document, mapping
from regate.datasets.suite import Evaluator, Scenario, Turn
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.records import Score

NAME = "gen_ai.evaluation.name"
ONLINE_GROUPS = "/aws/bedrock-agentcore/evaluations/results/"
FINISHED = ("COMPLETED", "COMPLETED_WITH_ERRORS")
_ANY_SESSION = Scenario(id="session", turns=(Turn(input="unknown"),))


class JudgedSession(NamedTuple):
    id: str
    started_at: datetime
    scores: tuple[Score, ...]


@dataclass(frozen=True)
class Evaluation:
    """A batch evaluation or an online evaluation's configuration, as the API describes it."""

    services: Services
    id: str
    name: str
    description: dict[str, Any]
    is_batch: bool

    @property
    def source(self) -> Document:
        return mapping(self.description.get("dataSourceConfig", {}).get("cloudWatchLogs"))

    @property
    def counts(self) -> Document:
        return mapping(self.description.get("evaluationResults"))

    async def source_groups(self) -> list[str]:
        """The agent's own log groups."""
        if online := self.description.get("dataSourceConfig", {}).get("onlineEvaluationConfigSource"):
            return await (await find_evaluation(self.services, online["onlineEvaluationConfigArn"])).source_groups()
        groups = list(self.source.get("logGroupNames", ()))
        for prefix in self.source.get("logGroupNamePrefixes", ()):
            found = await self.services.listing(
                "DescribeLogGroups", "logGroups", f"the log groups {prefix}*", LOGS, logGroupNamePrefix=prefix
            )
            groups += [group["logGroupName"] for group in found]
        return groups

    async def trace_groups(self) -> list[str]:
        return list(dict.fromkeys([SPANS_GROUP, *await self.source_groups()]))

    async def sessions(self, days: int, declared: Sequence[Evaluator]) -> list[JudgedSession]:
        """Oldest first. An online evaluation's are those of today and of so many days before, by UTC."""
        by_session: dict[str, dict[str, dict[object, Document]]] = defaultdict(lambda: defaultdict(dict))
        for event in await self._events(days):
            attributes = event["attributes"]
            evaluator = str(attributes.get("aws.bedrock_agentcore.evaluator.arn", attributes[NAME])).rpartition("/")[2]
            target = (event.get("traceId"), event.get("spanId"), attributes.get("gen_ai.response.id"), attributes[NAME])
            results = by_session[str(attributes["session.id"])][evaluator]
            if target not in results or "errorCode" not in _result(event):  # a retry replaces an error
                results[target] = event
        if self.is_batch and len(by_session) < (done := self.counts.get("numberOfSessionsCompleted", 0)):
            raise RegateError(
                f"{self.name} judged {done} sessions, but CloudWatch Logs holds the results of {len(by_session)}. "
                "If it has just ended, try again in a minute."
            )
        known = {each.agentcore: each for each in declared}
        definitions = {
            name: await Definition.fetch(self.services, known.get(name) or Evaluator.model_validate(name))
            for name in sorted({name for evaluators in by_session.values() for name in evaluators})
        }
        sessions = [
            JudgedSession(
                session_id,
                min(event["at"] for results in evaluators.values() for event in results.values()),
                tuple(_score(definitions[name], list(evaluators[name].values())) for name in sorted(evaluators)),
            )
            for session_id, evaluators in by_session.items()
        ]
        return sorted(sessions, key=lambda session: (session.started_at, session.id))

    async def _events(self, days: int) -> list[Document]:
        output = self.description.get("outputConfig", {}).get("cloudWatchConfig", {})
        request: dict[str, Any] = {"filterPattern": json.dumps(NAME)}
        if self.is_batch and "logStreamName" not in output:
            raise RegateError(f"The batch evaluation {self.name} names no log stream with its results.")
        if self.is_batch:
            request["logStreamNames"] = [output["logStreamName"]]
        else:
            midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
            request["startTime"] = int((midnight - timedelta(days)).timestamp() * 1000)
        beside_traces = output.get("resultDestination") == "SOURCE_LOG_GROUP"
        groups = await self.source_groups() if beside_traces else [output.get("logGroupName", ONLINE_GROUPS + self.id)]
        events = []
        for group in groups:
            subject = f"the log group {group}"
            for row in await self.services.listing(
                "FilterLogEvents", "events", subject, LOGS, logGroupName=group, **request
            ):
                with suppress(ValueError):  # another kind of line
                    events.append({**mapping(json.loads(row["message"])), "written": row["timestamp"]})
        return [event | {"at": _time(event)} for event in events if self._is_own(event)]

    def _is_own(self, event: Document) -> bool:
        """Several online evaluations may write to one group."""
        attributes = mapping(event.get("attributes"))
        arn = str(attributes.get("aws.bedrock_agentcore.online_evaluation_config.arn", self.id))
        owner = event.get("onlineEvaluationConfigId") or arn.rpartition("/")[2]
        return {NAME, "session.id"} <= attributes.keys() and (self.is_batch or owner == self.id)


async def find_evaluation(services: Services, name: str) -> Evaluation:
    """By name, id or ARN."""
    there = f"in {services.region}"
    kinds = {
        "onlineEvaluationConfig": (CONTROL, "OnlineEvaluationConfig"),
        "batchEvaluation": (DATA, "BatchEvaluation"),
    }
    found, names = [], []
    for kind, (service, noun) in kinds.items():
        if name.startswith("arn:") and ("online" in name.rpartition("/")[0]) != (service == CONTROL):
            continue
        for each in await services.listing(f"List{noun}s", f"{kind}s", f"the evaluations {there}", service):
            names.append(each[f"{kind}Name"])
            if name in (each[f"{kind}Name"], each[f"{kind}Id"], each[f"{kind}Arn"]):
                found.append((kind, each[f"{kind}Id"]))
    if not found:
        hint = did_you_mean(name, names) or " Check the name, the `region` and the account."
        raise RegateError(f"There is no batch or online evaluation {name!r} {there}.{hint}")
    if len(found) > 1:
        raise RegateError(f"Several evaluations are called {name}. Give one id: {', '.join(i for _, i in found)}.")
    ((kind, identifier),) = found
    service, noun = kinds[kind]
    described = await services.call(service, f"Get{noun}", f"the evaluation {name}", **{f"{kind}Id": identifier})
    if service == DATA and described["status"] not in FINISHED:
        raise RegateError(f"The batch evaluation {name} is {described['status']}, so its results are not whole.")
    return Evaluation(services, identifier, described[f"{kind}Name"], described, is_batch=service == DATA)


def _time(event: Document) -> datetime:
    """That of the session, where the event has it."""
    nanoseconds = str(event.get("timeUnixNano"))
    return datetime.fromtimestamp(int(nanoseconds) / 1e9 if nanoseconds.isdecimal() else event["written"] / 1e3, UTC)


def _result(event: Document) -> dict[str, Any]:
    """In the form in which Evaluate gives it."""
    attributes = event["attributes"]
    if attributes.get("error") or attributes.get("error.type"):
        return {"errorCode": attributes.get("error.type") or "an error"}
    fields = {name: attributes.get(f"gen_ai.evaluation.score.{name}") for name in ("value", "label")}
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _score(definition: Definition, events: list[Document]) -> Score:
    """The mean of the session's turns or calls, as for a trial: one result missing leaves it unscored."""
    results, judge = list(map(_result, events)), definition.identity if definition.declared.judge else None
    each = [definition.read([result], _ANY_SESSION) or [] for result in results]
    if not all(each):
        why = next((result["errorCode"] for result in results if "errorCode" in result), "no value")
        return Score(
            evaluator=definition.declared.name, status="unscored", summary=f"The judge gave {why}.", judge=judge
        )
    scores = [fmean(score for _, score in values) for values in each]
    return Score(
        evaluator=definition.declared.name,
        score=fmean(scores),
        raw_score=fmean(raw for values in each for raw, _ in values),
        reason=events[scores.index(min(scores))]["attributes"].get("gen_ai.evaluation.explanation") or None,
        judge=judge,
    )
