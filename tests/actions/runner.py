"""Runs a workflow's own shell steps as a GitHub runner would. The actions that it uses are simulated."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from regate.warehouse.storage.branch import visible_files
from tests.actions.expressions import expand, should_run
from tests.actions.github import REPOSITORY, SERVER
from tests.actions.repository import git, read_outputs


def _expanded(values, contexts):
    return {name: expand(value, contexts) for name, value in values.items()}


@dataclass
class Job:
    result: str = "success"
    log: str = ""
    summary: str = ""
    steps: dict = field(default_factory=dict)  # by id, as the `steps` context
    commands: list = field(default_factory=list)  # the names of the shell steps that ran
    exit_code: int = 0
    outputs: dict = field(default_factory=dict)
    workspace: Path | None = None

    def __repr__(self):
        return f"{self.result}:\n{self.log}"


class Runner:
    def __init__(self, repository, cloud, folder):
        self.repository, self.github, self.cloud, self.folder = repository, repository.github, cloud, folder
        self.started = {}  # a run's workflow and event, by its id
        self.jobs_run = 0
        self.secrets, self.dependabot_secrets = {}, {}
        self.artifacts = {}  # files and folders, by name

    def start(self, name, event):
        """The jobs of a workflow, by id. None when the event does not start it."""
        triggers = self._workflow(name, event)[True]  # YAML reads the key `on` as true
        filters = triggers.get(event.name) or {}
        if event.name not in triggers or ("branches" in filters and event.branch not in filters["branches"]):
            return None
        if event.name == "pull_request" and event.payload["action"] not in filters.get("types", ["synchronize"]):
            return None
        head = event.payload.get("pull_request", {}).get("head", {}).get("sha", event.sha)
        run = {"id": len(self.github.runs) + 1, "workflow": name, "event": event.name, "head_sha": head}
        self.github.runs.append(run)
        self.started[run["id"]] = (name, event)
        return self.rerun(run["id"])

    def rerun(self, run_id=None):
        """As at GitHub, a re-run has the commit and the payload of the first attempt."""
        run = self.github.runs[run_id - 1 if run_id else -1]
        name, event = self.started[run["id"]]
        workflow, jobs = self._workflow(name, event), {}
        payload = event.payload | {"repository": {"private": self.repository.private}}
        event = replace(event, payload=payload)
        run.update(status="in_progress", conclusion=None, run_attempt=run.get("run_attempt", 0) + 1)
        secrets = self.dependabot_secrets if event.actor == "dependabot[bot]" else self.secrets
        workflow["env"] |= {
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/{name}@{event.ref}",
            "GITHUB_RUN_ID": run["id"],
            "GITHUB_RUN_ATTEMPT": run["run_attempt"],
        }
        github = {"event_name": event.name, "event": payload, "ref": event.ref, "sha": event.sha}
        github |= {"token": event.token, "run_id": run["id"], "repository": REPOSITORY, "repository_id": 22}
        self.artifacts.clear()  # nor can an attempt count on those of the last
        for job_id, job in workflow["jobs"].items():
            needs = {job["needs"]: vars(jobs[job["needs"]])} if "needs" in job else {}
            contexts = {"github": github, "needs": needs, "vars": self.cloud.variables, "secrets": secrets}
            contexts["inputs"] = payload.get("inputs", {})
            if should_run(job.get("if"), contexts, all(need["result"] == "success" for need in needs.values())):
                jobs[job_id] = self.run_job(job, event, contexts, workflow)
            else:
                jobs[job_id] = Job("skipped")
        failed = any(job.result == "failure" for job in jobs.values())
        run.update(status="completed", conclusion="failure" if failed else "success")
        return jobs

    def run_job(self, definition, event, contexts, workflow):
        self.jobs_run += 1
        folder = self.folder / f"job-{self.jobs_run}"
        job = Job(workspace=folder / "workspace")
        job.workspace.mkdir(parents=True)
        (folder / "temp").mkdir()
        contexts = contexts | {"steps": job.steps, "runner": {"temp": folder / "temp"}}
        environment = os.environ | self.cloud.environment | _expanded(workflow.get("env", {}), contexts)
        environment |= {
            "PATH": os.pathsep.join([str(self.cloud.programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "GITHUB_WORKSPACE": str(job.workspace),
            "RUNNER_TEMP": str(folder / "temp"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        permissions = {} if event.from_fork else definition.get("permissions", {})
        if permissions.get("id-token") == "write":
            environment["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{self.github.url}/token"
        remote = self.repository.folder if permissions.get("contents") == "write" else folder / "forbidden"
        environment |= {
            "GIT_ALLOW_PROTOCOL": "file",
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_0": f"url.{remote.as_uri()}.pushInsteadOf",
            "GIT_CONFIG_VALUE_0": f"{SERVER}/{REPOSITORY}",
            "GIT_CONFIG_KEY_1": f"url.{self.repository.folder.as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_1": f"{SERVER}/{REPOSITORY}",
        }
        defaults = workflow.get("defaults", {}).get("run", {})
        self.cloud.sign_out()
        for number, step in enumerate(definition["steps"]):
            if not should_run(step.get("if"), contexts, job.result == "success"):
                continue
            if "uses" in step:
                self._use(step, event, contexts, environment, job)
            else:
                variables = event.variables(self.github, folder / f"step-{number}")
                variables["GITHUB_PATH"] = str(path_file := folder / f"path-{number}")
                self._shell(defaults | step, contexts, environment | variables, job)
                environment |= read_outputs(variables["GITHUB_ENV"])
                added = path_file.read_text().splitlines() if path_file.exists() else []
                environment["PATH"] = os.pathsep.join([*reversed(added), environment["PATH"]])
        job.outputs = _expanded(definition.get("outputs", {}), contexts)
        return job

    def _workflow(self, name, event):
        return yaml.safe_load(self.repository.read(f".github/workflows/{name}", event.sha))

    def _use(self, step, event, contexts, environment, job):
        given = _expanded(step["with"], contexts)
        match step["uses"].partition("@")[0]:
            case "actions/checkout" if "sparse-checkout" in given:
                self.repository.check_out(self.repository.on_branch("push", given["ref"]), job.workspace, 1)
                git(job.workspace, "sparse-checkout", "set", "--no-cone", given["sparse-checkout"])
            case "actions/checkout":
                assert given.keys() <= {"fetch-depth", "persist-credentials"}, "this runner checks out only the event"
                self.repository.check_out(event, job.workspace, int(given.get("fetch-depth", 1)))
            case "aws-actions/configure-aws-credentials":
                subject = f"repo:{REPOSITORY}:{'pull_request' if event.name == 'pull_request' else f'ref:{event.ref}'}"
                if "ACTIONS_ID_TOKEN_REQUEST_URL" not in environment or not self.cloud.assume(given, subject):
                    job.result, job.log = "failure", f"{job.log}{subject} cannot assume {given['role-to-assume']}\n"
            case "actions/upload-artifact":
                path = Path(given["path"])
                if path.is_file() or (path.is_dir() and visible_files(path)):
                    self.artifacts[given["name"]] = path
                    job.steps[step.get("id")] = {"outputs": {"artifact-id": "1"}}
            case "actions/download-artifact":
                shutil.copytree(self.artifacts[given["name"]], given["path"], ignore=shutil.ignore_patterns(".*"))
            case action:
                assert action == "astral-sh/setup-uv"

    def _shell(self, step, contexts, environment, job):
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", expand(step["run"], contexts)],
            cwd=job.workspace / expand(step.get("working-directory", "."), contexts),
            env=environment | _expanded(step.get("env", {}), contexts),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        summary = Path(environment["GITHUB_STEP_SUMMARY"])
        job.commands.append(step["name"])
        job.log += done.stdout
        job.summary += summary.read_text() if summary.exists() else ""
        job.steps[step.get("id", step["name"])] = {
            "outputs": read_outputs(environment["GITHUB_OUTPUT"]),
            "outcome": "failure" if done.returncode else "success",
        }
        if done.returncode:
            job.result, job.exit_code = "failure", done.returncode
