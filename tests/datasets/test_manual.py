import re
from pathlib import Path

import pytest

from regate.datasets.agents import Attempt, Context
from regate.datasets.reading.loading import load_suite
from regate.datasets.suite import Evaluator, Scenario, Suite

RECIPES, PAGE = ((Path(__file__).parents[2] / "docs" / name).read_text("utf-8") for name in ("recipes.md", "suites.md"))


def examples(language):
    return re.findall(rf"```{language}[^\n]*\n(.*?)```", RECIPES + PAGE, re.DOTALL)


def load(text):
    Path("shop.yaml").write_text(text, encoding="utf-8")
    return load_suite("shop.yaml")


@pytest.mark.parametrize("text", examples("yaml"))
def test_the_suites_can_be_run(text):
    load(text).check_runnable()


def test_the_functions_work():
    defined = {}
    exec("\n".join(examples("python")), defined)
    (scenario,) = load(next(text for text in reversed(examples("yaml")) if "check_stock" in text)).scenarios
    response, other_calls = defined["agent"](scenario.prompt, Context.for_trial(scenario, 0, "session"))
    assert (response, other_calls) == ("We have 7 copies.", [])
    assert defined["is_short"](Attempt(scenario, [response])) == (True, "4 words")


def test_every_key_is_documented():
    keys = {*Suite.model_fields, *Scenario.model_fields, *Evaluator.model_fields}
    assert {key for key in keys if f"`{key}`" not in PAGE} == set()
