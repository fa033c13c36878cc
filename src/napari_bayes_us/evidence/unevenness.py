"""How much a scan's tissue varies beyond its speckle, judged without labels."""

from itertools import product

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Shape
from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.echoes import Cells, Echoes, Kind

PATCH, FEWEST_PAIRS = 3, 100
FEW_CELLS = 3000  # with fewer, where the grid happens to lie sways the ratio
FLAT = 0.02  # nepers: cells that differ by less show no echoes at all


def unevenness(
    echoes: Echoes, sample: Cells, cell: Shape, axes: list[int], unsmoothed: float
) -> float:
    """0 where regions are uniform speckle, up to 1 where brightness wanders as in a patient.

    `sample` is the cells of the loaded `echoes`. As far as they are too few to tell, a scan that a
    scanner has smoothed is taken for uneven, and raw speckle for uniform.
    """
    if len(plane := sorted(axes, key=lambda axis: sample.level.shape[axis])[-2:]) < 2:
        return 0.0
    samples, count = [sample], np.count_nonzero(sample.kind == Kind.MEASURED)
    if sample.level.size < FEW_CELLS:
        thirds = ((0, n // 3, -(n // 3)) if a in plane else (0,) for a, n in enumerate(cell))
        samples = echoes.cells(cell, sorted({*product(*thirds)}))
    ratio = np.mean([_ratios(each, plane) for each in samples], axis=0).min()
    if np.isnan(ratio):
        return 1 - unsmoothed
    error = 2 / np.sqrt(count)
    return float(np.interp(ratio * (1 + error * (1 - 2 * unsmoothed)), CELLS.uneven_ratios, (0, 1)))


def _ratios(sample: Cells, plane: list[int]) -> list[float]:
    """Per axis, the differences between patches over what independent cells would leave.

    Averaging 3 × 3 of those leaves a third, whereas texture does not average away. A low quantile
    of the differences hardly sees boundaries, and their median is the gain's.
    """
    low, high = (
        extreme(sample.level, 2, axes=plane)
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    measured = (sample.kind == Kind.MEASURED) & (high - low > FLAT)
    patches = ndimage.uniform_filter(sample.level, PATCH, axes=plane)
    whole = ndimage.minimum_filter(measured, PATCH, mode="constant", axes=plane)
    return [
        PATCH * _step(patches, whole, axis, PATCH + 1) / _step(sample.level, measured, axis, 2)
        for axis in plane
    ]


def _step(levels: np.ndarray, known: np.ndarray, axis: int, lag: int) -> float:
    levels, known = np.moveaxis(levels, axis, 0), np.moveaxis(known, axis, 0)
    steps = (levels[lag:] - levels[:-lag])[known[lag:] & known[:-lag]]
    if len(steps) < FEWEST_PAIRS:
        return np.nan
    steps = steps[:: 1 + len(steps) // 10_000]
    return float(np.quantile(np.abs(steps - np.median(steps)), 0.4)) + 1e-6
