"""Volumes that are stored one slice at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.io.voxels import OnDisk, opened


@dataclass(eq=False)
class _Stack(OnDisk):
    read_slice: Callable[[int], np.ndarray]

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        indices = np.arange(self.shape[0])[first]
        block = np.empty((indices.size, *self.shape[1:]), self.dtype)
        for place, index in enumerate(indices.flat):
            plane = self.read_slice(int(index))
            if plane.shape != self.shape[1:] or not np.can_cast(plane.dtype, self.dtype):
                raise InputError(
                    f"Slice {index + 1} is {plane.shape} {plane.dtype}, but the first is "
                    f"{self.shape[1:]} {self.dtype}. One volume's slices must be alike."
                )
            block[place] = plane
        return block[slice(None) if indices.ndim else 0, *rest]


def stack(path: Path, count: int, read_slice: Callable[[int], np.ndarray], first: Array) -> Array:
    """`count` slices like `first`; `read_slice` must pickle, to reach a Dask worker."""
    return opened(_Stack(path, (count, *first.shape), first.dtype, read_slice), most=2**23)
