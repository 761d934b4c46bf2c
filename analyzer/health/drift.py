"""Where main itself got worse, with the last good and the first bad commit."""

from regate.analyzer.history.changes import LevelChange
from regate.analyzer.history.model import load_main
from regate.analyzer.history.set_aside import MainHistory
from regate.analyzer.policy.versions import stored_policy
from regate.warehouse.records import Record, Series
from regate.warehouse.store import Warehouse


class DriftReport(Record):
    series: Series
    runs: int
    declines: list[LevelChange]
    outlier_runs: list[str]

    @property
    def declined(self) -> bool:
        return any(decline.current for decline in self.declines)


def drift_report(warehouse: Warehouse, series: Series, last: int | None = None) -> DriftReport:
    history = MainHistory(warehouse, share=False)
    main = load_main(history, series, stored_policy(warehouse, series.suite)[0], last)
    history.require_readable()
    return DriftReport(series=series, runs=len(main.runs), declines=main.declines, outlier_runs=main.outlier_runs)
