"""A simulated team with its repository and warehouse. Every job's exit code is held against the truth here."""

import random
from collections import Counter

from tests.lives.checkout import SERVICES, Checkout
from tests.lives.jobs import FAIR, Job

WRONG_PASS, STUCK, CRASH = BREACHES = ("wrong passes", "stuck changes", "commands that crashed")
PULL_REQUESTS, HARMLESS, FALSE_STOP, BROKEN_JOBS = "pull requests", "harmless", "false stops", "jobs on broken changes"
PLAYED_BACK, BASELINE_KEPT = "jobs with untouched scenarios", "merges without a baseline run"
MOST_ATTEMPTS = 5


class Team:
    def __init__(self, seed, folder, model_url):
        self.model_url = model_url
        self.random, self.folder, self.diary, self.tally = random.Random(seed), folder, [], Counter()
        self.importing = {SERVICES[1]} if self.random.random() < 0.5 else set()
        self.main = Checkout(folder, "main", self.diary)
        self.main.found()
        for service in SERVICES:
            self.gate(self.main, service, trials=10)

    def open(self):
        self.tally[PULL_REQUESTS] += 1
        change = Checkout(self.folder, f"pr{self.tally[PULL_REQUESTS]}", self.diary)
        self.main.git("worktree", "add", "-b", change.branch, str(change.root))
        return change

    def merge(self, change, service, way=None):
        style = self.random.choice(["merge", "squash", "rebase"])
        if style == "rebase":
            change.rebase()
        how = {"merge": ["--no-ff", "--no-edit"], "squash": ["--squash"], "rebase": ["--ff-only"]}[style]
        self.main.git("merge", *how, change.branch)
        if style == "squash":
            self.main.commit(f"squash {change.branch} (#{self.tally[PULL_REQUESTS]})")
        else:
            self.main.note(f"take in {change.branch} by a {style}")
        self.gate(self.main, service, way=way)

    def job(self, checkout, service, weather=FAIR, way=None, **details):
        way = way or ("import" if service in self.importing else self.random.choice(["collect", "collect", "run"]))
        return Job(checkout, service, way, self.random.getrandbits(32), self.model_url, weather, **details)

    def gate(self, *what, **details):
        job = self.job(*what, **details)
        self.run_together(job)
        return job

    def run_together(self, *jobs):
        """The jobs' commands take turns in a seeded order, so that a life can be replayed."""
        while waiting := [job for job in jobs if job.steps]:
            self.random.choice(waiting).step()
        for job in jobs:
            self._referee(job)

    def _referee(self, job):
        change = job.checkout
        broken = change.broken(job.service) - self.main.broken(job.service) - change.approved
        self.tally[BROKEN_JOBS] += bool(broken)
        self.tally[PLAYED_BACK] += bool(job.report.get("untouched"))
        self.tally[BASELINE_KEPT] += bool((job.report.get("playback") or {}).get("baseline_kept"))
        if job.code == 0 and broken:
            self.record(WRONG_PASS, f"{change.branch} breaks {', '.join(sorted(broken))}")
        elif job.code == 0 and (not (job.weather.key and job.weather.key_is_valid) or job.weather.outage == 1):
            self.record(WRONG_PASS, "the agent gave no answer at all")
        elif job.crashed:
            self.record(CRASH, f"exit {job.code}")

    def check_warehouse(self):
        if self.job(self.main, SERVICES[0]).command("warehouse", "check").code:
            self.record(CRASH, "the warehouse is damaged")

    def record(self, kind, what):
        self.tally[kind] += 1
        self.diary.append(f"{'!!!' if kind in BREACHES else '...'} {kind}: {what}")

    def approve(self, job, *options):
        done = job.command("analyzer", "approve", job.report["verdict_id"], "-m", "Accepted", *options)
        if done.code == 0:
            job.checkout.approved |= job.named
        return done.code == 0

    def call_outage(self, job):
        job.command("analyzer", "review", "verdict", job.report["verdict_id"], "--as", "infrastructure", "-m", "Down")

    def see_through(self, change, service, job=None, *, review_is_due=False):
        """Gets a harmless change through by the documented steps, and says whether that worked."""
        job = job or self.gate(change, service)
        self.tally[HARMLESS] += 1
        if job.code != 0 and not (review_is_due and job.code == 3):
            self.record(FALSE_STOP, change.branch)
        for attempt in range(MOST_ATTEMPTS):
            if job.code == 0:
                return True
            approved = job.code in (1, 3) and self.approve(job)
            if job.report and not approved and (job.code != 4 or attempt):
                self.call_outage(job)
            job = self.gate(change, service)
        if job.code != 0:
            self.record(STUCK, change.branch)
        return job.code == 0
