"""The install steps, run for real. The lock has an older click than regate allows, which sharing would move."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from regate.analyzer.commands import main

pytestmark = pytest.mark.skipif(
    not (os.getenv("TEST_INSTALLS") and shutil.which("uv")), reason="needs uv and TEST_INSTALLS=1"
)
ROOT = Path(__file__).parents[3]
PROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["click{}"]\n'
AGENT = "from importlib.metadata import version\ndef agent(prompt):\n    return 'click ' + version('click')\n"
SUITE = {"scenarios": [{"id": "locked", "prompt": "Which?", "required_concepts": ["click 8.1.3"]}]}
LOCKING = {
    "uv": "uv lock",
    "poetry": "uvx --from 'poetry>=2,<3' poetry lock",
    "requirements": "uv pip compile pyproject.toml -o requirements.txt",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    return str(next(folder.glob("*.whl")))


@pytest.fixture(scope="module")
def uv_cache():
    """Asked before each test gets an empty cache of its own."""
    return subprocess.run(["uv", "cache", "dir"], check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def shell(repository, tmp_path, wheel, uv_cache):
    """Runs a step in a project with an empty, active environment, as setup-uv leaves it."""
    Path("shop.py").write_text(AGENT)
    Path("suite.json").write_text(json.dumps(SUITE))
    Path("pyproject.toml").write_text(PROJECT.format("==8.1.3"))
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, ".venv"], check=True)
    path = [folder for folder in os.environ["PATH"].split(os.pathsep) if not folder.startswith(sys.prefix)]
    added = tmp_path / "path"
    added.write_text(f"{Path.cwd()}/.venv/bin\n")
    job = {name: value for name, value in os.environ.items() if name != "UV_PROJECT_ENVIRONMENT"}
    job |= {"VIRTUAL_ENV": f"{Path.cwd()}/.venv", "RUNNER_TEMP": str(tmp_path), "GITHUB_PATH": str(added)}
    job |= {"REGATE_SOURCE": wheel, "GITHUB_ACTION_PATH": wheel, "POETRY_KEYRING_ENABLED": "false"}
    job |= {"UV_CACHE_DIR": uv_cache, "UV_TOOL_DIR": f"{tmp_path}/tools", "UV_TOOL_BIN_DIR": f"{tmp_path}/bin"}

    def run(script, env=None):
        own = {name: value.replace("${{ runner.temp }}", str(tmp_path)) for name, value in (env or {}).items()}
        own["PATH"] = os.pathsep.join([*reversed(added.read_text().splitlines()), *path])
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=job | own, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def assert_runs_as_locked(shell, command="collector"):
    assert "1.00" in shell(f"{command} run suite.json --agent shop:agent --trials 1")
    assert shell("uv pip freeze --quiet").split() == ["click==8.1.3"]


@pytest.mark.parametrize("locking", LOCKING.values(), ids=LOCKING)
def test_a_workflow_leaves_the_agents_packages_as_locked(shell, locking):
    if "poetry" in locking and (index := os.getenv("UV_DEFAULT_INDEX") or os.getenv("PIP_INDEX_URL")):
        with Path("pyproject.toml").open("a") as file:
            file.write(f'[[tool.poetry.source]]\nname = "index"\nurl = "{index}"\n')
    shell(locking)
    if "poetry" not in locking:  # so that only the lock holds the release
        Path("pyproject.toml").write_text(PROJECT.format(">=8"))
        shell(locking)
    assert CliRunner().invoke(main, ["init", "--agent", "shop:agent", "--suite", "suite.json"]).exit_code == 0
    steps = yaml.safe_load(Path(".github/workflows/regate-gate.yml").read_text())["jobs"]["gate"]["steps"]
    for step in steps:
        if step.get("name", "").startswith("Install"):
            shell(step["run"], step.get("env"))
    assert_runs_as_locked(shell)


def test_the_action_leaves_the_agents_packages_as_they_are(shell):
    shell("uv sync")
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][0]
    shell(step["run"], step["env"])
    assert_runs_as_locked(shell, '"$RUNNER_TEMP/regate-bin/collector"')


def test_under_uvx_the_agent_runs_in_the_environment_beside_it(shell):
    shell("uv sync")
    assert_runs_as_locked(shell, 'env -u VIRTUAL_ENV uvx --from "$REGATE_SOURCE" collector')


def test_the_examples_cdk_app_runs_where_regates_checkout_is_not(shell, tmp_path):
    """`uv add --dev PATH` puts a path into the lock that no job has."""
    shutil.copytree(ROOT / "examples", "app", ignore=shutil.ignore_patterns(".venv", "cdk.out"))
    (checkout := tmp_path / "regate").mkdir()
    (checkout / "pyproject.toml").write_text('[project]\nname = "regate"\nversion = "1"\n')
    shell(f"cd app && uv add --quiet --no-sync --dev {checkout}")
    shutil.rmtree(checkout)
    settings = json.loads(Path("app/cdk.json").read_text())
    image = f"123456789012.dkr.ecr.us-east-1.amazonaws.com/agent@sha256:{'0' * 64}"
    context = settings["context"] | {"stack": "regate-22-pr-1", "image": image}
    as_the_cli_does = {"CDK_CONTEXT_JSON": json.dumps(context), "CDK_OUTDIR": str(tmp_path / "out")}
    shell(f"cd app && {settings['app']}", as_the_cli_does | {"UV_PROJECT_ENVIRONMENT": "${{ runner.temp }}/cdk-venv"})
    assert "AWS::BedrockAgentCore::Runtime" in (tmp_path / "out/regate-22-pr-1.template.json").read_text()
