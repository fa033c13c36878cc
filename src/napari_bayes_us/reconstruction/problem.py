"""One linear-Gaussian problem, held in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_bayes_us.reconstruction.basis import ALL, Basis
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.noise import Map, Noise
from napari_bayes_us.reconstruction.operators import Operator
from napari_bayes_us.reconstruction.priors import Prior


@dataclass(frozen=True, eq=False)
class Problem:
    """y = A x + e at the observed voxels, with e ~ N(0, σ² R) and x of precision P / τ².

    The prior mean is 0: a caller takes its own out of the data first. Solvers need only the
    weight λ = σ² / τ², and give variances in units of σ².

    Attributes:
        data: y, with 0 where it is missing.
        observed: Where y is known, or None for everywhere.
        basis: The image's shape, type and boundary.
        coefficients: Gives y in that basis, where several problems share it.
    """

    data: np.ndarray
    observed: np.ndarray | None
    basis: Basis
    operator: Operator
    noise: Noise
    prior: Prior
    effort: Effort
    coefficients: Callable[[], np.ndarray] | None = None

    @cached_property
    def weigh(self) -> Map:
        """r → R⁻¹ r on the observed voxels."""
        return self.noise.precision(self.basis.like(self.data.shape), self.observed, self.effort)

    @cached_property
    def colour(self) -> Map:
        return self.noise.colouring(self.basis.like(self.data.shape))

    def masked(self, data: np.ndarray) -> np.ndarray:
        return data if self.observed is None else data * self.observed

    def residual(self, image: np.ndarray) -> np.ndarray:
        return self.masked(self.data - self.operator.forward(image))

    def prior_draw(self, white: np.ndarray, weight: float) -> np.ndarray:
        """White noise made into a draw from the prior, in units of σ, with no free direction."""
        precision = weight * self.prior.eigenvalues(self.basis)(ALL)
        return self.basis.filter(white, np.where(precision > 0, precision, np.inf) ** -0.5)
