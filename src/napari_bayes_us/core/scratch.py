"""Arrays that do not fit in memory: temporary files, and views computed on demand."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.budget import require_disk
from napari_bayes_us.core.cluster import active_client
from napari_bayes_us.core.scan import Array, is_lazy


class Scratch:
    """A temporary folder, removed when the object that made it is let go or Python exits.

    A copy sent to another process can use the folder but never removes it.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="bayes-us-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


class Spool:
    """An array of zeros in a temporary file, mapped only during each read or write.

    Slabs along the `lead` axis are contiguous on disk.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, lead: int) -> None:
        self.scratch, self.lead = Scratch(), lead
        self.path = self.scratch.folder / "array.npy"
        stored = (shape[lead], *shape[:lead], *shape[lead + 1 :])
        np.lib.format.open_memmap(self.path, "w+", dtype, stored)

    def __getitem__(self, index: Box | slice) -> np.ndarray:
        return np.array(np.moveaxis(np.load(self.path, "r"), 0, self.lead)[index])

    def __setitem__(self, index: Box | slice, values: np.ndarray) -> None:
        np.moveaxis(np.load(self.path, "r+"), 0, self.lead)[index] = values


class _Boxes:
    """Indexing over a function that computes any box of an array."""

    def __init__(self, read: Callable[[Box], np.ndarray], shape: tuple, dtype: DTypeLike) -> None:
        self.read, self.shape, self.dtype, self.ndim = read, shape, np.dtype(dtype), len(shape)

    def __getitem__(self, index: tuple) -> np.ndarray:
        index += (slice(None),) * (self.ndim - len(index))
        wanted = [np.arange(length)[each] for each, length in zip(index, self.shape, strict=True)]
        if any(each.size == 0 for each in wanted):
            return np.empty([each.size for each in wanted if each.ndim], self.dtype)
        block = self.read(tuple(slice(int(each.min()), int(each.max()) + 1) for each in wanted))
        for axis in reversed(range(self.ndim)):
            if not isinstance(index[axis], slice) or index[axis].step not in (None, 1):
                block = block.take(wanted[axis] - wanted[axis].min(), axis)
        return block


def lazy_array(
    read: Callable[[Box], np.ndarray],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    chunks: tuple[int, ...],
) -> Array:
    """A Dask array that calls `read` on just the boxes that are asked for."""
    import dask.array as da

    meta = np.empty((0,) * len(shape), dtype)
    return da.from_array(_Boxes(read, shape, dtype), chunks, name=False, meta=meta)


def spooled(*arrays: Array) -> list[Array]:
    """Dask arrays computed once into temporary files, from which any box is cheap to read.

    Anything else passes through, and so do all where a cluster could not read the files.
    """
    lazy = {place: array for place, array in enumerate(arrays) if is_lazy(array)}
    if not lazy or active_client() is not None:
        return list(arrays)
    import dask.array as da

    require_disk(sum(array.nbytes for array in lazy.values()), Path(tempfile.gettempdir()))
    spools: list[Array] = [Spool(array.shape, array.dtype, 0) for array in lazy.values()]
    da.store(list(lazy.values()), spools, lock=False)
    for (place, array), spool in zip(lazy.items(), spools, strict=True):
        lazy[place] = lazy_array(spool.__getitem__, array.shape, array.dtype, array.chunksize)
    return [lazy.get(place, array) for place, array in enumerate(arrays)]
