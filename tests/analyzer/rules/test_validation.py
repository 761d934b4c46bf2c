"""`compare` refuses what it could only misread."""

import pytest

from regate.analyzer import Policy, Verdict, compare
from regate.analyzer.rules.verdict import METHOD_VERSION
from regate.datasets.support.errors import RegateError
from tests.analyzer.rules.tables import main_rows, rows, steady, table

MAIN = table(main_rows(steady(3)))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"severity": "Critical"}, "Row 1 of the {} table has the severity 'Critical'"),
        ({"status": "error"}, "Row 1 of the {} table has the status 'error'"),
        ({"tags": "billing"}, "tags of the {} table holds string; it takes a list"),
        ({"tags": [1]}, "tags of the {} table holds list"),
        ({"veto": "yes"}, "veto of the {} table holds string"),
        ({"veto": 2}, "veto of the {} table holds numbers other than"),
        ({"outage": "false"}, "outage of the {} table holds string"),
        ({"error": False}, "error of the {} table holds bool"),
        ({"Severity": "critical"}, "The {} table has a column 'Severity'"),
        ({"started_at": None}, "Row 1 of the {} table has no started_at"),
        ({"started_at": float("nan")}, "started_at"),
        ({"trial": 0}, "Rows 1 and 2 of the {} table have the same"),
        ({"trial": 0.5}, "Row 1 of the {} table has the trial 0.5"),
    ],
)
def test_a_column_that_would_be_misread(columns, cause):
    bad = table(rows(steady(3), **columns))
    with pytest.raises(RegateError, match=cause.format("candidate")):
        compare(MAIN, bad)
    with pytest.raises(RegateError, match=cause.format("history")):
        compare(bad, MAIN)


def test_a_run_cannot_be_its_own_baseline():
    with pytest.raises(RegateError, match="Run run7 is in both"):
        compare(MAIN, table(rows(steady(3), 7)))


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (Policy(floors={"corect": 0.9}), "evaluator 'corect'.*correct"),
        (Policy(min_drops={"corect": 0.1}), "evaluator 'corect'.*correct"),
        (Policy(tag_floors={"money": 0.9}), "tag 'money'"),
        (Policy(max_rises={"tokens": 0.1}), "tokens, which neither table records"),
    ],
)
def test_a_policy_that_names_what_is_not_there(policy, cause):
    with pytest.raises(RegateError, match=cause):
        compare(MAIN, table(rows(steady(3))), policy)
    assert compare(MAIN, MAIN.slice(0, 0), policy).next_trials


def test_a_verdict_records_its_method():
    verdict = compare(MAIN, table(rows(steady(3))))
    assert verdict.method_version == METHOD_VERSION
    assert Verdict.model_validate(verdict.model_dump(exclude={"method_version"})).method_version == 1
