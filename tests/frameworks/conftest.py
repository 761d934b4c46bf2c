import os
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PYTHON = Path(os.environ.get("REGATE_TEST_PYTHON", HERE / ".venv/bin/python")).absolute()


@pytest.fixture
def python():
    """The interpreter of an environment that has the frameworks and no regate. Its agents are copied to the project."""
    if not PYTHON.exists():
        pytest.skip("The agents' environment is missing: uv sync --locked --project tests/frameworks")
    shutil.copytree(HERE / "project", Path.cwd(), dirs_exist_ok=True)
    return PYTHON
