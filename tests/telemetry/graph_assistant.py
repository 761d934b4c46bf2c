"""The bookshop's assistant on LangGraph, with the example's MCP server as its tools."""

import os
from urllib.parse import quote

import httpx2
from bedrock_agentcore.runtime import BedrockAgentCoreApp
from langchain.agents import create_agent
from langchain_aws import ChatBedrockConverse
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

app = BedrockAgentCoreApp()
model = ChatBedrockConverse(model=os.environ["MODEL"], region_name=os.environ["REGION"])
conversations = InMemorySaver()
runtime = quote(os.environ["TOOLS_RUNTIME"], safe="")
url = f"{os.environ['AWS_ENDPOINT_URL_BEDROCK_AGENTCORE']}/runtimes/{runtime}/invocations?qualifier=DEFAULT"


def as_tool(client, listed):
    async def call(**arguments):
        return (await client.call_tool(listed.name, arguments)).content[0].text

    return StructuredTool(
        name=listed.name, description=listed.description, args_schema=listed.input_schema, coroutine=call
    )


@app.entrypoint
async def answer(payload, context):
    async with (
        httpx2.AsyncClient(headers={"Authorization": context.request_headers["Authorization"]}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        tools = [as_tool(client, listed) for listed in (await client.list_tools()).tools]
        state = await create_agent(model, tools, checkpointer=conversations).ainvoke(
            {"messages": [("user", payload["prompt"])]}, {"configurable": {"thread_id": context.session_id}}
        )
    return {"response": state["messages"][-1].text}


app.run(host=os.environ["HOST"], port=int(os.environ["PORT"]))
