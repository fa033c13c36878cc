"""Placing a lesion's surface in raw speckle to a fraction of a cell, with its uncertainty.

The surface is a smooth base plus a shift along its normal. Gauss-Newton steps fit the shift to the
echoes in a thin band, pooled along the surface only, so that pooling does not blur the edge.
"""

import numpy as np

from napari_bayes_us.core.scan import Scan
from napari_bayes_us.outlining.axes import FEW_SLICES
from napari_bayes_us.outlining.estimate import CERTAIN, Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.presence import is_raw_speckle
from napari_bayes_us.outlining.tissue_levels import Tissue, smoothed
from napari_bayes_us.outlining.windows import Window, resized, signed_distance
from napari_bayes_us.speckle.echoes import log_amplitude

EDGE_WIDTHS = (1.8, 1.5, 1.2, 1.0, 0.75, 0.6, 0.6)  # in cells; wide first, to catch a far edge
ALONG_SURFACE = 1.55  # the shift's pooling, as a multiple of the region's
DAMPING = 0.7  # keeps the shift still where the band holds few cells
LEAST_DOUBT = 0.08  # cells
MOST_CELLS = 80  # per axis
PROBIT_TO_LOGIT = 1.7
AGREEMENT = 0.55  # the Dice with the network's outline, below which this model does not apply


def fitted_to_speckle(
    levels: Levels, found: Estimate, depth_axis: int, is_display: bool
) -> Estimate | None:
    """The surface of a lesion that has been `found`, if it is even and clear in raw speckle.

    `levels` are log amplitudes, unless they are of a display image.
    """
    extent = found.extent()
    middle = Window.about(extent.centre, np.minimum(extent.size, 64)).box(levels.shape)
    if not is_raw_speckle(levels.read(middle)):
        return None
    box = extent.grown(0.3).box(levels.shape)
    window, level = Window.of(box), levels.read(box)
    if is_display:
        level = log_amplitude(Scan(level, "display", depth_axis=depth_axis))
    cells = np.minimum(level.shape, MOST_CELLS)
    # A mean of amplitudes is less noisy than a mean of their logarithms.
    pooled = np.log(resized(np.exp(level - level.max()), cells))
    pooled, rough = (
        each.swapaxes(depth_axis, 1)
        for each in (pooled - pooled.mean(), found.on(window, cells).inside)
    )
    if rough.all() or not rough.any():
        return None
    region = rough
    for _ in range(3):
        region = Tissue(pooled, region).region()
        if region.all():
            return None
    tissue = Tissue(pooled, region)
    distance, doubt = surface(tissue, region)
    # Of a few slices, the network need only lie within it on the one where it is largest.
    is_thin = len(region) <= FEW_SLICES
    judged = region.sum((1, 2)).argmax() if is_thin else ...
    ours, its = (distance > 0)[judged], rough[judged]
    size = its.sum() if is_thin else (ours.sum() + its.sum()) / 2
    if not tissue.clear or (ours & its).sum() < AGREEMENT * size:
        return None
    odds = (PROBIT_TO_LOGIT * distance / doubt).clip(-5 * CERTAIN, 5 * CERTAIN).astype(np.float32)
    return Estimate(window, odds.swapaxes(depth_axis, 1), "speckle surface")


def surface(tissue: Tissue, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's distance inside the surface, and that distance's standard deviation."""
    share, pooling = _lesion_share(tissue), ALONG_SURFACE * tissue.pooling
    distance = signed_distance(region).astype(np.float32)
    base = smoothed(distance, tissue.pooling)
    band = np.exp(-np.minimum(distance**2 / 2, 30))
    shift = smoothed(band * (distance - base), pooling) / (smoothed(band, pooling) + 1e-4)
    for width in EDGE_WIDTHS:
        edge = np.tanh((base + shift) / width)
        slope = (1 - edge**2) / (2 * width)
        weight = tissue.visible * slope**2 + 1e-9
        information = smoothed(weight, pooling)
        usual = float(np.average(information, weights=weight))
        pull = weight * shift + tissue.visible * slope * (share - edge / 2)
        information += DAMPING * usual
        shift = (smoothed(pull, pooling) + DAMPING * usual * shift) / information
        # Pooling what the first pooling left unexplained restores the peaks of lobes.
        shift += smoothed(pull - weight * shift, pooling) / information
    visible = smoothed(tissue.visible * band, pooling) / (smoothed(band, pooling) + 1e-9)
    doubt = tissue.noise / np.sqrt(usual * np.maximum(visible, 0.1) + 1e-9)
    # Wide pooling also smooths real lobes away. The factor was calibrated on phantoms.
    doubt *= 5.4 * (tissue.pooling[0] / tissue.radii[0]) ** 0.7
    return base + shift, np.hypot(np.minimum(doubt, tissue.radii.mean() / 4), LEAST_DOUBT)


def _lesion_share(tissue: Tissue) -> np.ndarray:
    """How much of each cell's echo is lesion, from -0.5 (none) to 0.5.

    The probe blurs echo power, not its logarithm, in which dark lesions look too small. A power of
    amplitude a little under 2 removes nearly all of that bias, with less noise.
    """
    exponent = min(1.5, 3 / tissue.contrast)

    def power(level: np.ndarray) -> np.ndarray:
        return np.exp(exponent * level.clip(-9, 1.5))

    usual = float(np.average(power(tissue.residual), weights=tissue.sure))
    echo = power(tissue.level - np.maximum(tissue.lesion, tissue.around)) / usual
    faint = np.exp(-exponent * np.abs(tissue.difference))
    return (echo - (1 + faint) / 2) / (1.001 - faint) * np.sign(tissue.difference)
