import pytest

from regate.warehouse.store import Warehouse
from tests.dashboard.serving import browser, dashboard, session

# What a user's own Streamlit configuration might say. None of it may take effect.
LAX_SETTINGS = """
[server]
address = "0.0.0.0"
enableCORS = false
allowedHosts = ["*"]
enableAgentApi = true
[browser]
gatherUsageStats = true
[client]
showErrorDetails = "full"
"""


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    (folder / ".streamlit").mkdir()
    (folder / ".streamlit" / "config.toml").write_text(LAX_SETTINGS)
    return folder


@pytest.fixture(scope="session")
def warehouse(home):
    return Warehouse(home / ".regate")


@pytest.fixture(scope="session")
def server(home):
    """One dashboard, started on an empty warehouse, which the tests then fill."""
    with dashboard(home) as url:
        yield url


@pytest.fixture(scope="module")
def chromium():
    with browser() as started:
        yield started


@pytest.fixture
def visit(server):
    with session(server) as opened:
        yield opened.open
