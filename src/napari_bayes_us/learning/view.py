"""A scan as a model sees it: a stack of upright planes, each on a grid of about 112² cells."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_bayes_us.core.boxes import Shape, whole, with_side
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.evidence.grid import pool
from napari_bayes_us.outlining.axes import Axes
from napari_bayes_us.outlining.levels import Reader

CELLS_IN_IMAGE, CELLS_IN_VOLUME = 112, 56  # along a side; a large volume has more
LONGEST_ASPECT = 2.0  # a plane of a more extreme shape is squeezed


@dataclass(frozen=True, eq=False)
class View:
    """Its arrays have the axes plane, depth and lateral. An image is one plane.

    Attributes:
        order: The scan's axis behind each of these, where an image has a third of length 1.
        is_solid: Whether the planes are slices of a volume, which can be seen from the side too.
    """

    scan: Scan
    order: tuple[int, ...]
    is_solid: bool

    @classmethod
    def of(cls, scan: Scan) -> Self:
        axes = Axes.of(scan)
        if axes.has_frames:
            return cls(scan, axes.order, False)
        if len(axes.order) == 2:
            return cls(scan, (3 - sum(axes.order), *axes.order), False)
        depth, across, lateral = axes.order
        if scan.steps[lateral] > 1.2 * scan.steps[across]:  # the finer plane is the scanned one
            across, lateral = lateral, across
        return cls(scan, (across, depth, lateral), True)

    @property
    def voxels(self) -> Shape:
        return tuple((*self.scan.shape, 1)[axis] for axis in self.order)

    @property
    def steps(self) -> np.ndarray:
        return np.array((*self.scan.steps, 1.0))[list(self.order)]

    @cached_property
    def proportions(self) -> np.ndarray:
        """A plane's height and width, with a product of 1."""
        height, width = (self.steps * self.voxels)[1:]
        return np.clip(height / width, 1 / LONGEST_ASPECT, LONGEST_ASPECT) ** np.array([0.5, -0.5])

    @cached_property
    def cell(self) -> Shape:
        voxels, cells = np.array(self.voxels[1:]), float(CELLS_IN_IMAGE)
        if self.is_solid:
            cells = np.clip(np.sqrt(voxels.prod()) / 4, CELLS_IN_VOLUME, CELLS_IN_IMAGE)
        sides = np.maximum((voxels / (cells * self.proportions)).round(), 1)
        across = np.sqrt((sides * self.steps[1:]).prod()) / self.steps[0] if self.is_solid else 1
        return (int(np.clip(round(across), 1, max(1, self.voxels[0] // 16))), *map(int, sides))

    @cached_property
    def shape(self) -> Shape:
        return tuple(-(-n // size) for n, size in zip(self.voxels, self.cell, strict=True))

    @property
    def scan_cell(self) -> Shape:
        return tuple(self.cell[at] for at in np.argsort(self.order)[: self.scan.ndim])

    @property
    def _upright(self) -> tuple[slice, ...]:
        """The index that puts the probe at the top of each plane."""
        probe = self.scan.probe
        return slice(None), slice(None, None, -1 if probe and probe.reversed else 1)

    def turned(self, values: np.ndarray) -> np.ndarray:
        """An array with the scan's axes, on those of the view. Depth is not yet upright."""
        return values.reshape((*values.shape, 1)[:3]).transpose(self.order)

    def on_scan_axes(self, cells: np.ndarray) -> np.ndarray:
        values = cells[self._upright].transpose(np.argsort(self.order))
        return values.reshape(values.shape[: self.scan.ndim])

    def on_voxels(self, cells: np.ndarray) -> np.ndarray:
        values = self.on_scan_axes(cells)
        for axis, size in enumerate(self.scan_cell):
            values = values.repeat(size, axis)
        return values[whole(self.scan.shape)]

    def cells_of(self, points: np.ndarray) -> np.ndarray:
        """The cell that holds each of some voxels of the scan, which are given one to a row."""
        cells = np.pad(points, ((0, 0), (0, 3 - self.scan.ndim)))[:, self.order] // self.cell
        cells[:, 1] = np.arange(self.shape[1])[self._upright[1]][cells[:, 1]]
        return cells

    def slab(self, index: int) -> tuple[slice, ...]:
        """The scan's voxels in one plane of cells."""
        start, box = index * self.cell[0], whole(self.scan.shape)
        stop = min(start + self.cell[0], self.voxels[0])
        return box if self.scan.ndim == 2 else with_side(box, self.order[0], start, stop)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """The values of a `slab`, upright, with their edges repeated to fill whole cells."""
        missing = np.multiply(self.shape, self.cell)[1:] - self.voxels[1:]
        return np.pad(self.turned(values), [(0, 0), *((0, n) for n in missing)], "edge")[
            self._upright
        ]

    def cell_means(self, values: np.ndarray) -> np.ndarray:
        """Of `padded` values."""
        cell = (len(values), *self.cell[1:])
        return pool(values.astype(np.float32, copy=False), cell)[0] / np.float32(np.prod(cell))

    def levels(self, index: int) -> np.ndarray:
        """The brightness of the slices in one plane of cells."""
        return self.padded(self._reader(self.slab(index)))

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.scan)

    @cached_property
    def digest(self) -> str:
        """Tells this scan, on these cells, from any other, and says nothing of what it shows."""
        middle = np.asarray(self.scan.data[self.slab(self.shape[0] // 2)])
        values = np.ascontiguousarray(np.abs(middle), np.float32)
        layout = self.scan.shape, self.order, self.cell, self.is_solid, self._upright[1].step
        return hashlib.sha256(
            json.dumps(layout, default=int).encode() + values.tobytes()
        ).hexdigest()
