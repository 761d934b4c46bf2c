"""The result of the AgentCore SDK's `OnDemandEvaluationDatasetRunner`, as `model_dump_json` writes it."""

import re

from regate.collector.importers.harnesses.cases import Grade, HarnessCase, Results, combined, crashed, unscored
from regate.collector.traces.spans import Document, items, mapping

# Of the service's own errors, only the one that says the container failed is the agent's.
REFUSED_BY_AWS = re.compile(r"An error occurred \((?!RuntimeClientError)|Could not connect")


def recognises(document: Document) -> bool:
    return "scenario_results" in document


def read(documents: list[Document]) -> Results:
    scenarios = [scenario for document in documents for scenario in document["scenario_results"]]
    judges_tools = {
        _name(evaluator, result): "spanId" in mapping(mapping(result.get("context")).get("spanContext"))
        for scenario in scenarios
        for evaluator, result in _results(scenario)
        if not result.get("errorCode")
    }
    return Results([HarnessCase(scenario["scenario_id"], _grades(scenario, judges_tools)) for scenario in scenarios])


def _results(scenario: Document) -> list[tuple[str, Document]]:
    """An evaluator that gave nothing has one empty result."""
    evaluators = items(scenario.get("evaluator_results"))
    return [(evaluator["evaluator_id"], result) for evaluator in evaluators for result in evaluator["results"] or [{}]]


def _name(evaluator: str, result: Document) -> str:
    return f"{evaluator}/{result['evaluationDimensionName']}" if result.get("evaluationDimensionName") else evaluator


def _grades(scenario: Document, judges_tools: dict[str, bool]) -> list[Grade]:
    if scenario.get("status") == "FAILED" or scenario.get("error"):
        error = str(scenario.get("error") or "The scenario failed.")
        return [unscored(error)] if REFUSED_BY_AWS.search(error) else crashed(error)
    grades = combined(_grade(evaluator, result) for evaluator, result in _results(scenario))
    # The runner drops an evaluator in silence, both when no tool ran and when it could not read the trace.
    had_trace = any(grade.score is not None for grade in grades)
    for name in sorted(judges_tools.keys() - {grade.evaluator for grade in grades}):
        if judges_tools[name] and had_trace:
            grades.append(Grade(name, status="not_applicable", reason="No tool was called."))
        else:
            grades.append(unscored("The runner gave no result, as it does when the trace is missing.", name))
    return grades


def _grade(evaluator: str, result: Document) -> Grade:
    name = _name(evaluator, result)
    if result.get("errorCode"):
        return unscored(f"{result['errorCode']}: {result.get('errorMessage', '')}", name)
    if result.get("value") is None:
        return unscored(f"The evaluator gave no value{' but a label' * ('label' in result)}.", name)
    tokens = mapping(result.get("tokenUsage")).get("totalTokens")
    return Grade(
        name, result["value"], result.get("explanation"), judge=evaluator if tokens else None, judge_tokens=tokens
    )
