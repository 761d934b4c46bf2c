import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from regate.analyzer.commands import main
from regate.collector.config import load_config
from regate.datasets.reading.loading import load_suite
from tests.actions.expressions import expand

ACTION = Path(__file__).parents[3] / "action.yml"
KINDS = {
    "local": ["--source", "git+https://git.example.com/regate@0123abc"],
    "local on S3": ["--s3"],
    "agentcore": ["--agent", "agentcore", "--cdk-folder", "my infrastructure"],
    "releases": ["--releases-into", "staging"],
    "local, with releases": ["--agent", "shop:app", "--releases-into", "staging", "--secret", "OPENAI_API_KEY"],
    "releases of the whole repository": ["--releases-into", "env/staging", "--agent-folder", "."],
}
every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)


def init(*options):
    return CliRunner().invoke(main, ["init", *options])


def workflows():
    return {path.stem.removeprefix("regate-"): path.read_text() for path in Path(".github/workflows").iterdir()}


def lint(program, *arguments):
    found = shutil.which(program) or shutil.which(program, path=Path(sys.executable).parent)
    if not found:
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([found, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@every_kind
@pytest.mark.parametrize("folder", [".", "my bot"])
def test_actionlint_with_shellcheck_passes(repository, monkeypatch, options, folder):
    lint("shellcheck", "--version")  # without it, actionlint silently skips the scripts
    Path(folder).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    assert init(*options).exit_code == 0
    lint("actionlint", "-ignore", 'unexpected key "queue" for "concurrency"')  # GitHub has had it since May 2026


@every_kind
def test_zizmor_passes_with_nothing_waived(repository, options):
    assert init(*options).exit_code == 0
    lint("zizmor", "--offline", "--strict-collection", "--no-ignores", ".")


def test_the_action_passes_zizmor_and_shellcheck():
    lint("zizmor", "--offline", "--strict-collection", "--persona=pedantic", ACTION)
    Path("steps.sh").write_text("\n".join(step["run"] for step in yaml.safe_load(ACTION.read_text())["runs"]["steps"]))
    lint("shellcheck", "--shell=bash", "steps.sh")


@every_kind
def test_the_required_check_always_runs_and_no_expression_reaches_a_shell(repository, options):
    init(*options)
    parsed = {name: yaml.safe_load(text) for name, text in workflows().items()}
    triggers, job = parsed["gate"][True], parsed["gate"]["jobs"]["gate"]
    assert (list(triggers["pull_request"]), list(triggers["merge_group"])) == (["branches", "types"], ["branches"])
    assert not job.keys() & {"if", "needs", "continue-on-error"}
    steps = [step for workflow in parsed.values() for job in workflow["jobs"].values() for step in job["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "") or "continue-on-error" in step]
    assert not [step for step in job["steps"] if "ref" in step.get("with", {})]


def test_no_job_that_checks_out_a_pull_request_or_runs_the_agent_may_push(repository):
    init()
    jobs = {(name, key): job for name, text in workflows().items() for key, job in yaml.safe_load(text)["jobs"].items()}
    pushing = {name: job["steps"] for name, job in jobs.items() if job["permissions"]["contents"] == "write"}
    assert pushing.keys() == {("gate", "keep"), ("approve", "approve")}
    for steps in pushing.values():
        checkouts = [step["with"] for step in steps if "checkout" in step.get("uses", "")]
        assert [(each["ref"], each["sparse-checkout"]) for each in checkouts] == [("main", "regate*.whl")]


@pytest.mark.parametrize(
    ("files", "pinned"),
    [({}, True), ({".python-version": "3.13"}, False), ({"pyproject.toml": 'requires-python = ">=3.13"'}, False)],
)
def test_a_project_keeps_its_own_python(repository, files, pinned):
    repository.commit("main", files)
    init()
    assert ("python-version" in workflows()["gate"]) == pinned


def test_the_example_stack_has_the_outputs_that_are_read(repository):
    init("--agent", "agentcore")
    read = re.findall(r'(?:"output:|\.\[\]\.)(\w+)', Path("regate.toml").read_text() + workflows()["gate"])
    stack = ACTION.with_name("examples").joinpath("infrastructure", "bookshop.py").read_text()
    assert {key: f'"{key}":' in stack for key in read} == dict.fromkeys(
        ["AgentRuntimeArn", "McpRuntimeArn", "TokenUrl", "ClientId", "UserPoolId"], True
    )


def test_every_job_that_uses_the_candidate_runtime_waits_its_turn(repository):
    init(*KINDS["releases"])
    groups = {
        name: job.get("concurrency")
        for text in workflows().values()
        for name, job in yaml.safe_load(text)["jobs"].items()
        if "REGATE_CANDIDATE_RUNTIME" in json.dumps(job)
    }
    in_turn = {"group": "regate-candidate-runtime", "cancel-in-progress": False, "queue": "max"}
    assert groups == {"gate": in_turn}


@every_kind
def test_the_configuration_and_the_suite_load(repository, options):
    init(*options)
    load_suite(load_config().suite).check_runnable()


def test_the_starter_suites_commented_scenarios_load_too(repository):
    init()
    suite = Path("evals/suite.yaml")
    suite.write_text(suite.read_text().replace("\n  # ", "\n  "))
    assert len(load_suite(suite).scenarios) == 4


def test_what_it_writes_passes_the_gate_at_once(repository):
    assert "analyzer gate --collect" in init().stdout
    repository.commit("main")
    done = CliRunner().invoke(main, ["gate", "--collect", "--json"])
    assert done.exit_code == 0, done.output
    assert {change["mean"] for change in json.loads(done.stdout)["evaluators"]} == {1}


def test_the_starter_suite_notices_an_agent_that_forgets(repository):
    init()
    adapter = Path("regate_agent.py")
    repository.commit("main", {adapter.name: adapter.read_text().replace("{earlier}", "")})
    done = subprocess.run(
        [Path(sys.executable).with_name("analyzer"), "gate", "--collect", "--json"], capture_output=True
    )
    assert 0 in {change["mean"] for change in json.loads(done.stdout)["evaluators"]}


def test_nothing_is_overwritten_and_an_existing_configuration_is_followed(repository):
    mine = {
        "regate.toml": 'agent = "agentcore:shop"\nsuite = "cases.json"\nmain_branch = "trunk"\n',
        "cases.json": "mine",
        ".github/workflows/regate-approve.yml": "mine",
    }
    repository.commit("main", mine)
    done = init()
    assert {name: Path(name).read_text() for name in mine} == mine
    assert done.stdout.count("Kept ") == 3
    assert 'branches: ["trunk"]' in workflows()["gate"]
    assert "aws-cdk" in workflows()["gate"]
    assert "Set these" not in done.stdout
    assert 'main_branch = "staging"' in init("--releases-into", "staging").stdout


def test_the_branch_on_which_init_is_tried_is_not_taken_for_the_default(repository):
    repository.commit("main")
    repository.git("branch", "--move", "release/trunk")
    repository.commit("add-regate", start="release/trunk")
    init()
    assert load_config().main_branch == "release/trunk"
    assert "add-regate" not in workflows()["gate"]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"uv.lock": "", "pyproject.toml": ""}, "uv sync --locked"),
        ({"uv.lock": 'name = "regate"'}, "uv sync --frozen --no-install-package regate"),
        ({"poetry.lock": "", "requirements.txt": ""}, "poetry install --no-interaction --no-root"),
        ({"requirements.txt": ""}, "uv pip install --requirements requirements.txt"),
        ({"pyproject.toml": "[build-system]"}, "uv pip install --editable ."),
        ({"setup.py": ""}, "uv pip install --editable ."),
        ({"pyproject.toml": "[project]"}, "uv pip install --requirements pyproject.toml"),
    ],
)
def test_the_agent_is_installed_its_own_way_but_not_where_approvals_are_written(repository, files, command):
    repository.commit("main", files)
    assert "install no package" not in init().stdout
    assert {name for name, text in workflows().items() if command in text} == {"gate"}


def test_the_jobs_count_on_no_file_that_git_ignores(repository):
    files = dict.fromkeys(["uv.lock", "poetry.lock", ".python-version", "requirements.txt"], "")
    repository.commit("main", files | {".gitignore": "*.lock\n.python-version\nevals/\ndist/\n"})
    done = init("--source", "dist/regate-1.whl")
    assert "uv pip install --requirements requirements.txt" in workflows()["gate"]
    assert "python-version" in workflows()["gate"]
    assert "git add --force evals/suite.yaml dist/regate-1.whl\n" in done.stdout


def test_a_pyproject_with_only_tools_settings_is_not_installed(repository):
    repository.commit("main", {"pyproject.toml": "[tool.ruff]\nline-length = 100\n"})
    assert "install no package" in init().stdout
    assert "pyproject.toml" not in workflows()["gate"]


@pytest.mark.parametrize(
    ("source", "reached"),
    [
        ("vendor/regate-1-py3-none-any.whl", True),
        ("git+https://git.example.com/regate@0123abc", True),
        ("/home/me/regate-1-py3-none-any.whl", False),
        ("../regate-1-py3-none-any.whl", False),
        ("vendor/regate", False),
        ("git@git.example.com:acme/regate.git", False),
        ("git+file:///home/me/regate", False),
    ],
)
def test_it_says_when_the_jobs_cannot_install_from_the_source(repository, source, reached):
    done = init("--source", source)
    assert (done.exit_code, "The jobs cannot install regate" not in done.stdout) == (0, reached)


def test_it_says_when_the_workflows_that_it_keeps_lack_an_option_or_this_agent(repository, monkeypatch):
    assert ["The workflows differ" in init(*options).stdout for options in ([], [], ["--s3"])] == [False, False, True]
    Path("second").mkdir()
    monkeypatch.chdir("second")
    assert f"not gated yet: the workflows are for the one in {repository.folder}." in init().stdout


def test_a_push_cancels_only_its_own_workflows_run_on_its_own_pull_request(repository):
    init()
    group = yaml.safe_load(workflows()["gate"])["concurrency"]["group"]

    def of(file, number, run_id):
        github = {"workflow_ref": f"acme/shop/.github/workflows/{file}@refs/pull/{number}/merge", "run_id": run_id}
        return expand(group, {"github": github | {"event": {"pull_request": {"number": number}}}})

    assert of("regate-gate.yml", 1, 1) == of("regate-gate.yml", 1, 2)
    assert of("regate-gate.yml", 1, 1) not in (of("regate-gate.yml", 2, 3), of("second-gate.yml", 1, 4))


@pytest.mark.parametrize(("agent", "told"), [("shop:answer", True), ("agentcore", False), ("http://localhost", False)])
def test_it_says_when_nothing_will_be_installed_for_the_agent(repository, agent, told):
    assert ("the jobs install no package for the agent" in init("--agent", agent).stdout) == told


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (
            {"url": "https://me:secret@git.example.com/regate", "vcs_info": {"vcs": "git", "commit_id": "0123abc"}},
            "git+https://git.example.com/regate@0123abc",
        ),
        ({"url": "file://{root}/vendor/regate.whl"}, "./vendor/regate.whl"),
        ({"url": "file://{root}/dist/regate.whl"}, "${{ vars.REGATE_SOURCE }}"),
        ({"url": "file:///elsewhere/regate.whl"}, "${{ vars.REGATE_SOURCE }}"),
        ({}, "${{ vars.REGATE_SOURCE }}"),
    ],
)
def test_workflows_install_regate_from_where_this_copy_came(repository, monkeypatch, tmp_path, origin, source):
    repository.commit("main", {".gitignore": "dist/"})
    (tmp_path / "direct_url.json").write_text(json.dumps(origin).replace("{root}", str(repository.folder)))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(tmp_path))
    done = init()
    assert yaml.safe_load(workflows()["gate"])["env"]["REGATE_SOURCE"] == source
    assert ("gh variable set REGATE_SOURCE" in done.stdout) == ("vars" in source)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--source", "regate"], "no package index"),
        (["--source", "git+https://me:secret@git.example.com/regate"], "holds credentials"),
        (["--agent", "shop.py"], "module:function"),
        (["--agent", "shop:answer", "--releases-into", "staging", "--s3"], "Leave out --s3"),
        (["--secret", "sk-secret"], "never the value"),
        (["--releases-into", "release/*"], "cannot be named"),
        (["--releases-into", "main"], "default branch"),
        (["--suite", "../suite.yaml"], "outside the repository"),
        (["--suite", "missing.json"], "There is no suite"),
        (["--agent", "agentcore", "--agent-folder", "${{ github.head_ref }}"], "as an expression"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(repository, options, cause):
    done = init(*options)
    assert (done.exit_code, [path.name for path in Path().iterdir()]) == (2, [".git"])
    assert cause in done.stderr
    assert "secret" not in done.stderr.replace("--secret", "")


@every_kind
@pytest.mark.parametrize("folder", [".", "my bot"])
def test_an_update_keeps_every_choice(repository, monkeypatch, options, folder):
    Path(folder).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    init(*options)
    repository.commit("main")
    done = init("--update")
    assert (done.exit_code, repository.git("diff")) == (0, ""), done.output


def test_each_judges_key_is_passed_without_being_named(repository):
    Path("regate.toml").write_text('agent = "shop:answer"\njudge = "anthropic:simulated"\n')
    evaluators = [
        {"name": name, "rubric": "Is it kind?", "model": f"{name}:simulated"} for name in ("openai", "bedrock")
    ]
    Path("suite.json").write_text(json.dumps({"evaluators": evaluators, "scenarios": [{"id": "a", "prompt": "Hi"}]}))
    init("--suite", "suite.json")
    assert re.findall(r"secrets\.(\w+_KEY)", workflows()["gate"]) == ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]


def test_a_key_takes_its_server_along_and_the_rest_of_an_ignored_env_file_is_named(repository, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    repository.commit("main", {".gitignore": ".env\n"})
    Path(".env").write_text("OPENAI_BASE_URL=http://127.0.0.1:1\nOPENAI_API_KEY=simulated\nMODEL=small\n")
    said = init("--secret", "OPENAI_API_KEY").stdout
    assert re.findall(r"secrets\.(\w+_BASE_URL)", workflows()["gate"]) == ["OPENAI_BASE_URL"]
    assert "which also sets MODEL." in said


def test_an_update_replaces_the_last_releases_workflows_and_keeps_their_secret(repository):
    steps = [
        {"env": {"INDEX": "${{ secrets.INDEX }}"}},
        {"id": "suite", "env": {"OPENAI_API_KEY": "${{ secrets.SHOP_KEY }}"}},
    ]
    old = yaml.safe_dump({"jobs": {"gate": {"steps": steps}}})
    repository.commit("main", {f".github/workflows/regate-{name}.yml": old for name in ("gate", "baseline", "approve")})
    assert "--update brings them up to date" in init().stdout
    Path(".github/workflows/regate-gate.yml").write_text(old + "# mine")
    assert "Commit them first" in init("--update").stderr
    repository.commit("main")
    assert "gh secret set SHOP_KEY --app dependabot" in init("--update").stdout
    assert workflows().keys() == {"gate", "approve"}
    assert "INDEX" not in workflows()["gate"]  # another step's secret is not the agent's to have
    assert "".join(workflows().values()).count("OPENAI_API_KEY: ${{ secrets.SHOP_KEY }}") == 1


def test_a_local_agents_workflows_are_short_enough_to_review(repository):
    repository.commit("main", {"requirements.txt": ""})
    init("--secret", "OPENAI_API_KEY")
    assert sum(text.count("\n") for text in workflows().values()) < 150


def test_in_a_subfolder_only_the_workflows_go_to_the_root(repository, monkeypatch):
    repository.commit("main", {"bots/shop/requirements.txt": ""})
    monkeypatch.chdir("bots/shop")
    assert init("--agent", "agentcore", "--cdk-folder", "../infrastructure").exit_code == 0
    assert load_config().suite == repository.folder / "bots/shop/evals/suite.yaml"
    monkeypatch.chdir(repository.folder)
    gate = yaml.safe_load(workflows()["gate"])
    folders = [step.get("working-directory") for job in gate["jobs"].values() for step in job["steps"]]
    assert gate["defaults"]["run"]["working-directory"] == "bots/shop"
    assert list(filter(None, folders)) == ["bots/infrastructure", ".", ".", "."]  # later jobs have no checkout
    assert "--requirements requirements.txt" in workflows()["gate"]
