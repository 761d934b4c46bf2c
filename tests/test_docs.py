"""The manual's examples run, its commands and links exist, and no command is left out of it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import click
import pytest
import yaml
from click.testing import CliRunner

from tests.dashboard.serving import dashboard, free_port, get
from tests.standin.models.judge import literal

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
START = ROOT / "docs" / "getting-started.md"
PROGRAMS = {
    script.name: script.load() for script in distribution("regate").entry_points.select(group="console_scripts")
}
BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text("utf-8")) if language in languages]


def command_lines(page):
    shell = "\n".join(blocks(page, "sh", "yaml")).replace("\\\n", " ").splitlines()
    inline = re.findall(r"`([^`]+)`", BLOCK.sub("", page.read_text("utf-8")))
    for line in shell + inline:
        if found := re.match(
            rf" *(?:script: )?(?:\w+=\S+ )*(?:uv run )?((?:{'|'.join(PROGRAMS)})\s.*)", line, re.DOTALL
        ):
            words = shlex.shlex(found[1], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            try:
                yield list(iter(lambda words=words: words.get_token() or "|", "|"))
            except ValueError:  # a quotation that goes on in the next line
                yield found[1].split('"')[0].split()


def leaves(command, path):
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from leaves(inner, f"{path} {name}")
    else:
        yield path


@by_page
def test_commands_and_options_exist(page):
    for program, *words in command_lines(page):
        command = PROGRAMS[program]
        while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
            assert words[0] in command.commands, (program, words)
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known, (command.name, words)


def test_every_command_is_documented():
    manual = " ".join(" ".join(page.read_text("utf-8").split()) for page in PAGES)
    assert [path for name, command in PROGRAMS.items() for path in leaves(command, name) if path not in manual] == []


# The frameworks' examples need the agent's environment, and run in tests/frameworks.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "frameworks.md"], ids=lambda page: page.name)
def test_python_examples_run(page):
    Path("example.py").write_text("\n\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@by_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@by_page
def test_shell_examples_are_marked_so_that_they_run(page):
    assert blocks(page, "", "bash", "shell", "console") == []


def shell_lines(page):
    return [line.strip() for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()]


def write_files(page):
    for name, content in re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```$', page.read_text("utf-8"), re.M | re.S):
        Path(name).write_text(content, "utf-8")


def shell(line, exit_code=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == exit_code, (line, done.stdout, done.stderr)
    return done.stdout


# Every other shell example is run here.
NOT_RUN = {
    "gh secret set": "It needs a repository on GitHub. The secret is sought in the workflow that reads it",
    "gh workflow run": "It needs a repository on GitHub. Its fields are sought among the workflow's inputs",
    "pytest": "It is this suite, and would never end",
    "dashboard --demo": "tests/dashboard/test_demo.py runs it, and building its history again would take 15 seconds",
}


def words_of(line):
    return shlex.split(line.removeprefix("uv run "), comments=True)


def excuse_for(line):
    return next((start for start in NOT_RUN if " ".join(words_of(line)).startswith(start)), None)


def test_only_examples_of_the_manual_are_excused():
    assert {excuse_for(line) for page in PAGES for line in shell_lines(page)} == {None, *NOT_RUN}


def follow(line):
    words, excuse = words_of(line), excuse_for(line)
    if excuse == "gh workflow run":
        events = yaml.safe_load(Path(".github/workflows", words[3]).read_text("utf-8"))[True]  # YAML reads `on` as true
        assert {field.split("=")[0] for field in words[5::2]} <= events["workflow_dispatch"]["inputs"].keys()
    elif excuse == "gh secret set":
        assert f"secrets.{words[3]}" in Path(".github/workflows/regate-gate.yml").read_text("utf-8")
    elif excuse:
        return
    elif words[0] == "dashboard":
        port = free_port()
        with dashboard(Path.cwd(), *words[1:], "--host", "127.0.0.1", "--port", port):  # a test stays on loopback
            assert get(f"http://127.0.0.1:{port}/_stcore/health").status_code == 200
    elif words[0] in PROGRAMS and not re.search(r" > |\$", line):  # in this process, which spares the imports
        done = CliRunner().invoke(PROGRAMS[words[0]], words[1:])
        stated = re.search(r"# exits (\d)", line)
        assert done.exit_code == (int(stated[1]) if stated else 0), (line, done.output, done.exception)
    else:
        shell(line)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The project of Getting started, with main recorded."""
    folder = tmp_path_factory.mktemp("shop")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        write_files(START)
        for line in shell_lines(START)[1:-1]:  # the first installs, and has a test of its own
            follow(line)
    return folder


def raise_the_fee():
    Path("shop.py").write_text(Path("shop.py").read_text("utf-8").replace("12.95", "21.95") + "\n", "utf-8")
    return shell(shell_lines(START)[-1], 1)


def write_other_tools_files():
    for name, refund in (("main.csv", 1), ("change.csv", 0)):
        rows = [f"case-{n},{refund if n == 0 else 1}" for n in range(5) for _ in range(8)]
        Path(name).write_text("\n".join(["scenario_id,score", *rows]), "utf-8")
    Path("ragas.csv").write_text("user_input,faithfulness,answer_relevancy\nWhy?,1,0.8\n", "utf-8")
    call = {"id": "1", "type": "function", "function": {"name": "shipping_fee", "arguments": '{"country": "Japan"}'}}
    chat = [
        {"role": "user", "content": "What does shipping to Japan cost?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "12.95"},
        {"role": "assistant", "content": "12.95"},
    ]
    Path("incident.json").write_text(json.dumps(chat), "utf-8")


def push_a_history_branch():
    shell(
        "git init -q --bare ../origin && git init -q -b main && git remote add origin ../origin"
        " && cp -r .regate ../history && cd ../history && rm -f .gitignore && git init -q -b regate-warehouse"
        " && git add . && git commit -qm History && git push -q ../origin HEAD"
    )
    Path("requirements.txt").touch()


def write_login_settings():
    [settings] = [text for text in blocks(ROOT / "docs" / "dashboard.md", "toml") if "[auth]" in text]
    Path(".streamlit").mkdir()
    Path(".streamlit/secrets.toml").write_text(settings.replace("https://login.example.com", "http://127.0.0.1:9"))


@pytest.fixture(scope="module")
def uv_cache():
    """Asked before each test gets an empty cache of its own."""
    return subprocess.run(["uv", "cache", "dir"], check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.skipif(not (os.getenv("TEST_INSTALLS") and shutil.which("uv")), reason="needs uv and TEST_INSTALLS=1")
def test_getting_started_installs_the_commands(uv_cache, monkeypatch):
    for name in ("analyzer", "collector", "dashboard", "datasets", "warehouse"):  # a build writes into its source
        shutil.copytree(ROOT / name, Path("regate", name), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "regate")
    places = {"UV_TOOL_DIR": Path.cwd() / "tools", "UV_TOOL_BIN_DIR": Path.cwd() / "bin", "UV_CACHE_DIR": uv_cache}
    for name, place in (places | {"UV_PYTHON": sys.executable}).items():
        monkeypatch.setenv(name, str(place))
    shell(shell_lines(START)[0].replace("/path/to/regate", "./regate"))
    assert {path.name for path in Path("bin").iterdir()} == PROGRAMS.keys()
    assert "import" in shell("bin/collector --help")


def test_gitlabs_jobs_run(shop, monkeypatch):
    shutil.copytree(shop, ".", dirs_exist_ok=True)
    monkeypatch.setenv("CI_COMMIT_BRANCH", "main")
    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "7")
    [jobs] = [yaml.safe_load(text) for page in PAGES for text in blocks(page, "yaml") if "CI_MERGE_REQUEST" in text]
    for job in ("baseline", "gate"):
        follow(jobs[job]["script"])
    assert Path(jobs["gate"]["artifacts"]["reports"]["junit"]).exists()


def test_getting_started_works_word_for_word(shop):
    shutil.copytree(shop, ".", dirs_exist_ok=True)
    follow(shell_lines(START)[-1])
    stopped = raise_the_fee()
    assert "japan" in stopped
    assert "12.95" in stopped


# What a page takes for granted, beyond Getting started.
SET_UP = {
    "README.md": [lambda: shutil.rmtree(".regate")],
    "ci.md": [push_a_history_branch],
    "dashboard.md": [write_login_settings],
    "import.md": [lambda: shutil.rmtree(".regate"), Path("regate.toml").unlink, write_other_tools_files],
    "judges.md": [lambda: shutil.rmtree(".regate")],
    "recipes.md": [write_other_tools_files],
    "stopped.md": [raise_the_fee],
}


@pytest.mark.parametrize("page", [page for page in PAGES if page != START and shell_lines(page)], ids=lambda p: p.name)
def test_shell_examples_run(page, shop, model_server, monkeypatch):
    model_server.model = literal
    monkeypatch.chdir(shutil.copytree(shop, "shop"))
    write_files(page)
    for step in SET_UP.get(page.name, []):
        step()
    for line in shell_lines(page):
        follow(line)
