"""Shading: the slow change in brightness across real tissue, as a polynomial of position.

Focusing, contact and what lies above all brighten one side of a tissue against the other. Without
this field the classes would be spent on that, and a lesion would join whatever else is dim.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial import legendre

from napari_bayes_us.core.boxes import Box

DEGREE = 3  # a higher one begins to absorb lesions of a third of the region


@dataclass(frozen=True)
class Shading:
    """Products of Legendre polynomials along some `axes` of a `box`, in nepers."""

    box: Box
    axes: tuple[int, ...]

    @cached_property
    def powers(self) -> list[tuple[int, ...]]:
        """Each term's degree along each of `axes`. The constant is the classes' to give."""
        every = product(range(DEGREE + 1), repeat=len(self.axes))
        return [powers for powers in every if 0 < sum(powers) <= DEGREE]

    def terms(self, coordinates: Sequence[np.ndarray]) -> list[np.ndarray]:
        """At voxel coordinates, which are given as one array per axis and broadcast together."""
        along = []
        for axis in self.axes:
            ends = self.box[axis].start - 0.5, self.box[axis].stop - 0.5
            place = np.interp(coordinates[axis], ends, (-1, 1))
            along.append(np.moveaxis(legendre.legvander(place, DEGREE), -1, 0).astype(np.float32))
        terms = []
        for powers in self.powers:
            term = np.ones((), np.float32)
            for polynomials, power in zip(along, powers, strict=True):
                term = term * polynomials[power] if power else term
            terms.append(term)
        return terms


def regress(
    terms: np.ndarray, levels: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Weighted least squares on (term, cell) `terms`, with a free mean for each group of cells."""
    members = np.equal.outer(np.arange(groups.max() + 1, dtype=groups.dtype), groups)
    design = np.concatenate([terms, members], dtype=np.float32)
    weighted = design * weights.astype(np.float32)
    ridge = 1e-4 * weights.sum() * (np.arange(len(design)) < len(terms)) + 1e-9
    return np.linalg.solve(weighted @ design.T + np.diag(ridge), weighted @ levels)[: len(terms)]


def reweighting(residual: np.ndarray) -> np.ndarray:
    """The weights that turn the next fit of least squares towards least absolute error."""
    misfit = np.abs(residual - np.median(residual))
    return 1 / (misfit + 0.1 * misfit.mean() + 1e-9)
