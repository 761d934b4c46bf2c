import pytest
from hypothesis import given
from hypothesis import strategies as st

from regate.analyzer.reports.html.differences import aligned, marked
from regate.warehouse.records import ToolCall

CALLS = st.lists(st.builds(ToolCall, name=st.sampled_from("abc"), arguments=st.sampled_from([None, {"n": 1}, "x"])))


def calls(text):
    """`a1` is the tool a with n = 1."""
    return [ToolCall(name=word[0], arguments={"n": int(word[1:] or 0)}) for word in text.split()]


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ("a b", "a b", "same same"),
        ("a b c", "a c", "same missing same"),
        ("a c", "a b c", "same extra same"),
        ("a b", "a c", "same replaced"),
        ("a1 b", "a2 b", "arguments same"),
        ("a1 a2 a3", "a1 a3", "same missing same"),
        ("a b c", "a c b", "same moved same moved"),
        ("", "a", "extra"),
    ],
)
def test_calls_are_lined_up(before, after, kinds):
    assert [step.kind for step in aligned(calls(before), calls(after))] == kinds.split()


@given(CALLS, CALLS)
def test_every_call_shows_once_and_in_order(before, after):
    steps = aligned(before, after)
    assert [step.before for step in steps if step.before] == before
    assert [step.after for step in steps if step.after] == after


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ({"n": 1, "o": {"x": 2, "y": 3}}, {"o": {"y": 3, "x": 2}, "n": 1.0}, set()),
        ({"n": 1}, {"n": True}, {"n"}),
        ({"n": [1]}, {"n": [True]}, {"n"}),
        ({"n": 1}, {"n": "1"}, {"n"}),
        ({}, {"n": None}, {"n"}),
        (None, {}, set()),
    ],
)
def test_arguments_are_compared_as_values(before, after, changed):
    [step] = aligned([ToolCall(name="a", arguments=before)], [ToolCall(name="a", arguments=after)])
    assert step.changed == changed


@given(st.text(" ab\n"), st.text(" ab\n"))
def test_marking_words_loses_none(before, after):
    assert ["".join(text for text, _ in side) for side in marked(before, after)] == [before, after]
