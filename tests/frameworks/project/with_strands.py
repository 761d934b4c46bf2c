from functools import cache

import tools
from pydantic import BaseModel
from strands import Agent, tool
from strands.models import BedrockModel

check_stock, refund = tool(tools.check_stock), tool(tools.refund)
model = BedrockModel()


class Quote(BaseModel):
    title: str


def build(**options):
    return Agent(model, tools=[check_stock, refund], callback_handler=None, **options)


def function(prompt):
    return str(agent(prompt))


@tool
def colleague(request: str) -> str:
    """Ask a colleague."""
    return str(build()(request))


def lazy(prompt):
    return str(_once()(prompt))


_once = cache(build)
agent = build()
method = agent.invoke_async
delegating = Agent(model, tools=[colleague], callback_handler=None)
structured = build(structured_output_model=Quote)
