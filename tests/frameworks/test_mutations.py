"""Seeded edits to agents on real frameworks: playback calls a scenario untouched just when it behaves as before, live.

REGATE_TEST_MUTANTS sets the number of edited agents for each framework, and REGATE_TEST_SEED the seed.
"""

import json
import os
import random
import re
from collections import defaultdict
from pathlib import Path

from regate.collector.config import load_config
from regate.collector.running.collection import Options, open_collection
from regate.warehouse.store import Warehouse
from tests.collector.playback.playing import record
from tests.collector.project import trials, write_suite

FRAMEWORKS = ("langgraph", "openai_agents", "pydantic_ai", "strands", "adk")
PROMPTS = (
    'call shipping_fee {"zone": "north"}',
    'call shipping_fee {"zone": "south"} call refund {"order": "7"}',
    'call refund {"order": "7"}',
    "hello",
)
EDITS = (
    ("in a bookshop.", "in a bookshop. Be brief."),
    ("TEMPERATURE = 0.25", "TEMPERATURE = 0.75"),
    ('SIZE = "mini"', 'SIZE = "large"'),
    ("12.95", "21.95"),
    ("8.5}", "8.50}"),
    (":.2f}", ":.1f}"),
    ("FEES[zone]", "FEES['north']"),
    ("to send a parcel", "to post a parcel"),
    ("(zone: str)", "(zone: str, express: bool = False)"),
    ("[shipping_fee, refund]", "[refund, shipping_fee]"),
    ("answer.strip()", "answer.strip().upper()"),
    ("answer.strip()", "answer.strip().replace('refunded', 'kept')"),
    ("refunds.append(order)", "refunds.extend([order, order])"),
    ("refunds.append(order)", "pass"),
    ("refunds.append(order)", "refunds.extend([order])"),
    ("refunds = []", "refunds = []  # in the order in which they were made"),
)
DESK = """
import importlib
import mutable_shop  # and with it the frameworks, before any trial

async def agent(prompt):
    name = prompt.split()[0]
    shop = importlib.import_module(f"shops.{name}")
    shop.refunds.clear()
    return shop.polished(await getattr(shop, "with_" + name.rpartition("_")[0])(prompt))
"""
CHECK = """
import sys

def refunded_once(attempt):
    return sys.modules[f"shops.{attempt.scenario.id}"].refunds == ["7"] * ("refund" in attempt.scenario.turns[0].input)
"""


def behaviour(server, finished):
    """What the server saw of each scenario, and what came of it. Only ids that differ in every run are left out."""
    seen = defaultdict(list)
    for request in server.requests:
        body = {name: value for name, value in request.body.items() if name != "prompt_cache_key"}
        text = re.sub(r'"(id|call_id|tool_call_id|toolUseId)": "[^"]*"', "", json.dumps(body))
        seen[request.prompt.split()[0]].append((request.model, text))
    server.served.clear()
    return {
        each.scenario_id: (seen[each.scenario_id], each.response, [s.score for s in each.scores]) for each in finished
    }


def test_no_edit_that_changes_behaviour_is_called_untouched(python, model_server):
    chance, source = random.Random(int(os.environ.get("REGATE_TEST_SEED", "1"))), Path("mutable_shop.py").read_text()
    ids = [
        f"{name}_{number}" for name in FRAMEWORKS for number in range(int(os.environ.get("REGATE_TEST_MUTANTS", "16")))
    ]
    edits = {id_: EDITS[place % len(EDITS)] for place, id_ in enumerate(ids)}
    scenarios = [{"id": id_, "prompt": f"{id_} {chance.choice(PROMPTS)}"} for id_ in ids]
    write_suite(*scenarios, evaluators=[{"name": "refunded_once", "function": "checks:refunded_once"}])
    Path("desk.py").write_text(DESK)
    Path("checks.py").write_text(CHECK)
    Path("shops").mkdir()
    for id_ in ids:
        Path(f"shops/{id_}.py").write_text(source)
    ref = record("desk:agent", "--python", python)
    before = behaviour(model_server, trials())
    assert {score for _, _, scores in before.values() for score in scores} == {1}

    for id_, (old, new) in edits.items():
        assert source.count(old) == 1
        Path(f"shops/{id_}.py").write_text(source.replace(old, new) + "\n")
    options = Options(suite="suite.json", agent="desk:agent", python=python, branch="change", quiet=True)
    with open_collection(Warehouse(".regate"), load_config(), options) as collection:
        played = collection.play_back([ref])
        assert model_server.calls == 0
        collection.run(dict.fromkeys(ids, 1))
        after = behaviour(model_server, collection.finished_trials())

    same = {id_ for id_ in ids if before[id_] == after[id_]}
    assert len(ids) / 5 < len(same) < len(ids) * 4 / 5
    assert {id_: edits[id_] for id_ in ids if id_ not in same and not played[id_].difference} == {}
    assert {id_: played[id_].difference.detail for id_ in same if played[id_].difference} == {}
