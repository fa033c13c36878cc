"""Small changes to a segment's shape. They work in millimetres, and on each frame of a loop."""

from collections.abc import Callable
from functools import wraps

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds, grown
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.sparse import Sparse

TouchUp = Callable[[Sparse, Scan], Sparse]
SMOOTHING = 1.5  # the Gaussian's width, in margins
_ROUNDING = 1.05  # steps that are meant to be equal seldom are


def margin(steps: np.ndarray) -> float:
    """The least distance that moves an edge along two axes; thick slices do not set it."""
    return float(np.sort(steps)[:2].max())


def _in_space(change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> TouchUp:
    """`change` gets the surroundings of each group of pieces and their steps, without time."""

    @wraps(change)
    def touch_up(inside: Sparse, scan: Scan) -> Sparse:
        time = scan.time_axis if scan.ndim == 3 else None
        steps = np.delete(scan.steps, [] if time is None else time)
        result, margins = Sparse(inside.shape), 2 * margin(steps) / steps
        if time is None:
            for box, island in inside.islands(margins):
                result[box] |= change(island, steps)
            return result
        used = inside.bounds()
        for frame in range(used[time].start, used[time].stop):
            before = inside[at := (*[slice(None)] * time, frame)]
            if before.any():
                box = grown(bounds(before), margins, before.shape)
                before[box] = change(before[box], steps)
                result[at] = before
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


def keep_largest(inside: Sparse, scan: Scan) -> Sparse:
    result = _largest(inside, scan)
    if scan.ndim == 2 or scan.time_axis is None:  # each group of pieces has kept its own largest
        box, largest = max(result.islands(), key=lambda each: np.count_nonzero(each[1]))
        result = Sparse(inside.shape)
        result[box] = largest
    return result


@_in_space
def _largest(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(inside, np.ones((3,) * inside.ndim))
    return np.asarray(pieces == np.bincount(pieces[inside]).argmax())
