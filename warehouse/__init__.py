"""Records, their Parquet form, local and S3 storage, and every DuckDB query."""

from typing import TYPE_CHECKING

from regate.datasets.support.exports import lazily

if TYPE_CHECKING:
    from regate.warehouse.history import History
    from regate.warehouse.records import Series
    from regate.warehouse.store import Warehouse

__all__ = ["History", "Series", "Warehouse"]
__getattr__ = lazily(__name__, Warehouse="store", History="history", Series="records")
