import io
import json
import shlex
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from regate.collector.importers import cells, rows
from regate.datasets.reading import delimited
from tests.collector.importers.commands import imported, refused, run, runs, states, values, write

RAGAS = "user_input,retrieved_contexts,response,faithfulness,recall\nTea?,['x'],Yes,1.0,0.5\nCake?,['y'],No,,0.25\n"
CASES = [
    {"question": "Tea?", "latency": 1.5, "scores": {"faithfulness": 1, "recall": 0.5}},
    {"question": "Cake?", "latency": 2, "scores": {"recall": 0.25}},
]
TRUE = {
    ("Tea?", "faithfulness"): 1,
    ("Tea?", "recall"): 0.5,
    ("Cake?", "faithfulness"): None,
    ("Cake?", "recall"): 0.25,
}


def scores(trials):
    return {(t.scenario_id, s.evaluator.rpartition(".")[2]): s.score for t in trials for s in t.scores}


def as_suggested(content):
    return imported(content, *shlex.split(refused(content).partition("as in: ")[2]))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save("book")
    return Path("book")


def open_document():
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    table = "".join(
        f"<table:table-row>{''.join(map(cell.format, line.split(',')))}</table:table-row>" for line in RAGAS.split()
    )
    with zipfile.ZipFile("book", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<office:body><table:table table:name="A">{table}</table:table></office:body>')
    return Path("book")


def parquet():
    duckdb.sql(f"COPY (FROM read_csv('{write(RAGAS)}')) TO 'wide' (FORMAT parquet)")
    return Path("wide")


def metrics(case):
    listed = [{"name": name, "value": case["scores"].get(name)} for name in ("faithfulness", "recall")]
    return {"question": case["question"], "metrics": listed}


SHAPES = {
    "CSV": lambda: RAGAS,
    "with pandas' index": lambda: "," + RAGAS.replace("\nT", "\n0,T").replace("\nC", "\n1,C") + ",,,,,\n",
    "Parquet": parquet,
    **{
        f"pandas' JSON by {orient}": lambda orient=orient: pd.read_csv(io.StringIO(RAGAS)).to_json(orient=orient)
        for orient in ("columns", "index", "split")
    },
    "a list for each column": lambda: pd.read_csv(io.StringIO(RAGAS)).to_dict("list"),
    "Ragas's printed results": lambda: RAGAS.replace("0.5", "\"MetricResult(value=0.5, reason='Half (so, so)')\""),
    "Ragas's conversations": lambda: [
        {"user_input": [{"content": c["question"], "type": "human"}, {"content": "Hm", "type": "ai"}], **c["scores"]}
        for c in CASES
    ],
    "OpenDocument": open_document,
    "JSON Lines": lambda: "\n".join(map(json.dumps, CASES)),
    "a list in a document": lambda: {"name": "nightly", "models": [{"name": "m"}], "report": {"cases": CASES}},
    "a list in each case": lambda: {"results": list(map(metrics, CASES))},
    "a workbook": lambda: workbook(
        Data=[["Nightly"], [], ["Question", "faithfulness", "recall"], ["Tea?", True, 0.5], ["Cake?", None, 0.25]]
    ),
}


@pytest.mark.parametrize("make", SHAPES.values(), ids=SHAPES)
def test_a_refusal_suggests_the_flags_that_work(make):
    assert scores(as_suggested(make())) == TRUE


def test_neither_a_constant_nor_a_count_is_suggested():
    told = refused("source,label,item_id,num_steps,accuracy\nweb,a,q-1,1,0\nweb,b,q-2,1,1\n")
    assert told.strip().endswith("as in: --column scenario_id=item_id --column score=accuracy")


def test_promptfoos_csv_leaves_a_metric_empty_where_a_test_does_not_use_it():
    table = """Description,q,[echo] {{q}},Status,Score,Named Scores,Metric: tone,Metric: facts,Grader Reason
both,hi,hi,FAIL,0.50,,1.00,0.00,Wrong
one,hi,hi,PASS,1.00,,,1.00,Right
boom,hi,,ERROR,0.00,,,,
"""
    options = ["scenario_id=Description", "score=Metric: tone", "score=Metric: facts"]
    trials = imported(table, *(f"--column={option}" for option in options))
    assert scores(trials) == {("both", "tone"): 1, ("both", "facts"): 0, ("one", "facts"): 1} | {
        ("boom", metric): 0 for metric in ("tone", "facts")
    }
    assert states(as_suggested(table)) == {"both": ["fail"], "one": ["pass"], "boom": ["agent_failed"]}


def test_several_columns_make_an_id_and_each_score_has_its_reason():
    options = ["scenario_id=model", "scenario_id=case", "score=a", "score=b", "reason=why a", "reason=why b"]
    (trial,) = imported("model,case,a,b,why a,why b,score\nm,c,1,0,x,y,7\n", *(f"--column={each}" for each in options))
    assert (trial.scenario_id, [(s.evaluator, s.reason) for s in trial.scores]) == ("m / c", [("a", "x"), ("b", "y")])


def test_a_metric_that_repeats_itself_stands_beside_one_that_does_not():
    table = "scenario_id,a,b,judge_tokens\n" + "".join(f"s{n},1,0.{n},7\n" for n in range(5))
    assert values(imported(table, "--column=score=a", "--column=score=b")) == [1, 0, 1, 0.1, 1, 0.2, 1, 0.3, 1, 0.4]


def test_a_fault_in_a_wide_file_names_its_line():
    flags = ["--column=scenario_id=user_input", "--column=score=faithfulness"]
    assert "line 3: score '7' is outside the range of 'recall'" in refused(
        RAGAS.replace("0.25", "7"), *flags, "--column=score=recall"
    )
    assert "has no column 'recal'" in refused(RAGAS, *flags, "--column=score=recal")
    assert "'scenario' is no field" in refused(RAGAS, "--column=scenario=user_input")


def test_two_lists_or_sheets_that_fit_are_refused():
    document = {"old": [{"scenario_id": "a", "score": 1}], "new": [{"scenario_id": "a", "score": 0}]}
    assert "--column score=old.score" in refused(document)
    assert values(imported(document, "--column", "score=new.score")) == [0]
    head = ["scenario_id", "score", "started_at"]
    book = workbook(Old=[head, [7, 1]], New=[head, [7, 0, datetime(2026, 3, 4)]])  # noqa: DTZ001
    assert "Name one with --sheet" in refused(book)
    run("import", book, "--sheet", "New")
    assert runs()[0].scores["score"].to_pylist() == [0]
    assert runs()[0].info.started_at == datetime(2026, 3, 4, tzinfo=UTC)
    assert "sheet 'A', row 3: score 'x'" in refused(workbook(A=[head, ["a", 1], ["b", "x"]]))


@pytest.mark.parametrize(
    ("table", "latency"),
    [
        ("a;0,5;2.100", 2100),
        ("a;0.5;2.100", 2.1),
        ('a,"0,5",2.100', 2100),
        ("a\t0,5\t1.002.100", 1002100),
        ("a,1,2.100", 2.1),
    ],
)
def test_the_files_other_numbers_tell_its_decimal_mark(table, latency):
    assert imported(table[1].join(["scenario_id", "score", "latency_ms"]) + f"\n{table}")[0].latency_ms == latency


def test_what_nothing_settles_is_refused():
    assert "'2.100' may have a decimal point or a thousands" in refused("scenario_id;score;latency_ms\na;1;2.100")
    for date in ("26-03-14", "26/3/14 09:30", "26.03.14", "26-Mar-14", "260314"):
        assert "may have the year first or last" in refused(f"scenario_id,score,started_at\na,1,{date}")
    assert {cells.moments(date)[0].year for date in ("14.03.26", "3/14/26", "26.03.2026", "26 March 2026")} == {2026}


SIX = "scenario_id,score\na,1\nb,0\nc,1\nd,1\ne,0\nf,1\n"


@pytest.mark.parametrize(
    "last",
    [
        "Gesamt,4",
        "Moyenne générale,0.67",
        "合計,4",
        "Total:,67%",
        "Kokku,4",
        "Meðaltal,0.667",
        "Summe,4\nMittelwert,0.7",
    ],
)
def test_a_total_in_any_language_is_refused(last):
    assert "line 8: the row" in refused(SIX + last)


@pytest.mark.parametrize("last", ["total,1", "g,0.5", "order_total,0"])
def test_a_scenario_is_no_total(last):
    assert len(imported(SIX + last)) == 7


@pytest.mark.parametrize("block", [1, 2000])  # only the larger shows that a column repeats itself
def test_a_file_of_many_blocks_and_pieces_keeps_every_cell_in_its_row(monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    monkeypatch.setattr(rows, "PIECE_BYTES", 5000)
    monkeypatch.setenv("SHOP_TOKEN", "fake-key-123")
    calls = ["find", '[{"name": "pay", "arguments": {}}]', ""]
    lines = [f"r{n % 2}\ts{n}\t1\té{n} {'fake-key-123' * (n == 701)}\t{calls[n // 500]}" for n in range(1200)]
    trials = imported("\n".join(["run_id\tscenario_id\tscore\tresponse\ttool_calls", *lines]))
    assert [(t.scenario_id, t.response.split()[0], t.tool_calls and t.tool_calls[0].name) for t in trials] == [
        (f"s{n}", f"é{n}", ["find", "pay", None][n // 500]) for n in range(1, 1200, 2)
    ]
    assert "fake-key" not in trials[350].response
    table, order = pa.table({"n": pa.chunked_array(np.split(np.arange(3000), 6))}), np.arange(4000) * 7 % 3000
    assert rows.take_rows(table, order)["n"].to_pylist() == order.tolist()


def test_text_that_repeats_within_each_block_is_stored_row_for_row(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    table = [(f"s{n // 5}", f"Answer {n // 5}", f"Why {n // 9}", "Judge crashed" * (n == 77)) for n in range(300)]
    trials = imported("scenario_id,response,reason,error,score\n" + "".join(f"{','.join(row)},1\n" for row in table))
    assert [(t.scenario_id, t.response, t.scores[0].reason) for t in trials] == [
        (name, response, error or reason) for name, response, reason, error in table
    ]


def test_what_is_left_out_is_named_with_its_flag():
    assert "add --column evaluator=metric." in run("import", write("scenario_id,score,metric\na,1,x\n")).stderr


def test_promptfoos_older_csv_has_the_score_before_the_answer():
    cells = ["[PASS] (1.00) Yes", "[FAIL] (0.50, tone: 1.00) No", "[FAIL] (1.00) No", "[PASS] Yes", "[ERROR] Boom"]
    table = "Description,[echo] p\n" + "".join(f'case {n},"{cell}"\n' for n, cell in enumerate(cells))
    assert values(as_suggested(table)) == [1, 0.5, 0, 1, None]


def test_verdicts_are_read_as_spreadsheets_and_scripts_print_them():
    cells = ["WAHR", "FAUX", "Y", "N", "✅ PASS", "❌ Failed", "np.float64(0.5)"]
    table = "scenario_id,score\n" + "".join(f"case {n},{cell}\n" for n, cell in enumerate(cells))
    assert values(imported(table)) == [1, 0, 1, 0, 1, 0, 0.5]


def test_a_score_beside_an_error_by_another_name_does_not_pass():
    expected = {"a": ["unscored"], "b": ["pass"]}
    assert states(imported("scenario_id,score,Error Message\na,1,Boom\nb,1,\n")) == expected
    nested = [{"id": name, "result": {"score": 1, "error": error}} for name, error in [("a", "Boom"), ("b", None)]]
    assert states(imported(nested, "--column", "scenario_id=id", "--column", "score=result.score")) == expected


def test_cases_may_stand_under_their_ids():
    cases = {"tea": {"score": 1}, "cake": {"score": 0}}
    for document in (cases, {"model": "m", "results": cases}):
        assert states(as_suggested(document)) == {"tea": ["pass"], "cake": ["fail"]}


def test_a_lone_case_may_have_a_list_of_metrics():
    case = {"id": "tea", "metrics": [{"name": "tone", "score": 1}, {"name": "facts", "score": 0}]}
    names = ("scenario_id=id", "evaluator=metrics.name", "score=metrics.score")
    result = run("import", write([case]), *(f"--column={name}" for name in names))
    assert ("2 evaluators" in result.stdout, "not imported" in result.stderr) == (True, False)


def test_a_rows_uuid_is_not_suggested_in_place_of_its_question():
    row = {"id": "3f2a9c1e-0000-4000-8000-123456789abc", "input": "Tea?", "score": 1}
    assert "scenario_id=input" in refused([row])


def test_xml_is_named_as_the_cause():
    assert "is XML" in refused('<?xml version="1.0"?>\n<testsuites/>')
