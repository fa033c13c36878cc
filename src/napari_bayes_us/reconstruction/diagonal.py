"""The exact solver where one transform diagonalises blur, noise and prior: the Wiener filter."""

from collections.abc import Callable
from math import prod

import numpy as np

from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.solver import NULL, Solver, Voxels, shared_null_space
from napari_bayes_us.reconstruction.tuning import Modes, Moments

MOST_UNPOOLED = 1 << 14


def squared(values: np.ndarray) -> np.ndarray:
    return np.square(np.abs(values) if values.dtype.kind == "c" else values)


class Diagonal(Solver):
    """Each mode of the mean is h̄ y / (|h|² + λ n p), for response h, noise n and precision p.

    The spectra are made a slab at a time, which is faster than storing them, and takes no memory.
    """

    def __init__(self, problem: Problem):
        super().__init__(problem)
        self.basis, kernel = problem.basis, problem.operator.kernel
        self.name = "fft" if self.basis.periodic else "dct"
        one = self._one = np.ones((), self.basis.real_dtype)
        self._response = (lambda rows: one) if kernel is None else self.basis.response(kernel)
        self._prior = problem.prior.eigenvalues(self.basis)
        self._noise = problem.noise.eigenvalues(self.basis)

    def check(self) -> None:
        kernel, prior = self.problem.operator.kernel, self.problem.prior
        if kernel is None or not prior.free_directions(self.basis.shape):
            return
        if prior.name == "flat":
            weakest = min(self.basis.each_slab(lambda rows: np.abs(self._response(rows)).min()))
        else:
            in_space = tuple(np.flatnonzero(prior.couplings))
            frames = self.basis.periods[int(np.argmin(prior.couplings))]
            weakest = np.abs(np.fft.fft(kernel.sum(in_space).ravel(), frames)).min()
        if weakest <= NULL * np.abs(kernel).sum():
            raise shared_null_space(prior.name)

    def _terms(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """h, n and n p."""
        if self._noise is None:
            return self._response(rows), self._one, self._prior(rows)
        noise = self._noise(rows)
        return self._response(rows), noise, noise * self._prior(rows)

    def spectrum(
        self, formula: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`formula(|h|², n, n p)` at every mode."""
        result = np.empty(self.basis.modes, self.basis.real_dtype)

        def fill(rows: slice) -> None:
            response, noise, stiffness = self._terms(rows)
            result[rows] = formula(squared(response), noise, stiffness)

        self.basis.each_slab(fill)
        return result

    def mean(self, data: np.ndarray, weight: float) -> np.ndarray:
        shared = self.problem.coefficients if data is self.problem.data else None
        coefficients = self.basis.forward(data) if shared is None else shared().copy()

        def apply(rows: slice) -> None:
            response, _, stiffness = self._terms(rows)
            gain = squared(response) + weight * stiffness
            if response.dtype.kind == "c":
                coefficients[rows] *= response.conj() * (1 / gain)
            else:
                coefficients[rows] *= response / gain

        self.basis.each_slab(apply)
        return self.basis.inverse(coefficients)

    def covariance(self, weight: float) -> np.ndarray:
        """The posterior variance of each mode, over σ²."""
        return self.spectrum(lambda hh, n, np_: n / (hh + weight * np_))

    def variance(
        self, weight: float, seed: int = 0, wanted: Voxels = ...
    ) -> tuple[np.ndarray, float]:
        return self.basis.diagonal_of(self.covariance(weight)), 0.0

    def modes(self, least_noise: float = 0) -> Modes:
        """The data's modes; with `least_noise`, only those where the noise spectrum exceeds it."""
        coefficients = self.basis.forward(self.problem.data)

        def pool(rows: slice) -> Modes:
            response, noise, stiffness = self._terms(rows)
            power = np.square(np.abs(coefficients[rows]), dtype=np.float64) / noise
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                gain = np.where(stiffness > 0, squared(response) / stiffness, np.inf)
            count = self.basis.multiplicity * (noise > least_noise)
            gain, count, power = (a.ravel() for a in np.broadcast_arrays(gain, count, power))
            if prod(self.basis.shape) > MOST_UNPOOLED:
                return Modes.pooled(gain, count, power)
            return Modes.of(gain.astype(float), count, count * power, count.sum())

        parts = self.basis.each_slab(pool)
        modes = Modes.joined(parts)
        if len(parts) == 1 or not modes.gain.size:
            return modes
        whole = Modes.pooled(modes.gain, modes.count, modes.power / modes.count)
        return Modes(whole.gain, whole.count, whole.power, modes.free, modes.unknowns)

    def noise_log_determinant(self) -> float:
        if self._noise is None:
            return 0.0
        logs = self.spectrum(lambda hh, n, np_: np.log(n) * (np_ > 0))
        return float((logs @ self.basis.multiplicity).sum())

    def moments(self, weight: float, seed: int, core: Voxels = ...) -> Moments:
        kept = self.basis.diagonal_of(self.spectrum(lambda hh, n, np_: hh / (hh + weight * np_)))
        trace = float(np.broadcast_to(kept, self.basis.shape)[core].sum(dtype=np.float64))
        del kept
        return self.moments_of(self.mean(self.problem.data, weight), trace, core)
