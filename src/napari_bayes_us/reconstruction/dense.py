"""The exact solver for any problem small enough to write as matrices."""

from collections.abc import Callable
from math import prod

import numpy as np

from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.solver import NULL, Solver, Voxels, shared_null_space
from napari_bayes_us.reconstruction.tuning import Modes, Moments

MOST_DENSE = 600  # unknowns; the work grows with their cube


def _matrix(
    function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    columns = [function(unit.reshape(shape)).ravel() for unit in np.eye(prod(shape), dtype=dtype)]
    return np.stack(columns, axis=1).astype(np.result_type(dtype, np.float64))


class Dense(Solver):
    """Finds the basis that diagonalises Aᴴ R⁻¹ A and P together, and filters in it."""

    name = "dense"

    def __init__(self, problem: Problem):
        super().__init__(problem)
        shape, dtype = problem.basis.shape, problem.basis.dtype
        seen = np.ones(problem.data.size, bool) if problem.observed is None else problem.observed
        self._seen = seen.ravel()
        root = _matrix(problem.colour, problem.data.shape, dtype)[self._seen]
        factor = np.linalg.cholesky(root @ root.conj().T)
        self._whiten = np.linalg.inv(factor)
        self._log_determinant = 2 * float(np.log(factor.diagonal().real).sum())
        acquisition = self._whiten @ _matrix(problem.operator.forward, shape, dtype)[self._seen]
        precision = _matrix(problem.prior.precision(problem.basis), shape, dtype)

        # Scale the image so that P is the identity, apart from its free directions, which come
        # first. Whatever data those can explain, they do explain.
        stiffness, directions = np.linalg.eigh(precision)
        free = problem.prior.free_directions(shape)
        loose, held = directions[:, :free], directions[:, free:] / np.sqrt(stiffness[free:])
        left, strength, right = np.linalg.svd(acquisition @ loose)
        if free > len(strength) or (strength <= NULL * np.abs(acquisition).sum(1).max()).any():
            raise shared_null_space(problem.prior.name)
        self._loose = loose @ right.conj().T / strength
        self._explained, rest = left[:, :free].conj().T, left[:, free:].conj().T
        left, self._strength, right = np.linalg.svd(rest @ acquisition @ held)
        held = held @ right.conj().T
        self._held = held - self._loose @ (self._explained @ acquisition @ held)
        self._to_modes = left.conj().T @ rest

    def mean(self, data: np.ndarray, weight: float) -> np.ndarray:
        whitened, strength = self._whiten @ data.ravel()[self._seen], self._strength
        modes = (self._to_modes @ whitened)[: len(strength)] * strength / (strength**2 + weight)
        image = self._held[:, : len(modes)] @ modes + self._loose @ (self._explained @ whitened)
        return image.reshape(self.problem.basis.shape).astype(self.problem.basis.dtype)

    def _gain(self, length: int) -> np.ndarray:
        return np.pad(self._strength**2, (0, length - len(self._strength)))

    def variance(
        self, weight: float, seed: int = 0, wanted: Voxels = ...
    ) -> tuple[np.ndarray, float]:
        variance = np.abs(self._held) ** 2 @ (1 / (self._gain(self._held.shape[1]) + weight))
        variance += (np.abs(self._loose) ** 2).sum(1)
        return variance.reshape(self.problem.basis.shape).astype(self.problem.basis.real_dtype), 0.0

    def modes(self) -> Modes:
        power = np.abs(self._to_modes @ self._whiten @ self.problem.data.ravel()[self._seen]) ** 2
        count, free = np.ones(len(power)), self._loose.shape[1]
        return Modes(self._gain(len(power)), count, power, free, len(self._held))

    def moments(self, weight: float, seed: int, core: Voxels = ...) -> Moments:
        return self.modes().moments(weight)  # a problem this small is never cut into tiles

    def noise_log_determinant(self) -> float:
        return self._log_determinant
