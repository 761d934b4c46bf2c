import tools
from agents import Agent, Runner, WebSearchTool, function_tool
from pydantic import BaseModel

check_stock, refund = function_tool(tools.check_stock), function_tool(tools.refund)


class Quote(BaseModel):
    title: str


def build(**options):
    return Agent("shop", tools=[check_stock, refund], **options)


async def function(prompt):
    return (await Runner.run(agent, prompt)).final_output


@function_tool
async def colleague(request: str) -> str:
    """Ask a colleague."""
    return await function(request)


agent = build()
delegating = Agent("desk", tools=[colleague])
as_tool = Agent("desk", tools=[agent.as_tool("colleague", "Ask a colleague.")])
handing_over = Agent("desk", handoffs=[agent])
structured = build(output_type=Quote)
hosted = Agent("shop", tools=[check_stock, WebSearchTool()])
approving = Agent("shop", tools=[function_tool(tools.refund, needs_approval=True)])
