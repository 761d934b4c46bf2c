"""The outputs file of `cdk deploy`, and the runtime that the settings name."""

import json
import re
from pathlib import Path

from regate.collector.config import AgentCoreSettings
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

OUTPUT_PREFIX = "output:"
RUNTIME_ARN = re.compile(
    r"(?P<arn>arn:aws[\w-]*:bedrock-agentcore:(?P<region>[a-z0-9-]+):\d{12}:runtime/(?P<id>\w+-[A-Za-z0-9]{10}))"
    r"(?:/runtime-endpoint/(?P<endpoint>\w+))?"
)


def resolve(value: str, settings: AgentCoreSettings) -> str:
    """A setting as it is, or the output that it names as `output:KEY` or `output:STACK.KEY`."""
    if not value.startswith(OUTPUT_PREFIX):
        return value
    if not settings.outputs:
        raise RegateError(
            f"`{value}` needs the file that `cdk deploy --outputs-file` writes. "
            "Give it as `outputs` under [agentcore] in regate.toml, or as REGATE_AGENTCORE_OUTPUTS."
        )
    key, outputs = value.removeprefix(OUTPUT_PREFIX).strip(), _read(settings.outputs)
    names = [name for name in outputs if key in (name, name.rpartition(".")[2])]
    if not names:
        hint = did_you_mean(key, [name.rpartition(".")[2] for name in outputs])
        raise RegateError(f"{settings.outputs} has no output {key!r}.{hint}")
    if len({outputs[name] for name in names}) > 1:
        raise RegateError(f"{settings.outputs} has {key!r} in several stacks. Choose from {_choices(names)}.")
    return outputs[names[0]]


def named_runtime(settings: AgentCoreSettings) -> str:
    """The name, id or ARN of the agent's runtime."""
    if settings.runtime:
        return resolve(settings.runtime, settings)
    if not settings.outputs:
        raise RegateError(
            "No AgentCore runtime is named. Use --agent agentcore:NAME (or an ARN, or a CDK outputs file), "
            "or give `runtime` under [agentcore] in regate.toml."
        )
    servers = {resolve(name, settings) for name in settings.mcp_runtimes}
    outputs = _read(settings.outputs)
    found = {value: name for name, value in outputs.items() if RUNTIME_ARN.fullmatch(value) and value not in servers}
    if len(found) != 1:
        choices = f"one of {_choices(list(found.values()))}" if found else "its name or ARN"
        raise RegateError(f"{settings.outputs} holds {len(found)} runtime ARNs. Set `runtime` to {choices}.")
    return next(iter(found))


def region_of(runtime: str, settings: AgentCoreSettings) -> str | None:
    """The region that an ARN names, which must not contradict the settings."""
    arn = RUNTIME_ARN.fullmatch(runtime)
    if arn and settings.region not in (None, arn["region"]):
        raise RegateError(f"The runtime {arn['id']} is in {arn['region']}, but `region` is {settings.region}.")
    return arn["region"] if arn else None


def _choices(names: list[str]) -> str:
    return ", ".join(OUTPUT_PREFIX + name for name in names)


def _read(path: str) -> dict[str, str]:
    try:
        stacks = json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise RegateError(f"Cannot read the CDK outputs file {path}: {error}") from None
    if not isinstance(stacks, dict) or not all(isinstance(outputs, dict) for outputs in stacks.values()):
        raise RegateError(f'{path} is not a CDK outputs file, which has the form {{"Stack": {{"Key": "value"}}}}.')
    return {f"{stack}.{key}": str(value) for stack, outputs in stacks.items() for key, value in outputs.items()}
