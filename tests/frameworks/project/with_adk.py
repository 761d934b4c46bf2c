from google.adk.agents import Agent, SequentialAgent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.adk.tools import google_search
from google.adk.tools.agent_tool import AgentTool
from pydantic import BaseModel
from tools import check_stock, refund

MODEL = "gemini-2.5-flash"


class Quote(BaseModel):
    title: str


def build(**options):
    return Agent(name="colleague", model=MODEL, tools=[check_stock, refund], **options)


async def function(prompt):
    events = await InMemoryRunner(agent).run_debug(prompt, quiet=True)
    return events[-1].content.parts[0].text


agent = build()
method = agent.run_async
app = App(name="shop", root_agent=build())
runner = InMemoryRunner(build())
sequence = SequentialAgent(name="steps", sub_agents=[build()])
delegating = Agent(name="desk", model=MODEL, tools=[AgentTool(build())])
handing_over = Agent(name="desk", model=MODEL, sub_agents=[build()])
structured = Agent(name="shop", model=MODEL, output_schema=Quote)
hosted = Agent(name="shop", model=MODEL, tools=[check_stock, google_search])
guarded = build(before_tool_callback=lambda tool, args, tool_context: {"result": "blocked"})
