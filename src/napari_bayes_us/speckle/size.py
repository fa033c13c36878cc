"""The size of the speckle grains, from the variogram of log amplitude.

Differences between nearby voxels are blind to gain and nearly so to anatomy. Their spread rises
with distance until the speckle has decorrelated, and where it levels off gives the size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from napari_bayes_us.speckle.calibration import SPECKLE

RAYLEIGH_SPREAD = np.log(2)  # mean |difference| between two independent Rayleigh log amplitudes
# At intensity correlation ρ that mean is log(1 + √(1 - ρ)). The variogram here is its square.
_SHARE_AT_HALF = np.log2(1 + np.sqrt(0.5)) ** 2

Variogram = Callable[[float], float]


@dataclass(frozen=True)
class Grain:
    """Speckle along one axis: the full width at half maximum of its intensity autocorrelation, in
    voxels (0 if neighbours are independent), and the mean |difference| between independent voxels.
    """

    width: float
    spread: float


def grains(lines: list[np.ndarray], compressed: bool) -> list[Grain]:
    """The speckle along each axis, from `sample_lines` of a display image or of an envelope."""
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = lines if compressed else [np.log(each) for each in lines]
        # Black and silent voxels say nothing about speckle.
        return [
            _grain(np.where((raw != 0) & np.isfinite(level), level, np.nan), compressed)
            for raw, level in zip(lines, levels, strict=True)
        ]


def _grain(levels: np.ndarray, compressed: bool) -> Grain:
    longest = max(1, levels.shape[1] // 2)

    @cache
    def at_whole_lag(lag: int) -> float:
        differences = np.abs(levels[:, lag:] - levels[:, :-lag])
        pairs = differences.size - np.count_nonzero(np.isnan(differences))
        total = np.fmax(differences, 0).sum(dtype=np.float64)
        return float(total / pairs) ** 2 if pairs >= 30 else np.nan

    def variogram(lag: float) -> float:
        whole, part = divmod(min(lag, longest), 1)
        below = at_whole_lag(int(whole))
        return below + part * (at_whole_lag(int(whole) + 1) - below) if part else below

    def sill(half_width: float) -> float:
        """The level where speckle has decorrelated, less the slow rise that anatomy adds."""
        near, far = variogram(3 * half_width), variogram(5 * half_width)
        return near - float(np.clip(np.nan_to_num(far - near), 0, SPECKLE.anatomy * near))

    if levels.shape[1] < 3 or not variogram(3) > 0:
        return Grain(0.0, np.nan)
    if not compressed and variogram(1) > SPECKLE.independent * RAYLEIGH_SPREAD**2:
        return Grain(0.0, variogram(1) ** 0.5)  # whatever is correlated is tissue, not speckle
    grain = _at_half_of_sill(variogram, sill, longest)
    if not compressed:
        width = _width_under_noise(variogram, min(longest, int(4 * grain.width) + 4))
        if width > SPECKLE.hidden * grain.width:
            spread = sill(width / 2) ** 0.5
            return Grain(width, spread) if spread > SPECKLE.raw_spread * RAYLEIGH_SPREAD else grain
    return grain


def _correlation(share: float) -> float:
    """Of intensities, where the variogram has reached this share of its sill."""
    return float(1 - (2 ** np.sqrt(share) - 1) ** 2)


def _width_under_noise(variogram: Variogram, longest: int) -> float:
    """The width of raw speckle, judged from the second voxel on; 0 if it does not reach so far.

    White noise lowers the correlation at once, and would pass for a finer grain.
    """
    first = last = _correlation(variogram(1) / RAYLEIGH_SPREAD**2)
    for lag in range(2, longest * (first > SPECKLE.clear_correlation)):
        here = _correlation(variogram(lag) / RAYLEIGH_SPREAD**2)
        if here < first / 2:
            half = lag - (first / 2 - here) / (last - here)
            return 2 * float(np.sqrt(half**2 - 1)) if lag > 2 else 0.0  # as for a Gaussian
        last = here
    return 0.0


def _at_half_of_sill(variogram: Variogram, sill: Variogram, longest: int) -> Grain:
    share = variogram(1) / sill(1)
    if share >= _SHARE_AT_HALF:
        correlation = _correlation(share)
        correlated = correlation > SPECKLE.least_correlation
        width = 2 * np.sqrt(np.log(2) / -np.log(correlation)) if correlated else 0
        return Grain(float(width), sill(1) ** 0.5)

    def share_at(half_width: float) -> float:
        return float(np.nan_to_num(variogram(half_width) / sill(half_width)))

    half_width = 1.0
    while half_width < min(SPECKLE.widest, longest) / 2:
        if share > 0.35 and share_at(2 * half_width) - share < 0.1:
            break  # the speckle has decorrelated, and anatomy keeps the variogram rising
        wider = float(np.ceil(1.2 * half_width))
        if share_at(wider) >= _SHARE_AT_HALF:
            half_width = np.interp(_SHARE_AT_HALF, (share, share_at(wider)), (half_width, wider))
            break
        half_width, share = wider, share_at(wider)
    return Grain(float(2 * half_width), sill(half_width) ** 0.5)
