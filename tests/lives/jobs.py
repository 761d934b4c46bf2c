"""A CI job: the commands by which one service of one checkout is gated, and what goes wrong around them."""

import json
from dataclasses import asdict, dataclass

from tests.lives import commands
from tests.lives.checkout import CALLS_A_MODEL, ENVIRONMENT

GATE = ["analyzer", "gate", "--json"]


@dataclass(frozen=True)
class Weather:
    outage: float = 0  # the share of calls that the model's provider refuses
    key: bool = True
    key_is_valid: bool = True
    backend_down: tuple = ()  # the scenarios that crash because the agent's own backend is down
    unlucky: bool = False  # an agent that sometimes slips does so

    def __str__(self):
        return " ".join(f"{name}={value}" for name, value in vars(self).items() if value != getattr(FAIR, name))


FAIR = Weather()


class Job:
    def __init__(self, checkout, service, way, seed, model_url, weather=FAIR, options=(), trials=None):
        self.checkout, self.service, self.way, self.weather = checkout, service, way, weather
        self.code, self.report, self.crashed = None, {}, False
        self._outside, self._seed, self._model_url = checkout.root.parent, seed, model_url
        self.steps = self._steps([*options, *(["--trials", str(trials)] if trials else [])], trials or 3)

    def _steps(self, options, trials):
        if self.way == "collect":
            return [[*GATE, "--collect", *options]]
        if self.way == "run":
            return [["collector", "run", *options], GATE]
        if self.way == "import":
            results = f"../../{self.service}-{self._seed}.csv"
            code = ["--branch", self.checkout.branch, "--commit", self.checkout.git("rev-parse", "HEAD")]
            run = ["--run-id", f"job-{self._seed}"]  # new trials, even if their scores equal the last job's
            return [["harness", results, str(trials)], ["collector", "import", results, *code, *run], GATE]
        return [GATE]

    def step(self):
        """Runs the next command. As in a shell script, the first that fails ends the job."""
        for folder in (self._outside, self._outside.parent):  # the second is the model server's
            (folder / "weather.json").write_text(json.dumps(asdict(self.weather) | {"seed": self._seed}))
        done = self.command(*self.steps.pop(0))
        self.code, self.crashed = done.code, done.code not in range(5) or "unexpected error" in done.errors
        if done.code:
            self.steps = []
        if done.output.startswith("{"):
            self.report = json.loads(done.output)
            if untouched := self.report["untouched"]:
                self.checkout.diary.append(f"      Untouched: {', '.join(untouched)}")
            self.checkout.diary.extend(f"      {reason}" for reason in self.report["reasons"][: 3 if done.code else 1])

    def command(self, *words):
        home = self._outside.parent
        environment = ENVIRONMENT | {
            "HOME": str(home),
            "REGATE_WAREHOUSE": str(home / "warehouse"),
            "SIMULATED_MODEL": self.checkout.model_of(self.service),
            **({"SIMULATED_MODEL_URL": self._model_url} if self.service == CALLS_A_MODEL else {}),
            **({"SIMULATED_MODEL_KEY": "simulated-key"} if self.weather.key else {}),
        }
        done = commands.run(words, self.checkout.root / self.service, environment)
        weather = f" [{self.weather}]" if self.weather != FAIR else ""
        self.checkout.note(f"{self.service}$ {' '.join(words)}{weather} -> exit {done.code}")
        if done.code and not done.output:
            self.checkout.diary.extend(f"      {line}" for line in done.errors.splitlines()[-4:])
        return done

    @property
    def named(self):
        """The scenarios that the verdict blames."""
        return {*self.report["regressed"], *(name for found in self.report["findings"] for name in found["scenarios"])}
