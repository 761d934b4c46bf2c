from pathlib import Path

import pytest

from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import analyzer, import_run, steady


def outcomes(location):
    return [verdict.outcome for verdict in Warehouse(location).all_verdicts()]


def test_it_passes_a_harmless_change_stops_a_harmful_one_and_can_be_run_again():
    result = analyzer("demo")
    assert result.exit_code == 0
    assert "shipping-several-books" in result.stdout
    assert "dashboard --warehouse .regate-demo" in result.stdout
    assert "none of 12 scenarios touched" in result.stdout
    assert "`shipping_fee` returned 21.95, where main got 12.95" in result.stdout
    assert analyzer("demo", "--change", "wrong_tool").exit_code == 0
    assert outcomes(".regate-demo") == ["fail", "fail", "pass", "fail", "pass"]
    assert not Path(".regate").exists()


@pytest.mark.parametrize("own", [".regate-demo", "results"])
def test_it_never_mixes_its_runs_with_the_users(own, monkeypatch):
    monkeypatch.setenv("REGATE_WAREHOUSE", own)
    import_run("mine", steady())
    before = sorted(Path(own).rglob("*"))
    assert analyzer("demo", "--change", "reworded", "--warehouse", own).exit_code == 0
    assert sorted(Path(own).rglob("*")) == before
