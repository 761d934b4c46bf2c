"""The whole job on the simulated bookshop agent, in a warehouse of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import cast

from regate.analyzer.gate.collecting import collect_case
from regate.analyzer.gate.judging import judge_case, store_report
from regate.analyzer.gate.report import Report
from regate.collector.config import Config
from regate.collector.running.collection import Options, open_collection
from regate.datasets.bookshop import SUITE, model
from regate.datasets.bookshop.agent import make_agent
from regate.datasets.bookshop.clerk import Change
from regate.datasets.reading.loading import load_suite
from regate.warehouse.records import Code
from regate.warehouse.store import Warehouse

FOLDER = ".regate-demo"
MAIN_RUNS = 15
WITH_A_MODEL = "with-a-model"  # the variant whose agent calls a simulated model
FEES_TO_JAPAN = {"refactored": None, "dearer_to_japan": 18.95}  # by change


def demo_warehouse(wanted: str | None) -> Warehouse:
    """The first folder that is new or the demo's own. A team's bucket is never written to."""
    asked = [wanted] if wanted and "://" not in wanted else []
    spare = (FOLDER if n == 1 else f"{FOLDER}-{n}" for n in count(1))
    return next(Warehouse(folder) for folders in (asked, spare) for folder in folders if _is_free(folder))


def record_main(warehouse: Warehouse) -> None:
    suite = load_suite(SUITE)
    for number in range(1, MAIN_RUNS + 1):
        if warehouse.has_run(run_id := _main_run(number)):
            continue
        agent = make_agent(seed=run_id)
        options = Options(suite=suite, agent=agent, run_id=run_id, code=Code(branch="main"), quiet=True)
        with open_collection(warehouse, Config(), options) as collection:
            collection.run(collection.full_plan())
            collection.store()


def gate_change(warehouse: Warehouse, change: str) -> Report:
    agent = make_agent(cast(Change, change), seed=change)
    options = Options(suite=SUITE, agent=agent, code=Code(branch=change.replace("_", "-")), quiet=True)
    report = judge_case(warehouse, collect_case(warehouse, Config(), options))
    store_report(warehouse, report)
    return report


def gate_played_back(warehouse: Warehouse, changes: Sequence[str]) -> Iterator[Report]:
    """Main is recorded anew each time, since the model's port is part of every request."""
    suite = load_suite(SUITE)
    # Redaction alters the recordings of these, whose prompts hold an e-mail address.
    suite = suite.model_copy(update={"scenarios": tuple(s for s in suite.scenarios if "refund" not in s.id)})
    config = Config(variant=WITH_A_MODEL)
    with model.simulated_model() as port:
        options = Options(suite=suite, quiet=True, stateless=True)
        on_main = replace(options, agent=model.make_agent(port), code=Code(branch="main"), trials=5)
        with open_collection(warehouse, config, on_main) as collection:
            collection.run(collection.full_plan())
            collection.store()
        for change in changes:
            agent, code = model.make_agent(port, FEES_TO_JAPAN[change]), Code(branch=change.replace("_", "-"))
            case = collect_case(warehouse, config, replace(options, agent=agent, code=code))
            store_report(warehouse, report := judge_case(warehouse, case))
            yield report


def _main_run(number: int) -> str:
    return f"demo-main-{number:02}"


def _is_free(folder: str) -> bool:
    if Path(folder).resolve() == Path(".regate").resolve():  # where the user's own runs will go
        return False
    warehouse = Warehouse(folder)
    series = {each.suite for each in warehouse.series()}
    return not series or (len(series) == 1 and warehouse.has_run(_main_run(1)))
