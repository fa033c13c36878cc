"""Where Dask arrays are computed: on a cluster or here, and how often."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from napari_bayes_us.core.scan import Array, is_lazy

if TYPE_CHECKING:
    from distributed import Client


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
    if not is_lazy(array):
        return array
    import dask

    return dask.optimize(array)[0]


def computed(*arrays: Array, serial: bool = False) -> list[Array]:
    """The arrays in memory, with what they share read once. None passes through.

    A caller that is one of several threads asks for `serial`, or each would get a pool of its own.
    """
    if any(map(is_lazy, arrays)):
        import dask

        scheduler = "synchronous" if serial and active_client() is None else None
        arrays = dask.compute(*arrays, traverse=False, scheduler=scheduler)
    return [None if array is None else np.asarray(array) for array in arrays]


def held(array: Array, budget: int) -> Array:
    """A Dask array in memory if it takes at most an eighth of `budget`, so it is read only once."""
    fits = is_lazy(array) and 8 * array.size * max(array.itemsize, 4) <= budget  # or as floats
    return np.asarray(array) if fits and active_client() is None else array
