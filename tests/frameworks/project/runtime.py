from contextlib import asynccontextmanager

from bedrock_agentcore import BedrockAgentCoreApp
from with_strands import build, lazy

app = BedrockAgentCoreApp()
conversations = {}


@app.entrypoint
async def stream(payload, context):
    if context.session_id not in conversations:
        conversations[context.session_id] = build()
    async for event in conversations[context.session_id].stream_async(payload["prompt"]):
        if "event" in event:
            yield event


@asynccontextmanager
async def lifespan(app):
    yield {"greeting": "hello"}


plain = BedrockAgentCoreApp(lifespan=lifespan)
plain.entrypoint(lambda payload, context: {"result": f"{context.request.state.greeting} {payload['prompt']}"})
remembering = BedrockAgentCoreApp()
remembering.entrypoint(lambda payload: lazy(payload["prompt"]))
pinning = BedrockAgentCoreApp()
pinning.entrypoint(lambda payload: payload["context"]["fixtures"])
