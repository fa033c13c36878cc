"""A prior variance that follows the local echo power, and the noise that it is held against.

Both are empirical steps. Each voxel then takes the posterior of the stationary model whose prior
variance is the one around it, so the filter sharpens bright tissue and holds back in the dark.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Shape
from napari_bayes_us.reconstruction.calibration import DECONVOLUTION
from napari_bayes_us.reconstruction.diagonal import squared
from napari_bayes_us.reconstruction.problem import Problem


@dataclass(frozen=True, eq=False)
class LocalPrior:
    """What sets τ² and the noise spectrum from the power of the data around a voxel.

    Attributes:
        window: The voxels per axis that the power is averaged over.
        noise_power: Of the data where there is no echo.
        echo_power: What the data gain in power for each unit of τ².
        noise_spectrum: Of the scanner's noise, over σ².
        unexplained: The spectrum of the echo that the PSF fails to explain, over τ².
    """

    window: Shape
    noise_power: float
    echo_power: float
    noise_spectrum: np.ndarray
    unexplained: np.ndarray

    @property
    def least_prior(self) -> float:
        """τ² where the data show no echo."""
        return DECONVOLUTION.least_echo * self.noise_power / self.echo_power

    def shares(self, power: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Values of τ² on a geometric ladder, each with its share in every voxel's answer.

        Shares are linear in τ, as the posterior's deviation nearly is.
        """
        ratio, least = DECONVOLUTION.prior_ratio, self.least_prior * self.echo_power
        deviation = np.sqrt(np.maximum((power - self.noise_power) / least, 1))
        first, last = np.log([deviation.min(), deviation.max()]) / np.log(ratio)
        for rung in range(floor(first), ceil(last) + 1):
            relative = deviation / ratio**rung
            share = np.minimum(ratio * relative - 1, ratio - relative).clip(0) / (ratio - 1)
            if share.any():
                yield self.least_prior * ratio ** (2 * rung), share


def local_power(problem: Problem, window: Shape) -> np.ndarray:
    """The data's power around each voxel.

    A mean spreads bright tissue into the dark, which would give a cyst a grey rim. A minimum over
    the same window takes that back.
    """
    mode = "wrap" if problem.basis.periodic else "reflect"
    power = _local_mean(squared(problem.data), problem, window)
    power = ndimage.minimum_filter(power, window, mode=mode)
    return DECONVOLUTION.mean_over_least * ndimage.uniform_filter(power, window, mode=mode)


def _local_mean(values: np.ndarray, problem: Problem, window: Shape) -> np.ndarray:
    """Over the observed voxels; where the window holds none, over all that are observed."""
    mode = "wrap" if problem.basis.periodic else "reflect"
    mean = ndimage.uniform_filter(values, window, mode=mode)
    if problem.observed is None:
        return mean
    share = ndimage.uniform_filter(problem.observed.astype(values.dtype), window, mode=mode)
    overall = values.sum() / max(np.count_nonzero(problem.observed), 1)
    return np.divide(mean, share, out=np.full_like(mean, overall), where=share > 1e-3)


def incoherent_power(blocks: Iterable[Problem], window: Shape, axis: int) -> float:
    """The power of noise that differs from one beam line to the next along `axis`.

    A receiver filters its noise to the pulse's band, so no spectrum along depth tells the two
    apart. But a beam spreads an echo over neighbouring lines. The darkest areas are noise as far
    as their lines are less alike than those of the bright areas.
    """
    powers, products = [], []
    for block in blocks:
        power = _local_mean(squared(block.data), block, window)
        product = (block.data * np.roll(block.data, 1, axis).conj()).real
        product = _local_mean(product, block, window)
        picked = tuple(slice(side // 2, None, side) for side in window)
        held = block.masked(power)[picked] > 1e-9 * power.max()  # zeros are padding
        powers.append(power[picked][held])
        products.append(product[picked][held])
    power = np.concatenate(powers)
    if not power.size:
        return 0.0
    likeness = np.concatenate(products) / power
    dark = power <= np.quantile(power, DECONVOLUTION.darkest)
    of_echoes = np.median(likeness[power >= np.quantile(power, 1 - DECONVOLUTION.darkest)])
    if of_echoes < DECONVOLUTION.least_likeness:
        return 0.0
    return float(np.median(power[dark]) * np.clip(1 - np.median(likeness[dark]) / of_echoes, 0, 1))
