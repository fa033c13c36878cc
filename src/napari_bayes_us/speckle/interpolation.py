"""Reading a law's table between its rows and its points."""

import numpy as np

from napari_bayes_us.core.jit import compiled
from napari_bayes_us.core.lanes import cast, flat, gather, load, store, where
from napari_bayes_us.speckle.laws import FIRST, POINTS, STEP

_AT_ONCE = 8


def padded(levels: np.ndarray) -> np.ndarray:
    """Flat, and repeated up to a length that `table_cdf` takes."""
    return np.resize(levels, -(-levels.size // _AT_ONCE) * _AT_ONCE)


@compiled
def table_cdf(
    shapes: np.ndarray, cdf: np.ndarray, law: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Write P(log R ≤ level) at `padded` levels, from a `Table`'s arrays.

    `law` is a shape, a location and a stretch.
    """
    between = (law[0] - shapes[0]) / (shapes[1] - shapes[0])
    row = np.int64(between) if between > 0 else 0
    row = row if row < len(shapes) - 1 else len(shapes) - 2
    table, near, blend, location, stretch = flat(cdf), row * POINTS, between - row, law[1], law[2]
    for n in range(0, len(levels), _AT_ONCE):
        position = ((load(flat(levels), n, _AT_ONCE) - location) * stretch - FIRST) * (1 / STEP)
        position = where(
            position > 0, where(position < POINTS - 1.001, position, POINTS - 1.001), 0
        )
        point = cast(position, np.int32)
        left, right = gather(table, near, point, 1), gather(table, near + 1, point, 1)
        left += (gather(table, near + POINTS, point, 1) - left) * blend
        right += (gather(table, near + POINTS + 1, point, 1) - right) * blend
        store(flat(out), n, left + (position - cast(point, np.float64)) * (right - left))
