"""The control plane: runtimes with their versions and endpoints."""

import hashlib
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.standin.faults import Faults
from tests.standin.protocol import ServiceError

ACCOUNT = "123456789012"


@dataclass
class Runtime:
    name: str
    region: str
    versions: list[dict]
    faults: Faults
    unified: bool
    busy: tuple[str, float] = ("CREATING", 0)  # a status, and until when it lasts
    failure: str | None = None
    predates_vpc_isolation: bool = False
    endpoints: dict[str, dict] = field(default_factory=dict)
    turns: dict[str, list] = field(default_factory=lambda: defaultdict(list))  # each session's payloads
    headers: list = field(default_factory=list)  # of each request
    stopped: dict = field(default_factory=dict)  # when each session was
    agents: dict = field(default_factory=dict)
    callers: Counter = field(default_factory=Counter)

    @property
    def id(self):
        return f"{self.name}-{hashlib.sha256(f'{self.region} {self.name}'.encode()).hexdigest()[:10]}"

    @property
    def arn(self):
        return f"arn:aws:bedrock-agentcore:{self.region}:{ACCOUNT}:runtime/{self.id}"

    @property
    def status(self):
        if time.monotonic() < self.busy[1]:
            return self.busy[0]
        return self.busy[0].replace("ING", "E_FAILED") if self.failure else "READY"

    def point(self, endpoint, version):
        self.endpoints[endpoint] = {"liveVersion": str(version), "lastUpdatedAt": time.time()}

    def update(self, settings, seconds=0):
        self.versions.append(settings)
        self.busy = ("UPDATING", time.monotonic() + seconds)
        self.point("DEFAULT", len(self.versions))

    def deploy(self, image, seconds=0):
        artifact = {"containerConfiguration": {"containerUri": image}}
        self.update(self.versions[-1] | {"agentRuntimeArtifact": artifact}, seconds)

    def served(self, endpoint):
        if endpoint not in self.endpoints:
            raise ServiceError(404, "ResourceNotFoundException", f"No endpoint {endpoint} found")
        return self.versions[int(self.endpoints[endpoint]["liveVersion"]) - 1]

    def log_group(self, endpoint="DEFAULT"):
        return f"/aws/bedrock-agentcore/runtimes/{self.id}-{endpoint}"

    def describe(self, version=None):
        version = int(version or len(self.versions))
        return self.versions[version - 1] | {
            "agentRuntimeArn": self.arn,
            "agentRuntimeId": self.id,
            "agentRuntimeName": self.name,
            "agentRuntimeVersion": str(version),
            "createdAt": 1_780_000_000,
            "lastUpdatedAt": 1_780_000_000 + version,
            "status": self.status if version == len(self.versions) else "READY",
            "failureReason": self.failure,
            "workloadIdentityDetails": {"workloadIdentityArn": f"{self.arn}/identity"},
        }

    def describe_endpoint(self, name):
        self.served(name)
        status = self.status if name == "DEFAULT" else "READY"
        return self.endpoints[name] | {"name": name, "status": status, "failureReason": self.failure}


class ControlPlane:
    def __init__(self):
        self.runtimes = {}
        self.update_seconds = 0.05

    def find(self, region, runtime_id):
        runtime = self.runtimes.get(runtime_id)
        if runtime is None or region not in (None, runtime.region):
            raise ServiceError(404, "ResourceNotFoundException", f"Agent '{runtime_id}' was not found")
        return runtime

    def _of(self, region, request):
        runtime = self.find(region, request["agentRuntimeId"])
        if runtime.faults.strikes("control_throttled"):
            raise ServiceError(429, "ThrottlingException", "Rate exceeded")
        return runtime

    async def list_agent_runtimes(self, region, request):
        found = [runtime.describe() for runtime in list(self.runtimes.values()) if runtime.region == region]
        return page("agentRuntimes", found, request)

    async def get_agent_runtime(self, region, request):
        return self._of(region, request).describe(request.get("agentRuntimeVersion"))

    async def update_agent_runtime(self, region, request):
        """As at AWS, a version holds only what its request gave."""
        runtime = self._of(region, request)
        if runtime.status in ("CREATING", "UPDATING"):
            raise ServiceError(409, "ConflictException", f"The runtime is {runtime.status}")
        network = request.get("networkConfiguration", {}).get("networkModeConfig", {})
        if "requireServiceS3Endpoint" in network and not runtime.predates_vpc_isolation:
            raise ServiceError(400, "ValidationException", "This runtime cannot set requireServiceS3Endpoint")
        settings = {name: value for name, value in request.items() if name not in ("agentRuntimeId", "clientToken")}
        runtime.update(settings, self.update_seconds)
        return runtime.describe()

    async def list_agent_runtime_endpoints(self, region, request):
        runtime = self._of(region, request)
        return page("runtimeEndpoints", [runtime.describe_endpoint(name) for name in runtime.endpoints], request)

    async def get_agent_runtime_endpoint(self, region, request):
        return self._of(region, request).describe_endpoint(request["endpointName"])

    async def update_agent_runtime_endpoint(self, region, request):
        runtime = self._of(region, request)
        runtime.served(request["endpointName"])
        runtime.point(request["endpointName"], request["agentRuntimeVersion"])
        return runtime.describe_endpoint(request["endpointName"])


def page(key, items, request):
    """Pages are short, so that a client that ignores `nextToken` shows."""
    start = int(request.get("nextToken", 0))
    return {key: items[start : start + 2]} | ({"nextToken": str(start + 2)} if start + 2 < len(items) else {})
