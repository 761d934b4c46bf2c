"""What the gate's job settles before it spends anything: whether it may run, whether it must, and with what history."""

import os
import re
from pathlib import Path

import yaml

from regate.collector.ci.git import changed_files, git_output, is_main, is_shallow
from regate.collector.ci.github import github_event, is_from_fork, repository_url, workflow_file
from regate.collector.config import Config
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.storage.branch import BRANCH, git

CONSENT = "REGATE_PUBLISH_RESPONSES"
DEPENDABOT = "dependabot[bot]"
OPTIONAL_SECRETS = {"REGATE_OAUTH_CLIENT_SECRET", "REGATE_DRIFT_WEBHOOK"}
_SECRET = re.compile(r"\$\{\{ *secrets\.(?!GITHUB_TOKEN\b)(\w+) *\}\}")


def is_change() -> bool:
    """Otherwise the job is one of main's."""
    return os.environ.get("GITHUB_EVENT_NAME") in ("pull_request", "merge_group")


def is_routine_check() -> bool:
    """Nightly or by hand: a model or a tool may have changed although the code has not."""
    return not is_change() and os.environ.get("GITHUB_EVENT_NAME") != "push"


def check_source(config: Config, *, releases: bool) -> None:
    pull = github_event().get("pull_request")
    if pull and releases and (is_from_fork(pull) or not pull["head"]["ref"].startswith("release/")):
        raise RegateError("Only this repository's release/* branches may be merged here.")
    if pull and is_from_fork(pull):
        raise RegateError(
            "A fork gets no credentials, so its change cannot be gated. "
            "A maintainer can read it, then push it to a branch of this repository."
        )
    branch = os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")
    if not is_change() and not is_main(branch, config.main_branch):
        advice = "To gate a branch, open a pull request."
        if os.environ.get("GITHUB_EVENT_NAME") != "workflow_dispatch":  # so the workflow or GitHub takes it for main
            advice = f'Set `main_branch = "{branch}"` in regate.toml, and run `analyzer init --update`.'
        raise RegateError(f"Only {config.main_branch or 'main'} records a baseline, and this is {branch}. {advice}")


def repeats_a_pass() -> bool:
    """Whether only a title or a description was edited, on a head whose last run succeeded.

    A new base comes as the same event. To skip the job for the others would count as a pass, whatever came before.
    """
    event = github_event()
    if event.get("action") != "edited" or "base" in event.get("changes", {}):
        return False
    if os.environ.get("GITHUB_RUN_ATTEMPT") != "1":
        return False
    from regate.collector.ci.github_api import GitHub, GitHubError

    try:
        with GitHub() as github:
            runs = github.runs_on(workflow_file(), event["pull_request"]["head"]["sha"])
    except GitHubError:
        return False
    earlier = [run for run in runs if str(run["id"]) != os.environ.get("GITHUB_RUN_ID")]
    return bool(earlier) and earlier[0]["conclusion"] == "success"


def fetch_ancestry() -> None:
    """All that `fetch-depth: 0` would fetch, but for the history branch, which may be far larger than the code."""
    branches = ["+refs/heads/*:refs/remotes/origin/*", f"^refs/heads/{BRANCH}"]
    deepen = ["--unshallow"] if is_shallow() else []
    git(
        "fetch", "--quiet", "--no-tags", *deepen, repository_url(), *branches, git_output("rev-parse", "HEAD") or "HEAD"
    )


def has_agreed_to_publish() -> bool:
    return os.environ.get(CONSENT) == "true"


def check_consent() -> None:
    if not (github_event().get("repository", {}).get("private") or has_agreed_to_publish()):
        raise RegateError(
            "This repository is public, so anyone could read the agent's responses in its warehouse. To agree, set the "
            f"variable {CONSENT} to true. Or write the workflows anew with `analyzer init --update --s3`."
        )


def check_unchanged(warehouse: str) -> None:
    """An edited checkout's run is no baseline, and neither a stop nor an approval would stay with it."""
    if changed := changed_files([warehouse] if warehouse else []):
        raise RegateError(
            f"An earlier step changed {listed(changed, 3)}, so this is not the commit's code and nothing was run. "
            "Commit that change, or have the step write to a file that git does not track."
        )


def secrets_in(workflow: str) -> dict[str, str]:
    """Each variable of the suite's step that is filled from a secret, with that secret's name."""
    try:
        whole = yaml.safe_load(workflow) or {}
        steps = [(job, step) for job in whole.get("jobs", {}).values() for step in job.get("steps", ())]
        scopes = [scope for job, step in steps if step.get("id") == "suite" for scope in (whole, job, step)]
        variables = {name: str(value) for scope in scopes for name, value in (scope.get("env") or {}).items()}
    except (yaml.YAMLError, AttributeError, TypeError):
        raise RegateError("A regate-*.yml in .github/workflows is no valid workflow. Mend or delete it.") from None
    return {name: found[1] for name, value in variables.items() if (found := _SECRET.fullmatch(value))}


def check_secrets(config: Config) -> None:
    """GitHub gives an empty text for a secret that is not set, or that this job may not read."""
    path = Path(os.environ.get("GITHUB_WORKSPACE", ""), ".github/workflows", workflow_file())
    named = secrets_in(path.read_text(encoding="utf-8")) if path.is_file() else {}
    optional = OPTIONAL_SECRETS - set(config.secret_variables())
    if config.agentcore.oauth and config.agentcore.oauth.client_secret_id:
        optional = OPTIONAL_SECRETS
    missing = sorted({named[name] for name in named.keys() - optional if os.environ.get(name) == ""})
    if not missing:
        return
    dependabot = os.environ.get("GITHUB_ACTOR") == DEPENDABOT
    cause = "Dependabot's pull requests get only Dependabot's own secrets, which lack" if dependabot else "No secret is"
    commands = "; ".join(f"gh secret set {name}{' --app dependabot' * dependabot}" for name in missing)
    otherwise = "Or push a commit of your own to its branch." if dependabot else f"If none is needed, edit {path.name}."
    raise RegateError(
        f"{cause}{' called' * (not dependabot)} {listed(missing)}, so nothing was run or recorded. "
        f"Run `{commands}`, then re-run this job. {otherwise}"
    )
