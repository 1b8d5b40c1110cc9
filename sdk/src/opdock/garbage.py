"""Keeping Python's collector of cycles out of the way of a load."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS_PER_COLLECTION = 100_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """For work that makes many objects and keeps them, as importing and planning do.

    Searching those again and again takes a tenth of a load. The collector is not switched off, so
    the garbage of other threads stays bounded.

    What an import makes lasts for good, so afterwards it joins the oldest generation unsearched.
    """
    usual = gc.get_threshold()
    if not 0 < usual[0] < _NEW_OBJECTS_PER_COLLECTION:  # as within another use
        yield
        return
    modules = len(sys.modules)
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(usual[0])
