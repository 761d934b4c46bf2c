from datetime import UTC

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from regate.datasets.support.arrays import column
from regate.warehouse.records import Score, ToolCall, Trial
from regate.warehouse.runs.tables import table_trials, trials_table
from regate.warehouse.storage import keys

MOMENTS = st.datetimes(timezones=st.just(UTC))
FLOATS = st.floats(allow_nan=False)
VALUES = {
    pa.string(): st.text(),
    pa.bool_(): st.booleans(),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): FLOATS,
    pa.timestamp("us", "UTC"): MOMENTS,
    pa.list_(pa.string()): st.lists(st.text()),
}
CALLS = st.builds(ToolCall, name=st.text(), arguments=st.dictionaries(st.text(), st.integers()), turn=st.integers(0, 3))
SCORES = st.builds(Score, evaluator=st.text(), score=st.none() | FLOATS, veto=st.booleans(), repeats=st.lists(FLOATS))
TRIALS = st.builds(
    Trial,
    scenario_id=st.text(),
    trial=st.integers(0, 9),
    response=st.none() | st.text(),
    spans=st.none() | st.text(),
    tool_calls=st.none() | st.lists(CALLS, max_size=2),
    scores=st.lists(SCORES, min_size=1, max_size=3),
)


@given(st.data())
def test_a_column_is_what_arrow_would_build(data):
    for kind, value in VALUES.items():
        values = data.draw(st.lists(st.none() | value, max_size=12))
        built = column(values, kind)
        built.validate(full=True)
        assert built == pa.array(values, kind)


@given(st.lists(TRIALS, max_size=3, unique_by=lambda trial: (trial.scenario_id, trial.trial)))
def test_trials_survive_the_table(trials):
    assert table_trials(trials_table(trials)) == trials


def test_half_a_surrogate_pair_does_not_lose_the_run():
    assert column(["cut \ud83d"], pa.string()).to_pylist() == ["cut ?"]


@given(st.text(min_size=1))
def test_any_text_is_a_safe_name_and_comes_back(text):
    name = keys.encode(text)
    assert keys.decode(name) == text
    assert set(name) <= set("abcdefghijklmnopqrstuvwxyz0123456789_.@-")
    assert "." not in (name[0], name[-1])


@given(MOMENTS, MOMENTS)
def test_later_times_sort_first(one, other):
    assert keys.moment_of(keys.countdown(one)) == one
    assert (keys.countdown(one) < keys.countdown(other)) == (one > other)
