import json

import openpyxl
import pytest

from regate.datasets import RegateError, load_suite


@pytest.fixture
def loaded(tmp_path):
    def load(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return load_suite(tmp_path / name)

    return load


def test_a_spreadsheet_is_a_suite(loaded):
    rows = [
        "Our tests;;;;",
        "ID;Question;Required concepts;Forbidden tools;Severity;metadata.owner",
        "fee;What is the fee?;12,95, euro|EUR;refund, cancel;Critical;shop",
        ";;;;;",
        "007;Hello;hi;;;",
    ]
    fee, hello = loaded("shop.csv", "\ufeff" + "\r\n".join(rows)).scenarios
    assert (fee.required_concepts, fee.forbidden_tools) == ((("12,95",), ("euro", "EUR")), ("refund", "cancel"))
    assert (fee.severity, fee.metadata, hello.id, hello.forbidden_tools) == ("critical", {"owner": "shop"}, "007", ())


@pytest.mark.parametrize(
    "cell",
    [
        *("refund, cancel.", "refund; cancel", "refund -> cancel", "- refund\n- cancel", "1. refund 2. cancel"),
        *("\u201crefund\u201d, 'cancel'", "\uff52efund\uff0ccancel", "refund\u3001cancel"),
    ],
)
def test_a_list_of_tools_as_people_type_it_still_guards(loaded, cell):
    [scenario] = loaded("a.csv", f'prompt,forbidden tools\nHi,"{cell}"\nprompt,forbidden tools').scenarios
    assert scenario.forbidden_tools == ("refund", "cancel")


def test_quotes_bullets_and_dashes_are_no_part_of_an_expectation(loaded):
    head = "prompt\tforbidden terms\texpected tools\tanswer\tshould refuse\tRemarks\n"
    [s] = loaded("a.tsv", head + "Hi\t\u2022 \u201cno idea\u201d; \u2022 'sorry'\tNone\t-\t1\tSeen").scenarios
    assert (s.forbidden_terms, s.expected_trajectory, s.expected_response) == (("no idea", "sorry"), (), None)
    assert s.should_refuse


def test_a_workbooks_broken_formula_is_not_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (["prompt", "answer", "forbidden tools"], ["Hi", 7, "#REF!"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(RegateError, match="row 2: The cell for forbidden_tools holds #REF!"):
        load_suite(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("prompt,must not say\nHi,refund", "Unknown column 'must not say'"),
        ("prompt,answer,expected\nHi,a,b", "both give 'expected_response'"),
        ("id,prompt,answer\na,Hi,x\nTotal,,1", "line 3"),
        ("id,answer\na,x", "heading 'prompt'"),
        ("prompt,context\nHi,{oops", "line 2: The cell for context is not JSON"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(loaded, table, message):
    with pytest.raises(RegateError, match=message):
        loaded("shop.csv", table)


def test_an_eval_set_of_adk_is_a_suite(loaded):
    turn = {
        "userContent": {"parts": [{"text": "Roll a die"}]},
        "final_response": {"parts": [{"text": "Hm", "thought": True}, {"text": "A 4"}]},
        "intermediate_data": {"tool_uses": [{"id": "x", "name": "roll", "args": {"sides": 6}}]},
    }
    case = {"eval_id": "roll", "conversation": [turn], "session_input": {"app_name": "dice", "state": {}}}
    suite = loaded("a.evalset.json", {"eval_set_id": "dice", "eval_cases": [case], "creation_timestamp": 1.0})
    [scenario] = suite.scenarios
    assert (suite.name, scenario.id, scenario.prompt, scenario.expected_response) == (
        "dice",
        "roll",
        "Roll a die",
        "A 4",
    )
    assert [(call.name, call.arguments) for call in scenario.expected_trajectory] == [("roll", {"sides": 6})]
    with pytest.raises(RegateError, match=r"eval_cases\[0\].*session's state"):
        loaded("b.json", {"eval_cases": [case | {"session_input": {"state": {"user": 1}}}]})


def test_adks_calls_are_expected_in_their_own_turns(loaded):
    steps = [{"intermediate_data": {"tool_uses": uses}} for uses in ([], [{"name": "pay"}])]
    turns = [{"user_content": {"parts": [{"text": "?"}]}, **each} for each in (*steps, {})]
    [scenario] = loaded("a.json", {"eval_cases": [{"eval_id": "pay", "conversation": turns}]}).scenarios
    first, second, third = (turn.expected_trajectory for turn in scenario.turns)
    assert (first, [call.name for call in second], third, scenario.expected_trajectory) == ((), ["pay"], None, None)


def test_the_older_files_of_adk_are_suites(loaded):
    turn = {"query": "Roll", "expected_tool_use": [{"tool_name": "roll", "tool_input": {"n": 6}}], "reference": "4"}
    [one] = loaded("dice.test.json", [turn, turn]).scenarios
    assert loaded("all.json", [{"name": "dice", "data": [turn, turn]}]).scenarios == (one,)
    assert (one.id, len(one.turns), one.expected_response) == ("dice", 2, "4")
    assert [(call.name, call.arguments) for call in one.expected_trajectory] == [("roll", {"n": 6})] * 2


def test_what_the_agentcore_sdk_ignores_is_set_aside_but_a_misspelt_guard_is_not(loaded):
    entry = {"scenario_id": "a", "scenario_description": "Hours", "owner": "shop", "turns": [{"input": "?", "n": 1}]}
    [scenario] = loaded("d.json", {"version": 2, "scenarios": [entry]}).scenarios
    assert (scenario.description, scenario.metadata) == ("Hours", {"owner": "shop"})
    with pytest.raises(RegateError, match="forbidden_tools"):
        loaded("e.jsonl", entry | {"forbiden_tools": ["refund"]})
