"""The solver for a problem that is diagonal but for its missing voxels."""

from dataclasses import replace

import numpy as np

from napari_bayes_us.reconstruction.conjugate import conjugate_gradients, inner
from napari_bayes_us.reconstruction.iterative import Iterative
from napari_bayes_us.reconstruction.problem import Problem

DRAW_TOLERANCE = 5e-3


class Gaps(Iterative):
    """Finds the likeliest values of the missing data, then filters the completed scan.

    That is exact for correlated noise too, and takes fewer steps than solving for the image.
    """

    _weight: float | None = None

    def _nearest(self) -> Problem:
        problem = self.problem
        assert problem.observed is not None
        self._holes = np.flatnonzero(~problem.observed)
        return replace(problem, data=self._levelled(problem.data), observed=None)

    def _levelled(self, data: np.ndarray) -> np.ndarray:
        filled = np.array(data, order="C")
        seen = max(data.size - len(self._holes), 1)
        filled.ravel()[self._holes] = data.sum() / seen if self.problem.prior.ignores_level else 0
        return filled

    def _among_holes(self, values: np.ndarray, gain: np.ndarray) -> np.ndarray:
        image = np.zeros(self.problem.basis.shape, values.dtype)
        image.ravel()[self._holes] = values
        return self.problem.basis.filter(image, gain).take(self._holes)

    def _prepare(self, weight: float) -> None:
        """The precision of complete data, and its inverse as a preconditioner.

        The inverse is capped at the scale of the gaps, since waves longer than a gap cannot hide
        in it. The precision of a constant in the gaps falls as one over their width, and that of
        the slowest wave as its square.
        """
        precision = self.near.spectrum(lambda hh, n, np_: weight * np_ / (hh + weight * np_) / n)
        ones = np.ones(len(self._holes), self.problem.basis.dtype)
        typical = float(precision.mean())
        narrowness = inner(ones, self._among_holes(ones, precision)) / len(ones) / typical
        self._inverse = 1 / (precision + typical * max(narrowness**2, 1e-5))
        self._precision, self._weight = precision, weight

    def _complete(
        self, filled: np.ndarray, weight: float, tolerance: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        if weight != self._weight:
            self._prepare(weight)
        filled.ravel()[self._holes] += conjugate_gradients(
            lambda values: self._among_holes(values, self._precision),
            -self.problem.basis.filter(filled, self._precision).take(self._holes),
            lambda values: self._among_holes(values, self._inverse),
            tolerance,
            self.problem.effort,
            start,
        )
        return self.near.mean(filled, weight)

    def solve(
        self, data: np.ndarray, weight: float, tolerance: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        filled = self._levelled(data)
        if start is not None:
            start = (self.problem.operator.forward(start) - filled).take(self._holes)
        return self._complete(filled, weight, tolerance, start)

    def error_for(self, image: np.ndarray, noise: np.ndarray, weight: float) -> np.ndarray:
        problem = self.problem
        truth = problem.prior_draw(image, weight)
        data = np.ascontiguousarray(problem.operator.forward(truth) + problem.colour(noise))
        return truth - self._complete(data, weight, DRAW_TOLERANCE)
