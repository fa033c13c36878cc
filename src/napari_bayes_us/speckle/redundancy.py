"""How many correlated voxels are worth one independent echo, measured on the scan itself.

The variance of a window's mean is that of independent voxels times the sum of their
autocorrelation. The sum depends on what is averaged, and on the tissue: one bright scatterer
sways every voxel under its point spread function. So it is measured, for each quantity.
"""

from functools import reduce

import numpy as np
from scipy import fft

from napari_bayes_us.core.boxes import Shape

REACH = 1.75  # speckle widths; a Gaussian autocorrelation has fallen to 0.0002 there
LEAST_REACH = 1.5  # voxels
SHELL = 1.4  # times the reach: between the two, whatever is correlated is not speckle


class Autocovariance:
    """Of several fields at the lags around 0, gathered over blocks of a scan.

    Args:
        widths: Of a speckle grain along each axis, in voxels.
        window: Its sides. No lag is taken along a side of 1.
    """

    def __init__(self, widths: np.ndarray, window: Shape, fields: int) -> None:
        self.window, self.reach = window, np.maximum(REACH * widths, LEAST_REACH)
        longest = np.where(np.array(window) > 1, SHELL * self.reach, 0).astype(int)
        self.lags = np.ix_(*(np.arange(-each, each + 1) for each in longest))
        self.longest = longest
        self.products = np.zeros((fields + 1, *(2 * longest + 1)))  # the last counts the pairs

    @property
    def voxels(self) -> float:
        return float(self.products[-1][tuple(self.longest)])

    def add(self, fields: list[np.ndarray], inside: np.ndarray) -> None:
        """Take in a block of fields that have mean 0, and are 0 where they are not `inside`."""
        padded = [fft.next_fast_len(int(n), real=True) for n in inside.shape + self.longest]
        lags = tuple(lag % n for lag, n in zip(self.lags, padded, strict=True))
        for products, field in zip(self.products, [*fields, inside], strict=True):
            spectrum = fft.rfftn(field.astype(np.float32), padded)
            products += fft.irfftn(spectrum * spectrum.conj(), padded)[lags]

    def voxels_per_echo(self) -> np.ndarray:
        """For each field, from 1 up to the voxels of the window."""
        pairs = np.maximum(self.products[-1].round(), 0)
        radius = np.sqrt(sum((lag / r) ** 2 for lag, r in zip(self.lags, self.reach, strict=True)))
        shell = (radius > 1) & (radius <= SHELL)
        shares = (
            np.maximum(1 - abs(a) / n, 0) for a, n in zip(self.lags, self.window, strict=True)
        )
        weights = reduce(np.multiply, shares) * (radius <= 1) * (pairs > 0)
        found = []
        for products in self.products[:-1]:
            # Anatomy raises this floor, and taking the window's mean off each field lowers it.
            floor = products[shell].sum() / max(pairs[shell].sum(), 1)
            covariance = products / np.maximum(pairs, 1) - floor
            variance = covariance[tuple(self.longest)]
            found.append((weights * covariance).sum() / variance if variance > 0 else 1)
        return np.clip(found, 1, np.prod(self.window))
