"""Whether a change would deploy and test just what main's newest run did. In doubt, it would not."""

import shlex
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

from regate.collector.agentcore.services import Services
from regate.collector.ci.git import ancestors, git_output, resolve
from regate.collector.config import Config
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import RunInfo, Series
from regate.warehouse.runs.baselines import why_no_baseline
from regate.warehouse.store import Warehouse

SYNTH_SECONDS = 600
_ANY_IMAGE = f"123456789012.dkr.ecr.us-east-1.amazonaws.com/agent@sha256:{'0' * 64}"


def run_that_covers(warehouse: Warehouse, config: Config, agent: Path, stack: Path, cdk: str) -> RunInfo | None:
    """`agent` is the image's build context and `stack` has the CDK app, which the command `cdk` runs."""
    root = Path(git_output("rev-parse", "--show-toplevel") or ".").resolve()
    if not config.suite or not (run := _newest_sound_run(warehouse, config, config.suite)):
        return None
    if run.code.tree == resolve("HEAD^{tree}"):
        return run
    settings = [str(agent), ":/.github", f":(glob){config.folder}/regate*.toml"]
    if git_output("diff", "--quiet", str(run.code.commit), "HEAD", "--", *settings) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        then = Path(folder, "main").resolve()
        if git_output("worktree", "add", "--detach", str(then), str(run.code.commit)) is None:
            return None
        try:
            suite, app = config.suite.resolve().relative_to(root), stack.resolve().relative_to(root)
            same = _same_suite(config, root / suite, then / suite) and _same_stack(root / app, then / app, cdk)
        except (RegateError, OSError, ValueError, subprocess.SubprocessError):
            same = False
        finally:
            git_output("worktree", "remove", "--force", str(then))
    return run if same else None


def _newest_sound_run(warehouse: Warehouse, config: Config, suite: Path) -> RunInfo | None:
    """Main's newest run, if it is a whole baseline, was not stopped, and is of a commit that this one contains."""
    series = Series(suite=load_suite(suite).name, variant=config.variant or _region(config))
    if not (ref := next(warehouse.runs(series, "baseline"), None)):
        return None
    [run] = warehouse.read_runs([ref], ["scenario_id", "trial", "evaluator", "status", "score", "veto"])
    verdict = next((verdict for verdict in warehouse.verdicts(series) if verdict.run_id == ref.run_id), None)
    stopped = (verdict and verdict.outcome != "pass") or any(run.scores["veto"].to_pylist())
    unfit = why_no_baseline(run.info, run.scores) or run.info.shard or run.info.code.dirty
    return None if stopped or unfit or run.info.code.commit not in (ancestors("HEAD") or ()) else run.info


def _region(config: Config) -> str:
    """Which is the variant of a run on AgentCore."""
    return Services(config.agentcore.overridden(config.agent)).region


def _same_suite(config: Config, now: Path, then: Path) -> bool:
    """Evaluators and hooks in Python may read any file, so with them every change counts."""
    suites = []
    for path in now, then:
        with chdir(path.parent):
            suites.append(load_suite(path).with_evaluators(config.evaluators))
    evaluators = (each for scenario in suites[0].scenarios for each in suites[0].evaluators_for(scenario))
    if config.hooks.by_scope or any(each.function or each.files for each in evaluators):
        return False
    return suites[0].model_dump_json() == suites[1].model_dump_json()


def _same_stack(now: Path, then: Path, cdk: str) -> bool:
    """A template names each asset by its content, so this also covers the images that the app builds itself."""
    templates = _templates(now, cdk)
    return bool(templates) and templates == _templates(then, cdk)


def _templates(app: Path, cdk: str) -> dict[Path, bytes]:
    with tempfile.TemporaryDirectory() as out:
        context = ["--context", "stack=regate-compared", "--context", f"image={_ANY_IMAGE}"]
        command = [*shlex.split(cdk), "synth", "--quiet", *context, "--output", out]
        subprocess.run(
            command, cwd=app, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=SYNTH_SECONDS
        )
        return {path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*.template.json")}
