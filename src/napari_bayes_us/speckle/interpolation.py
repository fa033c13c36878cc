"""Reading a law's table between its rows and its points."""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.speckle.laws import FIRST, POINTS, STEP


@inlined
def table_row(shapes: np.ndarray, shape: float) -> tuple[int, float]:
    """The row at or below `shape`, and how far it is from there to the next."""
    position = (shape - shapes[0]) / (shapes[1] - shapes[0])
    row = max(0, min(int(position), len(shapes) - 2))
    return row, position - row


@compiled
def table_cdf(
    shapes: np.ndarray, cdf: np.ndarray, law: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Write P(log R ≤ level) from a `Table`'s arrays, at `law`: a shape, location and stretch."""
    row, blend = table_row(shapes, law[0])
    near, far, location, stretch = cdf[row], cdf[row + 1], law[1], law[2]
    for n in range(len(levels)):
        position = ((levels[n] - location) * stretch - FIRST) * (1 / STEP)
        position = min(position, POINTS - 1.001) if position > 0 else 0.0
        i = np.uint32(position)
        j = i + np.uint32(1)
        left, right = near[i] + blend * (far[i] - near[i]), near[j] + blend * (far[j] - near[j])
        out[n] = left + (position - i) * (right - left)
