import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regate.datasets.bookshop import SUITE
from regate.datasets.reading import documents
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError


def load(text, name="suite.yaml", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return load_suite(name)


def refusal(text, name="suite.yaml", encoding="utf-8"):
    with pytest.raises(RegateError) as caught:
        load(text, name, encoding)
    return str(caught.value)


def scenario_with(lines):
    return "scenarios:\n  - id: a\n    prompt: Hi\n" + "".join(f"    {line}\n" for line in lines.split("\n"))


def test_the_three_formats_give_the_same_suite():
    scenarios = [
        {"id": "返品-größe", "prompt": "Größe? 😀\u2028", "required_concepts": ["42"]},
        {"id": "b", "turns": ["x", "y"]},
    ]
    from_yaml = load(yaml.safe_dump({"scenarios": scenarios}, allow_unicode=True))
    assert from_yaml.name == "suite"
    assert from_yaml.scenarios[0].id == "返品-größe"
    assert load(json.dumps({"scenarios": scenarios}), "suite.json") == from_yaml
    assert load("\n\n".join(json.dumps(each, ensure_ascii=False) for each in scenarios), "suite.jsonl") == from_yaml


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(encoding):
    text = SUITE.read_text(encoding="utf-8")
    assert load(text.replace("\n", "\r\n"), "SUITE.YML", encoding) == load_suite(SUITE)


def test_text_keeps_its_spelling():
    ids = ["no", "1.10", "1.1", "007", "7", "1e3", "0x1F", "1_000", "12:30", "2027-01-02", "on", "+44", "-0"]
    suite = load("".join(f"- id: {name}\n  prompt: {name}\n  required_concepts: {name}\n" for name in ids))
    assert [(each.id, each.prompt, each.required_concepts) for each in suite.scenarios] == [
        (name, name, ((name,),)) for name in ids
    ]
    assert load('[{"id": 1.10, "prompt": "x"}]', "suite.json").scenarios[0].id == "1.10"


def test_values_keep_their_types():
    scenario = load(scenario_with("should_refuse: yes\nmetadata: {a: 1.50, b: '1', c: true, d: NO, 1: ~}")).scenarios[0]
    assert scenario.should_refuse
    assert json.dumps(scenario.metadata) == '{"a": 1.5, "b": "1", "c": true, "d": "NO", "1": null}'
    assert type(scenario.metadata["a"]) is float


def test_anchors_and_merges():
    suite = load(
        "- &first {id: a, prompt: Hi, tags: &tags [x]}\n- {<<: *first, id: b}\n- {id: c, prompt: Ho, tags: *tags}"
    )
    assert [(each.id, each.prompt, each.tags) for each in suite.scenarios] == [
        ("a", "Hi", ("x",)),
        ("b", "Hi", ("x",)),
        ("c", "Ho", ("x",)),
    ]


def test_the_sdk_writes_what_we_read():
    from bedrock_agentcore.evaluation.runner.dataset_types import PredefinedScenario, Turn

    written = [
        PredefinedScenario(scenario_id="a", turns=[Turn(input="Hi"), Turn(input={"q": 1}, expected_response="4")]),
        PredefinedScenario(scenario_id="b", turns=[Turn(input="Ho")], expected_trajectory=[], assertions=["is kind"]),
    ]
    first, second = load(json.dumps({"scenarios": [each.model_dump() for each in written]}), "sdk.json").scenarios
    assert (first.id, first.turns[1].input, first.expected_response) == ("a", {"q": 1}, "4")
    assert (first.expected_trajectory, second.expected_trajectory) == (None, ())
    assert second.assertions == ("is kind",)


def test_the_command_line_tool_says_example_id():
    assert load('{"example_id": "greet", "turns": [{"input": "Hi"}]}', "cli.jsonl").scenarios[0].id == "greet"


def test_published_datasets(shared_data):
    assert load_suite(shared_data / "traces/dataset_cli.jsonl").scenarios[0].expected_response == "4"
    assert len(load_suite(shared_data / "traces/dataset_aws_sample.json").scenarios) == 4


def test_ids_made_from_prompts_survive_an_insertion_and_quote_nothing():
    before = load('[{"prompt": "secret"}, {"prompt": "secret"}]', "list.json").scenarios
    after = load('[{"prompt": "new"}, {"prompt": "secret"}, {"prompt": "secret"}]', "list.json").scenarios
    assert after[1:] == before
    assert [each.id for each in before] == ["prompt-c1980264", "prompt-c1980264-2"]


def test_test_cases():
    expected = {"concepts": ["fee"], "tool_calls": ["b", "a"], "forbidden_terms": ["error"]}
    (scenario,) = load(json.dumps({"test_cases": [{"prompt": "Hi", "expected": expected}]}), "t.json").scenarios
    assert (scenario.required_concepts, scenario.forbidden_terms) == ((("fee",),), ("error",))
    assert (scenario.expected_tools, scenario.trajectory_match) == (("b", "a"), "any_order")


def test_defaults():
    plain, own = load(
        """
defaults:
  severity: critical
  tags: shop
  forbidden_tools: [refund, delete]
  argument_constraints: {pay: {properties: {amount: {maximum: 5}}}}
  context: {language: en, role: guest, fixtures: {clock: noon}}
scenarios:
  - {id: plain, prompt: Hi}
  - id: own
    prompt: Hi
    severity: minor
    tags: [money]
    forbidden_tools: wipe
    required_tools: [refund]
    argument_constraints: {pay: {required: [amount]}, ship: {required: [to]}}
    context: {language: de, fixtures: {clock: night}}
"""
    ).scenarios
    assert (plain.severity, plain.tags, plain.forbidden_tools) == ("critical", ("shop",), ("refund", "delete"))
    assert (own.severity, own.tags, own.forbidden_tools) == ("minor", ("money", "shop"), ("wipe", "delete"))
    assert own.argument_constraints == {
        "pay": ({"required": ["amount"]}, {"properties": {"amount": {"maximum": 5}}}),
        "ship": ({"required": ["to"]},),
    }
    assert (own.context.language, own.context.role) == ("de", "guest")
    assert [fixture.result for fixture in own.context.fixtures] == ["night", "noon"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            "forbiden_tools: [x]",
            "line 4, scenarios[0].forbiden_tools: Unknown key 'forbiden_tools'. Did you mean 'forbidden_tools'?",
        ),
        ("forbiden_tools:", "Did you mean 'forbidden_tools'?"),
        ("Expected Response: x", "Did you mean 'expected_response'?"),
        (
            "context:\n  langauge: de",
            "line 5, scenarios[0].context.langauge: Unknown key 'langauge'. Did you mean 'language'?",
        ),
        ("role: staff", "It belongs under 'context'."),
        ("evaluators: [Builtin.Correctness]", "It belongs further out."),
        ("severity: critcal", "not 'critcal'. Did you mean 'critical'?"),
        ("tags: [a]\ntags: [b]", "line 5: Duplicate key 'tags'."),
        ("expected_response: true", "scenarios[0].expected_response: Expected text, not true. Put quotes around it."),
        ("required_concepts: [a, ' ']", "scenarios[0].required_concepts[1][0]: This is empty."),
        (
            "assertions:\n  - It says: no",
            "line 5, scenarios[0].assertions[0]: Expected text, not keys with values. Put quotes",
        ),
        ("turns: [Ho]", "Give either 'prompt' or 'turns'"),
        ("expected_trajectory: [{name: a, args: {}}]", "Unknown key 'args'."),
        (
            "expected_trajectory: [a]\nforbidden_tools: [a]",
            "line 5, scenarios[0].forbidden_tools: The tool 'a' is both",
        ),
        ("required_tools: [a]\nallowed_tools: []", "expected but not allowed"),
        ("critical_judges: [tone]", "needs 'severity: critical'"),
        ("expected: {concept: [a]}", "scenarios[0].expected.concept: Unknown key 'concept'. Did you mean 'concepts'?"),
        ("expected: {concepts: [[]]}", "scenarios[0].expected.concepts[0]: This is empty."),
        ("actor_profile: {context: x}", "scenarios[0].actor_profile: A simulated user needs a 'goal'."),
        ("simulated_user: {goal: x}\nexpected_response: y", "Use 'assertions' or 'required_concepts'."),
        ("description: Größe of order #123", "line 4: YAML takes the rest of this line"),
        ("description: Note: this", "line 4: Not valid YAML"),
        ("description: a\x1bb", "line 4: YAML does not allow the character U+001B."),
        ("description: !!python/name:os.getcwd ''", "YAML tags"),
        ("metadata: &loop {a: *loop}", "No complete &loop"),
        ("argument_constraints: {pay: {amount: {maximum: 5}}}", "The names of arguments go under 'properties'."),
        ("argument_constraints: {pay: {properties: {amount: {maximun: 5}}}}", "Did you mean 'maximum'?"),
        ("argument_constraints: {pay: {maximum: 5}}", "'maximum' constrains no argument here."),
        ("argument_constraints: {pay: {properties: {to: {pattern: '('}}}}", "$.properties.to.pattern"),
        ("argument_constraints: {pay: {properties: {to: {format: iban}}}}", "cannot be checked"),
        ("argument_constraints: {pay: {$ref: 'http://127.0.0.1:9/a.json'}}", "nothing is fetched"),
        ("argument_constraints: {pay: {allOf: [{$ref: '#'}]}}", "leads in a circle"),
    ],
)
def test_a_fault_in_a_scenario_is_named_once(lines, message):
    found = refusal(scenario_with(lines))
    assert found.startswith("suite.yaml, line ")
    assert message in found
    assert "\n" not in found


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "", "a.yaml: The file has no scenarios."),
        ("a.json", " \n", "a.json: The file has no scenarios."),
        ("a.jsonl", "\n", "a.jsonl: The file has no scenarios."),
        ("a.yaml", "scenarios: []", "line 1, scenarios: This is empty."),
        ("a.yaml", "name: x", "scenarios: This is required"),
        ("a.yaml", "hello", "A suite is a list of scenarios"),
        ("a.yaml", "```yaml\n- prompt: x\n```", "Remove the ``` lines"),
        ("a.yaml", "scenarios:\n\t- prompt: x", "Indent with spaces, not tabs."),
        ("a.yaml", "- id:\xa0a\n  prompt: x", "Replace the no-break space"),
        ("a.json", '[{"prompt": "x"},\n]', "Remove the last comma."),
        ("a.json", '[\n  // first\n  {"prompt": "x"}]', "JSON has no comments"),
        ("a.json", "[{'prompt': 'x'}]", "plain double quotes"),
        ("a.jsonl", '[\n{"prompt": "x"}\n]', "name the file .json."),
        ("a.jsonl", '{"prompt": "x"}\r{"promt": "y"}', "line 2, promt: Unknown key"),
        ("a.txt", "id,prompt", "must end in .yaml"),
        ("a.yaml", "scenarios:\n- prompt: Hi", "line 2, scenarios[0].id: This is required"),
        ("a.yaml", "scenarios:\n- id: a", "line 2, scenarios[0].prompt: This is required"),
        ("a.yaml", "- {id: a, promt: Hi, expected_response: x}", "Did you mean 'prompt'?"),
        ("a.yaml", "- {id: a, prompt: x}\n- {id: a, prompt: y}", "line 2, [1].id: Duplicate id 'a': scenario number 1"),
        ("a.yaml", "- {id: a, prompt: x}\n- {id: b, aliases: a, prompt: y}", "[1].aliases: Duplicate id 'a'"),
        ("a.yaml", "- {prompt: x}\n---\n- {prompt: y}", "line 2: A second document"),
        (
            "a.yaml",
            "defaults:\n  tag: x\nscenarios: []",
            "line 2, defaults.tag: Unknown key 'tag'. Did you mean 'tags'?",
        ),
        ("a.yaml", "evaluators: [Correctness]\n" + scenario_with(""), "such as Builtin.Correctness"),
        ("a.yaml", "evaluators: ['a:f', 'b:f']\n" + scenario_with(""), "Duplicate evaluator 'f'"),
        ("a.yaml", "evaluators: [{function: 'a:f', range: [5, 1]}]\n" + scenario_with(""), "'direction: lower'"),
        ("a.json", '[\n{"prompt": "\\ud83d\\ude00"},\n\t{"prompt": "x", "tag": 1}]', "line 3, [1].tag: Unknown key"),
        ("a.json", '[{"prompt": "x",\n"prompt": "y"}]', "line 2: Duplicate key 'prompt'."),
        ("a.json", '[{"prompt": "x"},\n}', "line 2: Not valid JSON"),
        ("a.json", '{"prompt": "x"}\n{"prompt": "y"}', "name the file .jsonl"),
        ("a.json", '[{"prompt": "x", "metadata": {"a": NaN}}]', "NaN is not a JSON number"),
        ("a.json", '[{"prompt": "x", "metadata": {"a": "\\ud83d"}}]', "half of a surrogate pair"),
        (
            "a.jsonl",
            '{"prompt": "x"}\n\n{"scenario_id": [], "prompt": "y"}',
            "a.jsonl, line 3, scenario_id: Expected text",
        ),
        ("a.jsonl", '{"prompt": "x"}\n{"prompt": "x", "prompt": "y"}', "line 2: Duplicate key 'prompt'."),
    ],
)
def test_a_fault_in_a_file_is_named(name, text, message):
    assert message in refusal(text, name)


def test_a_file_that_cannot_be_read():
    with pytest.raises(RegateError, match=r"nowhere\.yaml: No such file"):
        load_suite("nowhere.yaml")
    assert "line 4: This is not UTF-8" in refusal(scenario_with("description: größe"), encoding="cp1252")


def test_many_faults_are_counted():
    assert refusal("- {prompt: x, tag: y}\n" * 50).endswith("... and 45 more.")


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.jsonl"])
@pytest.mark.parametrize("depth", [65, 200_000])
def test_deep_nesting(name, depth):
    assert "Nested more than 64 levels" in refusal("[" * depth + "]" * depth, name)


def test_aliases_cannot_get_past_the_limits():
    wide = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert "The aliases repeat more than" in refusal(wide)
    deep = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
    assert "Nested more than" in refusal(deep)


def test_a_huge_file():
    with Path("huge.json").open("wb") as file:
        file.truncate(documents.MOST_BYTES + 1)
    with pytest.raises(RegateError, match="larger than 64 MiB"):
        load_suite("huge.json")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9, width=32) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)


@reusing_the_folder
@given(json_values)
def test_yaml_gives_back_what_was_written(value):
    Path("value.yaml").write_text(yaml.safe_dump([value]), encoding="utf-8")
    assert documents.read_document(Path("value.yaml")).content == [value]


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@reusing_the_folder
@given(st.data(), json_values)
def test_any_value_anywhere_gives_a_suite_or_a_message(data, value):
    content = documents.read_document(SUITE).content
    holder, key = data.draw(st.sampled_from(list(places_in(content))))
    holder[key] = value
    try:
        suite = load(json.dumps(content), "suite.json")
    except RegateError as error:
        outcome = str(error).startswith("suite.json")
    else:
        outcome = all(isinstance(suite.fingerprints(scenario), dict) for scenario in suite.scenarios)
    assert outcome
