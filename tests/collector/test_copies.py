"""The project's package, imported from an installed copy or from another checkout."""

import shutil
from pathlib import Path

import pytest

from tests.analyzer.gate.driving import commit, git
from tests.collector.project import run, stored, write_suite

FILES = {
    "__init__.py": "",
    "agent.py": "from shop.words import GREETING\ndef agent(prompt): return GREETING",
    "words.py": "GREETING = 'hello'",
    "checks.py": "from shop.marks import LEAST\ndef long(attempt): return len(attempt.response) >= LEAST",
    "marks.py": "LEAST = 5",
}


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Gives a function that copies src/shop to where Python finds it."""
    commit("pyproject.toml")
    Path("src/shop").mkdir(parents=True)
    for name, source in FILES.items():
        Path("src/shop", name).write_text(source)
    write_suite(evaluators=[{"name": "long", "function": "shop.checks:long"}])
    git("add", ".")

    def copy(how):
        outside = tmp_path_factory.mktemp("outside")
        path = outside / ("src" if how == "worktree" else "site-packages")
        shutil.copytree("src/shop", path / "shop")
        (outside / ".git").touch()
        (record := path / "shop-1.dist-info").mkdir()
        (record / "top_level.txt").write_text("shop")
        if how == "folder":
            (record / "direct_url.json").write_text('{"url": "file:///shop", "dir_info": {}}')
        monkeypatch.setenv("PYTHONPATH", str(path))

    return copy


@pytest.mark.parametrize(("how", "exit_code"), [("worktree", 2), ("folder", 2), ("index", 0)])
def test_a_copy_that_differs_from_the_checkout_is_refused(install, how, exit_code):
    install(how)
    Path("src/shop/words.py").write_text("GREETING = 'go away'")
    output = run("shop.agent:agent", exit_code=exit_code).output
    assert ("src/shop/words.py" in output and "other code" in output) == bool(exit_code)


def test_an_equal_copy_is_measured_as_the_checkout(install):
    def outline_after(name, source):
        Path("src/shop", name).write_text(source)
        install("folder")
        run("shop.agent:agent")
        outline = stored().outline
        return outline.agent_uses["file:src/shop/words.py"], outline.scenarios[0].evaluators["long"]

    first = outline_after("marks.py", "LEAST = 5")
    loosened = outline_after("marks.py", "LEAST = 0")
    reworded = outline_after("words.py", "GREETING = 'hello you'")
    assert first[0] == loosened[0] != reworded[0]
    assert first[1] != loosened[1] == reworded[1]
