import pytest

from regate.warehouse.store import Warehouse
from tests.s3_server import s3  # noqa: F401


@pytest.fixture(params=["folder", "s3"])
def warehouse(request, tmp_path):
    return Warehouse(request.getfixturevalue("s3").location if request.param == "s3" else tmp_path / "warehouse")


@pytest.fixture
def folder(tmp_path):
    return Warehouse(tmp_path / "folder")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "s3" in item.fixturenames or parameters.get("warehouse") == "s3":
            item.add_marker(pytest.mark.on_s3)
