"""More looks from the same speckle.

In fully developed speckle the slope of the envelope is independent of the envelope at that point,
and its mean square is in proportion to the same echo power. Averaging both in a cell estimates
that power as well as 1.6 times as many voxels would.
"""

import numpy as np

from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.grid import pool


def _slope_power(amplitude: np.ndarray, cell: tuple[int, ...], axis: int) -> np.ndarray:
    """Summed squared steps along an axis within each cell, which so needs no other's voxels."""
    steps = np.zeros_like(amplitude)
    along, out = np.moveaxis(amplitude, axis, 0), np.moveaxis(steps, axis, 0)
    np.subtract(along[1:], along[:-1], out=out[1:])
    out[:: cell[axis]] = 0
    return pool(np.square(steps, out=steps), cell)


def fit_slope_scales(amplitude: np.ndarray, cell: tuple[int, ...]) -> tuple[float, ...]:
    """Per axis, what turns summed squared steps into mean power; 0 where cells are too short."""
    group = (3,) * len(cell)  # enough looks for the median ratio to be unbiased
    power = pool(pool(np.square(amplitude), cell), group) / np.prod(cell)
    scales = [0.0] * len(cell)
    for axis in np.flatnonzero(np.array(cell) > 1).tolist():
        slopes = pool(_slope_power(amplitude, cell, axis), group)
        if (slopes > 0).any():
            scales[axis] = float(np.median(power[slopes > 0] / slopes[slopes > 0]))
    return tuple(scales)


def power_with_slopes(
    power: np.ndarray, amplitude: np.ndarray, cell: tuple[int, ...], scales: tuple[float, ...]
) -> np.ndarray:
    total, terms = power.copy(), 1.0
    for axis, scale in enumerate(scales):
        if scale:
            share = CELLS.slope_weight * (1 - 1 / cell[axis])  # one step fewer than voxels
            total += share * scale * _slope_power(amplitude, cell, axis)
            terms += share
    return total / terms
