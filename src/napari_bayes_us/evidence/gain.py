"""Gain along the beam: attenuation less the scanner's compensation, as a low-order polynomial.

A free gain could mimic horizontal layers, so it has few coefficients and they are held back.
"""

import numpy as np
from numpy.polynomial import Legendre, legendre

from napari_bayes_us.evidence.calibration import CELLS

DEVIATIONS = np.array(CELLS.gain_deviations)
DEGREE = len(DEVIATIONS)


class GainModel:
    """Polynomials over the rows at `depths`, in nepers, with a mean of 0 over that range."""

    def __init__(self, depths: np.ndarray) -> None:
        self.domain = (depths[0] - 0.5, depths[-1] + 0.5)
        self.basis = legendre.legvander(np.interp(depths, self.domain, (-1, 1)), DEGREE)[:, 1:]

    def curve(self, coefficients: np.ndarray) -> Legendre:
        return Legendre([0, *coefficients], self.domain)

    def fit(
        self, rows: np.ndarray, groups: np.ndarray, levels: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Least squares for the gain, with a free mean for each group. Arguments are per item."""
        sizes = np.maximum(np.bincount(groups, counts), 1e-9)
        in_row = np.bincount(rows, counts, len(self.basis))

        def within_groups(values: np.ndarray) -> np.ndarray:
            """Each row's sum of `values` less their group's mean."""
            means = np.bincount(groups, counts * values) / sizes
            return np.bincount(rows, counts * (values - means[groups]), len(in_row))

        design = np.stack([within_groups(term[rows]) for term in self.basis.T], axis=1)
        normal, target = self.basis.T @ design, within_groups(levels)
        penalty = np.diag(in_row.sum() / CELLS.independent_depths / DEVIATIONS**2)
        loose = np.linalg.solve(normal + 1e-5 * penalty, self.basis.T @ target)
        # The more the rows scatter round that fit, the less its bends are to be believed.
        scatter = np.sum((target - design @ loose) ** 2 / np.maximum(in_row, 1)) / in_row.sum()
        return np.linalg.solve(normal + (1e-5 + scatter) * penalty, self.basis.T @ target)

    def from_steps(self, steps: np.ndarray) -> np.ndarray:
        """The gain that explains most row-to-row `steps` in level, ignoring those at boundaries."""
        finite = np.isfinite(steps)
        design, steps = np.diff(self.basis, axis=0)[finite], steps[finite]
        coefficients, weights = np.zeros(DEGREE), np.ones(len(steps))
        for _ in range(20 if len(steps) > DEGREE else 0):
            weighted = design.T * weights
            ridge = 1e-4 * np.trace(weighted @ design) / DEVIATIONS**2 / DEGREE
            coefficients = np.linalg.solve(weighted @ design + np.diag(ridge), weighted @ steps)
            misfit = np.abs(steps - design @ coefficients)
            weights = 1 / (1 + (misfit / (1.5 * np.median(misfit) + 1e-9)) ** 2)
        return coefficients
