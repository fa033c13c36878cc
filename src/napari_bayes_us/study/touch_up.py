"""Small changes to a segment's shape. They work in millimetres, and on each frame of a loop."""

from collections.abc import Callable
from functools import wraps

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds, grown
from napari_bayes_us.core.scan import Scan

TouchUp = Callable[[np.ndarray, Scan], np.ndarray]
SMOOTHING = 1.5  # the Gaussian's width, in margins
_ROUNDING = 1.05  # steps that are meant to be equal seldom are


def margin(steps: np.ndarray) -> float:
    """The least distance that moves an edge along two axes; thick slices do not set it."""
    return float(np.sort(steps)[:2].max())


def _in_space(change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> TouchUp:
    """`change` gets the segment's surroundings and their steps, without a time axis."""

    @wraps(change)
    def touch_up(inside: np.ndarray, scan: Scan) -> np.ndarray:
        time = scan.time_axis if scan.ndim == 3 else None
        steps = np.delete(scan.steps, [] if time is None else time)
        result = np.zeros_like(inside)
        images = [x[None] if time is None else np.moveaxis(x, time, 0) for x in (inside, result)]
        for before, after in zip(*images, strict=True):
            if before.any():
                box = grown(bounds(before), 2 * margin(steps) / steps, before.shape)
                after[box] = change(before[box], steps)
        return result

    return touch_up


def _ball(steps: np.ndarray) -> np.ndarray:
    radius = _ROUNDING * margin(steps)
    axes = (step * np.arange(-(radius // step), radius // step + 1) for step in steps)
    return np.asarray(np.linalg.norm(np.meshgrid(*axes, indexing="ij"), axis=0) <= radius)


@_in_space
def grow(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return ndimage.binary_dilation(inside, _ball(steps))


@_in_space
def shrink(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return ndimage.binary_erosion(inside, _ball(steps), border_value=1)  # a cut is no edge


@_in_space
def smooth(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """At the level that keeps the size: at one half, each smoothing would shrink it."""
    widths = SMOOTHING * margin(steps) / steps
    blurred = ndimage.gaussian_filter(inside.astype(np.float32), widths, mode="nearest")
    size = np.count_nonzero(inside)
    return np.asarray(blurred >= np.partition(blurred, -size, axis=None)[-size])


@_in_space
def fill_holes(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return ndimage.binary_fill_holes(inside)


@_in_space
def keep_largest(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(inside, np.ones((3,) * inside.ndim))
    return np.asarray(pieces == np.bincount(pieces[inside]).argmax())
