"""Blurring and resampling small grids, as one matrix product per axis."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import ndimage


def transformed(values: np.ndarray, matrices: Iterable[np.ndarray]) -> np.ndarray:
    """`values` with one matrix applied along each axis in turn."""
    result = values.astype(np.float32, copy=False)
    for matrix in matrices:  # each product moves the first axis to the end
        rest = result.shape[1:]
        result = (result.reshape(len(result), -1).T @ matrix.T).reshape(*rest, -1)
    return result


def blurred(values: np.ndarray, sigma: Any) -> np.ndarray:
    """A Gaussian blur of `sigma` cells (one, or one per axis)."""
    sigmas = [sigma] * values.ndim if np.isscalar(sigma) else sigma
    return transformed(values, map(blur_matrix, values.shape, sigmas))


@lru_cache(128)
def blur_matrix(size: int, sigma: float, order: int = 0, mode: str = "nearest") -> np.ndarray:
    identity = np.eye(size, dtype=np.float32)
    return ndimage.gaussian_filter1d(identity, max(sigma, 1e-3), axis=0, order=order, mode=mode)


def sampling_matrix(positions: np.ndarray, size: int, sigma: float) -> np.ndarray:
    """Gaussian averages of `size` samples about each position. Past the ends, those repeat."""
    offsets = np.arange(size, dtype=np.float32) - positions.clip(0, size - 1).astype("f4")[:, None]
    exponent = np.square(offsets / np.float32(sigma)) / 2
    weights = np.exp(-np.minimum(exponent, 12)) * (exponent < 12)  # no slow subnormal numbers
    return weights / weights.sum(1, keepdims=True)


def resized(values: np.ndarray, shape: Iterable[int]) -> np.ndarray:
    """`values` on a coarser or finer grid of the same extent."""
    return transformed(values, map(_resizing_matrix, values.shape, shape))


def _resizing_matrix(size: int, cells: int) -> np.ndarray:
    if size == cells:
        return np.eye(size, dtype=np.float32)
    step = size / cells
    return sampling_matrix((np.arange(cells) + 0.5) * step - 0.5, size, max(0.5, 0.4 * step))


def signed_distance(mask: np.ndarray, step: np.ndarray | None = None) -> np.ndarray:
    """The distance to the mask's boundary, positive inside."""
    step = np.ones(mask.ndim) if step is None else step
    if mask.all() or not mask.any():
        return np.where(mask, 1.0, -1.0) * max(mask.shape * step)
    inside, outside = (ndimage.distance_transform_edt(part, step) for part in (mask, ~mask))
    return np.where(mask, inside - min(step) / 2, min(step) / 2 - outside)
