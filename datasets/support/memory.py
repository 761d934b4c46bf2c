"""Work that makes many objects and no cycles is spared the search for cycles, which can double its time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    if enabled := gc.isenabled():  # or a second thread could switch it off for good
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
