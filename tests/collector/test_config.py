from pathlib import Path

import pytest

from regate.collector.config import load_config
from regate.datasets.support.errors import RegateError


def test_a_file_as_windows_saves_it_is_read_and_its_paths_are_its_own(tmp_path, monkeypatch):
    text = "\ufeffsuite = 'evals/größe.yaml'\r\nsecrets_env = 'SHOP'\r\n[agentcore]\r\noutputs = 'out.json'\r\n"
    Path("regate.toml").write_bytes(text.encode())
    Path("deeper").mkdir()
    monkeypatch.chdir("deeper")
    config = load_config()
    assert (config.suite, config.agentcore.outputs) == (tmp_path / "evals/größe.yaml", str(tmp_path / "out.json"))
    assert (config.trials, config.secret_variables()) == (3, ["SHOP"])


def test_a_file_outside_the_repository_is_not_used(monkeypatch):
    Path("regate.toml").write_text("trials = 9")
    Path("repository/.git").mkdir(parents=True)
    monkeypatch.chdir("repository")
    assert load_config().trials == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trails = 3", "Did you mean 'trials'?"),
        ("[agentcore.oauth]\ntoken_url = 'x'\nclientid = 'x'", "Did you mean 'client_id'?"),
        ("[http]\ntrials = 3", "belongs further out"),
        ("warehouse = 's3://x'", "REGATE_WAREHOUSE"),
        ("trials = 0", "trials"),
        ("trials = true", "trials"),
        ("timeout = inf", "timeout"),
        ("agent = my:agent", "line 1"),
        ("[http]\ntoken_env = 'fake-key-123'", "never its value"),
        ("[http]\nheaders_env = 'Authorization: Bearer fake-key-123'", "headers_env"),
        ("[http]\nheaders = {Authorization = 'fake-key-123'}", "Did you mean 'headers_env'?"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    Path("regate.toml").write_text(text)
    with pytest.raises(RegateError, match=r"regate\.toml") as raised:
        load_config()
    assert message in str(raised.value)
    assert "key-123" not in str(raised.value)
