"""A loopback stand-in for AgentCore, CloudWatch Logs and Cognito, which real clients reach over HTTP."""

import gzip
import os
import socket
import threading
import time
from collections import Counter

import uvicorn
from botocore import xform_name
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tests.standin import otlp
from tests.standin.evaluations import Evaluations
from tests.standin.faults import Faults
from tests.standin.identity import Identity
from tests.standin.invocations import Invocations
from tests.standin.logs import Logs
from tests.standin.managed import Managed
from tests.standin.protocol import InvalidRequestError, ServiceError, parse, signed_region, validate
from tests.standin.runtimes import ACCOUNT, ControlPlane, Runtime

CALLER = f"arn:aws:sts::{ACCOUNT}:assumed-role/gate/job"
IMAGE = f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/shop:main"
SERVICES = (
    "BEDROCK_AGENTCORE",
    "BEDROCK_AGENTCORE_CONTROL",
    "CLOUDWATCH_LOGS",
    "COGNITO_IDENTITY_PROVIDER",
    "SECRETS_MANAGER",
    "STS",
)


class StandIn:
    def __init__(self):
        self.images = {}  # the Shop that each image holds; any other holds the healthy one
        self.denied = set()  # operations that the caller may not use
        self.calls = Counter()
        self.invalid = []  # requests that broke the service model
        self.control = ControlPlane()
        self.identity = Identity()
        self.logs = Logs()
        self.managed = Managed()
        self.evaluations = Evaluations(self.logs)
        self.invocations = Invocations(self.logs, self.images)

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.token_url = f"{self.url}/oauth2/token"
        self.environment = {f"AWS_ENDPOINT_URL_{service}": self.url for service in SERVICES} | {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        config = uvicorn.Config(self, log_level="critical", log_config=None, lifespan="off", timeout_keep_alive=120)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join(5)

    def take_over(self, environment):
        """For a script, which has no conftest.py to keep it from a real account."""
        for name in [name for name in environment if name.startswith(("AWS_", "OTEL_", "REGATE_", "GITHUB_"))]:
            del environment[name]
        environment.update(self.environment, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)

    def add_runtime(
        self,
        name,
        *,
        image=IMAGE,
        shop=None,
        region="us-east-1",
        faults=None,
        oauth=False,
        unified=False,
        protocol="HTTP",
        ready_in=0,
    ):
        if shop:
            self.images[image := f"{image}-{name}"] = shop
        settings = {
            "agentRuntimeArtifact": {"containerConfiguration": {"containerUri": image}},
            "roleArn": f"arn:aws:iam::{ACCOUNT}:role/{name}",
            "description": "A bookshop",
            "networkConfiguration": {"networkMode": "PUBLIC"},
            "protocolConfiguration": {"serverProtocol": protocol},
            "lifecycleConfiguration": {"idleRuntimeSessionTimeout": 300, "maxLifetime": 3600},
            "environmentVariables": {"MODEL": "scripted"},
            "requestHeaderConfiguration": {"requestHeaderAllowlist": ["Authorization"]},
        }
        if unified:
            settings["environmentVariables"]["UNIFIED_TRACES_DESTINATION_ENABLED"] = "true"
        if oauth:
            authorizer = {"discoveryUrl": f"{self.url}/.well-known/openid-configuration"}
            settings["authorizerConfiguration"] = {"customJWTAuthorizer": authorizer}
        runtime = Runtime(name, region, [settings], faults or Faults(), unified)
        runtime.busy = ("CREATING", time.monotonic() + ready_in)
        self.control.runtimes[runtime.id] = runtime
        self.add_endpoint(runtime, "DEFAULT", 1)
        return runtime

    def add_endpoint(self, runtime, name, version):
        runtime.point(name, version)
        self.logs.groups[runtime.log_group(name)] = runtime.faults

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        try:
            response = await self._answer(request, await request.body())
        except ServiceError as error:
            if isinstance(error, InvalidRequestError):
                self.invalid.append(error.message)
            response = error.response()
        await response(scope, receive, send)

    async def _answer(self, request, body):
        if request.url.path == "/oauth2/token":
            self.calls["Token"] += 1
            return self.identity.grant(request, body)
        if request.url.path == "/.well-known/jwks.json":
            return self.identity.public_keys()
        if read := {"/v1/traces": otlp.spans, "/v1/logs": otlp.records}.get(request.url.path):
            self._export(read(gzip.decompress(body) if request.headers.get("content-encoding") == "gzip" else body))
            return Response(media_type="application/x-protobuf")
        model, parameters = parse(request, body)
        self.calls[model.name] += 1
        validate(model.input_shape, parameters, model.name)
        if model.name in self.denied:
            action = f"{model.service_model.signing_name}:{model.name}"
            message = f"User: {CALLER} is not authorized to perform: {action}"
            raise ServiceError(400 if action.startswith("logs") else 403, "AccessDeniedException", message)
        if model.name in ("InvokeAgentRuntime", "StopRuntimeSession"):
            return await self._invoke(model.name, request, body, parameters)
        region = None if model.name == "InitiateAuth" else signed_region(request, body)
        if model.name == "GetCallerIdentity":
            result = f"<GetCallerIdentityResult><Arn>{CALLER}</Arn></GetCallerIdentityResult>"
            return Response(f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>")
        method = xform_name(model.name)
        service = next(
            s for s in (self.control, self.identity, self.logs, self.evaluations, self.managed) if hasattr(s, method)
        )
        return JSONResponse(await getattr(service, method)(region, parameters), model.http.get("responseCode", 200))

    def _export(self, documents):
        for document in documents:
            if "session.id" in document["attributes"]:
                self.logs.put(
                    self.control.runtimes[document["resource"]["attributes"]["service.name"]], "DEFAULT", [document]
                )

    async def _invoke(self, operation, request, body, parameters):
        runtime = self.control.find(None, parameters["agentRuntimeArn"].rpartition("/")[2])
        faults = runtime.faults if operation == "InvokeAgentRuntime" else Faults()
        if "authorizerConfiguration" in runtime.served(parameters.get("qualifier", "DEFAULT")):
            caller = self.identity.holder(request.headers.get("authorization", ""), faults)
        else:
            self.control.find(signed_region(request, body), runtime.id)
            caller = "iam"
        if operation == "StopRuntimeSession":
            return self.invocations.stop(runtime, parameters["runtimeSessionId"])
        if "runtimeUserId" in parameters and "InvokeAgentRuntimeForUser" in self.denied:
            message = f"User: {CALLER} is not authorized to perform: bedrock-agentcore:InvokeAgentRuntimeForUser"
            raise ServiceError(403, "AccessDeniedException", message)
        runtime.headers.append(request.headers)
        return await self.invocations.invoke(runtime, parameters, caller, request.headers)
