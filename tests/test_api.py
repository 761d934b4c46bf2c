"""The names that the manual gives for Python."""

import ast
import importlib
import re
from collections import Counter
from pathlib import Path

import pytest

from regate.analyzer import run_gate
from regate.collector import run_suite
from regate.datasets import RegateError

ROOT = Path(__file__).parents[1]
PACKAGES = ("analyzer", "collector", "warehouse", "datasets")
SUITE = "name: sums\nscenarios:\n" + "".join(
    f"  - {{id: s{n}, prompt: p{n}, required_concepts: [fine]}}\n" for n in range(4)
)


def test_the_manual_lists_exactly_what_is_exported():
    listed = set(re.findall(r"^\| `regate\.(\w+)\.(\w+)", (ROOT / "docs/python.md").read_text(), re.MULTILINE))
    packages = {name: importlib.import_module(f"regate.{name}") for name in PACKAGES}
    assert listed == {(name, each) for name, package in packages.items() for each in package.__all__}
    assert all(getattr(packages[name], each).__name__ == each for name, each in listed)


def test_a_suite_is_run_and_gated_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suite.yaml").write_text(SUITE)
    with pytest.raises(AssertionError, match=r"unscored\.\nThere is no baseline"):
        run_gate("suite.yaml", lambda _: "fine").assert_passed()
    with pytest.raises(RegateError, match="crashed"):
        run_suite("suite.yaml", lambda _: 1 / 0, branch="main")
    for _ in range(3):
        run_suite("suite.yaml", lambda _: "fine", branch="main")

    run_gate("suite.yaml", lambda _: "fine").assert_passed()
    with pytest.raises(AssertionError, match=r"fail\.\ns2 got worse"):
        run_gate("suite.yaml", lambda prompt: "no" if prompt == "p2" else "fine").assert_passed()


def test_each_public_class_name_has_one_meaning():
    names = Counter(
        node.name
        for package in (*PACKAGES, "dashboard")
        for file in (ROOT / package).rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
