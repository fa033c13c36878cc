"""Gain along the beam: attenuation less the scanner's compensation, as a low-order polynomial.

A free gain could mimic horizontal layers, so it has few coefficients and they are held back.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Legendre, legendre

from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.shading import Shading
from napari_bayes_us.speckle.beam import Beam
from napari_bayes_us.speckle.display import DB_PER_NEPER

DEVIATIONS = np.array(CELLS.gain_deviations)
DEGREE = len(DEVIATIONS)


def depth_in_voxels(beam: Beam, *coordinates: np.ndarray) -> np.ndarray:
    """In steps of the depth axis, and 0 at the voxel that touches the probe."""
    step = beam.steps[beam.axis]
    in_steps = replace(beam, steps=tuple(s / step for s in beam.steps), radius=beam.radius / step)
    return in_steps.depth_at(*coordinates).astype(float) - 0.5


@dataclass(frozen=True, eq=False)
class Gain:
    """Nepers: a `curve` of `depth_in_voxels` if there is a beam, plus the `shading`'s terms."""

    curve: Legendre
    beam: Beam | None
    shading: Shading
    coefficients: np.ndarray

    def at(self, *coordinates: np.ndarray) -> np.ndarray:
        depth = depth_in_voxels(self.beam, *coordinates) if self.beam else np.zeros(())
        return np.asarray(self.curve(depth) + self._shade(*coordinates), np.float32)

    def _shade(self, *coordinates: np.ndarray) -> np.ndarray | int:
        terms = zip(self.coefficients.tolist(), self.shading.terms(coordinates), strict=True)
        return sum(coefficient * term for coefficient, term in terms)

    def decibels(self, length: int) -> np.ndarray:
        """At each of the depth axis's `length` indices, on the line through the probe's middle."""
        if (beam := self.beam) is None:
            return np.zeros(length)
        sides = zip(beam.apexes[0], self.shading.box, strict=True)
        line = [np.full(length, (s.start + s.stop) / 2 if at is None else at) for at, s in sides]
        line[beam.axis] = np.arange(length)
        depth = np.clip(depth_in_voxels(beam, *line), *self.curve.domain)
        return DB_PER_NEPER * (self.curve(depth) + self._shade(*line))


class GainModel:
    """Polynomials over rows at rising `depths`, in nepers, with a mean of 0 over that range.

    A row is the cells at one depth, which in a fan lie on an arc.
    """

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
