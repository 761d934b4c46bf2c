"""The tool by which a framework asks for a structured answer is no tool call."""

import pytest

from tests.collector.project import run, trials, write_suite


@pytest.mark.parametrize("module", ["with_pydantic_ai", "with_langgraph", "with_strands", "with_openai_agents"])
def test_only_the_real_tool_is_recorded(python, model_server, module):
    prompt = 'call check_stock {"sku": "emma"}'
    checks = {"allowed_tools": ["check_stock"], "expected_trajectory": ["check_stock"], "trajectory_match": "exact"}
    write_suite({"id": "quote", "turns": [{"input": "hi"}, {"input": prompt}], **checks})
    run(f"{module}:structured", "--python", python, "--trials", 1)
    (trial,) = trials()
    assert [(call.name, call.turn) for call in trial.tool_calls] == [("check_stock", 1)], trial.error
    assert {score.score for score in trial.scores} == {1}
    assert (trial.input_tokens, trial.output_tokens) == (model_server.input_tokens, model_server.output_tokens)
