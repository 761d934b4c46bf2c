"""What `analyzer init` is told or can find out about a repository."""

import json
import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit
from urllib.request import url2pathname

import yaml

from regate.analyzer.github.installing import install_command, is_ignored, python_version
from regate.analyzer.github.starting import OPTIONAL_SECRETS, secrets_in
from regate.collector.ci.git import default_branch_of_checkout, git_output
from regate.collector.config import AGENT_PREFIX, Config, load_config
from regate.collector.judging.providers import PROVIDERS
from regate.collector.redaction.files import variables_in
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError

ADAPTER = "regate_agent.py"
DOTENV_FILE = Path(".env")
WORKFLOWS = ".github/workflows"
RELEASE_CONFIG = "regate.release.toml"
STARTER_SUITE = "evals/suite.yaml"
# What a workflow's branch filter takes literally, and a shell or a YAML file needs no escape for.
PLAIN_BRANCH = re.compile(r"\w[\w./-]*")


@dataclass(frozen=True)
class Repository:
    name: str
    root: Path  # of the repository
    folder: str  # of regate.toml, from the root; the other paths start there
    agent: str
    suite: str
    default_branch: str
    branch: str  # the one that is gated and has the baseline
    releases: bool
    s3: bool  # asked for
    agent_folder: str
    cdk_folder: str
    source: str | None  # of regate, as pip takes it
    install_agent: str | None  # a shell command
    python: str | None  # None: the project names its own
    secrets: dict[str, str]  # variables of the suite's step, each with the secret that fills it
    prefix: str = "regate"  # of the workflows' files
    config: str = "regate.toml"

    @property
    def check(self) -> str:
        """A release's commit may also be main's, so the two gates' checks must differ in name."""
        return self.prefix.replace("-", " ")

    @property
    def source_is_remote(self) -> bool:
        return "://" in (self.source or "")

    @property
    def on_agentcore(self) -> bool:
        return f"{self.agent}:".startswith(AGENT_PREFIX)

    @property
    def on_s3(self) -> bool:
        """Otherwise the warehouse is a branch of the repository."""
        return self.s3 or self.on_agentcore

    @property
    def temporary_stacks(self) -> bool:
        return self.on_agentcore and not self.releases

    @property
    def needs_adapter(self) -> bool:
        return self.agent == f"{ADAPTER}:agent"

    @property
    def lacks_dependencies(self) -> bool:
        """An agent on AgentCore or behind a URL does not run in the job's environment."""
        return not (self.install_agent or self.on_agentcore or "://" in self.agent)

    @property
    def source_is_out_of_reach(self) -> bool:
        """Of the repository's files, the jobs that can write check out only regate's wheel."""
        if not self.source or (self.source_is_remote and not self.source.startswith(("file:", "git+file:"))):
            return False
        inside = not self.source.startswith(("/", "~")) and not self.from_root(self.source).startswith("../")
        return self.source_is_remote or not (inside and Path(self.source).match("regate*.whl"))

    @property
    def ignored_files(self) -> list[str]:
        """Those that the jobs need and would not find."""
        wheel = [self.source] if self.source and not (self.source_is_remote or self.source_is_out_of_reach) else []
        needed = [self.config, self.suite, *[ADAPTER] * self.needs_adapter, *wheel]
        return [path for path in needed if is_ignored(path)]

    @property
    def unnamed_settings(self) -> list[str]:
        """Those of a .env file that the jobs will not have."""
        return sorted(_dotenv().keys() - self.secrets.keys()) if is_ignored(DOTENV_FILE) else []

    def from_root(self, path: str) -> str:
        return posixpath.normpath(f"{self.folder}/{path}")


def describe_projects(
    *,
    agent: str | None,
    suite: str | None,
    releases_into: str | None,
    s3: bool,
    agent_folder: str | None,
    cdk_folder: str | None,
    source: str | None,
    secrets: tuple[str, ...],
    update: bool,
) -> list[Repository]:
    """The project in the working directory, and after it that of its releases if those alone run on AgentCore.

    An existing regate.toml fills in what is not given, and so do the workflows that are updated.
    """
    here = Path.cwd()
    root = Path(git_output("rev-parse", "--show-toplevel") or here).resolve()
    config = load_config("regate.toml") if Path("regate.toml").is_file() else None
    earlier = _earlier_workflows(root, here.relative_to(root).as_posix()) if update else {}
    gate = earlier.get("regate-gate", "")
    promotion = earlier.get("regate-promote") or earlier.get("regate-release-promote") or ""
    releases_into = releases_into or _setting(promotion, r"branches: \[(.*)\]")
    s3 = s3 or "vars.REGATE_WAREHOUSE" in gate
    every = "\n".join(earlier.values())
    agent_folder = agent_folder or _setting(every, r"AGENT_FOLDER: (.*)") or "agent"
    app = _setting(every, r"Deploy a temporary stack\n(?: +if: .*\n)? +working-directory: (.*)")
    cdk_folder = cdk_folder or (str(root / app) if app else ".")
    found = (pair for text in earlier.values() for pair in secrets_in(text).items())
    named = {variable: secret for variable, secret in found if variable not in OPTIONAL_SECRETS}
    suite = _inside(root, suite or (config and config.suite) or STARTER_SUITE, "--suite")
    for key in _judges_keys(config or Config(), Path(suite)):
        named.setdefault(key, key)
    agent = agent or (config and config.agent) or ("agentcore" if releases_into else f"{ADAPTER}:agent")
    default_branch = (not releases_into and config and config.main_branch) or default_branch_of_checkout()
    project = Repository(
        name=here.name,
        root=root,
        folder=here.relative_to(root).as_posix(),
        agent=agent,
        suite=suite,
        default_branch=_plain(default_branch),
        branch=_plain(releases_into or default_branch),
        releases=bool(releases_into),
        s3=s3,
        agent_folder=_inside(root, agent_folder, "--agent-folder"),
        cdk_folder=_inside(root, cdk_folder, "--cdk-folder"),
        source=_checked_source(source) if source else _installed_from(root) or _earlier_source(gate),
        install_agent=install_command(root),
        python=python_version(config or Config()),
        secrets=_with_their_servers(named | {name: name for name in map(_secret_name, secrets)}),
    )
    if releases_into == default_branch:
        raise RegateError(f"--releases-into needs a branch of its own: {default_branch} is the default branch.")
    if not project.on_agentcore and ":" not in agent:
        raise RegateError(f"The agent {agent!r} is none of module:function, file.py:function, a URL or agentcore.")
    if project.on_agentcore or not project.releases:
        return [project]
    if s3:
        raise RegateError(
            "With a local agent and --releases-into, only the releases' history is in S3. Leave out --s3."
        )
    releases = replace(project, agent="agentcore", prefix="regate-release", config=RELEASE_CONFIG)
    return [replace(project, releases=False, branch=default_branch), releases]


def _judges_keys(config: Config, suite: Path) -> list[str]:
    """An evaluator may name a model of its own. A mistake in the suite is for the first run to report."""
    named = [config.judge, *(each.model for each in config.evaluators)]
    with suppress(RegateError):
        loaded = load_suite(suite)
        named += [each.model for each in loaded.evaluators]
        named += [each.simulated_user.model for each in loaded.scenarios if each.simulated_user]
    models = filter(None, named)
    return sorted({key for model in models if (key := PROVIDERS[model.partition(":")[0]].key)})


def _with_their_servers(secrets: dict[str, str]) -> dict[str, str]:
    """Else a job would send a gateway's key, and the transcripts, to the provider itself."""
    here = {name for name, value in (_dotenv() | os.environ).items() if value}
    servers = (each.address for each in PROVIDERS.values() if each.key in secrets and each.address in here)
    return secrets | {name: secrets.get(name, name) for name in filter(None, servers)}


def _dotenv() -> dict[str, str]:
    return variables_in(DOTENV_FILE.read_bytes()) if DOTENV_FILE.is_file() else {}


def _earlier_workflows(root: Path, folder: str) -> dict[str, str]:
    """Their texts by name. Those of an agent in another folder are not this one's to replace."""
    names = [f"{prefix}-{name}" for prefix in ("regate", "regate-release") for name in ("gate", "baseline", "promote")]
    paths = (root / WORKFLOWS / f"{name}.yml" for name in names)
    texts = {path.stem: path.read_text(encoding="utf-8") for path in paths if path.is_file()}
    if "regate-gate" in texts and (theirs := gated_folder(texts["regate-gate"])) != folder:
        raise RegateError(f"The workflows are for the agent in {root / theirs}. Run --update there.")
    if git_output("status", "--porcelain", "--untracked-files=no", "--", f":(top){WORKFLOWS}/regate-*.yml"):
        raise RegateError(f"--update would overwrite edits in {WORKFLOWS} that git does not have. Commit them first.")
    return texts


def gated_folder(workflow: str) -> str:
    return _setting(workflow, r'shell: bash,?\s+working-directory: (".*")') or "."


def _earlier_source(workflow: str) -> str | None:
    """Not that of 0.1.0's workflows, whose regate lacks the commands that the new ones run."""
    return _setting(workflow, r'REGATE_SOURCE: (".*")') if "analyzer ci start" in workflow else None


def _setting(workflow: str, pattern: str) -> str | None:
    found = re.search(pattern, workflow)
    return str(yaml.safe_load(found[1])) if found else None


def _secret_name(name: str) -> str:
    if not re.fullmatch(r"(?!GITHUB_)[A-Z_][A-Z0-9_]*", name):
        raise RegateError(
            "--secret takes a name such as OPENAI_API_KEY, never the value, and none starts with GITHUB_."
        )
    return name


def _plain(branch: str) -> str:
    if not PLAIN_BRANCH.fullmatch(branch):
        raise RegateError(f"The branch {branch!r} cannot be named in a workflow. Use letters, digits and . _ - / only.")
    return branch


def _inside(root: Path, path: str | Path, option: str) -> str:
    """The path from the working directory."""
    resolved = Path(path).resolve()
    if not resolved.is_relative_to(root):
        raise RegateError(f"{option}: {path} is outside the repository, so a workflow would not find it.")
    return Path(os.path.relpath(resolved)).as_posix()


def _checked_source(source: str) -> str:
    if "/" not in source and not source.endswith(".whl"):
        raise RegateError(f"--source {source}: regate is on no package index. Give a git URL or the path of a wheel.")
    if _without_credentials(source) != source:
        raise RegateError("--source holds credentials, which must not be written into a workflow.")
    return source


def _installed_from(root: Path) -> str | None:
    """Where this copy came from (PEP 610), if a CI job could get it from there too."""
    origin = json.loads(metadata.distribution("regate").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme == "file":
        wheel = Path(url2pathname(url.path))
        kept = wheel.suffix == ".whl" and wheel.is_relative_to(root) and not is_ignored(wheel)
        return f"./{Path(os.path.relpath(wheel)).as_posix()}" if kept else None
    if url.scheme != "https":
        return None
    address = _without_credentials(url._replace(query="").geturl())
    return f"git+{address}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else address


def _without_credentials(address: str) -> str:
    url = urlsplit(address)
    if "@" not in url.netloc or not url.scheme.endswith(("http", "https")):
        return address
    return urlunsplit(url._replace(netloc=url.netloc.rpartition("@")[2]))
