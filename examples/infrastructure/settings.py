"""What the lasting stack is told with `cdk deploy --context NAME=VALUE`."""

import re
from dataclasses import dataclass
from typing import Self

from aws_cdk import App

# No wildcard fits these, so no value can widen a policy.
NAME = r"[\w./:-]+"
NUMBER = r"\d+"


@dataclass(frozen=True)
class Release:
    """The lasting runtimes of a team that gates only releases. Each has an execution role of its own."""

    branch: str
    candidate_runtime: str
    candidate_role: str
    production_runtime: str
    production_role: str


@dataclass(frozen=True)
class Settings:
    repository: str  # OWNER/NAME
    owner_id: str
    repository_id: str
    agent: str  # local or agentcore
    model: str
    main_branch: str
    create_oidc_provider: bool  # an account can hold only one for GitHub
    release: Release | None
    unified: bool  # whether the runtimes keep their spans in their own log groups

    @classmethod
    def of(cls, app: App) -> Self:
        return cls(
            repository=required(app, "repository", r"[\w.-]+/[\w.-]+"),
            owner_id=required(app, "owner_id", NUMBER),
            repository_id=required(app, "repository_id", NUMBER),
            agent=required(app, "agent", "local|agentcore", default="local"),
            model=required(app, "model"),
            main_branch=required(app, "main_branch", default="main"),
            create_oidc_provider=required(app, "oidc_provider", "create|existing", default="create") == "create",
            release=_release(app) if app.node.try_get_context("release_branch") else None,
            unified=is_unified(app),
        )

    @property
    def prefix(self) -> str:
        """The workflows name their stacks alike, so that one account can serve several repositories."""
        return f"regate-{self.repository_id}"

    def subjects(self, *events: str) -> list[str]:
        """The OIDC `sub` of these events, by name and in the immutable form that newer repositories send."""
        owner, name = self.repository.split("/")
        forms = (self.repository, f"{owner}@{self.owner_id}/{name}@{self.repository_id}")
        return [f"repo:{form}:{event}" for form in forms for event in events]


def required(app: App, key: str, pattern: str = r"[\w./:@-]+", default: str = "") -> str:
    value = str(app.node.try_get_context(key) or default)
    if not re.fullmatch(pattern, value):
        raise SystemExit(f"Give --context {key}=VALUE, where VALUE matches {pattern}. See README.md.")
    return value


def is_unified(app: App) -> bool:
    return required(app, "telemetry", "unified|split", default="unified") == "unified"


def _release(app: App) -> Release:
    keys = ("release_branch", "candidate_runtime", "candidate_role", "production_runtime", "production_role")
    release = Release(*(required(app, key, NAME) for key in keys))
    if release.candidate_role == release.production_role or release.candidate_runtime == release.production_runtime:
        raise SystemExit("A pull request controls the candidate, so it needs a runtime and a role of its own.")
    return release
