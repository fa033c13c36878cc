"""Noise models, each given by its covariance R (to be multiplied by the noise variance σ²)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.reconstruction.basis import ALL, Basis
from napari_bayes_us.reconstruction.conjugate import Effort, conjugate_gradients

Map = Callable[[np.ndarray], np.ndarray]


def white(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Independent Gaussian values with E|e|² = 1, circular if complex."""
    if dtype.kind != "c":
        return rng.standard_normal(shape, dtype)
    parts = rng.standard_normal((*shape, 2), np.finfo(dtype).dtype)
    return parts.view(dtype)[..., 0] * 0.5**0.5


@dataclass(frozen=True, eq=False)
class Noise:
    """White noise, unless one of the attributes is set.

    Attributes:
        variances: One per voxel.
        spectrum: The power spectrum of stationary noise, on an `fftn` grid.
        covariance: A matrix over the flattened data.
    """

    variances: np.ndarray | None = None
    spectrum: np.ndarray | None = None
    covariance: np.ndarray | None = None

    @property
    def stationary(self) -> bool:
        return self.variances is None and self.covariance is None

    def eigenvalues(self, basis: Basis) -> Callable[[slice], np.ndarray] | None:
        """The spectrum in `basis` as a function of the rows wanted, or None if there is none."""
        return None if self.spectrum is None else basis.interpolated(self.spectrum)

    def colouring(self, basis: Basis) -> Map:
        """The function that turns white noise into this noise."""
        if self.covariance is not None:
            factor = np.linalg.cholesky(self.covariance).astype(basis.dtype)
            return lambda noise: (factor @ noise.ravel()).reshape(noise.shape)
        if self.spectrum is not None:
            gain = np.sqrt(basis.interpolated(self.spectrum)(ALL))
            return lambda noise: basis.filter(noise, gain)
        deviations = 1 if self.variances is None else np.sqrt(self.variances)
        return lambda noise: noise * deviations

    def precision(self, basis: Basis, observed: np.ndarray | None, effort: Effort) -> Map:
        """The function r → R⁻¹ r, for R restricted to the observed voxels; 0 at the others."""
        if self.covariance is not None:
            seen = np.ones(len(self.covariance), bool) if observed is None else observed.ravel()
            inverse = np.zeros(self.covariance.shape, basis.dtype)
            inverse[np.ix_(seen, seen)] = np.linalg.inv(self.covariance[np.ix_(seen, seen)])
            return lambda data: (inverse @ data.ravel()).reshape(data.shape)
        mask = True if observed is None else observed
        if self.spectrum is None:
            weights = mask if self.variances is None else mask / self.variances
            return lambda data: data * weights
        power = basis.interpolated(self.spectrum)(ALL)
        reciprocal = 1 / power

        def whiten(data: np.ndarray) -> np.ndarray:
            return basis.filter(data * mask, reciprocal) * mask

        if observed is None:
            return whiten
        tolerance = 10 * float(np.finfo(basis.dtype).eps) ** 0.9
        return lambda data: conjugate_gradients(
            lambda v: basis.filter(v, power) * mask, data * mask, whiten, tolerance, effort
        )
