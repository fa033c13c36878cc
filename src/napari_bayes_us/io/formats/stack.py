"""Volumes that are stored one slice at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, require_possible
from napari_bayes_us.io import voxels


def stack(count: int, read_slice: Callable[[int], np.ndarray]) -> Array:
    """`count` slices, which must all be like the first. `read_slice` must pickle."""
    first = read_slice(0)
    shape = (count, *first.shape)
    require_possible(shape)
    source = voxels.OnDisk(shape, first.dtype, partial(_block, read_slice, shape, first.dtype))
    return (
        source[:]
        if voxels.size_of(source) <= voxels.LAZY_BYTES
        else voxels.lazy(source, most=2**23)
    )


def _block(
    read_slice: Callable[[int], np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    key: Box | slice,
) -> np.ndarray:
    first, *rest = key if isinstance(key, tuple) else (key,)
    indices = np.arange(shape[0])[first]
    block = np.empty((indices.size, *shape[1:]), dtype)
    for place, index in enumerate(indices.flat):
        plane = read_slice(int(index))
        if plane.shape != shape[1:] or not np.can_cast(plane.dtype, dtype):
            raise InputError(
                f"Slice {index + 1} is {plane.shape} {plane.dtype}, but the first is "
                f"{shape[1:]} {dtype}. One volume's slices must be alike."
            )
        block[place] = plane
    return block[slice(None) if indices.ndim else 0, *rest]
