"""Agents on the providers' own clients that return nothing but text. Each looks up what its model asks for."""

import json
from functools import cache
from threading import Lock

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
_building = Lock()


def lookup(id):
    return f"order {id} has shipped"


@cache
def _client(name):
    if name == "bedrock":
        import boto3

        return boto3.client("bedrock-runtime")
    if name == "gemini":
        from google import genai

        return genai.Client()
    if "OpenAI" in name:
        import openai

        return getattr(openai, name)()
    import anthropic

    return getattr(anthropic, name)()


def client(name):
    with _building:
        return _client(name)


def streams(prompt):
    """Every other scenario does."""
    return int(prompt.rstrip("}").split()[-1]) % 2


def _chat(messages, stream):
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    return {"model": "simulated", "messages": messages, "tools": tools, **usage}


def _chat_goes_on(messages, message):
    calls = [
        {"id": call.id, "type": "function", "function": call.function.to_dict()} for call in message.tool_calls or ()
    ]
    messages.append({"role": "assistant", "content": message.content, "tool_calls": calls})
    for call in calls:
        result = lookup(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return bool(calls)


def openai_sync(prompt):
    api, messages = client("OpenAI").chat.completions, [{"role": "user", "content": prompt}]
    while True:
        if streams(prompt):
            with api.stream(**_chat(messages, True)) as stream:
                answer = stream.get_final_completion()
        else:
            answer = api.create(**_chat(messages, False))
        if not _chat_goes_on(messages, answer.choices[0].message):
            return answer.choices[0].message.content


async def openai_async(prompt):
    api, items = client("AsyncOpenAI").responses, [{"role": "user", "content": prompt}]
    request = {
        "model": "simulated",
        "input": items,
        "tools": [{"type": "function", "name": "lookup", "parameters": SCHEMA}],
    }
    while True:
        if streams(prompt):
            async with api.stream(**request) as stream:
                answer = await stream.get_final_response()
        else:
            answer = await api.create(**request)
        if not (calls := [item for item in answer.output if item.type == "function_call"]):
            return answer.output_text
        for call in calls:
            result = lookup(**json.loads(call.arguments))
            items += [call.to_dict(), {"type": "function_call_output", "call_id": call.call_id, "output": result}]


def _messages(prompt):
    tools = [{"name": "lookup", "input_schema": SCHEMA}]
    return {"model": "simulated", "max_tokens": 99, "messages": [{"role": "user", "content": prompt}], "tools": tools}


def _messages_go_on(request, answer):
    uses = [block for block in answer.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": lookup(**use.input)} for use in uses]
    request["messages"] += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]
    return bool(uses)


def anthropic_sync(prompt):
    api, request = client("Anthropic").messages, _messages(prompt)
    while True:
        if streams(prompt):
            with api.stream(**request) as stream:
                answer = stream.get_final_message()
        else:
            answer = api.create(**request)
        if not _messages_go_on(request, answer):
            return answer.content[0].text


async def anthropic_async(prompt):
    api, request = client("AsyncAnthropic").messages, _messages(prompt)
    while True:
        if streams(prompt):
            async with api.stream(**request) as stream:
                answer = await stream.get_final_message()
        else:
            answer = await api.create(**request)
        if not _messages_go_on(request, answer):
            return answer.content[0].text


def _streamed_content(events):
    text, use, arguments = "", None, ""
    for event in events:
        use = use or event.get("contentBlockStart", {}).get("start", {}).get("toolUse")
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        arguments += delta.get("toolUse", {}).get("input", "")
    return [{"toolUse": {**use, "input": json.loads(arguments)}} if use else {"text": text}]


def boto3_sync(prompt):
    messages = [{"role": "user", "content": [{"text": prompt}]}]
    tools = {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": SCHEMA}}}]}
    request = {"modelId": "simulated", "messages": messages, "toolConfig": tools}
    while True:
        if streams(prompt):
            content = _streamed_content(client("bedrock").converse_stream(**request)["stream"])
        else:
            content = client("bedrock").converse(**request)["output"]["message"]["content"]
        if not (use := content[-1].get("toolUse")):
            return content[0]["text"]
        result = {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": lookup(**use["input"])}]}}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]


def _contents(prompt):
    config = {"tools": [{"function_declarations": [{"name": "lookup", "parameters_json_schema": SCHEMA}]}]}
    return {"model": "simulated", "contents": [{"role": "user", "parts": [{"text": prompt}]}], "config": config}


def _contents_go_on(request, chunks):
    calls = [call for chunk in chunks for call in chunk.function_calls or ()]
    results = [
        {"function_response": {"name": call.name, "response": {"result": lookup(**call.args)}}} for call in calls
    ]
    asked = [{"function_call": call} for call in calls]
    request["contents"] += [{"role": "model", "parts": asked}, {"role": "user", "parts": results}]
    return bool(calls)


def gemini_sync(prompt):
    api, request = client("gemini").models, _contents(prompt)
    while True:
        chunks = list(api.generate_content_stream(**request)) if streams(prompt) else [api.generate_content(**request)]
        if not _contents_go_on(request, chunks):
            return "".join(chunk.text or "" for chunk in chunks)


async def gemini_async(prompt):
    api, request = client("gemini").aio.models, _contents(prompt)
    while True:
        if streams(prompt):
            chunks = [chunk async for chunk in await api.generate_content_stream(**request)]
        else:
            chunks = [await api.generate_content(**request)]
        if not _contents_go_on(request, chunks):
            return "".join(chunk.text or "" for chunk in chunks)


def killed_in_a_stream(prompt):
    import os

    messages = [{"role": "user", "content": prompt}]
    for chunk in client("OpenAI").chat.completions.create(**_chat(messages, True), stream=True):
        if chunk.choices[0].delta.tool_calls:
            os.kill(os.getpid(), 9)
