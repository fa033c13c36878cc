"""Planes of layers as colour pictures, with the looks that the layers have in napari."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from napari.layers import Image, Labels
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, bounds, whole
from napari_bayes_us.core.scan import is_lazy
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import full_data
from napari_bayes_us.plugin.planes.plane import Plane


class Picture(NamedTuple):
    """RGBA bytes, and the rows and columns of the plane that they cover."""

    colours: np.ndarray
    box: Box


class ScanPlanes:
    """The planes of one Image layer. Those of a lazy volume are read in the background.

    Args:
        on_arrival: Called when a plane has been read.
    """

    def __init__(self, image: Image, on_arrival: Callable[[], None]) -> None:
        self.image, self.data, self._on_arrival = image, image.data, on_arrival
        self._array = full_data(image)
        self._read: dict[Plane, tuple[int, np.ndarray]] = {}
        self._jobs: dict[Plane, Job] = {}
        self._drawn: dict[Plane, tuple[tuple[object, ...], Picture]] = {}

    def picture(self, plane: Plane, voxel: np.ndarray) -> Picture | None:
        """None while the plane is being read."""
        image = self.image
        look = (voxel[plane.normal], *image.contrast_limits, image.gamma, image.colormap.name)
        if plane not in self._drawn or self._drawn[plane][0] != look:
            if (values := self._values(plane, voxel)) is None:
                return None
            self._drawn[plane] = look, Picture(self._coloured(values), whole(values.shape[:2]))
        return self._drawn[plane][1]

    def _coloured(self, values: np.ndarray) -> np.ndarray:
        image = self.image
        low, high = image.contrast_limits
        levels = np.nan_to_num((values.astype(np.float32) - low) * (255 / (high - low or 1)))
        levels = levels.clip(0, 255).round().astype(np.uint8)
        if image.rgb:
            return np.dstack([levels[..., :3], np.full(levels.shape[:2], 255, np.uint8)])
        return _bytes(image.colormap.map(np.linspace(0, 1, 256) ** image.gamma)).take(levels, 0)

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.cancel()

    def _values(self, plane: Plane, voxel: np.ndarray) -> np.ndarray | None:
        if not is_lazy(self._array):
            return np.asarray(plane.of(self._array, voxel))
        at = int(voxel[plane.normal])
        if plane in self._read and self._read[plane][0] == at:
            return self._read[plane][1]
        if plane not in self._jobs or not self._jobs[plane].running:
            work = plane.of(self._array, voxel).compute
            self._jobs[plane] = Job(work, on_result=partial(self._arrived, plane, at)).start()
        return None

    def _arrived(self, plane: Plane, at: int, values: np.ndarray) -> None:
        self._read[plane] = at, values
        self._on_arrival()


def labels_picture(layer: Labels, plane: Plane, voxel: np.ndarray) -> Picture | None:
    """None if the plane has no label."""
    values = plane.of(layer.data, voxel)
    if not values.any():
        return None
    values = values[box := bounds(values)]
    if layer.contour:
        values = values * (ndimage.minimum_filter(values, 3, mode="constant") != values)
    used, places = np.unique(values[inside := values != 0], return_inverse=True)
    picture = np.zeros((*values.shape, 4), np.uint8)
    picture[inside] = _bytes(layer.colormap.map(used) * (1, 1, 1, layer.opacity))[places]
    return Picture(picture, box)


def _bytes(colours: np.ndarray) -> np.ndarray:
    return np.asarray(np.round(255 * colours), np.uint8)
