"""Gain along the beam: attenuation less the scanner's compensation, as a low-order polynomial.

A free gain could mimic horizontal layers, so it has few coefficients and they are held back.
"""

import numpy as np
from numpy.polynomial import Legendre, legendre

DEGREE = 3
# Prior deviation of each coefficient in nepers, against the scatter of a row's mean level.
DEVIATIONS = np.array([2.0, 0.3, 0.1])
ROW_SCATTER = 0.05


class GainModel:
    """Polynomials over the rows at `depths`, in nepers, with a mean of 0 over that range."""

    def __init__(self, depths: np.ndarray) -> None:
        self.domain = (depths[0] - 0.5, depths[-1] + 0.5)
        self.basis = legendre.legvander(np.interp(depths, self.domain, (-1, 1)), DEGREE)[:, 1:]
        self.penalty = np.diag(len(depths) * (ROW_SCATTER / DEVIATIONS) ** 2) / 50

    def curve(self, coefficients: np.ndarray) -> Legendre:
        return Legendre([0, *coefficients], self.domain)

    def fit(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Least squares for gain plus a level per class, from (row, class) counts and sums."""
        scale = len(counts) / max(counts.sum(), 1e-9)
        counts, sums = counts * scale, sums * scale
        sizes = np.maximum(counts.sum(axis=0), 1e-9)
        shared = self.basis.T @ counts
        normal = (self.basis.T * counts.sum(axis=1)) @ self.basis - (shared / sizes) @ shared.T
        target = self.basis.T @ sums.sum(axis=1) - (shared / sizes) @ sums.sum(axis=0)
        return np.linalg.solve(normal + self.penalty, target)

    def from_steps(self, steps: np.ndarray) -> np.ndarray:
        """The gain that explains most row-to-row `steps` in level, ignoring those at boundaries."""
        known = np.isfinite(steps)
        design, steps = np.diff(self.basis, axis=0)[known], steps[known]
        coefficients, weights = np.zeros(DEGREE), np.ones(len(steps))
        for _ in range(20 if len(steps) > DEGREE else 0):
            weighted = design.T * weights
            ridge = 1e-4 * np.trace(weighted @ design) / DEVIATIONS**2 / DEGREE
            coefficients = np.linalg.solve(weighted @ design + np.diag(ridge), weighted @ steps)
            misfit = np.abs(steps - design @ coefficients)
            weights = 1 / (1 + (misfit / (1.5 * np.median(misfit) + 1e-9)) ** 2)
        return coefficients
