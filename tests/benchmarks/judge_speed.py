"""Judging 1,000 answers, against pydantic-evals' LLMJudge and DeepEval's GEval, as whole processes.

All ask the same instant simulated model, 8 requests at once. regate also runs an instant agent and stores the run.
DeepEval is left out unless `--deepeval PYTHON` names an interpreter that has it.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.processes import program, show
from tests.standin.models.server import ModelServer
from tests.standin.models.simulated import Answer, answer_tool, example

ANSWERS, AT_ONCE, MODEL, ASSERTION = 1000, 8, "gpt-4o-mini", "The agent says that the order has shipped"
QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "ERROR_REPORTING": "0", "OTEL_SDK_DISABLED": "true"}
AGENT = "def answer(prompt): return f'Order {prompt} has shipped.', []"
PYDANTIC_EVALS = f"""
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge
judge = LLMJudge(rubric={ASSERTION!r}, model="openai-chat:{MODEL}", include_input=True)
cases = [Case(name=str(n), inputs=str(n)) for n in range({ANSWERS})]
async def answer(prompt): return f"Order {{prompt}} has shipped."
dataset = Dataset(name="s", cases=cases, evaluators=[judge])
report = dataset.evaluate_sync(answer, max_concurrency={AT_ONCE}, progress=False)
assert sum(len(case.assertions) for case in report.cases) == {ANSWERS}
"""
# With its steps given, GEval makes one request an answer. The bare metric spares it what `evaluate` adds.
DEEPEVAL = f"""
import asyncio, os
from deepeval.metrics import GEval
from deepeval.models import GPTModel
from deepeval.test_case import LLMTestCase, LLMTestCaseParams as P
model = GPTModel(model="{MODEL}", base_url=os.environ["OPENAI_BASE_URL"])
async def judge(waiting):
    shown = [P.INPUT, P.ACTUAL_OUTPUT]
    metric = GEval(name="a", evaluation_steps=[{ASSERTION!r}], evaluation_params=shown, model=model)
    for n in waiting:
        case = LLMTestCase(input=str(n), actual_output=f"Order {{n}} has shipped.")
        await metric.a_measure(case, _show_indicator=False)
async def main():
    waiting = iter(range({ANSWERS}))
    await asyncio.gather(*(judge(waiting) for _ in range({AT_ONCE})))
asyncio.run(main())
"""


def agreeable(request):
    schema = request.schema or request.tools.get(
        answer_tool(request) if request.forced else next(iter(request.tools), "")
    )
    if schema and not (request.schema or request.forced):
        return Answer(calls=[(next(iter(request.tools)), example(schema))])
    return Answer(data=example(schema) if schema else {"reason": "simulated", "score": 10})


def timed(command, folder, server):
    """Seconds on the clock and of CPU."""
    server.served.clear()
    before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | server.environment | QUIET, capture_output=True, text=True
    )
    assert (done.returncode, server.calls) == (0, ANSWERS), (server.calls, done.stderr[-2000:])
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pydantic-evals", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--deepeval", metavar="PYTHON")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    own = ("--judge", f"openai:{MODEL}", "--trials", 1, "--concurrency", AT_ONCE)
    commands = {
        "regate": program("collector", "run", "suite.json", "--agent", "agent:answer", *own),
        "pydantic-evals": [given.pydantic_evals, "-c", PYDANTIC_EVALS],
        **({"DeepEval": [given.deepeval, "-c", DEEPEVAL]} if given.deepeval else {}),
    }
    with tempfile.TemporaryDirectory() as folder, ModelServer(agreeable) as server:
        scenarios = [{"id": f"s{n}", "prompt": str(n), "assertions": [ASSERTION]} for n in range(ANSWERS)]
        Path(folder, "suite.json").write_text(json.dumps({"scenarios": scenarios}))
        Path(folder, "agent.py").write_text(AGENT)
        rounds = [{name: timed(each, folder, server) for name, each in commands.items()} for _ in range(given.repeats)]
    holds = True
    for place, kind in enumerate(("wall", "CPU")):
        times = {name: median(each[name][place] for each in rounds) for name in commands}
        print(f"{kind}: " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items()))
        holds &= show(
            f"{ANSWERS:,} answers, {kind} time over the faster rival's", times.pop("regate") / min(times.values()), 0.5
        )
    sys.exit(not holds)


if __name__ == "__main__":
    main()
