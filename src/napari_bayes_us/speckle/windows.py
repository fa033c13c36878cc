"""Means over a window that slides through a region."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_bayes_us.core.boxes import Shape, along


@dataclass(frozen=True, eq=False)
class Windows:
    """A window of odd `sides` around each voxel, cut to the voxels that are `inside`."""

    inside: np.ndarray
    sides: Shape

    @cached_property
    def count(self) -> np.ndarray:
        return np.maximum(window_sum(self.inside, self.sides), 1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return window_sum(values * self.inside, self.sides) / self.count


def window_sum(values: np.ndarray, sides: Shape) -> np.ndarray:
    """Sums over a centred window, with zeros beyond the faces.

    Runs of 1, 2, 4, ... voxels are added up. A running sum would subtract, and so carry the
    rounding error of one very bright echo along the rest of its line.
    """
    sums = np.pad(values.astype(np.float32, copy=False), [(side // 2,) * 2 for side in sides])
    for axis, (side, length) in enumerate(zip(sides, values.shape, strict=True)):
        runs, run, covered = sums, 1, 1
        sums = runs[along(axis, slice(length))]
        while 2 * run <= side:
            runs = runs[along(axis, slice(-run))] + runs[along(axis, slice(run, None))]
            run *= 2
            if side & run:
                sums = sums + runs[along(axis, slice(covered, covered + length))]
                covered += run
    return sums
