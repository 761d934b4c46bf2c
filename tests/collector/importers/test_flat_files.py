import csv
import io
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regate.collector.importers import cells, sheets, source
from regate.collector.importers.columns import Columns
from regate.collector.redaction.redactor import REDACTED
from regate.datasets.reading import delimited
from regate.datasets.reading.tables import read_sheet
from regate.datasets.support.errors import RegateError
from regate.warehouse.sql import flat_files
from tests.collector.importers.commands import gate, imported, refused, run, runs, states, values, write

CLEAN = 'scenario_id,trial,score,reason\n007,0,0.5,"Half, at best"\n1.10,0,1,Größe\n返品,0,0,No\n'
RECORDS = [
    {"scenario_id": "007", "trial": 0, "score": 0.5, "reason": "Half, at best"},
    {"scenario_id": "1.10", "trial": 0, "score": True, "reason": "Größe"},
    {"scenario_id": "返品", "trial": 0, "score": "fail", "reason": "No"},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").replace("\t ", ", ").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("; ", ", ").replace("0.5", "0,5"),
    "headings as words": CLEAN.replace("scenario_id,trial,score", "Scenario ID,TRIAL ,Score"),
    "a title": 'Results of the 12" model\nsep=,\n\n' + CLEAN,
    "blank rows": CLEAN.replace("Größe\n", "Größe\n\n  \n,,,\n") + ",,,\n\n",
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "a trailing delimiter": CLEAN.replace("\n", ",\n"),
    "words and percent": CLEAN.replace("0.5", "50%").replace("0,1,", "0,TRUE,").replace("0,0,No", "0.0,Fail,No"),
    "unseen characters round an id": CLEAN.replace("返品", "\u200b返品\0"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "spaces round an id": CLEAN.replace("返品", " 返品 "),
    "JSON Lines": LINES,
    "JSON Lines from Windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "a JSON list": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(content):
    found = [(t.scenario_id, t.trial, t.scores[0].score, t.scores[0].reason) for t in imported(content)]
    assert found == [("007", 0, 0.5, "Half, at best"), ("1.10", 0, 1, "Größe"), ("返品", 0, 0, "No")]


FAULTS = {
    "is empty": "\n",
    "no rows of results": "scenario_id,score\n,\n",
    "no column scenario_id. Its columns are: case, score": "case;score\na;1\n",
    "two columns for score": "scenario_id,score,Score\na,1,0\n",
    "line 2: the row has 3 cells and the header 2. A cell that holds ',', as a decimal": "scenario_id,score\na,0,5\n",
    "line 3: the row has 2 cells and the header 3": "scenario_id,score,reason\na,1,ok\nb,1\n",
    "line 3: a quotation mark is not closed": 'scenario_id,score,reason\na,1,ok\nb,1,"cut\nc,0,no\n',
    "line 6: a duplicate of line 2": 'scenario_id,trial,score,reason\na,0,1,"two\nlines"\n\nb,0,1,\na,0,1,\n',
    "line 3: score '70' is outside the range of 'score', 0 to 1": "scenario_id,score\na,1\nb,70\n",
    "line 2: score 'good' is not a number": "scenario_id,score\na,good\n",
    "line 2: the row has no scenario_id": "scenario_id,score\n,1\n",
    "line 2: scenario_id '#REF!' is a formula's error": "scenario_id,score\n#REF!,1\n",
    "line 3: the row has no trial": "scenario_id,trial,score\na,0,1\na,,1\n",
    "trial '1.5' is not a whole number": "scenario_id,trial,score\na,1.5,1\n",
    "status 'agentfailed' is none of": "scenario_id,score,status\na,1,agentfailed\n",
    "severity 'high' is none of": "scenario_id,score,severity\na,1,high\n",
    "'Tone' differs from 'tone'": "scenario_id,evaluator,score\na,tone,1\nb,Tone,1\n",
    "line 4: the row 'Average' sums up": "scenario_id,score\na,1\nb,0\nAverage,0.5\n",
    "may have a decimal comma or a thousands separator": 'scenario_id,score,latency_ms\na,1,"1,250"\n',
    "may have the day or the month first": "scenario_id,score,started_at\na,1,01/02/2026\n",
    "started_at 'noon' is not a date": "scenario_id,score,started_at\na,1,noon\n",
    "line 3: the row has no run_id": "run_id,scenario_id,score\nr,a,1\n,b,1\n",
    "branch 'dev' differs from 'main' in the same run": "scenario_id,score,branch\na,1,main\nb,1,dev\n",
    "is not valid JSON, or is nested": 'scenario_id;score;tool_calls\na;1;[{"name": \n',
    "not UTF-8": "scenario_id,score\ngröße,1\n".encode("cp1252"),
    "gzip": b"\x1f\x8b\x08\x00",
    "Cannot read": b"PAR1 and nothing more",
    "line 2, column 22: this is not valid JSON": '{"scenario_id": "a", "score": 1}\n{"scenario_id": "b", x\n',
    "line 2: each row must be a JSON object": '{"scenario_id": "a", "score": 1}\n[1]\n',
    "line 1, column 1: this is not valid JSON (Expecting value). JSON has no comments": "// exported\n" + LINES,
    "line 3: score '2' is outside": '{"scenario_id": "a", "score": 1}\n\n{"scenario_id": "b", "score": 2}\n',
    "nested too deeply": "[" * 100_000,
    "nested more than 100 levels": json.dumps(RECORDS[0])[:-1]
    + f', "tools": {{"name": "a", "args": {"[" * 300}{"]" * 300}}}}}',
    "line 1: the id 1.10 is a number": '{"scenario_id": 1.10, "score": 1}\n',
    "status 'failed' stands beside a full score": "scenario_id,score,status\na,0,failed\nb,1,failed\n",
    "--column 'scenario_id=Test case' --column score=passed": "Test case,passed\na,1\n",
    "evaluator. Columns not imported: model. If": "model,scenario_id,trial,score\nx,a,0,1\ny,a,0,1\n",
    "Its keys are: traces": '{"traces": []}',
}


@pytest.mark.parametrize(("message", "content"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_fault_is_named_and_nothing_is_stored(message, content):
    assert message in refused(content)


def test_a_huge_file_is_refused_unread(monkeypatch):
    with Path("huge").open("wb") as file:
        file.truncate(source.LARGEST_FILE + 1)
    assert "over the limit of 2,048 MB" in refused(Path("huge"))
    monkeypatch.setattr(flat_files, "MOST_ROWS", 2)
    duckdb.sql("COPY (SELECT 'a' AS scenario_id, 1 AS score FROM range(3)) TO 'many.parquet'")
    assert "over the limit of 2" in refused(Path("many.parquet"))


def test_a_name_that_looks_like_a_pattern_names_one_file():
    write("scenario_id,score\nother,0\n", "it's 1.csv")
    assert [t.scenario_id for t in imported(Path(write("scenario_id,score\na,1\n", "it's [1].csv")))] == ["a"]


def test_parquets_text_is_read_in_any_encoding_and_must_be_utf_8():
    ids, texts = pa.array(["a", "b", "a"]).dictionary_encode(), pa.array(["x", None, "é"], pa.large_string())
    pq.write_table(pa.table({"Response": texts, "scenario_id": ids, "score": ["1", "0", "1"]}), "t", row_group_size=2)
    found = {(trial.scenario_id, trial.trial): trial.response for trial in imported(Path("t"))}
    assert found == {("a", 0): "x", ("b", 0): None, ("a", 1): "é"}
    pq.write_table(pa.table({"scenario_id": pa.array([b"\xff"]).view(pa.string()), "score": [1]}), "bad")
    assert "Cannot read" in refused(Path("bad"))


def test_a_score_that_misses_1_only_by_rounding_is_1():
    assert values(imported("scenario_id,score\na,0.9999999999\nb,1.0000000000000002\nc,0.999\n")) == [1, 1, 0.999]


def test_parquet_keeps_lists_structs_and_times():
    duckdb.sql(
        """COPY (SELECT 'a' AS scenario_id, true AS score, ['x', 'y'] AS tags, 'n' AS notes, 12.5 AS latency_ms,
        [{'name': 'find', 'arguments': {'q': 1}}] AS tool_calls, TIMESTAMPTZ '2026-03-14 10:30:00+01' AS started_at,
        40 AS input_tokens, 'model-1' AS judge) TO 'scores' (FORMAT parquet)"""
    )
    assert "Columns not imported: notes." in run("import", "scores").stderr
    (trial,) = imported(Path("scores"))
    assert (trial.tags, trial.latency_ms, trial.input_tokens) == (("x", "y"), 12.5, 40)
    assert (trial.tool_calls[0].arguments, trial.scores[0].score, trial.scores[0].judge) == ({"q": 1}, 1, "model-1")
    assert runs()[0].info.started_at == datetime(2026, 3, 14, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("", None),
        ("#REF!", None),
        ("[]", []),
        ("a, b", ["a", "b"]),
        ("a -> b|a", ["a", "b", "a"]),
        ("a(q=1, n=2) => b()", ["a", "b"]),
        ("[a, b]", ["a", "b"]),
        ("['a' 'b']", ["a", "b"]),
        ('["a,b"]', ["a,b"]),
        ('[{"type": "function", "function": {"name": "a", "arguments": "{}"}}]', ["a"]),
    ],
)
def test_no_call_and_no_record_are_different(cell, names):
    (trial,) = imported(f"scenario_id\tscore\ttools\na\t1\t{cell}\n")
    assert (None if trial.tool_calls is None else [call.name for call in trial.tool_calls]) == names


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-14 09:30", "2026-03-14T10:30:00+0100", "2026/03/14 9:30 AM", "14.03.2026 09:30", "3/14/2026 9:30"),
        *("Sat, 14 Mar 2026 09:30:00 GMT", "Mar 14 2026 10:30 GMT+0100", "1773480600", "1773480600000"),
        *("46095.395833333", "2026年3月14日 9:30"),
    ],
)
def test_spellings_of_a_time(text):
    assert cells.moments(text) == (datetime(2026, 3, 14, 9, 30, tzinfo=UTC),) * 2


@pytest.mark.parametrize(
    ("row", "latency", "tokens"),
    [('a,1,"1,250.5","1,200"', 1250.5, 1200), ("a;1;1.250,5;1.200", 1250.5, 1200), ("a,1,1 250,100.000", 1250, 100)],
)
def test_thousands_and_decimal_marks(row, latency, tokens):
    (trial,) = imported(row[1].join(["scenario_id", "score", "latency_ms", "input_tokens"]) + f"\n{row}\n")
    assert (trial.latency_ms, trial.input_tokens) == (latency, tokens)


def test_one_clear_date_settles_the_others():
    imported("run_id,scenario_id,score,started_at\nr1,a,1,01/02/2026\nr2,a,1,14/02/2026\n")
    assert [(run.info.started_at.month, run.info.started_at.day) for run in runs()] == [(2, 1), (2, 14)]


def test_an_error_is_never_a_pass_and_never_a_zero():
    rows = ["a,0.9,,", "a,0,,", "a,NaN,,", "a,1,timeout,", "a,-1,rate limit,scored", "a,1,boom,agent_failed"]
    trials = imported("scenario_id,score,error,status\n" + "\n".join([*rows, "a,,,Not applicable", "a,1,None,"]))
    assert values(trials) == [0.9, 0, None, None, None, 0, None, 1]
    assert states(trials)["a"] == ["fail", "fail", *["unscored"] * 3, "agent_failed", "not_applicable", "pass"]


def test_an_empty_object_is_no_error():
    assert values(imported([{"scenario_id": "a", "score": 1, "error": error} for error in ({}, [], False)])) == [1] * 3


def test_what_may_be_a_slip_is_pointed_out():
    told = run("import", write("scenario_id,score,metric,errors\nRefund,1,x,\nrefund,1,x,\n")).stderr
    assert "If 'metric' is the evaluator, add --column evaluator=metric. If 'errors' is the error" in told
    assert "'Refund' and 'refund' are stored as two scenarios." in told


def test_half_scored_gets_no_verdict():
    imported("scenario_id,score\n" + "a,1\n" * 4, "--branch", "main")
    imported("scenario_id,score,error\na,1,\na,1,\na,NaN,\na,1,timeout\n")
    verdict = gate()
    assert verdict["outcome"] == "unscored"
    assert "2 of 4 scored" in str(verdict["reasons"])


def test_a_crash_without_an_evaluator_counts_against_each_of_its_scenario():
    rows = "a,0,x,1,\na,0,y,1,\nb,0,x,1,\na,1,,,agent_failed\nb,1,,,agent_failed\nc,0,,,agent_failed\n"
    trials = imported("scenario_id,trial,evaluator,score,status\n" + rows)
    crashes = {
        t.scenario_id: [(s.evaluator, s.score) for s in t.scores] for t in trials if t.scores[0].cause == "crash"
    }
    assert crashes == {"a": [("x", 0), ("y", 0)], "b": [("x", 0)], "c": [("x", 0), ("y", 0)]}


def test_a_critical_scenario_under_one_is_a_veto_on_every_row():
    trials = imported("scenario_id,score,severity,error\na,1,Critical,\na,0.9,,\na,0,,timeout\nb,0,,\n")
    assert [trial.scores[0].veto for trial in trials] == [False, True, False, False]


def test_a_judges_repeats_are_one_score():
    rows = "a,0,0,1,\na,0,1,5,\nb,0,0,3,\na,0,2,4,\nb,0,1,,late\nc,0,0,,late\nd,0,0,1,\nd,0,1,2,\n"
    trials = imported("scenario_id,trial,repeat,score,error\n" + rows, "--range", "1:5")
    assert [(s.score, s.raw_score, s.repeats, s.status) for trial in trials for s in trial.scores] == [
        (0.75, 4, (0, 1, 0.75), "scored"),
        (0.5, 3, (), "scored"),
        (None, None, (), "unscored"),
        (0.125, 1.5, (0, 0.25), "scored"),
    ]


ids = st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=6).map(cells.name)
texts = st.text(st.sampled_from('ab ,;"\n\té'), max_size=8).map(lambda text: f"x{text}")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(ids, st.floats(0, 1), texts), min_size=1, max_size=5), st.sampled_from(",;\t"), st.booleans())
def test_whatever_a_csv_writer_writes_comes_back(rows, delimiter, titled):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(
        [["Title"]] * titled + [["scenario_id", "score", "response"], *rows]
    )
    assert [(t.scenario_id, t.scores[0].score, t.response) for t in imported(file.getvalue())] == rows


@pytest.mark.parametrize(
    "name",
    ["bc_bench_bug_fix", "dbt_llm_sl_bench", "home_assistant_assist", "home_assistant_questions", "tau_bench_airline"],
)
def test_one_system_of_a_public_suite_imports_as_it_is(shared_data, name):
    file = shared_data / "suites" / f"{name}.parquet"
    system = f"SELECT system FROM '{file}' GROUP BY ALL ORDER BY count(error) DESC, system LIMIT 1"
    duckdb.sql(f"COPY (FROM '{file}' WHERE system = ({system})) TO 'slice.parquet'")
    found = [
        (t.scenario_id, t.trial, t.scores[0].score, [call.name for call in t.tool_calls or ()] or None)
        for t in imported(Path("slice.parquet"))
    ]
    assert found == duckdb.sql("SELECT scenario_id, trial, score, nullif(tools, []) FROM 'slice.parquet'").fetchall()


def read_as_columns(text):
    with source.open_source(write(text)) as file:
        found = sheets.read_spreadsheet(file, Columns())
        lines = read_sheet(file.path, file.name, Columns().fit).lines()
        return list(zip(lines, ([cell or "" for cell in row.values()] for row in found.table.to_pylist()), strict=True))


def read_as_records(text):
    return list(read_sheet(Path(write(text)), "results", Columns().fit).records())


def has_text(cells):
    return any(map(str.strip, cells))


def read_by_python(text):
    """Its rows with their lines, or None if one is malformed or has more or fewer than two cells with text."""
    reader, found = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True), []
    try:
        while (line := reader.line_num + 1) and (row := next(reader, None)) is not None:
            found.append((line, row))
    except csv.Error:
        return None
    filled = [(line, row) for line, row in found[1:] if has_text(row)]
    return (
        None
        if any(len(row) < 2 or has_text(row[2:]) for _, row in filled)
        else [(line, row[:2]) for line, row in filled]
    )


PIECES = ["a", "é", ",", "a,b\n", "a,b\n", ",\r\n", '"', '""', '"a,\nb"', '"a","b"\n', " ", "\n", "\r", "\0", "\ufeff"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from([1, 9, 1000]))
def test_it_reads_and_refuses_what_pythons_strict_parser_does(monkeypatch, body, block):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    text = "scenario_id,score\n" + re.sub(r"\r +\n", "\n", body)  # which the two count as one line and as two
    for read in (read_as_columns, read_as_records):
        try:
            found = [(line, row) for line, row in read(text) if has_text(row)]
        except RegateError:
            found = None
        assert found == read_by_python(text)


def test_a_heading_may_be_wrapped_in_its_cell():
    [trial] = imported('Results\nscenario_id,"what the\nreviewer said",score\na,fine,1\n')
    assert (trial.scenario_id, trial.scores[0].score) == ("a", 1)


def test_text_that_repeats_leaves_no_secret_and_no_other_runs_text_in_a_file(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "fake-key-123")
    calls = '"[{""name"": ""pay"", ""arguments"": {""with"": ""\\u0066ake-key-123""}}]"'
    head, row = "run_id,scenario_id,score,response,tool_calls\n", "RUN,a,1,Of RUN: fake-key-123," + calls + "\n"
    imported(head + row.replace("RUN", "alone") * 9)
    imported(head + row.replace("RUN", "first") * 9 + row.replace("RUN", "second") * 9)
    stored = []
    for path in Path(".regate").rglob("*.parquet"):
        table = pq.ParquetFile(path, read_dictionary=["response", "tool_calls"]).read()
        stored += table["response"].chunk(0).dictionary.to_pylist()
        assert "ake-key" not in str(table["tool_calls"].chunk(0).dictionary.to_pylist())
    assert sorted(stored) == [f"Of {name}: {REDACTED}" for name in ("alone", "first", "second")]
