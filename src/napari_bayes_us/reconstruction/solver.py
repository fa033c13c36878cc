"""What every solver can do, given its own way to the posterior mean."""

from abc import ABC, abstractmethod
from math import prod
from types import EllipsisType

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.reconstruction.noise import white
from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.tuning import Modes, Moments, Variances

Voxels = Box | np.ndarray | EllipsisType  # an index: a box, a mask, or all
NULL = 1e-6  # a response this far below the strongest one counts as none


def shared_null_space(prior: str) -> InputError:
    if prior == "flat":
        return InputError(
            "Maximum likelihood has no unique answer: the acquisition has a null space (detail "
            "that the blur or the gaps remove entirely), and the flat prior leaves it free. "
            "Choose a prior such as gradient or identity."
        )
    return InputError(
        f"The acquisition and the {prior} prior share a null space: the data say nothing of the "
        "mean level (the PSF sums to zero, or a frame has no data), and this prior leaves it "
        "free, so there is no unique answer. Use the identity or markov prior."
    )


class Solver(ABC):
    """The posterior of one problem, at any weight λ = σ² / τ²."""

    name: str

    def __init__(self, problem: Problem):
        self.problem = problem

    @abstractmethod
    def mean(self, data: np.ndarray, weight: float) -> np.ndarray:
        """The posterior mean, had `data` been observed."""

    @abstractmethod
    def variance(
        self, weight: float, seed: int = 0, wanted: Voxels = ...
    ) -> tuple[np.ndarray, float]:
        """Variances over σ², which broadcast to the image, and their roots' relative error.

        An estimate is refined until it is good enough at the voxels `wanted`.
        """

    @abstractmethod
    def modes(self) -> Modes:
        """The data in a basis that makes this problem, or a near one, diagonal."""

    def check(self) -> None:  # noqa: B027 (some solvers find out as they are set up)
        """Refuse a null space shared by the acquisition and the prior."""

    def tuned(self, given: Variances, seed: int) -> tuple[float, float]:
        """σ² and τ²: as given, or else those with the highest evidence."""
        return self.modes().tuned(given)

    def log_evidence(self, noise: float, prior: float) -> float | None:
        """The log density of the data, apart from the prior's free directions."""
        determinant = self.noise_log_determinant()
        if determinant is None:
            return None
        modes = self.modes()
        total = modes.deviance(noise, prior) + determinant
        if self.problem.basis.dtype.kind == "c":
            return float(-total - modes.count.sum() * np.log(np.pi))
        return float(-total - modes.count.sum() * np.log(2 * np.pi)) / 2

    def noise_log_determinant(self) -> float | None:
        """log |R|, from a solver whose `modes` are exact."""
        return None

    def white_pair(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        basis, data = self.problem.basis, self.problem.data
        return white(rng, basis.shape, basis.dtype), white(rng, data.shape, basis.dtype)

    def error_for(self, image: np.ndarray, noise: np.ndarray, weight: float) -> np.ndarray:
        """The mean's error on a scan simulated from `white_pair`, over σ.

        It is distributed as a posterior draw less the mean.
        """
        problem = self.problem
        truth = problem.prior_draw(image, weight)
        data = problem.masked(problem.operator.forward(truth) + problem.colour(noise))
        return truth - self.mean(data, weight)

    def moments_of(self, mean: np.ndarray, trace: float, core: Voxels) -> Moments:
        """The E step over the voxels `core`, given the mean and that part of the trace."""
        problem = self.problem
        residual = problem.residual(mean)
        misfit = (residual.conj() * problem.weigh(residual)).real[core].sum(dtype=np.float64)
        penalty = problem.prior.penalty(mean, problem.basis)[core].sum(dtype=np.float64)
        unknowns = mean[core].size
        seen = residual[core].size if problem.observed is None else problem.observed[core].sum()
        free = problem.prior.free_directions(mean.shape) * unknowns / prod(mean.shape)
        fitted, slack = max(trace - free, 1e-9), max(seen - trace, 1e-9)
        return Moments(float(misfit), float(penalty), fitted, free, slack, unknowns - trace)

    @abstractmethod
    def moments(self, weight: float, seed: int, core: Voxels = ...) -> Moments:
        """The E step over the voxels `core`."""
