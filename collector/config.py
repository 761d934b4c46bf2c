"""The `[agentcore]` table of regate.toml. It imports no AWS library, since the gate reads the configuration too."""

import os
import re
import shutil
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from regate.collector.limits import MOST_CONCURRENCY, MOST_SECONDS, MOST_TRIALS
from regate.datasets.evaluators import FUNCTION, Evaluator
from regate.datasets.simulated_user import ModelName
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import MisplacedError, Name, Names, validated

AGENT_PREFIX = "agentcore:"
# What differs from one CI job to the next, so REGATE_AGENTCORE_<NAME> overrides it.
FROM_ENVIRONMENT = (
    "runtime",
    "outputs",
    "region",
    "endpoint",
    "version",
    "image",
    "bundle",
    "bundle_version",
    "user_id",
)
CONFIG_FILE = "regate.toml"
DEFAULT_TIMEOUT = 120.0

_ELSEWHERE = {
    "warehouse": "Give the warehouse with --warehouse or REGATE_WAREHOUSE.",
    "policy": "The policy is kept in the warehouse, where a pull request cannot change it.",
}

_OWN_HEADERS = {
    "authorization": "Use [agentcore.oauth] or [agentcore.roles]",
    "baggage": "Use `baggage`",
    "x-amzn-bedrock-agentcore-runtime-user-id": "Use `user_id`",
    "x-amzn-bedrock-agentcore-runtime-session-id": "Each trial has a session of its own",
}


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True)


class OAuthSettings(Table):
    """A client-credentials grant."""

    token_url: str
    client_id: str
    scope: str | None = None
    client_secret_env: str = "REGATE_OAUTH_CLIENT_SECRET"
    client_secret_id: str | None = None  # in Secrets Manager, in place of the variable


class RoleSettings(Table):
    """A test account: a token that is already in the environment, or a Cognito user to sign in as."""

    token_env: str | None = None
    username: str | None = None
    password_env: str | None = None
    password_secret_id: str | None = None
    client_id: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.token_env) == bool(
            self.username and self.client_id and (self.password_env or self.password_secret_id)
        ):
            raise ValueError("give `token_env`, or else `username`, `client_id` and `password_env`")
        return self


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("Give the name of an environment variable here, never its value")
    return name


Variable = Annotated[str, AfterValidator(_variable_name)]


class AgentCoreSettings(Table):
    runtime: str | None = None  # a name, an id, an ARN, or `output:KEY`
    outputs: str | None = None  # written by `cdk deploy --outputs-file`
    region: str | None = None
    endpoint: str | None = None
    version: str | None = None
    image: str | None = None
    mcp_runtimes: tuple[str, ...] = ()

    payload: JsonValue = None  # a template; None sends what an HTTP agent gets
    response: str | None = None  # where the answer is in a JSON reply
    oauth: OAuthSettings | None = None
    roles: dict[str, RoleSettings] = {}
    user_id: Annotated[str, Field(pattern=r"^[!-~]{1,900}$")] | None = None  # may hold {session_id} and {role}
    headers: dict[str, str] = {}
    headers_env: dict[str, Variable] = {}  # a header, and the variable that holds its value
    baggage: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], str] = {}
    bundle: str | None = None  # a configuration bundle's id or ARN
    bundle_version: str | None = None  # None: the newest, when the run starts
    stop_sessions: bool = True

    traces: bool = True  # False for a runtime that sends no telemetry
    ready_timeout: PositiveFloat = 600
    trace_timeout: PositiveFloat = 900
    poll_interval: PositiveFloat = 7  # longer than the 5 seconds between two exports of OpenTelemetry
    retry_delay: PositiveFloat = 1  # the first pause of a back-off, in seconds
    attempts: PositiveInt = 6
    sessions_per_second: PositiveFloat = 20
    queries_per_second: PositiveFloat = 5
    evaluations_per_minute: PositiveFloat | None = None  # None: the region's default quota
    judge_tokens_per_minute: PositiveFloat = 1_000_000
    max_spans: int = Field(20_000, ge=1, le=20_000)
    max_megabytes: PositiveFloat = 200

    # US dollars, for the estimate of a run's cost.
    judge_input_price: NonNegativeFloat = 2.4  # a million tokens
    judge_output_price: NonNegativeFloat = 12
    custom_evaluation_price: NonNegativeFloat = 0.0015  # one evaluation
    logs_scan_price: NonNegativeFloat = 0.005  # a gigabyte

    @field_validator("headers", "headers_env", mode="before")
    @classmethod
    def _check_headers(cls, headers: Any) -> Any:
        if not isinstance(headers, dict):
            raise ValueError('Give a table of headers, such as {X-Tenant = "..."}')
        for name in headers:
            if instead := _OWN_HEADERS.get(str(name).lower()):
                raise ValueError(f"regate sets {name} itself. {instead}")
        return headers

    def overridden(self, agent: str | None = None) -> Self:
        """These settings under the environment's, and under an agent given as `agentcore:RUNTIME`."""
        changes = {name: value for name in FROM_ENVIRONMENT if (value := os.getenv(f"REGATE_AGENTCORE_{name.upper()}"))}
        if agent and agent.startswith(AGENT_PREFIX) and (target := agent.removeprefix(AGENT_PREFIX)):
            changes["outputs" if target.endswith(".json") else "runtime"] = target
        return self.model_copy(update=changes)

    def secret_variables(self) -> list[str]:
        """The environment variables whose values must never be stored or printed."""
        names = [name for role in self.roles.values() for name in (role.token_env, role.password_env) if name]
        names += self.headers_env.values()
        return [*names, self.oauth.client_secret_env] if self.oauth else names


def is_agentcore(agent: str) -> bool:
    return f"{agent}:".startswith(AGENT_PREFIX)


class HttpSettings(Table):
    token_env: Variable | None = None  # sent as `Authorization: Bearer ...`
    headers_env: dict[str, Variable] = {}  # a header, and the variable that holds its value
    payload: JsonValue = None  # a template
    response: str | None = None  # where the answer is in a JSON reply, such as `output.text`

    @field_validator("headers_env", mode="before")
    @classmethod
    def _never_echo(cls, headers: Any) -> Any:
        if not isinstance(headers, dict):
            raise ValueError('Give a table of headers and variables, such as {X-Api-Key = "SHOP_KEY"}')
        return headers


Rate = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]


class Price(Table):
    """US dollars a million tokens. A cache's rate that is not given is that of other input."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class HookSettings(Table):
    """Each is `module:function`. What it yields or returns is its state."""

    run: str | None = None
    trial: str | None = None
    files: Names = ()  # as an evaluator's

    @field_validator("run", "trial")
    @classmethod
    def _a_function(cls, reference: str | None) -> str | None:
        if reference is not None and not FUNCTION.fullmatch(reference):
            raise ValueError(f"Write the hook as module:function, not {reference!r}")
        return reference

    @property
    def by_scope(self) -> dict[str, str]:
        return {scope: reference for scope, reference in (("run", self.run), ("trial", self.trial)) if reference}


class Config(Table):
    suite: Path | None = None
    agent: str | None = None
    python: Path | None = None  # the agent's interpreter
    trials: int = Field(3, ge=1, le=MOST_TRIALS, strict=True)
    variant: Name | None = None
    main_branch: Name | None = None  # None: main or master
    dashboard_url: str | None = None
    concurrency: int | None = Field(None, ge=1, le=MOST_CONCURRENCY, strict=True)
    timeout: float = Field(DEFAULT_TIMEOUT, gt=0, le=MOST_SECONDS)
    budget: float | None = Field(None, gt=0, allow_inf_nan=False, strict=True)  # US dollars a run
    prices: dict[str, Price] = {}  # by a model's name, or a pattern
    judge: ModelName | None = None  # for assertions, and for every model judge that names no model
    evaluators: tuple[Evaluator, ...] = ()  # beside the suite's own
    secrets_env: Annotated[Names, AfterValidator(lambda names: tuple(map(_variable_name, names)))] = ()
    sensitive_arguments: Names = ()
    hooks: HookSettings = Field(default_factory=HookSettings.model_construct)
    http: HttpSettings = Field(default_factory=HttpSettings.model_construct)
    agentcore: AgentCoreSettings = Field(default_factory=AgentCoreSettings.model_construct)

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @model_validator(mode="before")
    @classmethod
    def _point_elsewhere(cls, fields: Any) -> Any:
        for key in _ELSEWHERE.keys() & fields:
            raise MisplacedError(_ELSEWHERE[key], key)
        return fields

    @property
    def folder(self) -> Path:
        """Where the file is, or the working directory without one."""
        return self._folder

    def declared_evaluators(self, more: Sequence[str] = ()) -> tuple[Evaluator, ...]:
        """Those of this file, then those named on the command line."""
        return (*self.evaluators, *(validated(Evaluator, name, "--evaluator") for name in more))

    def secret_variables(self) -> list[str]:
        named = [*self.secrets_env, self.http.token_env, *self.http.headers_env.values()]
        return [name for name in named if name] + self.agentcore.secret_variables()


def load_config(path: str | Path | None = None) -> Config:
    """The given file or that of REGATE_CONFIG, else the nearest regate.toml in the repository, else the defaults."""
    file = Path(named) if (named := path or os.environ.get("REGATE_CONFIG")) else _find()
    if file is None:
        return Config()
    try:
        config = validated(Config, tomllib.loads(file.read_text(encoding="utf-8-sig")), file)
    except UnicodeDecodeError:
        raise RegateError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise RegateError(f"Cannot read {file}: {error}") from None
    folder = file.absolute().parent
    outputs = config.agentcore.outputs and str(folder / config.agentcore.outputs)
    config = config.model_copy(
        update={
            "suite": config.suite and folder / config.suite,
            "python": config.python and _program(config.python, folder),
            "agentcore": config.agentcore.model_copy(update={"outputs": outputs}),
        }
    )
    config._folder = folder
    return config


def _program(named: Path, folder: Path) -> Path:
    """A bare name that is not beside the file is left to be sought on the PATH."""
    found = folder / named.expanduser()
    return found if len(named.parts) > 1 or found.exists() else named


def interpreter_for(config: Config) -> Path:
    """Links are kept, since a virtual environment is known by where its link lies."""
    if config.python:
        named = config.python / "bin" / "python" if config.python.is_dir() else config.python
        if not (found := shutil.which(named)):
            raise RegateError(f"There is no Python at {named}. Mend --python, or `python` in {CONFIG_FILE}.")
        return Path(found).absolute()
    for environment in map(Path, filter(None, (os.environ.get("VIRTUAL_ENV"), str(config.folder / ".venv")))):
        if (python := environment.absolute() / "bin" / "python").exists():
            return Path(sys.executable) if environment.samefile(sys.prefix) else python
    return Path(sys.executable)


def _find() -> Path | None:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / CONFIG_FILE).is_file():
            return folder / CONFIG_FILE
        if (folder / ".git").exists():
            break
    return None
