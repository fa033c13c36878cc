"""The cells that carry labels: boxes of about one speckle grain, or single voxels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Grid:
    """Cells of `cell` voxels over the `box` of a scan. The last along an axis may be cut short."""

    box: Box
    cell: tuple[int, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        sides = zip(self.box, self.cell, strict=True)
        return tuple(-(-(side.stop - side.start) // size) for side, size in sides)

    @property
    def volume(self) -> int:
        return int(np.prod(self.cell))

    @cached_property
    def lead(self) -> int:
        """The axis that is cut into chunks: the first, which is the cheapest to read, if long."""
        return 0 if self.shape[0] >= 128 else int(np.argmax(self.shape))

    def led(self, values: tuple) -> tuple:
        """Per-axis `values` in the lattice's order, which has the lead axis first."""
        return (values[self.lead], *values[: self.lead], *values[self.lead + 1 :])

    def along_lead(self, start: int, stop: int) -> Box:
        """An index that takes `start` to `stop` along the lead axis."""
        return (slice(None),) * self.lead + (slice(start, stop),)

    def voxels(self, start: int, stop: int) -> Box:
        """The voxels of cell planes `start` to `stop`."""
        side, size = self.box[self.lead], self.cell[self.lead]
        part = slice(side.start + start * size, min(side.start + stop * size, side.stop))
        return (*self.box[: self.lead], part, *self.box[self.lead + 1 :])

    def pieces(self, start: int, stop: int, voxels: int) -> Iterator[tuple[int, int]]:
        """Cell planes `start` to `stop` in runs of at most about that many voxels."""
        per_plane = self.volume * int(np.prod(self.shape)) // self.shape[self.lead]
        step = max(1, voxels // per_plane)
        return ((low, min(low + step, stop)) for low in range(start, stop, step))

    def depths(self, axis: int, cells: np.ndarray) -> np.ndarray:
        """The voxel positions of the centres of some cells along an axis."""
        return self.box[axis].start + (cells + 0.5) * self.cell[axis] - 0.5


def pool(values: np.ndarray, cell: tuple[int, ...], combine: np.ufunc = np.add) -> np.ndarray:
    """`values` combined over each cell."""
    for axis, size in enumerate(cell):
        if size > 1:
            along = np.moveaxis(values, axis, 0)
            pooled = along[::size].copy(order="K")
            for offset in range(1, size):
                part = along[offset::size]
                combine(pooled[: len(part)], part, out=pooled[: len(part)])
            values = np.moveaxis(pooled, 0, axis)
    return values
