"""Plays one trial for each line of JSON that it is sent, so that many cases share one slow import of a framework."""

import asyncio
import importlib
import inspect
import json
import sys
import traceback
import uuid
from types import SimpleNamespace

from regate.collector.failures import AgentFailedError
from regate.collector.worker import frameworks, trials
from regate.collector.worker.taps import placing
from regate.datasets.agents import Context
from regate.datasets.support.errors import RegateError


async def play(agent, turns, tools=None, fixtures=()):
    module, name = agent.split(":")
    found = getattr(importlib.import_module(module), name)
    found = found() if name == "build" else found
    pinned = {"fixtures": fixtures} if fixtures else {}
    fixtures = [SimpleNamespace(**{"arguments": {}, "result": None, "error": None, **one}) for one in fixtures]
    context = Context(uuid.uuid4().hex, "case", tools=tools, fixtures=fixtures)
    with trials.in_flight(trials.RunningTrial(context.session_id, context, lambda *_: None)):
        return {"replies": await converse(found, context, pinned, turns), "recorded": context.calls}


async def converse(found, context, pinned, turns):
    if conversation := frameworks.conversation_with(found, context, pinned):
        async with conversation as ask:
            return [await ask(turn) for turn in turns]
    async with frameworks.session_around(found, context, False):
        return [await (found(t) if inspect.iscoroutinefunction(found) else asyncio.to_thread(found, t)) for t in turns]


async def main(answers):
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            answer = await asyncio.create_task(play(**json.loads(line)))
        except (RegateError, AgentFailedError) as error:
            answer = {"replies": f"Refused: {error}"}
        except Exception:
            answer = {"crash": traceback.format_exc()}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    placing.install()
    asyncio.run(main(answers))
