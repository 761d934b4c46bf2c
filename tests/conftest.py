import os
from pathlib import Path

import pytest
from hypothesis import settings

# No test may reach a real account, report usage, or take the CI job that runs it for the job under test.
for name in os.environ.keys() - {"REGATE_TEST_PYTHON"}:
    if name.startswith(("AWS_", "GITHUB_", "REGATE_", "OTEL_", "GIT_")) or name in ("CI", "VIRTUAL_ENV"):
        del os.environ[name]
os.environ.pop("PYTHONUNBUFFERED", None)  # users' output is buffered
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CDK_DISABLE_CLI_TELEMETRY="true",
    DO_NOT_TRACK="1",
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_AUTHOR_NAME="test",
    GIT_AUTHOR_EMAIL="test@example.com",
    GIT_COMMITTER_NAME="test",
    GIT_COMMITTER_EMAIL="test@example.com",
    OPENBLAS_NUM_THREADS="1",
    STREAMLIT_BROWSER_GATHER_USAGE_STATS="false",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder outside any git repository, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def shared_data():
    """Recordings of real agents, which are not part of this repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the recordings of real agents are not beside this checkout")
    return folder


@pytest.fixture
def model_server(monkeypatch):
    """A simulated model behind every provider's API, with the SDKs' variables pointing at it."""
    from tests.standin.models.server import ModelServer

    with ModelServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
