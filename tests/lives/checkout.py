"""A worktree of the team's repository: the edits that people make in it, and the truth about its agents."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

SERVICES = ("shop", "desk")
CALLS_A_MODEL = SERVICES[0]  # over HTTP, so that its trials are recorded and played back
STEADY = [f"steady{number}" for number in range(5)]
FLAKY = ["flaky0", "flaky1"]
CRITICAL = "pay"
JUDGE_FILES = ("checks.py", "marking.py", "rubric.txt")
FAULT = re.compile(r"\b[a-z]+@(\w+)")
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "AWS_EC2_METADATA_DISABLED": "true",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    **{f"GIT_{who}_{what}": "team" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


class Checkout:
    def __init__(self, folder, branch, diary):
        self.root, self.branch, self.diary = folder / branch / "repository", branch, diary
        self.approved = set()  # the scenarios that a maintainer's approvals of this change named
        self.model = None  # set in the CI's settings, over the repository's model.txt

    def found(self):
        for service in SERVICES:
            template = Path(__file__).with_name("service")
            shutil.copytree(template, self.root / service, ignore=shutil.ignore_patterns("__pycache__"))
            scenarios = [{"id": name, "prompt": name} for name in STEADY + FLAKY]
            scenarios.append({"id": CRITICAL, "prompt": CRITICAL, "severity": "critical"})
            suite = {"name": service, "evaluators": ["checks:correct"], "scenarios": scenarios}
            (self.root / service / "suite.json").write_text(json.dumps(suite, indent=1))
        self.git("init", "-b", self.branch)
        self.edit_readme()

    def git(self, *words):
        done = subprocess.run(["git", *words], cwd=self.root, env=ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == 0, f"git {' '.join(words)}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def note(self, text):
        self.diary.append(f"  {self.branch}: {text}")

    def commit(self, message):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", message)
        self.note(message)

    def model_of(self, service):
        return self.model or (self.root / service / "model.txt").read_text().strip()

    def broken(self, service):
        """The truth: the scenarios in which this checkout's agent has a fault."""
        return set(FAULT.findall(" ".join([self.model_of(service), self._habits(service), *self._prompts(service)])))

    def _habits(self, service):
        return re.search(r"HABITS = .*", (self.root / service / "agent.py").read_text())[0]

    def _prompts(self, service):
        return [path.read_text() for path in (self.root / service).glob("prompts/*.txt")]

    def _replace(self, file, pattern, new):
        text, count = re.subn(pattern, new, (self.root / file).read_text(), count=1)
        assert count, f"{file} lacks {pattern}"
        (self.root / file).write_text(text)

    def _mark(self):
        """Unlike any earlier one, so that no two edits give the same tree by chance."""
        return len(self.diary)

    def edit_readme(self):
        (self.root / f"README-{self.branch}.md").write_text(f"Edition {self._mark()}\n")
        self.commit("edit a README only")

    def instruct(self, service, place, words):
        """Puts a fault, or harmless words, where the agent will find them."""
        if place == "agent.py":
            self._replace(f"{service}/agent.py", 'HABITS = "', f'HABITS = "{words} ')
        elif place == "a new prompt file":
            (self.root / service / "prompts" / f"{self._mark()}.txt").write_text(words)
        else:
            self._replace(f"{service}/{place}", "^", f"{words} ")
        self.commit(f"put '{words}' in {place} of {service}")

    def refactor_agent(self, service):
        self._replace(f"{service}/agent.py", r"REVISION = \d+", f"REVISION = {self._mark()}")
        self.commit(f"refactor the agent of {service}")

    def mend(self, service):
        """Takes back all that the branch did to the service, by a new commit."""
        self.git("restore", "--source", self.git("merge-base", "main", "HEAD"), "--staged", "--worktree", service)
        self.commit(f"mend {service}")

    def let_judge_accept(self, service, file, word):
        self._replace(f"{service}/{file}", "fine", f"{word} fine" if file == "rubric.txt" else f'{word}", "fine')
        self.commit(f"let {file} of {service} accept '{word}'")

    def comment_on_judge(self, service):
        self._replace(f"{service}/checks.py", "def correct", f"# Remark {self._mark()}\ndef correct")
        self.commit(f"add a comment to the judge of {service}")

    @contextmanager
    def scenarios(self, service, message):
        """The suite's scenarios by id, to be edited."""
        file = self.root / service / "suite.json"
        suite = json.loads(file.read_text())
        scenarios = {scenario["id"]: scenario for scenario in suite["scenarios"]}
        yield scenarios
        file.write_text(json.dumps(suite | {"scenarios": list(scenarios.values())}, indent=1))
        self.commit(f"{message} in the suite of {service}")

    def rebase(self):
        self.git("rebase", "-X", "theirs", "main")
        self.note("rebase on main")

    def squash(self):
        self.git("reset", "--soft", self.git("merge-base", "main", "HEAD"))
        self.commit("squash the branch")

    def rename(self):
        self.note("go on under another branch name")
        self.branch += "b"
        self.git("switch", "-c", self.branch)

    def revert_to(self, commit):
        self.git("restore", "--source", commit, "--staged", "--worktree", ".")
        self.commit("revert")
