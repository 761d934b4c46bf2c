"""Where regate looks for the warehouse."""

WAREHOUSE_VARIABLE = "REGATE_WAREHOUSE"
DEFAULT_WAREHOUSE = ".regate"
