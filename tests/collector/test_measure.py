"""What an evaluator's fingerprint covers, and what it leaves to the agent."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.collector.project import invoke, numbered, run, stored, write_suite

AGENT = "def answer(prompt): return 'hello'\n"


@pytest.fixture(autouse=True)
def project(own_folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", sys.path[:])
    write({"shop.py": AGENT})
    write_suite(*numbered(2), evaluators=["checks:judge"])
    yield
    forget_modules()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def edit(name, old, new):
    assert old in Path(name).read_text()
    write({name: Path(name).read_text().replace(old, new)})


def forget_modules():
    for name in list(sys.modules):
        if name.partition(".")[0] in ("shop", "checks", "settings", "graders"):
            del sys.modules[name]


def fingerprints(*arguments, fresh=True):
    if fresh:
        forget_modules()
    run("shop:answer", "--trials", 1, *arguments)
    return [scenario.evaluators["judge"] for scenario in stored().outline.scenarios]


def judge(top, expression):
    imports = "import importlib, json, os\nfrom pathlib import Path"
    return f"{imports}\n{top}\ndef judge(attempt):\n    return bool({expression})\n"


HELPER = "LIMIT = 10\nOTHER = 1\ndef limit(): return LIMIT\n"
USES = {
    "a module's value": (judge("import settings", "settings.LIMIT"), "settings.py"),
    "a function's value": (judge("from settings import limit as most", "most()"), "settings.py"),
    "a star import": (judge("from settings import *", "limit()"), "settings.py"),
    "a package's export": (judge("import graders", "graders.limit()"), "graders/length.py"),
    "a submodule": (judge("import graders.length", "graders.length.LIMIT"), "graders/length.py"),
    "a lazy import": (judge("def most():\n    import settings\n    return settings.LIMIT", "most()"), "settings.py"),
    "an import by name": (judge("", "importlib.import_module('graders.length').LIMIT"), "graders/length.py"),
    "a factory's argument": (
        "import functools\ndef within(attempt, most): return True\njudge = functools.partial(within, most=10)",
        "checks.py",
    ),
    "a condition of its own module": (judge("MOST = 1\nif MOST:\n    MOST = 10", "MOST"), "checks.py"),
    "an item of its own module": (judge("MOST = {}\nMOST['words'] = 10", "MOST['words']"), "checks.py"),
    "a file": (judge("", "open('rubric.txt').read()"), "rubric.txt"),
    "a file at import": (judge("with open('txt.cirbur'[::-1]) as f:\n    TEXT = f.read()", "TEXT"), "rubric.txt"),
    "a file beside it": (
        judge("HERE = Path(__file__).parent", "(HERE / 'prompts' / 's1.txt').read_text()"),
        "prompts/s1.txt",
    ),
    "a file for one scenario": (judge("", "attempt.scenario.id == 's0' or open('rubric.txt').read()"), "rubric.txt"),
    "a file by a helper": (
        judge("def load(name): return Path('prompts', f'{name}.txt').read_text()", "load('s1')"),
        "prompts/s1.txt",
    ),
    "a file of unknown name": (judge("", "open('prompts/s%d.txt' % attempt.trial).read()"), "prompts/s0.txt"),
    "a file read on a thread": (
        judge(
            "from concurrent.futures import ThreadPoolExecutor as Pool",
            "Pool().submit(Path('rubric.txt').read_text).result()",
        ),
        "rubric.txt",
    ),
    "a file in a record": (
        judge(
            "import typing\nclass Rubric(typing.NamedTuple): path: str", "open(Rubric('{}.txt'.format('rubric')).path)"
        ),
        "rubric.txt",
    ),
    "a lazy module's file": (
        judge("def text():\n    from graders import rubric\n    return rubric.TEXT", "text()"),
        "rubric.txt",
    ),
    "a package's resource": (
        judge("from importlib.resources import files", "(files('prompts') / 's1.txt').read_text()"),
        "prompts/s1.txt",
    ),
    "a glob": (judge("", "[p.read_text() for p in Path('prompts').glob('*.txt')]"), "prompts/s1.txt"),
    "a template": (
        judge(
            "import jinja2\nENV = jinja2.Environment(loader=jinja2.FileSystemLoader('prompts'))",
            "ENV.get_template('s1.txt')",
        ),
        "prompts/s1.txt",
    ),
}


@pytest.mark.parametrize(("source", "used"), USES.values(), ids=USES)
def test_it_covers_what_the_evaluator_uses_and_nothing_else(source, used):
    write({"checks.py": source, "settings.py": HELPER, "graders/length.py": HELPER, "notes.txt": "a"})
    write({"graders/__init__.py": "from .length import limit", "rubric.txt": "10"})
    write({"prompts/s0.txt": "10", "prompts/s1.txt": "10"})
    write({"prompts/__init__.py": "", "graders/rubric.py": "TEXT = open('rubric.txt').read()"})
    original = fingerprints("--scenario", "s0")
    assert fingerprints(fresh=False) == original

    write({"shop.py": "def answer(prompt): raise ValueError", "notes.txt": "b"})
    write({"settings.py": "# why\n" + HELPER.replace("OTHER = 1", "def other(): ...")})
    forget_modules()
    with_crashes = invoke("suite.json", "--agent", "shop:answer", "--trials", 1)
    assert [s.evaluators["judge"] for s in stored().outline.scenarios] == original, with_crashes.output

    write({"shop.py": AGENT})
    edit(used, "10", "99")
    assert not set(fingerprints()) & set(original)


def test_an_evaluator_that_keeps_to_its_module_has_the_fingerprint_of_release_0_1():
    write({"rubric.txt": "10", "data/a.txt": ""})
    write(
        {
            "checks.py": "import re\nRUBRIC = open('rubric.txt').read()\ndef other(attempt): return RUBRIC\nMOST = 5\n"
            "def judge(attempt): return len(re.findall('data', attempt.response)) < MOST "
            "or 'rubric.txt' in attempt.response\n"
        }
    )
    assert fingerprints() == ["5597040af36dde64", "6dbab14d62bd3502"]


def test_it_covers_what_other_modules_register_or_patch_but_no_unrelated_function():
    write({"settings.py": "LIMIT = 1\nRULES = []\ndef rule(check): RULES.append(check)"})
    write({"graders.py": "import settings\nsettings.LIMIT = 10\n@settings.rule\ndef short(text): return 20"})
    cached = "@functools.cache\ndef limit(): return settings.LIMIT\n@functools.cache\ndef unrelated(): return 30"
    write({"checks.py": judge(f"import functools, graders, settings\n{cached}", "limit() and settings.RULES")})
    seen = [fingerprints()[0]]
    for file, old in (("checks.py", "30"), ("graders.py", "10"), ("graders.py", "20")):
        edit(file, old, "99")
        seen.append(fingerprints()[0])
    assert [seen.index(each) for each in seen] == [0, 0, 2, 3]


def test_a_scenarios_own_file_restarts_only_that_scenario():
    write(
        {
            "checks.py": judge("", "open(f'gold/{attempt.scenario.id}.txt').read()"),
            "gold/s0.txt": "a",
            "gold/s1.txt": "a",
        }
    )
    before = fingerprints()
    write({"gold/s1.txt": "b", "gold/s2.txt": "c"})
    assert [old == new for old, new in zip(before, fingerprints(), strict=True)] == [True, False]


def test_it_covers_the_judges_model_but_not_its_key_or_the_agents_model(monkeypatch):
    write({"settings.py": "import os\nMODEL = os.getenv('MODEL')\ndef ask(model=None): return model or MODEL"})
    write({"shop.py": "import settings\ndef answer(prompt): return settings.ask()"})
    write(
        {"checks.py": judge("import settings", "settings.ask(os.environ['JUDGE_MODEL']) + os.getenv('JUDGE_KEY', '')")}
    )
    monkeypatch.setenv("JUDGE_MODEL", "big"), monkeypatch.setenv("MODEL", "big")
    original = fingerprints()
    monkeypatch.setenv("JUDGE_KEY", "abc"), monkeypatch.setenv("MODEL", "small")
    assert fingerprints() == original
    monkeypatch.setenv("JUDGE_MODEL", "small")
    assert fingerprints() != original


def test_what_both_use_is_the_agents_unless_the_suite_claims_it():
    write({"settings.py": "LIMIT = 10\ndef load(name): return open(f'prompts/{name}.txt').read()"})
    write({"shop.py": "import settings\ndef answer(prompt): return settings.load('system') + settings.load('both')"})
    write({"checks.py": judge("from settings import LIMIT, load", "LIMIT and load('judge') and load('both')")})
    write({f"prompts/{name}.txt": "10" for name in ("system", "judge", "both")})
    original = fingerprints()
    assert stored().outline.shared_files == ("prompts/both.txt", "settings.py")
    for name in ("settings.py", "prompts/system.txt", "prompts/both.txt"):
        edit(name, "10", "20")
    assert fingerprints() == original
    edit("prompts/judge.txt", "10", "20")
    assert fingerprints() != original

    write_suite(*numbered(2), evaluators=[{"function": "checks:judge", "files": ["settings.py"]}])
    claimed = fingerprints()
    assert stored().outline.shared_files == ("prompts/both.txt",)
    edit("settings.py", "20", "30")
    assert fingerprints() != claimed


def test_a_helper_that_only_the_evaluator_uses_is_its_own_though_the_agent_is_in_its_module():
    write({"shop.py": AGENT + judge("import settings", "settings.LIMIT"), "settings.py": HELPER})
    write_suite(*numbered(2), evaluators=["shop:judge"])
    original = fingerprints()
    edit("shop.py", "hello", "hello there")
    assert fingerprints() == original
    edit("settings.py", "10", "20")
    assert fingerprints() != original


def test_a_file_that_could_not_be_foreseen_is_refused_until_the_suite_lists_it():
    write({"checks.py": judge("", "open(json.load(open('index.json'))['rubric']).read()")})
    write({"index.json": '{"rubric": "rubrics/a.txt"}', "rubrics/a.txt": "10"})
    assert "files: [rubrics/a.txt]" in run("shop:answer", exit_code=2).output
    write_suite(*numbered(2), evaluators=[{"function": "checks:judge", "files": ["rubric"]}])
    assert "no such file" in run("shop:answer", exit_code=2).output
    write_suite(*numbered(2), evaluators=[{"function": "checks:judge", "files": ["rubrics"]}])
    original = fingerprints()
    edit("rubrics/a.txt", "10", "20")
    assert fingerprints() != original


def test_outputs_and_ignored_caches_leave_it_alone():
    subprocess.run(["git", "init", "-q"], check=True)
    write({".gitignore": "cache/", "cache/a": "1"})
    write({"shop.py": "def answer(prompt):\n    open('state.txt', 'a').write(prompt)\n    return 'hello'"})
    write({"checks.py": judge("", "open('judge.log', 'a').write(open('state.txt').read() + open('cache/a').read())")})
    original = fingerprints()
    write({"cache/a": "2"})
    assert fingerprints() == original
