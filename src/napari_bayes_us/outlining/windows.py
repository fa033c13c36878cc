"""Parts of a scan, resampled to the small grids that the network works on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_bayes_us.core.boxes import Box


@dataclass(frozen=True, eq=False)
class Window:
    """A box whose sides need not lie on voxels' edges. Voxel i reaches from i to i + 1."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, box: Box) -> Self:
        return cls(*np.array([(side.start, side.stop) for side in box], float).T)

    @classmethod
    def around(cls, points: np.ndarray) -> Self:
        """The window that just holds the voxels centred on `points`."""
        return cls(points.min(0) - 0.5, points.max(0) + 0.5)

    @classmethod
    def about(cls, centre: np.ndarray, size: np.ndarray) -> Self:
        return cls(centre - size / 2, centre + size / 2)

    @staticmethod
    def spanning(windows: Iterable["Window"]) -> "Window":
        return reduce(Window.__or__, windows)

    @property
    def size(self) -> np.ndarray:
        return self.high - self.low

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    def grown(self, share: float) -> Self:
        """With each side moved out by `share` of the size."""
        return self.about(self.centre, (1 + 2 * share) * self.size)

    def __or__(self, other: "Window") -> "Window":
        return Window(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def __and__(self, other: "Window") -> "Window":
        low = np.maximum(self.low, other.low)
        return Window(low, np.maximum(np.minimum(self.high, other.high), low + 1e-3))

    def without(self, axis: int) -> "Window":
        return Window(np.delete(self.low, axis), np.delete(self.high, axis))

    def through(self, axis: int, low: float, high: float) -> "Window":
        """With one more axis."""
        return Window(np.insert(self.low, axis, low), np.insert(self.high, axis, high))

    def box(self, shape: tuple[int, ...]) -> Box:
        """The voxels of an array that this window touches; at least one."""
        low = np.floor(self.low + 1e-6).clip(0, np.subtract(shape, 1))
        high = np.ceil(self.high - 1e-6).clip(low + 1, shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def cell_of(self, points: np.ndarray, cells: ArrayLike) -> np.ndarray:
        """Points in units of this window's cells."""
        return (points - self.low) / self.size * np.asarray(cells)

    def marked(self, points: np.ndarray, cells: ArrayLike) -> np.ndarray:
        """True in the cells that hold one of `points`."""
        places = self.cell_of(points, cells)
        marked = np.zeros(np.broadcast_to(cells, len(self.low)), bool)
        for nudge in (-1e-6, 1e-6):  # a point on an edge marks both cells, as in a mirror image
            at = np.floor(places + nudge).astype(int)
            marked[tuple(at[((at >= 0) & (at < marked.shape)).all(1)].T)] = True
        return marked

    def covered_by(self, other: "Window", cells: ArrayLike) -> np.ndarray:
        """How much of each cell lies in `other`."""
        cover, counts = np.ones((), np.float32), np.broadcast_to(cells, len(self.low))
        ends = self.cell_of(np.array([other.low, other.high]), cells).T
        for (low, high), starts in zip(ends, map(np.arange, counts), strict=True):
            overlap = np.minimum(starts + 1, high) - np.maximum(starts, low)
            cover = np.multiply.outer(cover, overlap.clip(0, 1).astype(np.float32))
        return cover


def resampled(
    values: np.ndarray, source: Window, target: Window, cells: ArrayLike, beyond: float = 0
) -> np.ndarray:
    """`values`, which fill `source`, on a grid that fills `target`; `beyond` where they end."""
    scale = np.divide(values.shape, source.size)
    starts, counts = (target.low - source.low) * scale, np.broadcast_to(cells, values.ndim)
    matrices = (
        averaging(start + (np.arange(count) + 0.5) * step, step, size)
        for start, step, count, size in zip(
            starts, target.size * scale / counts, counts, values.shape, strict=True
        )
    )
    shifted = values - np.float32(beyond) if beyond else values
    return transformed(shifted, matrices) + np.float32(beyond)


def averaging(positions: np.ndarray, width: float, size: int) -> np.ndarray:
    """The matrix that averages `size` samples over `width` about each position, or interpolates."""
    width = max(width, 1)
    distance = np.abs(positions[:, None] - np.arange(size) - 0.5)
    return (((width + 1) / 2 - distance).clip(0, 1) / width).astype(np.float32)


def resized(values: np.ndarray, shape: ArrayLike) -> np.ndarray:
    """`values` on a coarser or finer grid of the same extent."""
    matrices = (
        averaging((np.arange(cells) + 0.5) * size / cells, size / cells, size)
        for size, cells in zip(values.shape, np.broadcast_to(shape, values.ndim), strict=True)
    )
    return transformed(values, (each / each.sum(1, keepdims=True) for each in matrices))


def transformed(values: np.ndarray, matrices: Iterable[np.ndarray]) -> np.ndarray:
    """`values` with one matrix applied along each axis in turn."""
    result = values.astype(np.float32, copy=False)
    for matrix in matrices:  # each product moves the first axis to the end
        rest = result.shape[1:]
        result = (result.reshape(len(result), -1).T @ matrix.T).reshape(*rest, -1)
    return result


def blurred(values: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """A Gaussian blur of `sigma` cells (one, or one per axis)."""
    sigmas = np.broadcast_to(sigma, values.ndim).tolist()
    return transformed(values, map(_blurring, values.shape, sigmas))


@lru_cache(128)
def _blurring(size: int, sigma: float) -> np.ndarray:
    identity = np.eye(size, dtype=np.float32)
    return ndimage.gaussian_filter1d(identity, max(sigma, 1e-3), axis=0, mode="nearest")


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """The distance to the mask's boundary in cells, positive inside."""
    if mask.all() or not mask.any():
        return np.where(mask, 1.0, -1.0) * max(mask.shape)
    inside, outside = (ndimage.distance_transform_edt(part) for part in (mask, ~mask))
    return np.where(mask, inside - 0.5, 0.5 - outside)
