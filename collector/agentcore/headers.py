"""What a request carries beside its payload: a user id, baggage with a configuration bundle, and custom headers."""

import os
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

from regate.collector.adapters.interface import LiveTrial
from regate.collector.agentcore.outputs import resolve
from regate.collector.agentcore.runtimes import Deployment
from regate.collector.agentcore.services import CONTROL
from regate.datasets.support.errors import RegateError

USER_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-User-Id"
BUNDLE_KEYS = ("aws.agentcore.configbundle_arn", "aws.agentcore.configbundle_version")


@dataclass(frozen=True)
class Headers:
    custom: dict[str, str]
    user_id: str | None
    baggage: dict[str, str]
    bundle: str | None  # its name and version

    @classmethod
    async def of(cls, deployment: Deployment) -> Self:
        """Whatever the runtime would drop without a word is refused: the trials would test another agent."""
        settings = deployment.runtime.services.settings
        custom = {name: resolve(value, settings) for name, value in settings.headers.items()}
        for name, variable in settings.headers_env.items():
            if not (value := os.getenv(variable, "").strip()):
                raise RegateError(f"The header {name} takes its value from the variable {variable}, which is not set.")
            custom[name] = value
        allowed = deployment.description.get("requestHeaderConfiguration", {}).get("requestHeaderAllowlist", ())
        for name, value in custom.items():
            if name.lower() not in map(str.lower, allowed):
                raise RegateError(
                    f"{deployment.runtime} would drop the header {name}. Add it to its requestHeaderAllowlist."
                )
            if not (value.isascii() and value.isprintable()):
                raise RegateError(f"The value of the header {name} must be one line of ASCII.")
        baggage, bundle = {key: resolve(value, settings) for key, value in settings.baggage.items()}, None
        if settings.bundle:
            arn, version = await _find_bundle(deployment, resolve(settings.bundle, settings))
            baggage |= dict(zip(BUNDLE_KEYS, (arn, version), strict=True))
            bundle = f"{arn.rpartition('/')[2]}@{version}"
        elif settings.bundle_version:
            raise RegateError("`bundle_version` needs `bundle` under [agentcore], or REGATE_AGENTCORE_BUNDLE.")
        return cls(custom, settings.user_id, baggage, bundle)

    def for_trial(self, attempt: LiveTrial) -> dict[str, str]:
        headers = dict(self.custom)
        if self.user_id:
            role = quote(attempt.scenario.context.role or "none")
            headers[USER_HEADER] = self.user_id.replace("{session_id}", attempt.session_id).replace("{role}", role)
        if self.baggage:  # with the session, by which its spans are found, in case the platform then adds none
            entries = self.baggage | {"session.id": attempt.session_id}
            headers["baggage"] = ",".join(f"{key}={quote(value, safe=':/')}" for key, value in entries.items())
        return headers


async def _find_bundle(deployment: Deployment, name: str) -> tuple[str, str]:
    """Its ARN and one version, so that an edit in mid-run changes nothing."""
    services, identifier = deployment.runtime.services, name.rpartition("/")[2]
    subject = f"the configuration bundle {identifier} in {services.region}"
    if version := services.settings.bundle_version:
        version = resolve(version, services.settings)
        found = await services.call(
            CONTROL, "GetConfigurationBundleVersion", subject, bundleId=identifier, versionId=version
        )
    else:
        found = await services.call(CONTROL, "GetConfigurationBundle", subject, bundleId=identifier)
    if (runtime := deployment.description["agentRuntimeArn"]) not in found["components"]:
        raise RegateError(
            f"The configuration bundle {identifier} has no component for {runtime}, so the agent would ignore it."
        )
    return found["bundleArn"], found["versionId"]
