"""The manual's examples run, its commands and links exist, and no command is left out of it."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import click
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {
    script.name: script.load() for script in distribution("regate").entry_points.select(group="console_scripts")
}
BLOCK = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text("utf-8")) if language in languages]


def command_lines(page):
    shell = "\n".join(blocks(page, "sh", "bash", "console")).replace("\\\n", " ").splitlines()
    inline = re.findall(r"`([^`]+)`", BLOCK.sub("", page.read_text("utf-8")))
    for line in shell + inline:
        if found := re.match(rf"(?:\$ )?(?:\w+=\S+ )*(?:uv run )?((?:{'|'.join(PROGRAMS)})\s.*)", line, re.DOTALL):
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


def test_getting_started_works_word_for_word():
    page = ROOT / "docs" / "getting-started.md"
    for name, content in re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```$', page.read_text("utf-8"), re.M | re.S):
        Path(name).write_text(content, "utf-8")

    def run(line):
        program, *words = shlex.split(line)
        return subprocess.run([Path(sys.executable).with_name(program), *words], capture_output=True, text=True)

    _install, record_main, gate = blocks(page, "sh")
    assert [run(line).returncode for line in (record_main, gate)] == [0, 0]
    Path("shop.py").write_text(Path("shop.py").read_text("utf-8").replace("12.95", "21.95") + "\n", "utf-8")
    stopped = run(gate)
    assert stopped.returncode == 1
    assert "japan" in stopped.stdout
    assert "12.95" in stopped.stdout
