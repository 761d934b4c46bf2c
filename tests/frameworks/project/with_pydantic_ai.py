from datetime import date

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.native_tools import WebSearchTool
from tools import check_stock, refund


class Quote(BaseModel):
    title: str


def build(**options):
    return Agent("openai-chat:gpt-5", tools=[check_stock, refund], **options)


async def function(prompt):
    return (await agent.run(prompt)).output


async def colleague(request: str) -> str:
    """Ask a colleague."""
    return await function(request)


def opens(day: date) -> str:
    """The opening hours."""
    return "live"


agent = build()
method = agent.run_sync
delegating = Agent("openai-chat:gpt-5", tools=[colleague])
structured = build(output_type=Quote)
hosted = Agent("openai-responses:gpt-5", tools=[check_stock], capabilities=[NativeTool(WebSearchTool())])
dated = Agent("openai-chat:gpt-5", tools=[opens])
dependent = build(deps_type=Quote)
