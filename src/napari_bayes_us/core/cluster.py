"""Whether work goes to a Dask cluster."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

    from napari_bayes_us.core.scan import Array


def active_client() -> Client | None:
    """The user's `distributed.Client`, or None if work is to stay in this process.

    A task that already runs on a worker stays there: if it waited for other tasks, all workers
    could end up waiting for each other.
    """
    if "distributed" not in sys.modules:  # then there is no client, and the import is slow
        return None
    from distributed import default_client, get_worker

    with suppress(ValueError):
        get_worker()
        return None
    with suppress(ValueError):
        return default_client()
    return None


def culled(array: Array) -> Array:
    """A slice of a Dask array, ready to be sent: the rest of its graph may hold the whole scan."""
    if not hasattr(array, "dask"):
        return array
    import dask

    return dask.optimize(array)[0]
