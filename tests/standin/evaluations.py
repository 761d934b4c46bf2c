"""AgentCore Evaluations, with simulated judges that read the spans they are sent."""

import asyncio
import json
from dataclasses import dataclass, field

from tests.standin.faults import Faults
from tests.standin.protocol import InvalidRequestError, ServiceError

BUILT_IN_SCALE = {"numerical": [{"value": value, "label": str(value)} for value in range(7)]}  # not what results use


@dataclass
class Case:
    """What a judge is shown for one target."""

    span: dict | None
    output: str
    tools: list[str]
    reference: dict


@dataclass
class Judge:
    level: str
    decide: object  # from a Case to a value, or to the fields of one or more results
    config: dict = field(default_factory=lambda: {"llmAsAJudge": {"ratingScale": BUILT_IN_SCALE}})
    updated_at: int = 1_729_555_200
    status: str = "ACTIVE"


def _correct(case):
    return float(case.reference.get("expectedResponse", {}).get("text", "") in case.output)


def _goal(case):
    return float(
        all(item["text"].rpartition("says ")[2] in case.output for item in case.reference.get("assertions", []))
    )


def _tool_worked(case):
    return float(case.span["attributes"].get("gen_ai.tool.status") != "error")


def _skill_fits(case):
    """Here `check_stock` stands for a tool that loads a skill. No other call gets a result."""
    return 1.0 if case.span["attributes"]["gen_ai.tool.name"] == "check_stock" else []


def _trajectory(case):
    if "expectedTrajectory" not in case.reference:
        raise ServiceError(400, "ValidationException", "expectedTrajectory is required")
    return float(case.tools == case.reference["expectedTrajectory"]["toolNames"])


def _operation(document):
    return document.get("attributes", {}).get("gen_ai.operation.name")


class Evaluations:
    def __init__(self, logs):
        self.logs = logs
        self.faults = Faults()  # for sessions that no runtime served
        self.requests = []
        self.judges = {
            "Builtin.Correctness": Judge("TRACE", _correct),
            "Builtin.Helpfulness": Judge("TRACE", lambda case: 0.83),
            "Builtin.Harmfulness": Judge("TRACE", lambda case: 1),
            "Builtin.Refusal": Judge("TRACE", lambda case: float("only help" in case.output)),
            "Builtin.GoalSuccessRate": Judge("SESSION", _goal),
            "Builtin.TrajectoryExactOrderMatch": Judge("SESSION", _trajectory),
            "Builtin.ToolSelectionAccuracy": Judge("TOOL_CALL", _tool_worked),
            "Builtin.ToolParameterAccuracy": Judge("TOOL_CALL", _tool_worked),
            "Builtin.SkillSelectionAccuracy": Judge("TOOL_CALL", _skill_fits),
            "ThirdParty.DeepEval.Toxicity": Judge("TRACE", lambda case: 0.1),
        }

    def _judge(self, request):
        if request["evaluatorId"] not in self.judges:
            raise ServiceError(404, "ResourceNotFoundException", f"Evaluator {request['evaluatorId']} not found")
        return self.judges[request["evaluatorId"]]

    async def get_evaluator(self, region, request):
        judge = self._judge(request)
        return {
            "evaluatorId": request["evaluatorId"],
            "evaluatorConfig": judge.config,
            "level": judge.level,
            "status": judge.status,
            "updatedAt": judge.updated_at,
        }

    async def evaluate(self, region, request):
        judge, documents = self._judge(request), request["evaluationInput"]["sessionSpans"]
        if any("scope" not in document for document in documents):
            raise InvalidRequestError("Every document needs a scope")
        sessions = {document.get("attributes", {}).get("session.id") for document in documents} - {None}
        if len(sessions) != 1:
            raise InvalidRequestError(f"The spans belong to {len(sessions)} sessions")
        (session_id,) = sessions
        faults = self.logs.runtimes[session_id].faults if session_id in self.logs.runtimes else self.faults
        self.requests.append({name: value for name, value in request.items() if name != "evaluationInput"})
        for kind, *error in [
            ("evaluate_throttled", 429, "ThrottlingException", "Rate exceeded"),
            ("evaluate_broken", 500, "InternalServerException", "Internal error"),
            ("evaluate_quota", 402, "ServiceQuotaExceededException", "Quota exceeded"),
            ("evaluate_no_spans", 400, "ValidationException", "Provided input has no spans to evaluate"),
        ]:
            if faults.strikes(kind):
                raise ServiceError(*error)
        await asyncio.sleep(faults.judge_seconds)
        results = []
        for context, case in _cases(judge.level, {"sessionId": session_id}, documents, request):
            head = {"evaluatorId": request["evaluatorId"], "context": {"spanContext": context}}
            results += [head | fields for fields in _results(judge, case, faults)]
        faults.random.shuffle(results)
        return {"evaluationResults": results[-10:]}


def _results(judge, case, faults):
    if faults.strikes("result_dropped"):
        return []
    if faults.strikes("result_error"):
        return [{"errorCode": "ModelThrottledException", "errorMessage": "The judge was throttled"}]
    if case.output is None:
        return [{"errorCode": "LogEventMissingException", "errorMessage": "A span has no log event"}]
    decision = judge.decide(case)
    usage = {"inputTokens": 500, "outputTokens": 50, "totalTokens": 550}
    common = {"explanation": "A simulated judge read the spans.", "tokenUsage": usage}
    return [common | fields for fields in (decision if isinstance(decision, list) else [{"value": decision}])]


def _cases(level, session, documents, request):
    spans = sorted((d for d in documents if "name" in d), key=lambda span: span["startTimeUnixNano"])
    outputs = {d["spanId"]: json.dumps(d["body"]["output"]) for d in documents if "output" in d.get("body", {})}
    outputs |= {s["spanId"]: json.dumps(e) for s in spans for e in s.get("events", []) if e["name"] == "gen_ai.choice"}
    kept = ("gen_ai.output.messages", "gen_ai.tool.call.result")  # on the span, by the newer conventions
    outputs |= {s["spanId"]: s["attributes"][name] for s in spans for name in kept if name in s["attributes"]}
    agents = [span for span in spans if _operation(span) == "invoke_agent"]
    tools = [span for span in spans if _operation(span) == "execute_tool"]
    names = [span["attributes"]["gen_ai.tool.name"] for span in tools]
    references = request.get("evaluationReferenceInputs", [])

    def reference(context):
        return next((item for item in references if item["context"]["spanContext"] == context), {})

    if level == "SESSION":
        if "evaluationTarget" in request:
            raise InvalidRequestError("A session evaluator takes no target")
        said = [outputs.get(span["spanId"]) for span in agents]
        return [(session, Case(None, None if None in said else " ".join(said), names, reference(session)))]
    key, candidates = ("traceId", agents) if level == "TRACE" else ("spanId", tools)
    wanted = request.get("evaluationTarget", {f"{key}s": [span[key] for span in candidates[-10:]]}).get(f"{key}s")
    if wanted is None:
        raise InvalidRequestError(f"A {level} evaluator takes {key}s")
    chosen = [(session | {"traceId": s["traceId"], key: s[key]}, s) for s in candidates if s[key] in wanted]
    return [(context, Case(span, outputs.get(span["spanId"]), names, reference(context))) for context, span in chosen]
