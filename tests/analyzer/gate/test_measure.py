"""A change that loosens the measure along with the agent."""

import sys
from pathlib import Path

import pytest

from tests.analyzer.gate.driving import collector, gate, git
from tests.collector.project import numbered, write_module, write_suite


@pytest.mark.parametrize(("agent_uses_it", "claimed"), [(False, False), (True, False), (True, True)])
def test_loosening_a_helper_is_reviewed_or_if_it_is_the_agents_named(monkeypatch, agent_uses_it, claimed):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    settings = write_module("MOST = 10")
    checks = write_module(f"import {settings}\ndef short(attempt): return len(attempt.response) < {settings}.MOST")
    shop = write_module(f"import {settings if agent_uses_it else 'os'}\ndef answer(prompt): return 'hello'")
    write_suite(*numbered(5), evaluators=[{"function": f"{checks}:short", "files": [f"{settings}.py"] * claimed}])
    Path("regate.toml").write_text(f'suite = "suite.json"\nagent = "{shop}:answer"')
    git("init", "-q", "-b", "main"), git("add", "-A"), git("commit", "-qm", "main")
    collector("run", "--trials", 10)

    git("checkout", "-qb", "change")
    Path(f"{settings}.py").write_text("MOST = 9999")
    git("commit", "-qam", "loosen")
    report = gate("--collect")
    shared = agent_uses_it and not claimed
    assert report["outcome"] == ("pass" if shared else "review")
    assert any(f"{settings}.py" in note for note in report["notes"]) is shared
