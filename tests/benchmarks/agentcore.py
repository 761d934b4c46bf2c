"""`collector run` beside the AgentCore SDK's own runner, each a cold process, on the stand-in with the same delays.

    python -m tests.benchmarks.agentcore [--scenarios 8 200] [--trace-delay 20 60] [--sdk-concurrency 5]

Delays are in seconds of real life. They, and every pause and quota on both sides, run `--speed` times as fast.
That magnifies the start of a process as much, so a small suite runs nearer to real time. A missed target exits 1.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regate.collector.agentcore.judges import EVALUATIONS_A_MINUTE
from regate.collector.config import AgentCoreSettings
from regate.warehouse.store import Warehouse
from tests.standin.faults import Faults
from tests.standin.project import write_project
from tests.standin.server import StandIn

TRIALS = 3
EVALUATORS = [
    f"Builtin.{name}"
    for name in ("GoalSuccessRate", "Correctness", "Helpfulness", "ToolSelectionAccuracy", "ToolParameterAccuracy")
]
AGENT_SECONDS, JUDGE_SECONDS, QUERY_SECONDS = 4, 4, 2
EVALUATIONS_A_TRIAL = 7  # the two tool judges each see two calls
TIME_TARGET, QUERIES_TARGET = 0.5, 0.2


def scenarios(count):
    return [
        {"scenario_id": f"book-{n}", "turns": [{"input": f"Is Book{n} in stock?", "expected_response": "in stock"}]}
        for n in range(count)
    ]


def quickened(speed):
    """Our defaults, at the benchmark's speed."""
    usual = AgentCoreSettings(evaluations_per_minute=EVALUATIONS_A_MINUTE).model_dump()
    rates = {name: value * speed for name, value in usual.items() if "_per_" in name}
    return rates | {name: usual[name] / speed for name in ("poll_interval", "retry_delay", "trace_timeout")}


def ours(folder, runtime, count, given):
    top = {"agent": f"agentcore:{runtime.arn}", "trials": TRIALS, "evaluators": EVALUATORS}
    write_project(folder, {"scenarios": scenarios(count)}, top, quickened(given.speed))
    seconds, _ = timed([Path(sys.executable).with_name("collector"), "run"], folder)
    warehouse = Warehouse(folder / ".regate")
    trials = warehouse.read_trials(warehouse.latest_run(), spans=False)
    return seconds, sum(score.score is not None and score.evaluator in EVALUATORS for t in trials for score in t.scores)


def sdk(folder, runtime, count, given):
    """It has no trials, so each scenario is there three times."""
    job = {
        "scenarios": [s | {"scenario_id": f"{s['scenario_id']}-{n}"} for s in scenarios(count) for n in range(TRIALS)],
        "arn": runtime.arn,
        "log_group": runtime.log_group(),
        "evaluators": EVALUATORS,
        "wait": given.trace_delay[1],
        "speed": given.speed,
        "concurrency": given.sdk_concurrency,
    }
    (folder / "job.json").write_text(json.dumps(job))
    seconds, printed = timed([sys.executable, "-P", Path(__file__).with_name("agentcore_sdk.py"), "job.json"], folder)
    return seconds, int(printed)


def timed(command, folder):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def measure(contestant, count, given):
    faults = Faults(
        trace_delay=tuple(seconds / given.speed for seconds in given.trace_delay),
        agent_seconds=AGENT_SECONDS / given.speed,
        judge_seconds=JUDGE_SECONDS / given.speed,
        query_seconds=QUERY_SECONDS / given.speed,
    )
    with StandIn() as aws, tempfile.TemporaryDirectory() as folder:
        aws.take_over(os.environ)
        seconds, scores = contestant(Path(folder), aws.add_runtime("shop", faults=faults), count, given)
    wanted, queries = count * TRIALS * len(EVALUATORS), aws.calls["StartQuery"]
    print(
        f"  {contestant.__name__:<5}{seconds:7.1f} s {queries:6,} queries {scores:6,} of {wanted:,} scores", flush=True
    )
    return seconds, queries, scores == wanted


def least_seconds(count, given):
    """What no client can beat that warms the agent and keeps to the quota of evaluations."""
    first, last = given.trace_delay
    judging = 60 * max(0, count * TRIALS * EVALUATIONS_A_TRIAL / EVALUATIONS_A_MINUTE - 1)
    return (2 * AGENT_SECONDS + max(last, first + judging) + QUERY_SECONDS + JUDGE_SECONDS) / given.speed


def meets_targets(count, given):
    print(f"{count} scenarios, {TRIALS} trials, {len(EVALUATORS)} evaluators, at {given.speed:g} times real speed")
    (seconds, queries, whole), (sdk_seconds, sdk_queries, _) = (measure(each, count, given) for each in (ours, sdk))
    ratio, bound = seconds / sdk_seconds, least_seconds(count, given) / sdk_seconds
    print(f"  wall time {ratio:.2f} of the SDK's (target {TIME_TARGET}, lower bound {bound:.2f})")
    print(f"  Logs queries {queries / sdk_queries:.3f} of the SDK's (target {QUERIES_TARGET})")
    return whole and ratio <= TIME_TARGET and queries / sdk_queries <= QUERIES_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenarios", type=int, nargs="+", default=[8, 200])
    parser.add_argument("--trace-delay", type=int, nargs=2, default=[20, 60], metavar=("FIRST", "LAST"))
    parser.add_argument("--sdk-concurrency", type=int, default=5, help="5 is its default")
    parser.add_argument("--speed", type=float, help="by default 2 up to 20 scenarios, and 10 above")
    given = parser.parse_args()
    speed, met = given.speed, []
    for count in given.scenarios:
        given.speed = speed or (2 if count <= 20 else 10)
        met.append(meets_targets(count, given))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
