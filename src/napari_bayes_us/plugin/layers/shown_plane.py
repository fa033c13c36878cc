"""A live view of a volume that is too large for memory: just the plane on screen."""

from typing import Any, Self

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_bayes_us.core.scan import Array
from napari_bayes_us.plugin.layers.crosshair import slice_axis, voxel_at

Place = tuple[int, int]  # an axis, and an index along it


def shown_place(viewer: ViewerModel, image: Image) -> Place | None:
    """Which plane of a 3D image is on screen; None in the 3D view."""
    if image.ndim != 3 or viewer.dims.ndisplay == 3:
        return None
    return (axis := slice_axis(viewer)), int(voxel_at(viewer, image)[axis])


class ShownPlane:
    """A volume of zeros, but for one plane of lazy `labels`, which is computed on creation.

    Make it on the sampler's thread. Left to napari, the plane would be computed on the UI thread,
    in the middle of a sweep, and along with the rest of its chunks.
    """

    ndim = 3

    def __init__(self, labels: Array, place: Place) -> None:
        self.shape, self.dtype, self.size = labels.shape, labels.dtype, labels.size
        self.axis, self.index = place
        box = (slice(None),) * self.axis + (slice(self.index, self.index + 1),)
        self.plane = labels[box].compute(scheduler="synchronous")

    def __getitem__(self, key: Any) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        here = np.arange(self.shape[self.axis]) == self.index
        here = here.reshape([-1 if axis == self.axis else 1 for axis in range(self.ndim)])
        plane, shown = (np.broadcast_to(each, self.shape)[key] for each in (self.plane, here))
        return plane * shown

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def copy(self) -> Self:
        return self
