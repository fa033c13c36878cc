"""What a label's echoes are like: their law, and their level against the surroundings."""

from math import gamma, prod

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.speckle.display import DB_PER_NEPER
from napari_bayes_us.speckle.echoes import Echoes
from napari_bayes_us.speckle.fitting import FEWEST_VOXELS, Histogram, fit_law

Z90 = 1.645
FEWEST_GRAINS = 4  # fewer have no spread to judge a median's error by


def surroundings_reach(voxels: int, scan: Scan) -> np.ndarray:
    """Half the radius of a ball or a disc of that many voxels, in voxels along each axis."""
    ball = np.pi ** (scan.ndim / 2) / gamma(scan.ndim / 2 + 1)
    radius = (voxels * prod(scan.steps) / ball) ** (1 / scan.ndim)
    return np.maximum(np.round(radius / 2 / np.array(scan.steps)), 2).astype(int)


def echo_contrast(
    echoes: Echoes, mask: np.ndarray, reach: np.ndarray, intervals: bool
) -> Measurement:
    """The median level in the mask less that of the tissue within `reach` of it, in decibels."""
    around = ndimage.maximum_filter(mask, 2 * reach + 1, mode="constant") & ~mask
    grain, medians, variance = echoes.grain.prod(), [], 0.0
    for part in (mask, around):
        values = echoes.values[part & echoes.inside]
        if values.size < FEWEST_VOXELS:
            return Measurement(np.nan, unit="dB")
        # A median's standard error is half the span of the ranks within √n of the middle.
        reach_in_rank = 0.5 / np.sqrt(max(values.size / grain, FEWEST_GRAINS))
        quantiles = np.quantile(values, 0.5 + reach_in_rank * np.array([-1, 0, 1]))
        if echoes.grey_map is None and quantiles[0] <= 0:
            return Measurement(np.nan, unit="dB")
        to_level = np.log if echoes.grey_map is None else echoes.grey_map.log_amplitude
        low, median, high = (DB_PER_NEPER * to_level(quantiles)).tolist()
        medians.append(median)
        variance += ((high - low) / 2) ** 2
    contrast, spread = medians[0] - medians[1], Z90 * variance**0.5
    if not intervals:
        return Measurement(contrast, unit="dB")
    return Measurement(contrast, contrast - spread, contrast + spread, "dB")


def leaves_view(mask: np.ndarray, inside: np.ndarray) -> bool:
    """Whether the mask reaches the edge of the field of view, or a gap in the data."""
    if inside.all():
        return False
    return bool((ndimage.maximum_filter(mask, 3) & ~inside).any())


def fitted_law(echoes: Echoes, mask: np.ndarray, intervals: bool) -> dict[str, Measurement]:
    """α and γ inside the mask; nothing if it has too little speckle to tell."""
    try:
        fit = fit_law("alpha-rayleigh", Histogram.of(echoes, _core(mask, echoes.widths)))
    except InputError:
        return {}
    alpha, gamma = fit.parameters["alpha"], fit.parameters["gamma"]
    if not intervals:
        return {"alpha": Measurement(alpha), "gamma": Measurement(gamma)}
    spread, log_spread = (Z90 * np.sqrt(fit.covariance.diagonal()[:2])).tolist()
    ratio = float(np.exp(log_spread))
    return {
        "alpha": Measurement(alpha, max(alpha - spread, 0.3), min(alpha + spread, 2.0)),
        "gamma": Measurement(gamma, gamma / ratio, gamma * ratio),
    }


def _core(mask: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The mask less its rim, where a neighbour's bright echoes would pass for a heavy tail."""
    box, core = bounds(mask), np.zeros_like(mask)
    for grains in (1, 0.5):
        reach = np.round(grains * widths + 0.1).astype(int) * (np.array(mask.shape) > 1)
        core[box] = ndimage.minimum_filter(mask[box], 2 * reach + 1, mode="constant")
        if 8 * np.count_nonzero(core) > np.count_nonzero(mask):
            return core
    return mask
