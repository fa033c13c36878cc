"""How noisy a scan's cells are within one tissue, and how much each one counts for."""

import numpy as np
from scipy.special import gammaincinv

from napari_bayes_us.segmentation.survey import Survey

LOOKS = 2 ** (np.arange(21) / 4)
_LOWER_SPREADS = 0.5 * np.log(gammaincinv(LOOKS, 0.5) / gammaincinv(LOOKS, 0.1))
# A Potts prior charges a smooth outline far more than it deserves. Against the bare share of the
# evidence it would shrink every lesion, so each axis's share is raised by this factor, up to 1.
PRIOR_OFFSET = 1.5
NEGLIGIBLE_CORRELATION = 0.08
LEAST_EVIDENCE = 0.4  # below this the prior erases structures that are plain to see


def fit_looks(residuals: np.ndarray, labels: np.ndarray) -> float:
    """From the spread of levels below their median, which a heavy upper tail hardly touches.

    The widest of the large classes counts. A flat, echo-free one would make every law too narrow.
    """
    every = 1 + residuals.size // 30_000
    residuals, labels = residuals[::every], labels[::every]
    sizes = np.bincount(labels)
    large = np.flatnonzero(sizes >= min(0.12 * labels.size, sizes.max()))
    spread = max(np.ptp(np.quantile(residuals[labels == k], [0.1, 0.5])) for k in large)
    return float(LOOKS[np.argmin(np.abs(np.log(_LOWER_SPREADS / max(spread, 1e-3))))])


def cell_evidence(survey: Survey, levels: np.ndarray, labels: np.ndarray) -> float:
    """The power to which a cell's likelihood is raised, since neighbours repeat part of it.

    Args:
        survey: The cells and the speckle.
        levels: The sample's levels after gain; NaN where there is none.
        labels: A rough segmentation of the sample.
    """
    if survey.grid.volume == 1:
        return 1.0
    share = _speckle_share(survey) * _texture_share(levels, labels)
    return max(share, LEAST_EVIDENCE)


def _speckle_share(survey: Survey) -> float:
    """The share of the correlation between voxels that stays within a cell."""
    share = 1.0
    for width, size, cells in zip(survey.widths, survey.grid.cell, survey.grid.shape, strict=True):
        if width:
            lags = np.arange(1 - size * cells, size * cells)
            correlation = 0.5 ** ((2 * lags / width) ** 2)
            within = np.sum(correlation * np.maximum(size - np.abs(lags), 0))
            share *= min(1, PRIOR_OFFSET * within / (size * correlation.sum()))
    return float(share)


def _texture_share(levels: np.ndarray, labels: np.ndarray) -> float:
    """Real tissue is also correlated beyond the speckle: between cells two and three apart."""
    share = 1.0
    for axis in np.flatnonzero(np.array(levels.shape) >= 24):
        along, like = np.moveaxis(levels, axis, 0), np.moveaxis(labels, axis, 0)
        steps = [np.abs(along[lag:] - along[:-lag])[like[lag:] == like[:-lag]] for lag in (2, 3, 5)]
        steps = [each[np.isfinite(each)] for each in steps]
        if steps[2].size >= 200 and steps[2].any():
            variogram = np.array([each.mean() for each in steps]) ** 2
            two, three = np.maximum(1 - variogram[:2] / variogram[2] - NEGLIGIBLE_CORRELATION, 0)
            share /= 1 + 2 * (1.5 * two + two + three)  # at a lag of one, speckle hides it
    return float(share)
