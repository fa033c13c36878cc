"""The cells that carry labels: boxes of about one speckle grain, or single voxels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from napari_bayes_us.core.boxes import Box, Shape, sides, slabs, with_side

T = TypeVar("T")


@dataclass(frozen=True)
class Grid:
    """Cells of `cell` voxels over the `box` of a scan. The last along an axis may be cut short."""

    box: Box
    cell: Shape

    @cached_property
    def shape(self) -> Shape:
        return tuple(-(-n // size) for n, size in zip(sides(self.box), self.cell, strict=True))

    @property
    def volume(self) -> int:
        return int(np.prod(self.cell))

    @cached_property
    def lead(self) -> int:
        """The axis that is cut into chunks: the first, which is the cheapest to read, if long."""
        return 0 if self.shape[0] >= 128 else int(np.argmax(self.shape))

    def led(self, values: Sequence[T]) -> tuple[T, ...]:
        """Per-axis `values` in the lattice's order, which has the lead axis first."""
        return (values[self.lead], *values[: self.lead], *values[self.lead + 1 :])

    def voxels(self, start: int, stop: int) -> Box:
        """The voxels of cell planes `start` to `stop`."""
        side, size = self.box[self.lead], self.cell[self.lead]
        end = min(side.start + stop * size, side.stop)
        return with_side(self.box, self.lead, side.start + start * size, end)

    def planes(self, box: Box) -> tuple[int, int]:
        """The inverse of `voxels`."""
        side, first, size = box[self.lead], self.box[self.lead].start, self.cell[self.lead]
        return (side.start - first) // size, -((first - side.stop) // size)

    def slabs(self, voxels: int, box: Box | None = None) -> Iterator[Box]:
        """The voxels of whole planes of cells, about that many at a time."""
        return slabs(box or self.box, self.lead, voxels, self.cell[self.lead])

    def centres(self, cells: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        """The voxel coordinates of some cells along each axis, as an open mesh."""
        axes = zip(self.box, cells, self.cell, strict=True)
        return np.ix_(*(side.start + (at + 0.5) * size - 0.5 for side, at, size in axes))


def pool(
    values: np.ndarray, cell: Shape, combine: np.ufunc = np.add, dtype: type | None = None
) -> np.ndarray:
    """`values` combined over each cell, in `dtype` if there is anything to combine."""
    for axis, size in enumerate(cell):
        if size > 1:
            along = values.swapaxes(0, axis)
            pooled = along[::size].astype(dtype or values.dtype, order="K")
            for offset in range(1, size):
                part = along[offset::size]
                combine(pooled[: len(part)], part, out=pooled[: len(part)])
            values = pooled.swapaxes(0, axis)
    return values
