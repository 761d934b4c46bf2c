"""A hand-written tool loop on each bare client. It returns only text."""

import json

import anthropic
import boto3
import openai
import tools

SCHEMAS = {"check_stock": "sku", "refund": "order"}
SCHEMAS = {name: {"type": "object", "properties": {key: {"type": "string"}}} for name, key in SCHEMAS.items()}
OPENAI, ANTHROPIC, BEDROCK = openai.OpenAI(), anthropic.Anthropic(), boto3.client("bedrock-runtime")


def agent(prompt, context):
    return globals()[f"_{context.role}"](prompt)


def _openai(prompt):
    offered = [{"type": "function", "function": {"name": name, "parameters": form}} for name, form in SCHEMAS.items()]
    messages = [{"role": "user", "content": prompt}]
    while True:
        message = OPENAI.chat.completions.create(model="gpt-5", messages=messages, tools=offered).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = getattr(tools, call.function.name)(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def _anthropic(prompt):
    offered = [{"name": name, "input_schema": form} for name, form in SCHEMAS.items()]
    messages = [{"role": "user", "content": prompt}]
    while True:
        with ANTHROPIC.messages.stream(model="claude", max_tokens=99, messages=messages, tools=offered) as stream:
            content = stream.get_final_message().content
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": getattr(tools, block.name)(**block.input)}
            for block in content
            if block.type == "tool_use"
        ]
        if not results:
            return content[0].text
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


def _boto3(prompt):
    offered = {"tools": [{"toolSpec": {"name": name, "inputSchema": {"json": form}}} for name, form in SCHEMAS.items()]}
    messages = [{"role": "user", "content": [{"text": prompt}]}]
    while True:
        message = BEDROCK.converse(modelId="nova", messages=messages, toolConfig=offered)["output"]["message"]
        results = [
            {"toolUseId": use["toolUseId"], "content": [{"text": getattr(tools, use["name"])(**use["input"])}]}
            for use in (block["toolUse"] for block in message["content"] if "toolUse" in block)
        ]
        if not results:
            return message["content"][0]["text"]
        messages += [message, {"role": "user", "content": [{"toolResult": result} for result in results]}]
