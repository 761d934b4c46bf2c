"""The providers' own clients, streamed or not, and sub-agents at work side by side, all answered from recordings."""

from pathlib import Path

from tests.collector.playback.playing import play, record, touched
from tests.collector.project import write_suite
from tests.frameworks.test_bare_clients import AGENTS

DESK = """
import asyncio, inspect
import bare_clients

async def ask(name, prompt):
    function = getattr(bare_clients, name)
    return await (function(prompt) if inspect.iscoroutinefunction(function) else asyncio.to_thread(function, prompt))

async def agent(prompt):
    name, _, prompt = prompt.partition(" ")
    return " ".join(await asyncio.gather(ask(name, prompt), ask(name, prompt.replace(": ", ": 1"))))
"""


def test_every_client_is_answered_over_several_turns(python, model_server):
    Path("desk.py").write_text(DESK)
    turns = {name: [{"input": f'{name} call lookup {{"id": {number}}}'} for number in (1, 2)] for name in AGENTS}
    write_suite(*({"id": name, "turns": turns[name], "required_tools": ["lookup"]} for name in AGENTS))
    model_server.delay = 0.1
    ref, calls = record("desk:agent", "--python", python, trials=2), model_server.calls

    assert not touched(play("desk:agent", ref, python=python))
    assert model_server.calls == calls
