"""Agents' and users' text stays text, and private text stays out of what is published."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from regate.analyzer.gate.report import Report
from regate.analyzer.reports.markdown import code, markdown_report, text
from tests.analyzer.gate.driving import analyzer, gate, import_main, import_rows, import_run, rows_of, steady

HOSTILE = "[red]x[/] ![i](http://127.0.0.1/i.png) <img src=x> | `@team` \x1b[2J&amp;"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def stopped():
    import_main(steady() | {HOSTILE: [1, 1, 1]})
    broken = rows_of({HOSTILE: [0, 0, 0]}, reason="It said: the card ends in 4242", response="The card ends in 4242")
    import_rows("candidate", rows_of(steady()) + broken)


def test_the_terminal_shows_markup_as_it_is_and_no_escape_codes(stopped):
    printed = analyzer("gate").stdout
    assert "[red]x[/]" in printed
    assert "\x1b" not in printed
    assert "4242" in printed


def test_published_files_quote_nothing_unless_asked(stopped):
    analyzer("gate", "--markdown", "a.md", "--junit", "a.xml")
    analyzer("gate", "--markdown", "b.md", "--junit", "b.xml", "--quote")
    quotes = {path.name: "4242" in path.read_text("utf-8") for path in Path().glob("[ab].*")}
    assert quotes == {"a.md": False, "a.xml": False, "b.md": True, "b.xml": True}


def test_markdown_renders_no_image_link_or_tag_of_an_agents(stopped):
    page = MARKDOWN.render(markdown_report(Report.model_validate(gate()), quote=True))
    assert "<img" not in page
    assert "<a " not in page
    assert page.count("<table>") == 2


@given(st.text("ab_*`[]()<>!&#;|\\~@:/ \n", max_size=30), st.sampled_from([text, code]))
def test_any_words_stay_in_their_cell_as_they_are(words, escaped):
    tokens = MARKDOWN.parse(f"| one | two |\n|--|--|\n| x {escaped(words)} x | end |")
    first, second = [token.children for token in tokens if token.type == "inline"][2:]
    assert {part.type for part in first} <= {"text", "code_inline"}
    shown = "".join(part.content for part in first).replace("\u2060", "")
    assert (shown.split(), second[0].content) == (["x", *words.split(), "x"], "end")


def test_a_long_report_is_cut_by_whole_rows_and_counts_the_rest():
    import_main(steady(300), runs=1)
    import_run("candidate", steady(300, score=0))
    report = Report.model_validate(gate())
    cut = markdown_report(report, limit=2500)
    rows = sum(line.startswith("| `s") and line.endswith(" |") and "trials" in line for line in cut.splitlines())
    assert len(cut) <= 2500
    assert rows > 0
    assert f"{len(report.regressed) - rows} more scenarios omitted" in cut


@pytest.mark.parametrize(
    ("scores", "failures", "errors"),
    [
        ({}, set(), set()),
        ({"s03": [0] * 3}, {"verdict", "s03"}, set()),
        ({"s03": [None] * 3}, set(), {"verdict", "s03"}),
    ],
)
def test_junit_agrees_with_the_verdict(scores, failures, errors):
    import_main(steady())
    import_run("candidate", steady() | scores)
    analyzer("gate", "--junit", "junit.xml")
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert {case.get("name") for case in suite.findall("testcase[failure]")} == failures
    assert {case.get("name") for case in suite.findall("testcase[error]")} == errors
    assert [int(suite.get(name)) for name in ("tests", "failures", "errors")] == [21, len(failures), len(errors)]


def test_a_review_says_how_to_accept_it_and_an_accepted_one_says_why():
    import_main(steady(), runs=1)
    import_run("candidate", steady(19))
    *_, hint = analyzer("gate").stdout.splitlines()
    assert analyzer(*hint.split()[3:-1], "It tested a retired tool", "--author", "ada").exit_code == 0
    printed = analyzer("gate", "--markdown", "report.md").stdout
    for report in (printed, Path("report.md").read_text("utf-8")):
        assert "Why ada accepted it: It tested a retired tool" in report


def test_more_trials_are_not_suggested_where_they_cannot_help():
    import_run("candidate", steady(trials=1))
    assert gate()["next_trials"]
    assert "could settle" not in analyzer("gate").stdout


def test_a_scenario_in_quarantine_shows_its_score():
    import_main(steady(), runs=1)
    analyzer("quarantine", "add", "s03", "--days", 2, "-m", "Flaky", "--author", "ada")
    import_run("candidate", steady() | {"s03": [0, 0, 1]})
    assert "s03 scored 33% over 3 trials, which its quarantine excuses." in analyzer("gate").stdout


def test_long_ids_do_not_bury_the_reason():
    scores = {f"{name}-{'long-' * 15}": trials for name, trials in steady().items()}
    import_main(scores, runs=1)
    import_run("candidate", dict(list(scores.items())[:10]))
    [reason] = gate()["reasons"]
    assert reason.endswith("and 9 more.")


def test_a_report_that_cannot_be_written_exits_2_and_costs_no_other(stopped):
    Path("taken").touch()
    result = analyzer("gate", "--report-only", "--json", "--junit", "taken/junit.xml", "--markdown", "report.md")
    assert result.exit_code == 2
    assert "junit.xml could not be written" in result.stderr
    assert json.loads(result.stdout)["outcome"] == "fail"
    assert "Fail" in Path("report.md").read_text("utf-8")


def test_report_files_are_written_when_nobody_reads_standard_output(stopped):
    reader, writer = os.pipe()
    os.close(reader)
    command = [Path(sys.executable).with_name("analyzer"), "gate", "--markdown", "report.md"]
    assert subprocess.run(command, stdout=writer, check=False).returncode == 2
    os.close(writer)
    assert "Fail" in Path("report.md").read_text("utf-8")


def test_nothing_that_an_agent_prints_or_where_it_moves_spoils_the_reports():
    Path("elsewhere").mkdir()
    Path("suite.yaml").write_text("- {id: a, prompt: hi, required_concepts: [hi]}")
    Path("noisy.py").write_text(
        "import atexit, os\natexit.register(print, 'bye')\nhome = os.getcwd()\n"
        "def agent(prompt):\n    os.write(1, b'raw')\n    os.chdir(home + '/elsewhere')\n    return prompt\n"
    )
    options = ["--collect", "suite.yaml", "--agent", "noisy:agent", "--branch", "main", "--json", "--junit", "a.xml"]
    done = subprocess.run(
        [Path(sys.executable).with_name("analyzer"), "gate", *options], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["outcome"] == "pass"
    assert Path("a.xml").exists()


def test_every_report_counts_the_scores_that_were_lost():
    import_main(steady())
    import_rows("candidate", rows_of(steady() | {"s01": [1, 1, None], "s02": [None, 1, 1]}))
    printed = analyzer("gate", "--markdown", "a.md").stdout
    [change] = gate()["evaluators"]
    assert (change["planned"] - change["scored"], change["lost"], change["outages"]) == (2, 2, 2)
    for report in (printed, Path("a.md").read_text("utf-8")):
        assert f"{change['scored']} of {change['planned']}" in report
        assert "Scores lost: 2 to outages and 0 to other errors" in report
