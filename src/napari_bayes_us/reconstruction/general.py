"""The solver for any acquisition and any noise."""

from dataclasses import replace

import numpy as np
from scipy import fft

from napari_bayes_us.reconstruction.conjugate import conjugate_gradients, inner
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.iterative import Iterative
from napari_bayes_us.reconstruction.noise import Noise, white
from napari_bayes_us.reconstruction.operators import Blur, Identity, Matrix
from napari_bayes_us.reconstruction.problem import Problem

DRAW_TOLERANCE = 1e-3


def _information(problem: Problem, image: np.ndarray) -> float:
    data = problem.operator.forward(image)
    return inner(data, problem.weigh(data))


def _mirrored_autocorrelation(kernel: np.ndarray) -> np.ndarray:
    """The kernel whose response is |h|², averaged over mirrorings of each axis."""
    lags = [2 * n - 1 for n in kernel.shape]
    result = fft.fftshift(fft.irfftn(np.abs(fft.rfftn(kernel, lags)) ** 2, lags))
    for axis in range(kernel.ndim):
        result = (result + np.flip(result, axis)) / 2
    return result


class General(Iterative):
    """Solves (Aᴴ R⁻¹ A + λ P) x = Aᴴ R⁻¹ y."""

    _weight: float | None = None

    def _nearest(self) -> Problem:
        problem, basis = self.problem, self.problem.basis
        kernel, data = problem.operator.kernel, problem.data
        basis = basis.suited_to(kernel)
        operator = Identity() if kernel is None else Blur(kernel, basis)
        spectrum = problem.noise.spectrum
        if isinstance(problem.operator, Matrix):
            data, spectrum = np.zeros(basis.shape, basis.dtype), None
        near = Problem(
            data, None, basis, operator, Noise(None, spectrum), problem.prior, problem.effort
        )
        # Scale its noise so that both problems hold equally much information.
        probe = white(np.random.default_rng(0), basis.shape, basis.dtype)
        ours, theirs = _information(problem, probe), _information(near, probe)
        spectrum = np.ones([1] * probe.ndim) if spectrum is None else spectrum
        return replace(near, noise=Noise(spectrum=spectrum * theirs / (ours or theirs)))

    def _prepare(self, weight: float) -> None:
        problem = self.problem
        kernel, self._basis = problem.operator.kernel, self.near.basis
        if kernel is None or kernel.dtype.kind == "c" or self._basis is problem.basis:
            information = self.near.spectrum(lambda hh, n, np_: (hh + weight * np_) / n)
        else:  # cosines suit the edges, which saves more steps than Fourier modes do by the blur
            self._basis = problem.basis
            power = Blur(_mirrored_autocorrelation(kernel), problem.basis)
            mirrored = Diagonal(replace(self.near.problem, basis=problem.basis, operator=power))
            information = mirrored.spectrum(lambda hh, n, np_: (np.sqrt(hh) + weight * np_) / n)
        self._inverse = 1 / np.maximum(information, 1e-7 * information.max())
        self._precision = problem.prior.precision(problem.basis)
        self._scale, self._weight = None, weight
        if problem.noise.variances is not None and isinstance(problem.operator, Identity):
            # Without blur, the diagonal tells where the nearest problem is too sure or unsure.
            weights = problem.masked(1 / problem.noise.variances)
            stiffness = float(self.near.spectrum(lambda hh, n, np_: weight * np_ / n).mean())
            self._scale = np.sqrt(float(information.mean()) / (weights + stiffness))

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        if self._scale is None:
            return self._basis.filter(residual, self._inverse)
        return self._scale * self._basis.filter(self._scale * residual, self._inverse)

    def _invert(
        self, target: np.ndarray, weight: float, tolerance: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        operator, weigh = self.problem.operator, self.problem.weigh
        if weight != self._weight:
            self._prepare(weight)

        def apply(image: np.ndarray) -> np.ndarray:
            result = self._precision(image)
            result *= weight
            result += operator.adjoint(weigh(operator.forward(image)))
            return result

        target = np.ascontiguousarray(target)
        effort = self.problem.effort
        return conjugate_gradients(apply, target, self._precondition, tolerance, effort, start)

    def solve(
        self, data: np.ndarray, weight: float, tolerance: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        target = self.problem.operator.adjoint(self.problem.weigh(data))
        return self._invert(target, weight, tolerance, start)

    def error_for(self, image: np.ndarray, noise: np.ndarray, weight: float) -> np.ndarray:
        # Solving for the error itself needs a far looser tolerance than solving for the mean.
        problem = self.problem
        pull = weight * problem.prior.precision(problem.basis)(problem.prior_draw(image, weight))
        push = problem.operator.adjoint(problem.weigh(problem.colour(noise)))
        return self._invert(pull - push, weight, DRAW_TOLERANCE)
