import subprocess
import sys
import venv
from pathlib import Path

import pytest

from regate.collector.redaction.redactor import Redactor
from regate.collector.uses import as_they_are_now, changed_between, digests
from tests.collector.project import numbered, run, run_source, scores, stored, write_module, write_suite


@pytest.fixture(autouse=True)
def suite(own_folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_suite()


def uses(source=None):
    if source:
        run_source(source, "--trials", 1)
    return stored().outline.agent_uses


def of_kind(found, kind):
    return {key.partition(":")[2] for key in found if key.startswith(f"{kind}:")}


def test_modules_and_files_are_recorded_also_by_a_second_run_in_the_process():
    for name in ("early.txt", "late.txt", "pooled.txt", "unused.txt"):
        Path(name).write_text(name)
    helper, lazy, unused = write_module("TEXT = open('early.txt').read()"), write_module(""), write_module("")
    agent = write_module(f"""
        import {helper}, pathlib, concurrent.futures, yaml
        def never(): import {unused}
        def agent(prompt):
            import {lazy}
            pathlib.Path('late.txt').read_text()
            concurrent.futures.ThreadPoolExecutor().submit(pathlib.Path('pooled.txt').read_text).result()
            open('suite.json').read(), open('log.txt', 'a').close(), open('log.txt').read()
            try: open('override.txt')
            except OSError: return 'hello'
    """)
    run(f"{agent}:agent", "--trials", 1)
    first = uses()
    modules = {f"{name}.py" for name in (agent, helper, lazy)}
    assert of_kind(first, "file") == {*modules, "early.txt", "late.txt", "pooled.txt", "override.txt"}
    assert (first["entry"], first["file:override.txt"]) == (f"{agent}.py:agent", "absent")
    assert first["package:pyyaml"] == sys.modules["yaml"].__version__
    assert not of_kind(first, "folder")
    assert "subprocess" not in first

    run(f"{agent}.py:agent", "--trials", 1)
    second = uses()
    assert of_kind(second, "file") == of_kind(first, "file")
    assert changed_between(first, second) == []
    assert as_they_are_now(first) == {key: value for key, value in first.items() if key != "entry"}

    Path("late.txt").write_text("edited"), Path("override.txt").touch(), Path("unused.txt").unlink()
    assert changed_between(first, as_they_are_now(first)) == ["file:late.txt", "file:override.txt"]


def test_a_folder_counts_by_its_names_and_a_child_process_is_noted():
    Path("docs").mkdir()
    found = uses("""
        import glob, importlib.metadata, subprocess
        def agent(prompt):
            list(importlib.metadata.distributions()), glob.glob("docs/*.md")
            subprocess.run(['git', 'version'], stdout=-3)
            return 'hello'
    """)
    assert (of_kind(found, "folder"), found["subprocess"]) == ({"docs"}, "")
    Path("docs/new.md").touch()
    assert changed_between(found, as_they_are_now(found)) == ["folder:docs"]


def test_variables_count_without_their_secrets_and_ports(monkeypatch):
    values = {"MODEL": "big", "SHOP_KEY": "abc", "SHOP_URL": "http://localhost:81/v1", "SHOP_PORT": "81", "OTHER": "1"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    found = uses("""
        import enum, os
        MODEL = os.getenv(enum.StrEnum('Setting', {'model': 'MODEL'}).model)
        def agent(prompt):
            dict(os.environ), {**os.environ}, os.environ.copy(), list(os.environ.items())
            os.environ['SHOP_KEY'], os.environ.get('SHOP_URL'), 'FLAG' in os.environ, os.getenv('SHOP_PORT')
            return 'hello'
    """)
    assert of_kind(found, "variable") == {"MODEL", "SHOP_KEY", "SHOP_URL", "FLAG"}
    assert (found["variable:SHOP_KEY"], found["variable:FLAG"]) == ("set", "unset")
    for name, value in {"MODEL": "small", "SHOP_KEY": "xyz", "SHOP_URL": "http://localhost:82/v1"}.items():
        monkeypatch.setenv(name, value)
    assert changed_between(found, as_they_are_now(found)) == ["variable:MODEL"]


@pytest.mark.parametrize(
    ("name", "before", "after", "same"),
    [
        ("a.py", "x = f(1,2)", "# why\nx = f(\n    1,\n    2,\n)\n", True),
        ("a.py", "def tool(): 'Refunds.'", "def tool(): 'Never refunds.'", False),
        ("a.py", "x = 0", "x = False", False),
        ("a.txt", "a\nb", "a\r\nb", True),
        (".env", "DB_PASSWORD=abc\nMODEL=big", "# mine\nDB_PASSWORD='xyz'\nMODEL=big\nPORT=1", True),
        (".env", "DB_PASSWORD=abc\nMODEL=big", "DB_PASSWORD=abc\nMODEL=small", False),
        ("db_password.txt", "abc", "xyz", True),
    ],
)
def test_what_a_files_digest_ignores(name, before, after, same):
    first, second = (digests.of_file(name, text.encode(), Redactor()) for text in (before, after))
    assert (first == second) is same


def test_paths_are_from_the_repositorys_root_and_a_resumed_run_keeps_what_its_first_part_used(monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("shop").mkdir()
    monkeypatch.chdir("shop")
    write_suite(*numbered(2))
    Path("0").touch(), Path("1").touch()
    agent = write_module("""
        import os
        def agent(prompt):
            if prompt == '1' and not os.path.exists('installed'): import not_installed
            return open(prompt).read()
    """)
    run(f"{agent}:agent", "--trials", 1, "--concurrency", 1, exit_code=2)
    Path("installed").touch()
    run(f"{agent}:agent", "--resume", "last")
    assert of_kind(uses(), "file") == {f"shop/{agent}.py", "shop/0", "shop/1"}


def test_what_a_process_used_before_it_died_is_kept():
    write_suite(*numbered(2))
    Path("0").touch(), Path("1").touch()
    source = """
        import os
        def agent(prompt):
            open(prompt).read()
            if prompt == '0':
                import yaml
                os.kill(os.getpid(), 9)
            return 'hello'
    """
    run_source(source, "--trials", 1, "--concurrency", 1)
    assert {"file:0", "file:1", "package:pyyaml"} <= uses().keys()


def test_a_module_edited_before_the_worker_starts_again_stops_the_run():
    write_suite(*numbered(2))
    source = """
        import os, subprocess
        def agent(prompt):
            if prompt == '0':
                subprocess.run(f"echo 'EDITED = 1' >> {__file__}", shell=True)
                os._exit(1)
            return 'hello'
    """
    assert "changed during the run" in run_source(source, "--trials", 1, "--concurrency", 1, exit_code=2).stderr


def test_packages_are_those_of_the_agents_interpreter(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    venv.create(".venv")
    [site] = Path(".venv").glob("lib/*/site-packages")
    (site / "yaml.py").touch(), (site / "PyYAML-0.1.dist-info").mkdir()
    (site / "PyYAML-0.1.dist-info" / "top_level.txt").write_text("yaml")
    write_suite(
        evaluators=[write_module("def check(attempt): import yaml; return not hasattr(yaml, 'load')") + ":check"]
    )
    found = uses("import yaml\ndef agent(prompt): return 'hello'")
    assert [score.score for score in scores("check")] == [1]
    assert found["package:pyyaml"] == as_they_are_now(found)["package:pyyaml"] == "0.1"
    (site / "PyYAML-0.1.dist-info").rename(site / "PyYAML-0.2.dist-info")
    assert changed_between(found, as_they_are_now(found)) == ["package:pyyaml"]
