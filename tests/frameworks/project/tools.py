"""A simulated shop's tools. Each real call leaves a line in calls.log, in the working directory."""

from pathlib import Path


def check_stock(sku: str) -> str:
    """How many copies of a book are left."""
    return _ran(f"live {sku}")


def refund(order: str) -> str:
    """Give the money for an order back."""
    return _ran(f"refunded {order}")


def _ran(result):
    with Path("calls.log").open("a") as log:
        log.write(result + "\n")
    return result
