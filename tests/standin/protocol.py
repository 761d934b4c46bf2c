"""The wire side of the stand-in: routes, request checks and errors, all taken from botocore's service models."""

import json
import re
from functools import cache
from urllib.parse import unquote

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from starlette.responses import JSONResponse

CREDENTIALS = Credentials("testing", "testing")
OPERATIONS = {
    "bedrock-agentcore": [
        "InvokeAgentRuntime",
        "StopRuntimeSession",
        "Evaluate",
        "ListBatchEvaluations",
        "GetBatchEvaluation",
    ],
    "bedrock-agentcore-control": [
        "ListAgentRuntimes",
        "GetAgentRuntime",
        "UpdateAgentRuntime",
        "ListAgentRuntimeEndpoints",
        "GetAgentRuntimeEndpoint",
        "UpdateAgentRuntimeEndpoint",
        "GetEvaluator",
        "ListDatasets",
        "GetDataset",
        "ListDatasetExamples",
        "GetConfigurationBundle",
        "GetConfigurationBundleVersion",
        "ListOnlineEvaluationConfigs",
        "GetOnlineEvaluationConfig",
    ],
    "logs": ["StartQuery", "GetQueryResults", "FilterLogEvents"],
    "cognito-idp": ["InitiateAuth"],
    "secretsmanager": ["GetSecretValue"],
    "sts": ["GetCallerIdentity"],
}
TYPES = {"string": str, "integer": int, "long": int, "boolean": bool, "list": list, "map": dict, "structure": dict}


class ServiceError(Exception):
    def __init__(self, status, code, message):
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    def response(self):
        body = {"__type": self.code, "message": self.message}
        return JSONResponse(body, self.status, {"x-amzn-ErrorType": self.code})


class InvalidRequestError(ServiceError):
    """A request that the service model forbids, which is always the client's fault."""

    def __init__(self, message):
        super().__init__(400, "ValidationException", message)


@cache
def models():
    session = botocore.session.get_session()
    services = {service: session.get_service_model(service) for service in OPERATIONS}
    return {name: services[service].operation_model(name) for service, names in OPERATIONS.items() for name in names}


def parse(request, body):
    """The operation that a request names, and its parameters."""
    if target := request.headers.get("x-amz-target"):
        return models()[target.rpartition(".")[2]], json.loads(body)
    if b"Action=GetCallerIdentity" in body[:40]:
        return models()["GetCallerIdentity"], {}
    path = request.scope["raw_path"].decode()
    for model in models().values():
        route = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", model.http["requestUri"])
        if model.http["method"] == request.method and (match := re.fullmatch(route, path)):
            return model, _rest_parameters(model.input_shape, request, match, body)
    raise ServiceError(404, "UnknownOperationException", path)


def _rest_parameters(shape, request, match, body):
    payload = shape.serialization.get("payload")
    parameters = {payload: body} if payload else json.loads(body or "{}")
    places = {
        "uri": {name: unquote(value) for name, value in match.groupdict().items()},
        "querystring": request.query_params,
        "header": request.headers,
    }
    for name, member in shape.members.items():
        value = places.get(member.serialization.get("location"), {}).get(member.serialization.get("name", name))
        if value is not None:
            parameters[name] = int(value) if member.type_name == "integer" else value
    return parameters


def validate(shape, value, place):
    """Every constraint of the model, with the upper bounds and patterns that botocore leaves to the service."""
    if getattr(shape, "is_document_type", False):
        return
    if not isinstance(value, TYPES.get(shape.type_name, object)):
        raise InvalidRequestError(f"{place} is no {shape.type_name}")
    rules = shape.metadata
    size = len(value) if hasattr(value, "__len__") else value
    if not rules.get("min", size) <= size <= rules.get("max", size):
        raise InvalidRequestError(f"{place} has size {size}, outside {rules.get('min')} to {rules.get('max')}")
    if "enum" in rules and value not in rules["enum"]:
        raise InvalidRequestError(f"{place} is not one of {rules['enum']}")
    if "pattern" in rules and "\\p" not in rules["pattern"] and not re.fullmatch(rules["pattern"], value):
        raise InvalidRequestError(f"{place} does not match {rules['pattern']}")
    for name, member, item in _parts(shape, value, place):
        validate(member, item, f"{place}.{name}")


def _parts(shape, value, place):
    if shape.type_name == "list":
        return [(index, shape.member, item) for index, item in enumerate(value)]
    if shape.type_name == "map":
        return [part for key, item in value.items() for part in ((key, shape.key, key), (key, shape.value, item))]
    if shape.type_name != "structure":
        return []
    if wrong := (set(value) - set(shape.members)) | (set(shape.required_members) - set(value)):
        raise InvalidRequestError(f"{place} has unknown or missing members {sorted(wrong)}")
    if shape.is_tagged_union and len(value) != 1:
        raise InvalidRequestError(f"{place} must have exactly one member")
    return [(name, shape.members[name], item) for name, item in value.items()]


def signed_region(request, body):
    """Check the SigV4 signature, and give the region that it was made for."""
    found = re.search(
        r"Credential=\w+/\d+/([\w-]+)/([\w-]+)/aws4_request, SignedHeaders=(\S+), Signature=(\w+)",
        request.headers.get("authorization", ""),
    )
    if not found:
        raise ServiceError(403, "AccessDeniedException", "Authorization method mismatch")
    region, service, names, signature = found.groups()
    url = f"http://{request.headers['host']}{request.scope['raw_path'].decode()}?{request.url.query}"
    copy = AWSRequest(request.method, url, {name: request.headers[name] for name in names.split(";")}, body)
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(CREDENTIALS, service, region)
    if signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy) != signature:
        raise ServiceError(403, "InvalidSignatureException", "The request signature does not match")
    return region
