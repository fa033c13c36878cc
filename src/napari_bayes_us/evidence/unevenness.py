"""How much a scan's tissue varies beyond its speckle, judged without labels."""

import numpy as np
from scipy import ndimage

from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.echoes import Cells, Kind

PATCH, FEWEST_PAIRS = 3, 100
FLAT = 0.02  # nepers: cells that differ by less show no echoes at all


def unevenness(sample: Cells, axes: list[int]) -> float:
    """0 where regions are uniform speckle, up to 1 where brightness wanders as in a patient.

    Averaging 3 × 3 independent cells leaves a third of their differences. Texture does not average
    away. A low quantile of the differences hardly sees boundaries, and their median is the gain's.
    """
    if len(plane := sorted(axes, key=lambda axis: sample.level.shape[axis])[-2:]) < 2:
        return 0.0
    low, high = (
        extreme(sample.level, 2, axes=plane)
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    measured = (sample.kind == Kind.MEASURED) & (high - low > FLAT)
    patches = ndimage.uniform_filter(sample.level, PATCH, axes=plane)
    whole = ndimage.minimum_filter(measured, PATCH, mode="constant", axes=plane)
    ratios = [
        PATCH * _step(patches, whole, axis, PATCH + 1) / _step(sample.level, measured, axis, 2)
        for axis in plane
    ]
    doubted = np.min(ratios) * (1 - 2 / np.sqrt(1 + whole.sum()))  # by about its own error
    return float(np.interp(np.nan_to_num(doubted), CELLS.uneven_ratios, (0, 1)))


def _step(levels: np.ndarray, known: np.ndarray, axis: int, lag: int) -> float:
    levels, known = np.moveaxis(levels, axis, 0), np.moveaxis(known, axis, 0)
    steps = (levels[lag:] - levels[:-lag])[known[lag:] & known[:-lag]]
    if len(steps) < FEWEST_PAIRS:
        return np.nan
    steps = steps[:: 1 + len(steps) // 10_000]
    return float(np.quantile(np.abs(steps - np.median(steps)), 0.4)) + 1e-6
