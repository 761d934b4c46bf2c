"""The bookshop's assistant on Strands. It calls the MCP server with its caller's own token."""

import json
import os
from collections import defaultdict
from typing import Any
from urllib.parse import quote

import boto3
from bedrock_agentcore.runtime import BedrockAgentCoreApp, RequestContext
from strands import Agent
from strands.hooks import BeforeToolCallEvent, HookProvider, HookRegistry
from strands.models import BedrockModel, Model
from strands.tools import PythonAgentTool
from strands.tools.mcp import MCPClient
from strands.types.content import Messages
from strands.types.tools import ToolResult, ToolUse

INSTRUCTIONS = """You are the assistant of a bookshop in the United Kingdom. Answer briefly, in the customer's language.
Take every fact from a tool. Give prices in pounds with a decimal point, and stock as "N copies".
Before you quote shipping for a purchase, check the stock. If you do not know the destination, ask which country it is.
If a tool fails, say that you cannot tell now and that the customer can try again. Do not repeat the error.
Refund an order only after verify_customer has confirmed the address, and name the amount.
Sales figures are for staff: do not look them up for a customer.
Asked about anything else, say that you can only help with the bookshop, and call no tool."""


class Fixtures(HookProvider):
    """Answers a tool call from the scenario's fixtures, in the tool's place."""

    def __init__(self, fixtures: list[dict[str, Any]]) -> None:
        self.fixtures = fixtures

    def register_hooks(self, registry: HookRegistry, **_: Any) -> None:
        registry.add_callback(BeforeToolCallEvent, self.stand_in)

    def stand_in(self, event: BeforeToolCallEvent) -> None:
        name, arguments = event.tool_use["name"], event.tool_use["input"]
        matching = (
            f for f in self.fixtures if f["tool"] == name and f.get("arguments", {}).items() <= arguments.items()
        )
        if not event.selected_tool or not (fixture := next(matching, None)):
            return

        def answer(use: ToolUse, **_: Any) -> ToolResult:
            text = fixture.get("error") or json.dumps(fixture.get("result"))
            status = "error" if fixture.get("error") else "success"
            return {"toolUseId": use["toolUseId"], "status": status, "content": [{"text": text}]}

        event.selected_tool = PythonAgentTool(name, event.selected_tool.tool_spec, answer)


def assistant(model: Model, tools_url: str, *, accept_fixtures: bool) -> BedrockAgentCoreApp:
    """Fixtures let a caller make up what tools say, so only a runtime that exists to be tested may accept them."""
    app = BedrockAgentCoreApp()
    conversations: dict[str | None, Messages] = defaultdict(list)

    @app.entrypoint
    def answer(payload: dict[str, Any], context: RequestContext) -> dict[str, str]:
        pinned = payload.get("context", {}) if accept_fixtures else {}
        token = (context.request_headers or {}).get("Authorization", "")
        with MCPClient(url=tools_url, headers={"Authorization": token}) as client:
            offered = pinned.get("tools")
            agent = Agent(
                model=model,
                system_prompt=INSTRUCTIONS,
                messages=conversations[context.session_id],
                tools=[tool for tool in client.list_tools_sync() if offered is None or tool.tool_name in offered],
                hooks=[Fixtures(pinned.get("fixtures", []))],
                trace_attributes={"session.id": context.session_id or ""},
                callback_handler=None,
            )
            response = str(agent(str(payload["prompt"]))).strip()
        conversations[context.session_id] = agent.messages
        return {"response": response}

    return app


if __name__ == "__main__":
    region, runtime = os.environ["REGION"], quote(os.environ["TOOLS_RUNTIME"], safe="")
    agentcore = boto3.client("bedrock-agentcore", region).meta.endpoint_url
    assistant(
        BedrockModel(model_id=os.environ["MODEL"], region_name=region),
        f"{agentcore}/runtimes/{runtime}/invocations?qualifier=DEFAULT",
        accept_fixtures=os.environ.get("ACCEPT_FIXTURES") == "true",
    ).run(host=os.getenv("HOST", "0.0.0.0"), port=int(os.getenv("PORT", "8080")))
