"""The generated AgentCore workflows, played step by step against the stand-ins."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main
from tests.actions.cloud import Cloud
from tests.actions.runner import Runner
from tests.standin.identity import CLIENT_SECRET
from tests.standin.project import QUICK, suite_of
from tests.standin.server import StandIn

GATE, PROMOTE = "regate-gate.yml", "regate-promote.yml"
HEALTHY = {"agent/shop.json": "{}"}
HARMLESS = {"agent/shop.json": json.dumps({"streaming": True})}
HARMFUL = {"agent/shop.json": json.dumps({"without": ["search_books"]})}


@pytest.fixture
def aws():
    with StandIn() as stand_in:
        yield stand_in


def set_up(repository, *options):
    Path("suite.json").write_text(json.dumps(suite_of()))
    done = CliRunner().invoke(main, ["init", "--agent", "agentcore", "--suite", "suite.json", *options])
    assert done.exit_code == 0, done.output
    quick = "".join(f"{key} = {value}\n" for key, value in QUICK.items())
    settings = Path("regate.toml").read_text().replace("[agentcore]\n", f"[agentcore]\n{quick}")
    repository.commit("main", HEALTHY | {"regate.toml": settings, "stack.json": "{}"})


def results(jobs):
    return {name: job.result for name, job in jobs.items() if name != "drift"}


def test_each_pull_request_is_gated_on_a_stack_that_is_always_torn_down(repository, github, s3, aws, tmp_path):
    set_up(repository)
    with Cloud(tmp_path / "programs", s3, aws) as cloud:
        runner = Runner(repository, cloud, tmp_path / "jobs")
        jobs = runner.start(GATE, repository.on_branch())
        assert results(jobs) == {"gate": "success", "teardown": "success"}, jobs

        repository.commit("harmless", HARMLESS)
        jobs = runner.start(GATE, repository.pull_request("harmless"))
        assert results(jobs) == {"gate": "success", "teardown": "success"}, jobs
        assert jobs["gate"].log.count(CLIENT_SECRET) == jobs["gate"].log.count(f"::add-mask::{CLIENT_SECRET}") == 1

        repository.commit("harmful", HARMFUL)
        jobs = runner.start(GATE, repository.pull_request("harmful"))
        assert (jobs["gate"].exit_code, jobs["teardown"].result) == (1, "success"), jobs
        assert "search_books" in github.verdicts(2)[0]

        # The second attempt has other runtimes, and here even a healthy agent in them. The failure stands.
        aws.images.clear()
        built, invoked = cloud.times_built, aws.calls["InvokeAgentRuntime"]
        jobs = runner.rerun()
        assert jobs["gate"].exit_code == 1, jobs
        assert "so none ran" in jobs["gate"].log
        assert cloud.times_built == built
        assert aws.calls["InvokeAgentRuntime"] - invoked <= 2  # the warming of two runtimes

        cloud.deployments_fail = True
        repository.commit("docs", {"README.md": "Hello"})
        jobs = runner.start(GATE, repository.pull_request("docs"))
        assert results(jobs) == {"gate": "success", "teardown": "skipped"}, jobs
        assert "nothing is deployed" in jobs["gate"].summary
        assert "The deployment failed" in runner.start(GATE, repository.on_branch("schedule"))["gate"].log

        jobs = runner.start(GATE, repository.pull_request("harmless"))
        assert results(jobs) == {"gate": "failure", "teardown": "success"}
        assert "::error::The deployment failed" in jobs["gate"].log

        jobs = runner.start(GATE, repository.pull_request("harmless", fork_branch="main"))
        assert results(jobs) == {"gate": "failure", "teardown": "skipped"}
        assert (cloud.stacks, aws.control.runtimes, cloud.refused, aws.invalid) == ({}, {}, [], [])


def test_pull_requests_are_gated_on_the_local_app_and_releases_in_the_cloud(repository, s3, aws, tmp_path):
    Path("suite.json").write_text(json.dumps(suite_of()))
    done = CliRunner().invoke(main, ["init", "--agent=app:app", "--suite=suite.json", "--releases-into=staging"])
    assert (done.exit_code, "Set these" in done.output) == (0, False), done.output
    quick = "".join(f"{key} = {value}\n" for key, value in QUICK.items())
    settings = Path("regate.release.toml").read_text().replace("[agentcore]\n", f"[agentcore]\n{quick}")
    repository.commit("main", HEALTHY | {"regate.release.toml": settings})
    repository.git("branch", "staging")
    aws.add_runtime("shop_candidate")
    with Cloud(tmp_path / "programs", s3, aws, gated="staging") as cloud:
        runner = Runner(repository, cloud, tmp_path / "jobs")
        assert runner.start("regate-release-gate.yml", repository.on_branch()) is None
        assert runner.start(GATE, repository.on_branch("push", "staging")) is None
        jobs = runner.start("regate-release-gate.yml", repository.on_branch("push", "staging"))
        assert (jobs["gate"].result, cloud.times_built) == ("success", 1), jobs
    assert "aws" not in repository.read(f".github/workflows/{GATE}")


def test_a_release_is_gated_and_only_its_very_digest_is_promoted(repository, github, s3, aws, tmp_path):
    set_up(repository, "--releases-into", "staging")
    repository.git("branch", "staging")
    candidate, production = aws.add_runtime("shop_candidate"), aws.add_runtime("shop")

    def served(runtime):
        return runtime.served("DEFAULT")["agentRuntimeArtifact"]["containerConfiguration"]["containerUri"]

    with Cloud(tmp_path / "programs", s3, aws, gated="staging") as cloud:
        runner = Runner(repository, cloud, tmp_path / "jobs")
        jobs = runner.start(GATE, repository.on_branch("push", "staging"))
        assert (jobs["gate"].result, jobs["drift"].result) == ("success", "success"), jobs
        jobs = runner.start(PROMOTE, repository.on_branch("push", "staging"))
        assert "No verdict of the suite shop is about this image" in jobs["promote"].log

        for branch, fork in (("feature/$(touch${IFS}reached)", None), ("borrowed", "release/1")):
            repository.commit(branch, HARMLESS)
            job = runner.start(GATE, repository.pull_request(branch, "staging", fork))["gate"]
            assert (job.result, "Only this repository's release/*" in job.log) == ("failure", True)
            assert not (job.workspace / "reached").exists()

        repository.commit("release/1", HARMLESS)
        job = runner.start(GATE, repository.pull_request("release/1", "staging"))["gate"]
        assert job.result == "success", job
        gated, built = served(candidate), cloud.times_built
        assert f"{gated.partition('@')[0]}:{repository.git('rev-parse', 'release/1:agent')}" in cloud.digests
        job = runner.start(PROMOTE, repository.merge("release/1", "staging"))["promote"]
        assert job.result == "success", job
        assert (served(production), cloud.times_built) == (gated, built)

        # An administrator merges a failed release, then pushes code that was never gated.
        repository.commit("release/2", HARMFUL, start="staging")
        assert runner.start(GATE, repository.pull_request("release/2", "staging"))["gate"].exit_code == 1
        job = runner.start(PROMOTE, repository.merge("release/2", "staging"))["promote"]
        assert job.result == "failure"
        assert "has the verdict fail" in job.log
        repository.commit("staging", {"agent/prompt.txt": "Be brief."})
        job = runner.start(PROMOTE, repository.on_branch("push", "staging"))["promote"]
        assert job.result == "failure"
        assert "it was never gated" in job.log
        assert (served(production), cloud.refused, aws.invalid) == (gated, [], [])
