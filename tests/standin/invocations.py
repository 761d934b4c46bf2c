"""InvokeAgentRuntime: the platform between a caller and the agent's container."""

import asyncio
import json
import secrets
import time
import uuid
from functools import partial

import httpx
from botocore.exceptions import ClientError
from starlette.responses import JSONResponse, Response, StreamingResponse
from strands.types.exceptions import ModelThrottledException

from tests.standin import container
from tests.standin.processes import Process
from tests.standin.protocol import InvalidRequestError, ServiceError
from tests.standin.shop import Shop

SEE_LOGS = "Please check your CloudWatch logs for more information."


class Invocations:
    def __init__(self, logs, images):
        self.logs, self.images = logs, images
        self.running = set()
        self.http = None

    def stop(self, runtime, session_id):
        if session_id not in runtime.turns:
            raise ServiceError(404, "ResourceNotFoundException", f"Session {session_id} not found")
        runtime.stopped[session_id] = time.time()
        return JSONResponse({})

    async def invoke(self, runtime, request, caller, headers):
        endpoint = request.get("qualifier", "DEFAULT")
        settings, faults = runtime.served(endpoint), runtime.faults
        shop = self.images.get(settings["agentRuntimeArtifact"]["containerConfiguration"]["containerUri"], Shop())
        _admit(runtime, shop)
        session_id, payload = request.get("runtimeSessionId") or str(uuid.uuid4()), json.loads(request["payload"])
        if session_id in runtime.stopped:
            raise InvalidRequestError("A turn was sent to a session that had been stopped")
        runtime.turns[session_id].append(payload)
        runtime.callers[caller] += 1
        if isinstance(shop, Process):
            return await self._forward(shop, settings, session_id, request["payload"], headers)
        if settings["protocolConfiguration"]["serverProtocol"] == "MCP":
            return JSONResponse({"jsonrpc": "2.0", "id": payload["id"], "result": {"capabilities": {}}})

        if session_id not in runtime.agents:
            runtime.agents[session_id] = shop.agent(caller)
        agent = runtime.agents[session_id]
        agent.model.outage = _outage(faults)
        turn = container.Turn(session_id, shop, agent, runtime.unified, partial(self.logs.put, runtime, endpoint))
        turn.user_id = request.get("runtimeUserId")
        await asyncio.sleep(faults.agent_seconds)
        reply = await self._serve(turn, request["payload"])
        if faults.strikes("reply_stalled"):
            await asyncio.sleep(3600)
        if faults.strikes("invoke_broken"):
            raise ServiceError(500, "InternalServerException", "Internal error")
        if reply.is_error:
            message = f"Received error ({reply.status_code}) from runtime. {SEE_LOGS}"
            raise ServiceError(424, "RuntimeClientError", message)
        headers = {"content-type": reply.headers["content-type"], container.SESSION_HEADER: session_id}
        if faults.strikes("stream_cut"):
            return StreamingResponse(_cut(reply.content), headers=headers)
        return Response(reply.content, headers=headers)

    async def _forward(self, process, settings, session_id, payload, headers):
        """The platform passes on the allowed headers, and adds the session and a parent span that it never exports."""
        allowed = [name.lower() for name in settings["requestHeaderConfiguration"]["requestHeaderAllowlist"]]
        passed = {"accept", "content-type", "traceparent", *allowed}
        sent = {name: value for name, value in headers.items() if name in passed or name.startswith("mcp-")}
        sent[container.SESSION_HEADER] = session_id
        sent["baggage"] = ",".join(filter(None, [headers.get("baggage"), f"session.id={session_id}"]))
        root = f"Root=1-{int(time.time()):x}-{secrets.token_hex(12)};Parent={secrets.token_hex(8)};Sampled=1"
        sent["x-amzn-trace-id"] = headers.get("x-amzn-trace-id", root)
        path = "mcp" if settings["protocolConfiguration"]["serverProtocol"] == "MCP" else "invocations"
        self.http = self.http or httpx.AsyncClient(
            trust_env=False, timeout=120, limits=httpx.Limits(keepalive_expiry=1)
        )
        reply = await self.http.post(f"{process.url}/{path}", content=payload, headers=sent)
        if reply.is_error:
            message = f"Received error ({reply.status_code}) from runtime. {SEE_LOGS}"
            raise ServiceError(424, "RuntimeClientError", message)
        return Response(reply.content, reply.status_code, media_type=reply.headers.get("content-type"))

    async def _serve(self, turn, payload):
        task = asyncio.create_task(container.serve(turn, payload))
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        while (turn.shop.hangs_on or turn.shop.waits_out_throttling) and not task.done():
            await asyncio.wait([task], timeout=0.2)
            turn.flush()  # the spans that have ended are exported while the agent still hangs
        return await task


def _admit(runtime, shop):
    faults = runtime.faults
    if faults.strikes("invoke_throttled"):
        raise ServiceError(429, "ThrottlingException", "Rate exceeded")
    if faults.strikes("invoke_conflict"):
        raise ServiceError(409, "RetryableConflictException", "Session operation in progress, please retry")
    if runtime.status == "CREATING" or not shop.starts or faults.strikes("start_failed"):
        raise ServiceError(424, "RuntimeClientError", f"An error occurred when starting the runtime. {SEE_LOGS}")


def _outage(faults):
    if faults.strikes("model_throttled"):
        return ModelThrottledException("Too many requests, please wait before trying again.")
    if faults.strikes("model_down"):
        error = {"Code": "ServiceUnavailableException", "Message": "Bedrock is unable to process your request."}
        return ClientError({"Error": error}, "ConverseStream")
    if "model_denied" in faults.rates and faults.strikes("model_denied"):
        error = {"Code": "AccessDeniedException", "Message": "Not authorized to perform: bedrock:InvokeModel"}
        return ClientError({"Error": error}, "ConverseStream")
    return None


async def _cut(content):
    yield content[: content.find(b"\n\n") + 2]
    raise ConnectionResetError
