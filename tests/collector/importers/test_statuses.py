import pytest

from regate.warehouse.commands import main as warehouse
from tests.collector.importers.commands import imported, refused, run, values, write_suite
from tests.collector.importers.test_harnesses import promptfoo_result

FAILED, CRASHED = ("scored", 0, False), ("agent_failed", 0, False)
LOST, OUTAGE = ("unscored", None, False), ("unscored", None, True)
ROWS = {
    "0,failed,,AssertionError: expected 12.95": FAILED,
    ",failed,,": FAILED,
    ",FAIL,,AssertionError: no rate limit exceeded in the answer": FAILED,
    ",,false,": FAILED,
    ",,,assert 3 == 4": FAILED,
    "0,,,KeyError: 'price'": FAILED,
    "1,failed,,the total is wrong": FAILED,
    "0.5,failed,,one fact of two": ("scored", 0.5, False),
    ",error,,": CRASHED,
    "1,timeout,,timed out after 30 s": CRASHED,
    ",error,,KeyError: 'price'": CRASHED,
    ",error,,the judge timed out": LOST,
    ",error,,redis.exceptions.ConnectionError: refused": LOST,
    "1,,,timeout": LOST,
    "-1,,,no idea": LOST,
    ",passed,,": LOST,
    ",skipped,,": LOST,
    "0,failed,,RateLimitError: slow down": OUTAGE,
    ",error,,Error code: 529 - overloaded": OUTAGE,
}
HEADER = "scenario_id,score,status,passed,error\n"


def outcomes(trials):
    return [(score.status, score.score, score.outage) for trial in trials for score in trial.scores]


@pytest.mark.parametrize(("row", "expected"), ROWS.items())
def test_what_became_of_a_row(row, expected):
    assert outcomes(imported(f"{HEADER}a,{row}\n")) == [expected]


def test_an_export_is_imported_as_it_was():
    rows = "".join(f"s{number:02},{row},\n" for number, row in enumerate(ROWS))
    marked = "t0,,,,the search API is down,true\nt1,,unscored,,rate limit exceeded,false\n"
    before = outcomes(imported(HEADER.replace("error", "error,outage") + rows + marked))
    assert before == [*ROWS.values(), OUTAGE, LOST]
    run("export", "scores.csv", program=warehouse)
    run("import", "scores.csv", "--warehouse", "other")
    query = "SELECT scenario_id, status, score, outage FROM scores ORDER BY 1"
    first, second = (run("sql", query, "--warehouse", each, program=warehouse).stdout for each in (".regate", "other"))
    assert first == second


def test_a_failed_trial_without_an_evaluator_fails_them_all():
    assert values(imported("scenario_id,evaluator,score,status\na,x,1,\na,y,1,\na,,,failed\n")) == [1, 1, 0, 0]


def test_a_trial_that_did_not_pass_needs_a_score_under_one():
    assert values(imported("scenario_id,evaluator,score,passed\na,x,1,false\na,y,0,false\n")) == [1, 0]
    assert "beside a full score" in refused("scenario_id,score,passed\na,1,false\n")


def test_a_guard_shares_its_trials_outage():
    write_suite({"id": "a", "prompt": "p", "forbidden_tools": ["refund"]})
    trials = imported("scenario_id,score,tools,error\na,1,search,\na,,,RateLimitError\na,,,the judge timed out\n")
    assert [set(outcomes([trial])) for trial in trials] == [{("scored", 1, False)}, {OUTAGE}, {LOST}]


def graded(*reasons):
    parts = [{"pass": False, "score": 0, "reason": each, "assertion": {"type": "javascript"}} for each in reasons]
    return {"gradingResult": {"pass": False, "componentResults": parts}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (graded("Custom function threw error: Unexpected token 'S', \"Sorry\" is not valid JSON"), FAILED),
        (graded("Custom function threw error: x is not defined"), LOST),
        (graded("API error: 429 Too Many Requests"), OUTAGE),
        (graded("API error: 429 Too Many Requests", "The total is wrong"), LOST),
        ({"response": {"output": "no"}, "failureReason": 1, "error": 'Expected output to contain "yes"'}, FAILED),
        ({"failureReason": 2, "error": "TypeError: cannot use 'rate limit exceeded'"}, CRASHED),
        ({"failureReason": 2, "error": "API key is not set"}, LOST),
    ],
)
def test_what_became_of_a_harnesss_result(fields, expected):
    assert set(outcomes(imported({"results": {"results": [promptfoo_result("a", **fields)]}}))) == {expected}
