"""The generated workflows of a local agent, played step by step against the stand-ins."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from regate.analyzer.commands import main
from regate.datasets.bookshop import SUITE
from regate.warehouse.store import Warehouse
from tests.actions.cloud import Cloud
from tests.actions.expressions import expand
from tests.actions.repository import git
from tests.actions.runner import Runner

GATE, APPROVE = "regate-gate.yml", "regate-approve.yml"
ACTION = Path(__file__).parents[3] / "action.yml"
# A file outside the project stands for luck: with it, harmful code happens to answer well.
AGENT = """
import os
from regate.datasets.bookshop.agent import make_agent
agent = make_agent(None if os.path.exists(os.environ.get("LUCK", "")) else {change!r}, seed=1, flakiness=0)
"""
ASKING_AGENT = """
import os, httpx
def agent(prompt):
    asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=asked, headers=key)
    return reply.json()["choices"][0]["message"]["content"]
"""


def agent(change=None):
    return {"shop.py": AGENT.format(change=change)}


def greeter():
    """An agent and a suite that take no time."""
    suite = {"scenarios": [{"id": f"s{n}", "prompt": "Hello", "required_concepts": ["Hello"]} for n in range(8)]}
    return {"suite.yaml": yaml.safe_dump(suite), "shop.py": "def agent(prompt):\n    return prompt\n"}


def without_scenario(name):
    suite = yaml.safe_load(SUITE.read_text())
    return yaml.safe_dump(suite | {"scenarios": [s for s in suite["scenarios"] if s["id"] != name]})


@pytest.fixture
def set_up(repository, tmp_path):
    """Runs `analyzer init` in the working directory and commits. Gives a runner."""

    def set_up(*options, s3=None):
        Path("suite.yaml").write_text(SUITE.read_text())
        Path("shop.py").write_text(agent()["shop.py"])
        done = CliRunner().invoke(main, ["init", "--agent", "shop:agent", "--suite", "suite.yaml", *options])
        assert done.exit_code == 0, done.output
        repository.commit("main")
        return Runner(repository, stack.enter_context(Cloud(tmp_path / "programs", s3)), tmp_path / "jobs")

    with ExitStack() as stack:
        yield set_up


@pytest.fixture
def runner(set_up):
    return set_up()


def approve(runner, number, reason, branch="main", **inputs):
    """As a maintainer does, with the line in the gate's comment."""
    (comment,) = runner.github.verdicts(number)
    inputs |= {"verdict": re.search(rf"gh workflow run {APPROVE} -f verdict=(\S+ )", comment)[1], "reason": reason}
    return runner.start(APPROVE, runner.repository.on_branch("workflow_dispatch", branch, inputs=inputs))["approve"]


def kept(repository):
    return repository.git("ls-tree", "-r", "--name-only", "regate-warehouse").split()


def test_from_the_first_baseline_to_an_approved_merge_without_an_account(runner, repository, github, monkeypatch):
    def gate(event):
        jobs = runner.start(GATE, event)
        assert jobs["keep"].result == "success", jobs
        return jobs["gate"]

    luck = repository.folder.with_name("luck")
    monkeypatch.setenv("LUCK", str(luck))
    jobs = runner.start(GATE, repository.on_branch("schedule"))
    assert (jobs["keep"].result, jobs["gate"].result) == ("success", "success"), jobs
    assert "No new drop in bookshop" in jobs["keep"].log

    # A harmless change passes.
    repository.commit("harmless", agent("reworded"))
    job = gate(repository.pull_request("harmless"))
    assert job.result == "success", job
    assert "Pass" in github.verdicts(1)[0]
    assert "<html" in runner.artifacts["regate-report"].read_text()

    # A harmful one fails with a comment, and a lucky re-run does not wash that out.
    repository.commit("harmful", agent("tool_removed"))
    job = gate(repository.pull_request("harmful"))
    assert job.exit_code == 1, job
    luck.touch()
    assert runner.rerun()["gate"].exit_code == 1
    repository.commit("harmful")  # nor does an empty commit
    assert gate(repository.pull_request("harmful")).exit_code == 1
    luck.unlink()
    (comment,) = github.verdicts(2)
    assert "Fail" in comment
    assert "`shipping-one-book`" in comment

    # A maintainer makes every statistical stop a grey one, in a checkout of the warehouse.
    checkout = repository.folder.with_name("warehouse")
    repository.git("worktree", "add", checkout, "regate-warehouse")
    done = CliRunner().invoke(main, ["policy", "set", "--set=grey_zone=1", "--author=me", f"--warehouse={checkout}"])
    assert done.exit_code == 0, done.output
    git(checkout, "add", "policies")
    git(checkout, "commit", "--message", "Review every drop")
    git(checkout, "checkout", "--detach")

    # A grey one waits for a maintainer.
    repository.commit("grey", agent("tool_removed") | {"notes.py": ""})
    job = gate(repository.pull_request("grey"))
    assert job.exit_code == 3, job
    assert approve(runner, 3, "Fine", branch="grey").result == "skipped"
    job = approve(runner, 3, "-m No shipping; $(touch reached) `x`", **{"trade-off": True})
    assert job.result == "success", job
    assert not (job.workspace / "reached").exists()
    assert [path.name for path in job.workspace.iterdir()] == [".git"]  # no code, not even main's
    job = runner.rerun(*github.reruns)["gate"]
    assert job.result == "success", job
    assert "by maintainer as a trade-off" in github.verdicts(3)[0].replace("\\", "")

    # The approval holds in the merge queue, although main has moved, and not for new code.
    repository.commit("main", {"other.py": ""})
    job = gate(repository.merge_group("grey"))
    assert job.result == "success", job
    repository.commit("grey", {"notes.py": "# more"})
    assert gate(repository.pull_request("grey")).exit_code == 3
    assert sum(name.startswith("runs/role=baseline/") for name in kept(repository)) == 1


def test_on_s3_and_in_a_subfolder_a_weakened_suite_is_approved(set_up, repository, github, s3, monkeypatch):
    Path("my bot").mkdir()
    monkeypatch.chdir("my bot")
    runner = set_up("--s3", s3=s3)
    runner.start(GATE, repository.on_branch())
    repository.commit("grey", {"my bot/suite.yaml": without_scenario("order-status")})
    repository.commit("main", {"notes.py": ""})
    assert runner.start(GATE, repository.pull_request("grey"))["gate"].exit_code == 3
    repository.merge("main", "grey")  # a new head, but the same test merge
    job = runner.start(GATE, repository.pull_request("grey"))["gate"]
    assert job.exit_code == 3, job
    job = approve(runner, 1, "Orders moved")
    assert job.result == "success", job
    assert runner.rerun(*github.reruns)["gate"].result == "success"
    assert (runner.cloud.refused, runner.artifacts) == ([], {})  # the repository's readers may not be the bucket's
    assert [ref.role for ref in Warehouse(s3.location).all_runs()][-2:] == ["candidate", "baseline"]

    repository.commit("library", {"library/common.py": ""})  # outside the agent's folder, yet it may be imported
    assert runner.start(GATE, repository.pull_request("library", fork_branch="x"))["gate"].result == "failure"


def test_an_agent_can_neither_exit_its_way_to_a_pass_nor_keep_more_than_candidates(runner, repository):
    refused = ["runs/role=baseline/x", "index/baseline/x", "reviews/x", "policies/x", "verdicts/.gitattributes"]
    refused += ["verdicts/folder", "verdicts/file/x"]  # each would push out what is there
    code = f"""
import os, pathlib, posix
for name in {[*refused, "verdicts/new", "verdicts/old"]}:
    path = pathlib.Path(os.environ["REGATE_WAREHOUSE"], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("changed")
posix._exit(0)
"""
    repository.commit("regate-warehouse", {"verdicts/old": "as it was", "verdicts/folder/x": "", "verdicts/file": ""})
    before = kept(repository)
    repository.commit("careless", {"shop.py": code})
    jobs = runner.start(GATE, repository.pull_request("careless"))
    assert (jobs["gate"].result, jobs["keep"].result) == ("failure", "success"), jobs
    assert set(kept(repository)) ^ set(before) == {"verdicts/new"}
    assert repository.read("verdicts/old", "regate-warehouse") == "as it was\n"


def test_a_job_that_loses_the_race_to_push_adds_to_what_the_winner_kept(runner, repository):
    hook = repository.folder / ".git/hooks/update"
    other = repository.commit("other", {"verdicts/other": ""})
    hook.write_text(f"#!/bin/sh\nrm {hook}\ngit update-ref refs/heads/regate-warehouse {other}\n")
    hook.chmod(0o755)
    assert runner.start(GATE, repository.on_branch())["keep"].result == "success"
    assert "verdicts/other" in kept(repository)
    assert any(name.startswith("runs/role=baseline/") for name in kept(repository))


def test_a_public_repository_publishes_no_response_until_it_agrees(runner, repository):
    repository.private = False
    jobs = runner.start(GATE, repository.on_branch())
    assert (jobs["gate"].result, jobs["keep"].result) == ("failure", "skipped")
    assert "::This repository is public" in jobs["gate"].log
    runner.cloud.variables["REGATE_PUBLISH_RESPONSES"] = "true"
    assert runner.start(GATE, repository.on_branch())["keep"].result == "success"


@pytest.mark.parametrize("path", ["docs/fees.md", "README.md"])
def test_a_change_of_documents_is_gated_and_a_forks_fails(runner, repository, path):
    repository.commit("docs", {path: "The fee is 99."})
    job = runner.start(GATE, repository.pull_request("docs", fork_branch="docs"))["gate"]
    assert (job.result, job.commands[-1]) == ("failure", "Refuse a fork, and fetch the history")
    assert "::A fork gets no credentials" in job.log

    del runner.cloud.variables["REGATE_SOURCE"]  # which stops the job on its way to the gate
    repository.commit("own", {path: "The fee is 98."})
    for event in repository.pull_request("own"), repository.merge_group("own"):
        job = runner.start(GATE, event)["gate"]
        assert (job.commands[-1], job.result) == ("Install regate, in an environment of its own", "failure")


def test_mains_job_fails_with_its_command_and_still_keeps_what_was_stored(runner, repository):
    path = f".github/workflows/{GATE}"
    workflow = repository.read(path, "main").replace("analyzer ci gate", "analyzer ci gate && exit 4")
    repository.commit("main", {path: workflow})
    jobs = runner.start(GATE, repository.on_branch())
    assert (jobs["gate"].result, jobs["gate"].exit_code, jobs["keep"].result) == ("failure", 4, "success")
    assert any(name.startswith("runs/role=baseline/") for name in kept(repository))


def test_a_merge_whose_agent_only_crashes_turns_mains_job_red_with_the_cause(runner, repository):
    repository.commit("main", greeter())
    logs = []
    for answer, exit_code in ("prompt", 0), ("'Goodbye'", 0), ("os.environ['SHOP_KEY']", 4), ("(", 2):
        repository.commit("main", {"shop.py": f"import os\ndef agent(prompt):\n    return {answer}\n"})
        job = runner.start(GATE, repository.on_branch())["gate"]
        assert job.exit_code == exit_code, job
        logs.append(job.log)
    assert "%3A fail::" in logs[1]  # which is merged, and so recorded
    assert re.search(r"::error title=regate::Run \S+ is no baseline.* Is SHOP_KEY set", logs[2])
    assert re.search(r"::error title=regate::.*SyntaxError", logs[3])


def test_mains_job_succeeds_when_it_records_with_nothing_to_compare(runner, repository):
    repository.commit("main", greeter())
    runner.start(GATE, repository.on_branch())
    repository.git("commit", "--amend", "--message", "Rewritten")
    job = runner.start(GATE, repository.on_branch())["gate"]
    assert (job.result, job.steps["suite"]["outputs"]["outcome"]) == ("success", "unscored"), job
    assert sum(name.startswith("runs/role=baseline/") for name in kept(repository)) == 2


def test_a_step_that_edits_the_checkout_is_named_before_it_reaches_main(runner, repository):
    path = f".github/workflows/{GATE}"
    edit = {path: repository.read(path).replace("analyzer ci gate", "echo >> shop.py && analyzer ci gate")}
    repository.commit("edits", edit)
    for event in repository.pull_request("edits"), repository.merge("edits"):
        jobs = runner.start(GATE, event)
        assert (jobs["gate"].exit_code, jobs["keep"].result) == (2, "skipped")
        assert ("An earlier step changed shop.py" in jobs["gate"].log, "--branch" in jobs["gate"].log) == (True, False)


def test_the_comment_says_how_to_get_a_baseline_and_when_its_pass_is_out_of_date(runner, repository, github):
    def comment_after(files):
        repository.commit("change", files)
        runner.start(GATE, repository.pull_request("change"))
        return github.verdicts(1)[0]

    repository.commit("main", greeter())
    assert f"`gh workflow run {GATE}`" in comment_after({"notes.txt": ""})
    runner.start(GATE, repository.on_branch("workflow_dispatch"))
    passed = comment_after({})
    assert ("Pass" in passed, "gh workflow run" in passed) == (True, False)

    other = github.add_comment(1, "<!-- regate 0 --><!-- from 0 -->\nAnother agent's", github.comments[0]["user"])
    for broken in {"suite.yaml": "["}, {"regate.toml": "["}:
        assert comment_after(broken).count("may be out of date") == 1
    assert "out of date" not in other["body"]
    assert "out of date" not in comment_after(greeter() | {"regate.toml": repository.read("regate.toml")})


def test_approving_a_verdict_that_was_not_kept_names_the_job_to_wait_for(runner, repository):
    event = repository.on_branch("workflow_dispatch", inputs={"verdict": "unkept", "reason": "Fine"})
    job = runner.start(APPROVE, event)["approve"]
    assert (job.exit_code, "the job `regate keep`" in job.log) == (2, True), job


def test_a_branch_cannot_record_a_baseline_by_hand(runner, repository):
    repository.commit("feature")
    job = runner.start(GATE, repository.on_branch("workflow_dispatch", "feature"))["gate"]
    assert (job.result, "Only main records a baseline" in job.log) == ("failure", True)
    assert "open a pull request" in job.log
    # The night's branch is GitHub's default, so there it is regate.toml that is wrong.
    assert '`main_branch = "feature"`' in runner.start(GATE, repository.on_branch("schedule", "feature"))["gate"].log


def test_a_missing_key_is_named_before_anything_is_recorded_and_dependabot_has_a_way_forward(set_up, repository):
    runner = set_up("--secret", "SHOP_MODEL")
    jobs = runner.start(GATE, repository.on_branch())
    assert (jobs["gate"].exit_code, jobs["keep"].result) == (2, "skipped")
    assert "`gh secret set SHOP_MODEL`" in jobs["gate"].log
    runner.secrets["SHOP_MODEL"] = "a-simulated-key"
    assert runner.rerun()["keep"].result == "success"

    repository.commit("dependabot/pip/click", {"notes.txt": ""})
    jobs = runner.start(GATE, replace(repository.pull_request("dependabot/pip/click"), actor="dependabot[bot]"))
    assert (jobs["gate"].exit_code, jobs["keep"].result) == (2, "skipped")
    assert "`gh secret set SHOP_MODEL --app dependabot`" in jobs["gate"].log
    runner.dependabot_secrets = runner.secrets
    assert runner.rerun()["gate"].result == "success"


def test_a_new_base_is_gated_and_a_new_title_repeats_only_a_pass(runner, repository, github):
    def edit(what):
        event = repository.pull_request("stacked")
        event.payload |= {"action": "edited", "changes": {what: {}}}
        return "Run the suite" in runner.start(GATE, event)["gate"].commands

    repository.commit("stacked", {"notes.txt": ""})
    assert edit("base")
    assert github.runs[-1]["conclusion"] == "failure"  # main has no run
    assert edit("title")
    github.runs[-1]["conclusion"] = "success"
    assert not edit("title")
    assert edit("base")


def test_the_action_runs_the_gate_with_its_inputs(runner, repository, github, tmp_path):
    action = yaml.safe_load(ACTION.read_text())

    def use(event, **given):
        contexts = {"github": {"token": event.token}}
        inputs = {name: expand(spec.get("default", ""), contexts) for name, spec in action["inputs"].items()}
        inputs |= {"warehouse": str(tmp_path / "a warehouse"), "variant": "$(en) gb"} | given
        steps = [{"uses": "actions/checkout", "with": {"fetch-depth": 0}}, *action["runs"]["steps"]]
        job = runner.run_job({"steps": steps, "outputs": {}}, event, contexts | {"inputs": inputs}, {})
        return job, {name: expand(spec["value"], {"steps": job.steps}) for name, spec in action["outputs"].items()}

    job, outputs = use(repository.on_branch())
    assert (job.result, outputs["outcome"]) == ("success", "pass"), job
    repository.commit("harmful", agent("tool_removed"))
    job, outputs = use(repository.pull_request("harmful"), junit="reports/junit.xml")
    assert (job.exit_code, outputs["outcome"], (job.workspace / "reports/junit.xml").exists()) == (1, "fail", True)
    assert "shipping-one-book" in outputs["regressed"]
    job, outputs = use(repository.pull_request("harmful"), run=outputs["run-id"], **{"report-only": "true"})
    assert (job.result, outputs["outcome"], len(github.verdicts(1))) == ("success", "fail", 1)
    repository.commit("careless", {"shop.py": "import posix; posix._exit(0)"})
    assert use(repository.pull_request("careless"))[0].result == "failure"


def test_a_merge_that_touches_nothing_records_no_baseline_and_the_night_does(runner, repository, model_server):
    suite = {"scenarios": [{"id": "hello", "prompt": "Hello", "forbidden_terms": ["Traceback"]}]}
    repository.commit("main", {"shop.py": ASKING_AGENT, "suite.yaml": yaml.safe_dump(suite)})
    for event, baselines in ("push", 1), ("push", 1), ("schedule", 2):
        repository.commit("main", {"README.md": f"{event} {runner.jobs_run}"})
        jobs = runner.start(GATE, repository.on_branch(event))
        assert (jobs["gate"].result, jobs["keep"].result) == ("success", "success"), jobs
        assert sum(name.startswith("runs/role=baseline/") for name in kept(repository)) == baselines, jobs
