"""Finding a runtime, knowing exactly what it serves, noticing when that changes, and swapping its image."""

import asyncio
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from importlib.metadata import version as version_of
from typing import Any

from regate.collector.agentcore.outputs import RUNTIME_ARN, named_runtime, region_of, resolve
from regate.collector.agentcore.services import CONTROL, UNKNOWN_MEMBERS, RefusedError, Services
from regate.collector.config import AgentCoreSettings
from regate.collector.failures import InfrastructureError
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

DEFAULT_ENDPOINT = "DEFAULT"
RUNTIME_ID = re.compile(r"[A-Za-z]\w*-[A-Za-z0-9]{10}")
# A runtime from before May 2026 loses its network isolation without it, and a newer one refuses it.
OLD_VPC_SETTING = "requireServiceS3Endpoint"


@dataclass(frozen=True)
class Deployment:
    """What an endpoint served when it was looked at."""

    runtime: "Runtime"
    version: str
    changed_at: object
    description: dict[str, Any] = field(repr=False)  # it holds the runtime's environment variables

    @property
    def image(self) -> str | None:
        """The container's URI, or where the code of a runtime without a container lies."""
        artifact = self.description.get("agentRuntimeArtifact", {})
        if code := artifact.get("codeConfiguration", {}).get("code", {}).get("s3"):
            return f"s3://{code['bucket']}/{code['prefix']}"
        uri: str | None = artifact.get("containerConfiguration", {}).get("containerUri")
        return uri

    @property
    def takes_tokens(self) -> bool:
        return bool(self.description.get("authorizerConfiguration"))

    @property
    def protocol(self) -> str:
        return str(self.description.get("protocolConfiguration", {}).get("serverProtocol", "HTTP"))

    @property
    def is_unified(self) -> bool:
        """Whether it is set to keep its spans in its own log group. Unset, that depends on its age and its region."""
        variables = self.description.get("environmentVariables", {})
        return str(variables.get("UNIFIED_TRACES_DESTINATION_ENABLED")).lower() == "true"

    def expect_agent(self, *, has_template: bool) -> None:
        """Another protocol answers a plain prompt with an error, in every trial, on main too."""
        if self.protocol != "HTTP" and not has_template:
            advice = (
                "Name the agent's runtime, and list this one under `mcp_runtimes`."
                if self.protocol == "MCP"
                else "Give its request as `payload`, and the place of its answer as `response`, under [agentcore]."
            )
            raise RegateError(f"{self.runtime} speaks {self.protocol}, and takes no plain prompt. {advice}")

    def expect_mcp(self) -> None:
        if self.protocol != "MCP":
            raise RegateError(f"{self.runtime} is listed under `mcp_runtimes`, but speaks {self.protocol}.")

    def expect(self, image: str | None, version: str | None) -> None:
        if version and version != self.version:
            raise RegateError(f"{self.runtime} serves version {self.version}, not the expected {version}.")
        if image and not same_image(self.image or "", image):
            raise RegateError(
                f"{self.runtime} serves {self.image}, not the expected {image}. "
                "Deploy that image first, or use `collector swap`."
            )


def same_image(served: str, expected: str) -> bool:
    """`expected` is a whole URI, a digest or a tag. A digest names the same image in any repository."""
    if "sha256:" in expected:
        return served.rpartition("@")[2] == expected.rpartition("@")[2]
    tagged = served.partition("@")[0]
    return tagged == expected or tagged.endswith((f":{expected}", f"/{expected}"))


@dataclass(frozen=True)
class Runtime:
    """One endpoint of one runtime."""

    services: Services
    id: str
    endpoint: str = DEFAULT_ENDPOINT

    @property
    def name(self) -> str:
        return self.id.rpartition("-")[0]

    def __str__(self) -> str:
        return f"The runtime {self.name}" + ("" if self.endpoint == DEFAULT_ENDPOINT else f" (at {self.endpoint})")

    @property
    def log_group(self) -> str:
        return f"/aws/bedrock-agentcore/runtimes/{self.id}-{self.endpoint}"

    async def call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        subject = f"the runtime {self.id} in {self.services.region}"
        return await self.services.call(CONTROL, operation, subject, agentRuntimeId=self.id, **parameters)

    async def describe_endpoint(self) -> dict[str, Any]:
        return await self.call("GetAgentRuntimeEndpoint", endpointName=self.endpoint)

    async def ready(self) -> Deployment:
        """Wait until the endpoint serves what it is meant to."""
        if self.endpoint == DEFAULT_ENDPOINT:  # it follows the newest version, once that is ready
            newest = await self.settled(lambda: self.call("GetAgentRuntime"))
            return await self.serving(newest["agentRuntimeVersion"], or_newer=True)
        return await self.serving(None)

    async def serving(self, version: str | None, *, or_newer: bool = False) -> Deployment:
        """Wait until the endpoint has moved to this version."""

        async def look() -> dict[str, Any]:
            found = await self.describe_endpoint()
            behind = found["status"] == "READY" and int(found.get("liveVersion", 0)) < int(version or 1)
            return found | {"status": "UPDATING"} if behind else found

        endpoint = await self.settled(look)
        description = await self.call("GetAgentRuntime", agentRuntimeVersion=endpoint["liveVersion"])
        deployment = Deployment(self, endpoint["liveVersion"], endpoint.get("lastUpdatedAt"), description)
        deployment.expect(None, None if or_newer else version)
        return deployment

    async def settled(
        self, look: Callable[[], Awaitable[dict[str, Any]]], accepted: tuple[str, ...] = ("READY",)
    ) -> dict[str, Any]:
        settings = self.services.settings
        deadline, announced = time.monotonic() + settings.ready_timeout, False
        while (status := (found := await look())["status"]) not in accepted:
            if status not in ("CREATING", "UPDATING"):
                raise RegateError(f"{self} is {status}: {found.get('failureReason') or 'AWS gave no reason'}")
            if time.monotonic() >= deadline:
                raise RegateError(f"{self} is still {status} after {settings.ready_timeout:g} s (`ready_timeout`).")
            if not announced:
                announced = True
                notice(f"{self} is {status}. Waiting for READY.")
            await asyncio.sleep(min(settings.poll_interval / 2, deadline - time.monotonic()))
        return found


def services_for(settings: AgentCoreSettings) -> Services:
    """The clients of the region that the agent's runtime is in."""
    return Services(settings, region_of(named_runtime(settings), settings))


async def find_agent_runtime(services: Services) -> Runtime:
    settings = services.settings
    runtime = await find_runtime(services, named_runtime(settings))
    if settings.endpoint:
        return Runtime(services, runtime.id, resolve(settings.endpoint, settings))
    if not settings.version or runtime.endpoint != DEFAULT_ENDPOINT:
        return runtime
    # A version can be invoked only through an endpoint that serves it.
    endpoints = await services.listing(
        "ListAgentRuntimeEndpoints", "runtimeEndpoints", f"the runtime {runtime.id}", agentRuntimeId=runtime.id
    )
    versions = {each["name"]: each.get("targetVersion") or each.get("liveVersion") for each in endpoints}
    if not (names := [name for name, version in versions.items() if version == settings.version]):
        served = ", ".join(f"{name} serves {version}" for name, version in versions.items())
        raise RegateError(f"{runtime} has no endpoint that serves version {settings.version}: {served}.")
    return Runtime(services, runtime.id, min(names, key=lambda name: (name == DEFAULT_ENDPOINT, name)))


async def find_runtime(services: Services, name: str) -> Runtime:
    """By ARN, id or name."""
    if arn := RUNTIME_ARN.fullmatch(name):
        there = services if arn["region"] == services.region else Services(services.settings, arn["region"])
        return Runtime(there, arn["id"], arn["endpoint"] or DEFAULT_ENDPOINT)
    if RUNTIME_ID.fullmatch(name):
        return Runtime(services, name)
    if name.startswith("arn:"):
        raise RegateError(f"{name} is not the ARN of an AgentCore runtime, which ends in :runtime/NAME-ID.")
    listed = await services.listing("ListAgentRuntimes", "agentRuntimes", f"the runtimes in {services.region}")
    ids = {runtime["agentRuntimeName"]: runtime["agentRuntimeId"] for runtime in listed}
    if name not in ids:
        hint = did_you_mean(name, list(ids)) or " Check the name, the `region` and the account."
        raise RegateError(f"There is no AgentCore runtime named {name!r} in {services.region}.{hint}")
    return Runtime(services, ids[name])


class ChangeCheck:
    """One look answers for every trial that ended before it began."""

    def __init__(self, deployments: list[Deployment]) -> None:
        self._deployments = deployments
        self._looking = asyncio.Lock()
        self._failed_at = self._confirmed_at = 0.0

    async def look_since(self, moment: float) -> None:
        """Raise if one has changed. An outage is left for `confirm_since` to settle."""
        async with self._looking:
            began = time.monotonic()
            try:
                if self._failed_at < moment:
                    await self.confirm_since(moment)
            except InfrastructureError:
                self._failed_at = began

    async def confirm_since(self, moment: float) -> None:
        if self._confirmed_at >= moment:
            return
        began = time.monotonic()
        try:
            await asyncio.gather(*map(_refuse_change, self._deployments))
        except InfrastructureError as error:
            raise InfrastructureError(f"What the runtime served could not be confirmed. {error}") from None
        self._confirmed_at = began


async def _refuse_change(deployment: Deployment) -> None:
    now = await deployment.runtime.describe_endpoint()
    versions = {now.get("liveVersion"), now.get("targetVersion")} - {None}
    if versions != {deployment.version} or now.get("lastUpdatedAt") != deployment.changed_at:
        raise RegateError(
            f"{deployment.runtime} was changed in mid-run, from version {deployment.version} to "
            f"{now.get('targetVersion') or now.get('liveVersion')}, so its trials may have tested other code. "
            "Let one job at a time use this runtime, and run again."
        )


async def swap_image(settings: AgentCoreSettings, image: str) -> Deployment:
    """Make a version with this image, and wait until the endpoint serves it."""
    services = services_for(settings.model_copy(update={"version": None}))
    runtime = await find_agent_runtime(services)
    # A swap is also how a runtime recovers from an image that failed.
    newest = await runtime.settled(lambda: runtime.call("GetAgentRuntime"), accepted=("READY", "UPDATE_FAILED"))
    if "containerConfiguration" not in newest["agentRuntimeArtifact"]:
        raise RegateError(f"{runtime} runs uploaded code rather than an image, so there is none to swap.")
    if unknown := newest.get(UNKNOWN_MEMBERS):
        raise RegateError(
            f"{runtime} has settings that botocore {version_of('botocore')} does not know, and a swap would drop them: "
            f"{', '.join(unknown)}. Upgrade boto3 where regate is installed."
        )
    if runtime.endpoint != DEFAULT_ENDPOINT:
        await runtime.describe_endpoint()  # a misspelt name must not leave a new version behind

    # A version holds only what its request gave, so every setting that an update takes is sent again.
    taken = services.client(CONTROL).meta.service_model.operation_model("UpdateAgentRuntime").input_shape.members
    request = {name: value for name, value in newest.items() if name in taken and name != "agentRuntimeId"}
    container = newest["agentRuntimeArtifact"]["containerConfiguration"] | {"containerUri": image}
    request["agentRuntimeArtifact"] = {"containerConfiguration": container}
    version = await _update(runtime, request)
    await runtime.settled(lambda: runtime.call("GetAgentRuntime", agentRuntimeVersion=version))
    if runtime.endpoint != DEFAULT_ENDPOINT:
        await runtime.call("UpdateAgentRuntimeEndpoint", endpointName=runtime.endpoint, agentRuntimeVersion=version)
    return await runtime.serving(version)


async def _update(runtime: Runtime, request: dict[str, Any]) -> str:
    try:
        updated = await runtime.call("UpdateAgentRuntime", clientToken=str(uuid.uuid4()), **request)
    except RefusedError as error:
        network = request.get("networkConfiguration", {}).get("networkModeConfig", {})
        if OLD_VPC_SETTING in network and OLD_VPC_SETTING.lower() in str(error).lower():
            del network[OLD_VPC_SETTING]
            return await _update(runtime, request)
        if "AccessDenied" in error.code:
            raise RegateError(f"{error}\nA swap also needs iam:PassRole on {request['roleArn']}.") from None
        raise
    return str(updated["agentRuntimeVersion"])
