"""From voxels to the sites of the full lattice, a few planes at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_bayes_us.core.boxes import IN_CACHE, Box, Shape, along, with_side, within
from napari_bayes_us.core.cluster import culled
from napari_bayes_us.evidence.codebook import Codebook
from napari_bayes_us.evidence.echoes import Cells, Echoes, Kind
from napari_bayes_us.evidence.gain import Gain
from napari_bayes_us.evidence.grid import Grid
from napari_bayes_us.potts.plan import Load, Sites

Part = tuple[int, int, list[Cells]]  # planes, from and to, and their cells under each shift


@dataclass(frozen=True, eq=False)
class SiteReader:
    """Codes the cells of a grid, and gives each the label of the nearest sampled cell.

    It is sent to the workers of a cluster, so it holds no voxels.

    Attributes:
        gains: One for all chains, or one for each.
        starts: Each chain's labels of every `strides`-th cell.
        read_voxels: How many voxels to read from a lazy array at once.
        shift: By how many voxels the cells are moved along each axis.
    """

    grid: Grid
    codebook: Codebook
    gains: list[Gain]
    starts: list[np.ndarray]
    strides: Shape
    read_voxels: int
    shift: Shape

    def loader(self, echoes: Echoes, start: int, stop: int) -> Load:
        grid = self.grid
        box = grid.voxels(start, stop)
        held = _with_margin(grid, box, [self.shift])
        return partial(self._read, echoes[held].map(culled), held, start, stop)

    def loader_of(self, cells: Cells, start: int, stop: int) -> Load:
        """From the cells of the whole grid."""
        planes = along(self.grid.lead, slice(start, stop))
        marks = None if cells.marks is None else cells.marks[planes]
        part = Cells(cells.level[planes], cells.kind[planes], marks)
        return partial(self._sites, [(start, stop, [part])], start, stop, marks is not None)

    def _read(self, echoes: Echoes, held: Box, start: int, stop: int) -> Sites:
        grid, shifts = self.grid, [self.shift]
        parts = pooled(grid, echoes, held, grid.voxels(start, stop), shifts, self.read_voxels)
        return self._sites(parts, start, stop, echoes.scribbles is not None)

    def _sites(self, parts: Iterable[Part], start: int, stop: int, scribbled: bool) -> Sites:
        grid = self.grid
        shape = (stop - start, *grid.led(grid.shape)[1:])
        codes = np.empty((len(self.gains), *shape), np.uint16)
        labels = np.empty((len(self.starts), *shape), np.uint8)
        pinned = np.empty(shape, bool) if scribbled else None
        for low, high, (cells,) in parts:
            planes, centres = slice(low - start, high - start), self._centres(low, high)
            for own, gain in zip(codes, self.gains, strict=True):
                coded = self.codebook.encode(cells.level - gain.at(*centres), cells.kind)
                own[planes] = np.moveaxis(coded, grid.lead, 0)
            for chain, sample in zip(labels, self.starts, strict=True):
                chain[planes] = nearest_labels(grid, sample, self.strides, low, high)
            labels[:, planes] *= np.moveaxis(cells.kind != Kind.OUTSIDE, grid.lead, 0)
            if pinned is not None and cells.marks is not None:
                marks = np.moveaxis(cells.marks, grid.lead, 0)
                pinned[planes] = marks > 0
                np.copyto(labels[:, planes], marks, where=pinned[planes])
        return Sites(codes, labels, pinned)

    def _centres(self, start: int, stop: int) -> tuple[np.ndarray, ...]:
        cells = [np.arange(length) for length in self.grid.shape]
        cells[self.grid.lead] = np.arange(start, stop)
        return self.grid.centres(cells)


def pooled(
    grid: Grid, echoes: Echoes, held: Box, box: Box, shifts: list[Shape], read_voxels: int
) -> Iterator[Part]:
    """The cells of `box`, from the `echoes` of the box `held`."""
    for read in grid.slabs(read_voxels, box):
        wider = _with_margin(grid, read, shifts)
        loaded = echoes[within(wider, held)].loaded()
        for part in grid.slabs(IN_CACHE * grid.volume, read):
            yield *grid.planes(part), loaded.cells(grid.cell, shifts, within(part, wider))


def _with_margin(grid: Grid, box: Box, shifts: list[Shape]) -> Box:
    side, ends, margin = box[grid.lead], grid.box[grid.lead], max(abs(s[grid.lead]) for s in shifts)
    start, stop = max(side.start - margin, ends.start), min(side.stop + margin, ends.stop)
    return with_side(box, grid.lead, start, stop)


def nearest_labels(
    grid: Grid, sample: np.ndarray, strides: Shape, start: int, stop: int
) -> np.ndarray:
    """Planes of the lattice, filled from the labels of every `strides`-th cell."""
    shape, strides = grid.led(grid.shape), grid.led(strides)
    labels = np.maximum(np.moveaxis(sample, grid.lead, 0)[np.arange(start, stop) // strides[0]], 1)
    for axis in range(len(shape) - 1, 0, -1):
        labels = labels.take(np.arange(shape[axis]) // strides[axis], axis)
    return labels
