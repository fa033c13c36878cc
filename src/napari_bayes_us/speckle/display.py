"""Undoing log compression: from the grey levels of a display image to log amplitude."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_bayes_us.speckle.calibration import SPECKLE
from napari_bayes_us.speckle.size import RAYLEIGH_SPREAD, Grain

DB_PER_NEPER = 20 / np.log(10)


@dataclass(frozen=True)
class GreyMap:
    """Grey is linear in decibels, from `black` to `white`. White has amplitude 1."""

    black: float
    white: float
    range_db: float

    @property
    def nepers_per_grey(self) -> float:
        return float(self.range_db / DB_PER_NEPER / (self.white - self.black))

    def log_amplitude(self, grey: np.ndarray) -> np.ndarray:
        return (np.asarray(grey, np.float32) - self.white) * self.nepers_per_grey


def fit_grey_map(
    lines: list[np.ndarray], speckle: list[Grain], range_db: float | None = None
) -> GreyMap:
    """The map that gives the speckle in `lines` the spread that physics gives it.

    A scanner's smoothing narrows the spread as a wider range would. It shows in the lost skew, and
    then the range cannot be told, so a usual one is taken.
    """
    values = np.concatenate([each[~np.isnan(each)] for each in lines])
    black, white = grey_range(values)
    if range_db is None:
        axis = int(np.argmax([each.shape[1] for each in lines]))
        spread, skew = _bright_speckle(lines[axis], max(1.0, speckle[axis].width))
        range_db = SPECKLE.usual_range
        if spread > 0:
            raw = DB_PER_NEPER * RAYLEIGH_SPREAD * (white - black) / spread
            range_db = float(np.clip(raw, 10, 150 if skew < SPECKLE.raw_skew else range_db))
    return GreyMap(black, white, range_db)


def grey_range(values: np.ndarray) -> tuple[float, float]:
    """Black and white for these finite grey values, whatever their type."""
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    for white in (255.0, 1.0):
        levels = values * (255 / white)
        if low >= 0 and high <= white and np.allclose(levels, levels.round(), 0, 1e-3):
            return 0.0, white
    for white in (255.0, 1.0):  # filtered or resampled since
        if low > -white / 8 and 0.4 * white < high < 1.18 * white:
            return 0.0, white
    return (low, high) if high > low else (0.0, 255.0)


def _bright_speckle(lines: np.ndarray, width: float) -> tuple[float, float]:
    """Spread and skew of the speckle in the brighter half, where black does not clip it."""
    lag, known = int(np.ceil(1.5 * width)), ~np.isnan(lines)
    window = int(24 * width) | 1
    local = ndimage.uniform_filter1d(np.where(known, lines, 0), window, axis=1)
    local /= np.maximum(ndimage.uniform_filter1d(known.astype(np.float32), window, axis=1), 1e-6)
    if not known.any():
        return 0.0, 0.0
    bright = known & (local >= np.median(local[known]))
    differences = np.abs(lines[:, lag:] - lines[:, :-lag])[bright[:, lag:] & bright[:, :-lag]]
    low, middle, high = np.quantile((lines - local)[bright], [0.1, 0.5, 0.9])
    if differences.size < 30 or high == low:
        return 0.0, 0.0
    return float(differences.mean()), float((high + low - 2 * middle) / (high - low))
