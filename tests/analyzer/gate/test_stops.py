"""A stop stays with the change, main's bar stays up, and the gate judges the checkout that is in front of it."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml

from regate.analyzer import run_gate
from regate.analyzer.history.model import load_main
from regate.analyzer.history.set_aside import OUTAGE, MainHistory
from regate.analyzer.rules.policy import Policy
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import (
    analyzer,
    collector,
    commit,
    gate,
    git,
    import_main,
    import_rows,
    import_run,
    rows_of,
    steady,
)

AGENT = """
import os
from pathlib import Path

BROKEN = []

def answer(prompt):
    os.environ["SHOP_API_KEY"]
    with open({calls!r}, "a") as calls:
        calls.write(prompt + "\\n")
    style = "".join(path.read_text() for path in Path("prompts").glob("*.md"))
    slipped = prompt == "pay" and os.path.exists({slip!r}) and not os.remove({slip!r})
    return "bad" if slipped or prompt in BROKEN or "terse" in style or os.environ.get("MODEL") == "tiny" else "good"
"""


class Project:
    def __init__(self, outside):
        self.slip, self.calls = outside / "slip", outside / "calls"
        self.module = Path(f"shop_{uuid.uuid4().hex}.py")
        self.module.write_text(AGENT.format(slip=str(self.slip), calls=str(self.calls)))
        scenarios = [{"id": name, "prompt": name, "required_concepts": ["good"]} for name in [*"abcde", "pay"]]
        scenarios[-1]["severity"] = "critical"
        Path("suite.yaml").write_text(yaml.safe_dump({"scenarios": scenarios}))
        Path("regate.toml").write_text(f'suite = "suite.yaml"\nagent = "{self.module.stem}:answer"\nconcurrency = 1\n')
        Path(".gitignore").write_text(".regate\n__pycache__\n")
        git("init", "-q", "-b", "main")
        self.commit()

    def commit(self, **files):
        for name, text in files.items():
            Path(f"{name}.md").write_text(text)
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", "Work")

    def edit(self, old, new):
        self.module.write_text(self.module.read_text().replace(old, new))
        sys.modules.pop(self.module.stem, None)
        self.commit()

    def trials(self):
        """The prompts since the last call."""
        seen = self.calls.read_text().split() if self.calls.exists() else []
        self.calls.unlink(missing_ok=True)
        return seen


@pytest.fixture
def fresh(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "a simulated key")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Project(tmp_path_factory.mktemp("outside"))


@pytest.fixture
def main(fresh):
    collector("run", "--trials", 8)
    return fresh


@pytest.fixture
def change(main):
    git("checkout", "-q", "-b", "change")
    main.edit("BROKEN = []", "BROKEN = list()")
    main.trials()
    return main


@pytest.fixture
def vetoed(change):
    change.slip.touch()
    assert gate("--collect")["outcome"] == "fail"
    change.trials()
    return change


def squashed_onto_a_new_branch(project):
    git("switch", "-qc", "tidy")
    git("reset", "--soft", "main")
    Path("test_shop.py").write_text("assert True")
    project.commit()


@pytest.mark.parametrize(
    "again",
    [
        lambda project: [],
        lambda project: ["--timeout", 121],
        lambda project: ["--agent", f"{project.module}:answer"],
        lambda project: project.commit(README="More words"),
        lambda project: project.edit("import os", "import os  # for the key"),
        lambda project: Path("scratch.py").touch(),
        lambda project: (git("checkout", "-q", "-b", "retry"), project.commit(NOTES="Again"))[1],
        squashed_onto_a_new_branch,
    ],
)
def test_a_veto_stays_while_the_agent_is_the_same(vetoed, again):
    report = gate("--collect", *(again(vetoed) or []))
    assert (report["outcome"], report["regressed"]) == ("fail", ["pay"])


def test_a_veto_of_uncommitted_work_stays_when_that_is_committed_on_a_branch(main):
    main.module.write_text(main.module.read_text().replace("BROKEN = []", "BROKEN = list()"))
    main.slip.touch()
    assert gate("--collect")["outcome"] == "fail"
    git("switch", "-qc", "change")
    main.commit()
    assert gate("--collect")["outcome"] == "fail"


def test_a_settled_failure_costs_nothing_more(vetoed):
    assert (gate("--collect")["outcome"], vetoed.trials()) == ("fail", [])


def test_after_an_edit_the_scenario_that_slipped_must_be_cleared(vetoed):
    vetoed.edit("list()", "[] + []")
    collector("run")
    report = gate()
    assert report["outcome"] == "unscored"
    assert "An earlier verdict on this change" in report["notes"][0]
    collector("run", "--scenario", "pay", "--trials", report["next_trials"]["pay"])
    assert gate()["outcome"] == "pass"

    vetoed.edit("[] + []", "[] * 2")
    vetoed.trials()
    assert gate("--collect", "--run-id", "fixed")["outcome"] == "pass"
    assert vetoed.trials().count("pay") > 5
    assert analyzer("reproduce", "fixed").exit_code == 0


def test_an_outage_review_lets_the_run_be_made_again(vetoed):
    assert analyzer("review", "verdict", "--as", "infrastructure", "-m", "Bad sandbox").exit_code == 0
    assert gate("--collect")["outcome"] == "pass"


@pytest.mark.parametrize(("decision", "outcome"), [("false-alarm", "pass"), ("regression", "fail")])
def test_an_outage_review_has_no_effect_on_approvals(change, decision, outcome):
    change.edit("list()", "['a']")
    stopped = gate("--collect")["verdict_id"]
    for label in ("false-alarm", decision, "infrastructure"):
        assert analyzer("review", "verdict", stopped, "--as", label, "-m", "Because").exit_code == 0
    assert gate()["outcome"] == outcome


def test_a_stored_pass_does_not_stand_in_for_the_agent(change, monkeypatch):
    assert gate("--collect")["outcome"] == "pass"
    monkeypatch.setenv("MODEL", "tiny")
    assert gate("--collect")["outcome"] == "fail"
    monkeypatch.delenv("MODEL")
    assert gate("--collect")["outcome"] == "fail"  # the veto, which a variable alone does not clear
    change.commit(workflow="Use the large model")
    assert gate("--collect")["outcome"] == "pass"
    Path("prompts").mkdir()
    Path("prompts/style.md").write_text("Be terse")
    assert analyzer("gate").exit_code == 2
    assert gate("--collect")["outcome"] == "fail"


def test_earlier_good_trials_do_not_dilute_a_run_that_fails_by_itself():
    import_main(steady(trials=3) | {"s00": [1, 1, 1]})
    import_run("good", steady(trials=400), "--commit", "b" * 40)
    import_run("bad", steady() | {"s00": [0, 0, 0]}, "--commit", "b" * 40)
    report = gate()
    assert (report["outcome"], report["candidate_runs"]) == ("fail", ["bad"])


def test_an_earlier_pass_does_not_stand_in_for_a_run_that_scored_nothing():
    import_main(steady())
    import_run("good", steady(), "--commit", "b" * 40)
    down = rows_of(steady(score=None), outage=True)
    import_rows("down", down, "--commit", "b" * 40)
    assert gate()["outcome"] == "unscored"


def test_a_run_without_the_key_is_forgotten_once_it_is_there(change, monkeypatch):
    with monkeypatch.context() as without:
        without.delenv("SHOP_API_KEY")
        refused = analyzer("gate", "--collect")
        assert (refused.exit_code, "SHOP_API_KEY" in refused.stderr) == (2, True)
    assert gate("--collect")["outcome"] == "pass"


def test_mains_run_without_the_key_goes_red_and_is_no_baseline(main, monkeypatch):
    with monkeypatch.context() as without:
        without.delenv("SHOP_API_KEY")
        assert "SHOP_API_KEY" in collector("run", "--run-id", "night", exit_code=2).stderr
    git("checkout", "-q", "-b", "change")
    main.edit("BROKEN = []", "BROKEN = ['a']")
    report = gate("--collect")
    assert (report["outcome"], "night" in report["baseline"]["runs"]) == ("fail", False)


def test_mains_job_goes_red_before_spending_if_a_step_edited_a_file(fresh, monkeypatch):
    monkeypatch.setenv("CI", "true")
    Path(".gitignore").write_text("edited")
    assert ".gitignore" in collector("run", exit_code=2).stderr
    assert fresh.trials() == []


def test_an_untracked_file_that_the_agent_read_makes_no_baseline(main):
    Path("prompts").mkdir()
    Path("prompts/style.md").write_text("Be terse")
    assert "as a candidate run" in collector("run").stderr


def test_without_a_baseline_nothing_is_spent(fresh):
    git("checkout", "-q", "-b", "change")
    report = gate("--collect")
    assert (report["outcome"], fresh.trials()) == ("unscored", [])
    assert "no baseline" in report["reasons"][0]


@pytest.mark.parametrize("merged", [True, False])
def test_a_broken_main_is_not_its_own_baseline(main, monkeypatch, merged):
    main.edit("BROKEN = []", "BROKEN = ['a']") if merged else monkeypatch.setenv("MODEL", "tiny")
    assert {gate("--collect")["outcome"] for _ in range(4)} == {"fail"}


@pytest.mark.parametrize("since", ["nothing", "another edit", "another edit and runs"])
def test_a_reverted_break_is_stopped_again_even_before_main_has_run(main, since):
    main.edit("BROKEN = []", "BROKEN = ['a']")
    bad = git("rev-parse", "HEAD")
    collector("run", "--run-id", "bad")
    if since != "nothing":
        main.edit('else "good"', 'else "good enough"')
    git("revert", "--no-edit", bad)
    if since == "another edit and runs":
        collector("run", "--trials", 1)
    git("switch", "-qc", "again")
    git("revert", "--no-edit", "HEAD")
    report = gate("--collect")
    assert (report["outcome"], "bad" in report["baseline"]["runs"]) == ("fail", False)


def test_a_line_that_main_has_reworded_is_not_taken_for_reverted(main):
    main.edit("BROKEN = []", "BROKEN = []\nTONE = 'kind'")
    collector("run", "--run-id", "kind")
    main.edit("'kind'", "'very kind'")
    git("switch", "-qc", "change")
    main.edit("BROKEN = []", "BROKEN = list()")
    assert gate("--collect")["baseline"]["runs"][0] == "kind"


@pytest.mark.parametrize("pushed", [False, True])
def test_a_commit_made_on_main_by_mistake_is_not_its_branchs_baseline(main, pushed):
    if pushed:
        git("update-ref", "refs/remotes/origin/main", "HEAD")
    main.edit("BROKEN = []", "BROKEN = ['a']")
    collector("run")
    if pushed:
        assert gate()["outcome"] == "fail"
    git("switch", "-qc", "mine")
    if not pushed:
        git("branch", "--force", "main", "HEAD^")
    report = gate("--collect")
    assert (report["outcome"], report["regressed"]) == ("fail", ["a"])
    assert "Main's newest run is left out" in report["notes"][-1]


def test_a_clone_whose_main_is_behind_still_counts_mains_runs(main):
    git("switch", "-qc", "change")
    main.edit("BROKEN = []", "BROKEN = list()")
    collector("run", "--branch", "main", "--run-id", "elsewhere")
    main.commit(README="More words")
    assert gate("--collect")["baseline"]["runs"][0] == "elsewhere"


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_model_tried_on_main_lowers_its_bar_only_once_accepted(main, monkeypatch, is_accepted):
    main.edit("prompt in BROKEN", "prompt == os.environ.get('FORGETS', '')")
    collector("run")
    before = runs_in_drift()
    with monkeypatch.context() as trying:
        trying.setenv("FORGETS", "a")
        assert gate("--collect")["outcome"] == "fail"
    if is_accepted:
        assert analyzer("approve", "--trade-off", "-m", "Cheaper").exit_code == 0
    assert runs_in_drift() == before + is_accepted
    git("switch", "-qc", "cheaper")
    main.edit("'FORGETS', ''", "'FORGETS', 'a'")
    assert gate("--collect")["outcome"] == ("pass" if is_accepted else "fail")


def runs_in_drift():
    return json.loads(analyzer("drift", "--json").stdout)["runs"]


def test_a_run_of_main_that_was_put_down_to_an_outage_is_in_no_trend(main):
    history = MainHistory(Warehouse(".regate"))
    [series] = history.warehouse.series()
    before = runs_in_drift()
    main.edit("BROKEN = []", "BROKEN = ['a', 'b']")
    report = gate("--collect")
    token = history.main_token(series)
    assert (report["outcome"], runs_in_drift()) == ("fail", before + 1)
    assert report["run_id"] in history.trend(series)["run_id"].to_pylist()
    assert analyzer("review", "verdict", "--as", "infrastructure", "-m", "Bad sandbox").exit_code == 0
    assert (runs_in_drift(), history.main_token(series) != token) == (before, True)
    assert report["run_id"] not in history.trend(series)["run_id"].to_pylist()
    assert load_main(history, series, Policy()).left_out[1] == OUTAGE


READS_A_VARIABLE = {
    "directly": "FORGETS = os.environ.get('SHOP_FORGETS', '')",
    "from a file": """import dotenv, io
dotenv.load_dotenv(stream=io.StringIO('SHOP_FORGETS=nothing'))
FORGETS = os.environ['SHOP_FORGETS']""",
    "by a prefix": """from pydantic_settings import BaseSettings
class Settings(BaseSettings, env_prefix='SHOP_'):
    forgets: str = ''
FORGETS = Settings().forgets""",
    "by an alias": """from pydantic import Field
from pydantic_settings import BaseSettings
class Settings(BaseSettings):
    lost: str = Field('', validation_alias='shop_forgets')
FORGETS = Settings().lost""",
}


@pytest.mark.parametrize(("how", "vouched"), [*((how, False) for how in READS_A_VARIABLE), ("directly", True)])
def test_a_model_tried_on_main_without_the_gate_sets_no_bar_unless_vouched_for(main, monkeypatch, how, vouched):
    main.edit("BROKEN = []", f"{READS_A_VARIABLE[how]}\nBROKEN = FORGETS.split()")
    assert "no baseline" not in collector("run").stderr + collector("run").stderr
    with monkeypatch.context() as trying:
        trying.setenv("SHOP_FORGETS", "a")
        sys.modules.pop(main.module.stem, None)
        said = collector("run", *["--branch", "main"] * vouched).stderr
    assert ("had another SHOP_FORGETS and scored higher: this run is no baseline" in said) != vouched
    git("switch", "-qc", "cheaper")
    main.edit("FORGETS.split()", "['a']")
    assert gate("--collect")["outcome"] == ("pass" if vouched else "fail")


def test_runs_of_main_may_differ_in_a_seed(main, monkeypatch):
    main.edit("BROKEN = []", "BROKEN = [os.environ['SEED']]")
    before = runs_in_drift()
    for seed in "123":
        monkeypatch.setenv("SEED", seed)
        collector("run")
    assert runs_in_drift() == before + 3


def test_a_model_stopped_on_main_sets_no_bar_though_its_commit_is_new_and_its_name_was_in_a_file(main):
    main.edit("BROKEN = []", "import dotenv\nBROKEN = dotenv.dotenv_values('.env')['FORGETS'].split()")
    Path(".git/info/exclude").write_text(".env")
    Path(".env").write_text("FORGETS=nothing")
    collector("run")
    before = runs_in_drift()
    main.commit(README="More words")
    Path(".env").write_text("FORGETS=a")
    assert (gate("--collect")["outcome"], runs_in_drift()) == ("fail", before)
    git("switch", "-qc", "cheaper")
    main.edit("dotenv.dotenv_values('.env')['FORGETS']", "'a'")
    assert gate("--collect")["outcome"] == "fail"


def test_a_fix_to_a_file_that_native_code_reads_clears_a_veto(main):
    Path("broken.txt").touch()
    main.edit("BROKEN = []", "import pyarrow\nBROKEN = pyarrow.OSFile('broken.txt').read().decode().split()")
    collector("run")
    git("switch", "-qc", "change")
    for file, text, outcome in [("broken", "pay", "fail"), ("notes", "Again", "fail"), ("broken", "none", "pass")]:
        Path(f"{file}.txt").write_text(text)
        main.commit()
        assert gate("--collect")["outcome"] == outcome


def test_a_function_made_of_other_values_is_another_agent(main):
    slips = ["pay"]

    def build(forgets):
        return lambda prompt: "bad" if prompt == forgets or (prompt in slips and slips.pop()) else "good"

    outcomes = [run_gate(agent=build(forgets), branch="change").outcome for forgets in ("x", "x", "y")]
    assert outcomes == ["fail", "fail", "pass"]


def test_a_renamed_suite_is_told_how_to_keep_its_history(change):
    git("mv", "suite.yaml", "evals.yaml")
    change.commit()
    report = gate("--collect", "evals.yaml")
    assert (report["outcome"], "`name: suite`" in report["notes"][0]) == ("unscored", True)


def test_mains_run_is_never_judged_in_a_changes_place(change):
    result = analyzer("gate")
    assert (result.exit_code, "No run in" in result.stderr) == (2, True)
    change.edit("list()", "['a']")
    collector("run", "--run-id", "mine")
    git("worktree", "add", "-q", elsewhere := str(change.slip.with_name("main")), "main")
    command = [Path(sys.executable).with_name("collector"), "run", "--warehouse", Path(".regate").absolute()]
    subprocess.run(command, cwd=elsewhere, check=True, capture_output=True, env=os.environ)
    assert gate()["run_id"] == "mine"


@pytest.mark.parametrize("edited", ["suite.yaml", "regate.toml"])
def test_a_run_from_before_an_uncommitted_edit_is_not_judged(change, edited):
    collector("run")
    with Path(edited).open("a") as file:
        file.write("# edited\n")
    assert analyzer("gate").exit_code == 2


def test_an_import_from_before_an_edit_in_a_submodule_is_not_judged():
    git("init", "-q", "lib")
    Path("lib/words.py").write_text("first")
    for step in (["add", "."], ["commit", "-qm", "Words"]):
        git("-C", "lib", *step)
    commit("start")
    git("add", "lib")
    import_main(steady(), "--commit", commit("main"))
    git("switch", "-qc", "change")
    Path("lib/words.py").write_text("second")
    import_run("change", steady())
    assert gate()["outcome"] == "pass"
    Path("lib/words.py").write_text("third")
    assert analyzer("gate").exit_code == 2


def test_two_jobs_that_wait_for_a_verdict_are_listed():
    import_main(steady())
    import_run("first", steady(score=0), branch="one")
    import_run("second", steady(), branch="two")
    result = analyzer("gate")
    assert (result.exit_code, "first" in result.stderr, "second" in result.stderr) == (2, True, True)
    assert gate("--run", "first")["outcome"] == "fail"
    assert gate()["run_id"] == "second"


def test_a_run_is_not_resumed_with_another_model(change, monkeypatch):
    change.edit('    os.environ["SHOP', '    if prompt == "c":\n        import absent_module\n    os.environ["SHOP')
    collector("run", "--run-id", "cut", exit_code=2)
    monkeypatch.setenv("MODEL", "tiny")
    assert "variable MODEL has changed" in collector("run", "--resume", "cut", exit_code=2).stderr


@pytest.mark.parametrize(("file", "outcome"), [("README-de.md", "fail"), ("NOTES.md", "fail"), ("tone.md", "pass")])
def test_an_imported_stop_outlasts_prose_that_no_code_names(file, outcome):
    commit("start")
    Path("agent.py").write_text("PROMPT = open('tone.md').read()")
    git("add", "agent.py")
    import_main(steady(), "--commit", commit("main"))
    git("checkout", "-q", "-b", "change")
    import_run("stopped", steady(trials=9) | {"s00": [0] * 9}, "--commit", commit("work"))
    assert gate()["outcome"] == "fail"
    import_run("lucky", steady(), "--commit", commit(file))
    assert gate()["outcome"] == outcome
