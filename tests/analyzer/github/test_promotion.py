from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main
from regate.warehouse.decisions.records import VerdictRecord
from regate.warehouse.records import Code, RunInfo, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse

IMAGE, OTHER = (f"registry/shop@sha256:{digit * 64}" for digit in "ab")


@pytest.fixture
def judged():
    warehouse, numbers = Warehouse(".regate"), count()

    def judge(image, outcome, **series):
        name = str(number := next(numbers))
        when = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        info = RunInfo(run_id=name, series=Series(**series), role="candidate", started_at=when, image=image)
        trial = Trial(scenario_id="a", trial=0, scores=(Score(evaluator="e", score=1),))
        warehouse.store_run(info, trials_table([trial]))
        usual = {"baseline_runs": (), "policy_version": 0, "code": Code(), "headline": "", "report": {}}
        ids = {"verdict_id": name, "run_id": name, "candidate_runs": (name,)}
        warehouse.store_verdict(VerdictRecord(series=info.series, created_at=when, outcome=outcome, **ids, **usual))

    return judge


def promotable(*arguments):
    return CliRunner().invoke(main, ["promotable", *arguments])


@pytest.mark.parametrize(
    ("outcomes", "exit_code"),
    [([], 1), (["pass"], 0), (["fail"], 1), (["unscored"], 1), (["review", "pass"], 0), (["pass", "review"], 1)],
)
def test_the_newest_verdict_on_the_digest_decides(judged, outcomes, exit_code):
    for outcome in outcomes:
        judged(IMAGE, outcome)
    for _ in range(25):
        judged(OTHER, "pass")
    assert promotable(IMAGE).exit_code == exit_code


def test_a_copy_in_another_registry_is_the_same_image(judged):
    judged(IMAGE, "pass")
    assert promotable(IMAGE.replace("registry", "mirror")).exit_code == 0


def test_a_tag_is_refused(judged):
    judged("registry/shop:latest", "pass")
    done = promotable("registry/shop:latest")
    assert (done.exit_code, "names no digest" in done.stderr) == (2, True)


def test_one_variants_pass_covers_no_other(judged):
    judged(IMAGE, "pass", variant="us-east-1")
    assert promotable(IMAGE, "--variant", "us-east-1").exit_code == 0
    assert promotable(IMAGE, "--variant", "us-east-1", "--variant", "eu-west-1").exit_code == 1
    judged(IMAGE, "fail", variant="eu-west-1")
    assert promotable(IMAGE).exit_code == 1


def test_another_suites_pass_is_not_enough(judged, tmp_path):
    (tmp_path / "regate.toml").write_text('suite = "shop.yaml"')
    (tmp_path / "shop.yaml").write_text("scenarios: [{id: a, prompt: Hello, required_concepts: [hello]}]")
    judged(IMAGE, "pass", suite="smoke")
    assert promotable(IMAGE).exit_code == 1
    judged(IMAGE, "pass", suite="shop")
    assert promotable(IMAGE).exit_code == 0
