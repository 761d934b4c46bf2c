"""The suite format, its loaders and the example suite."""

from typing import TYPE_CHECKING

from regate.datasets.support.exports import lazily

if TYPE_CHECKING:
    from regate.datasets.reading.loading import load_suite
    from regate.datasets.scenario import Scenario
    from regate.datasets.suite import Suite
    from regate.datasets.support.errors import RegateError

__all__ = ["RegateError", "Scenario", "Suite", "load_suite"]
__getattr__ = lazily(
    __name__, load_suite="reading.loading", Suite="suite", Scenario="scenario", RegateError="support.errors"
)
