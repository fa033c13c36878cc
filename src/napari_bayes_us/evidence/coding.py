"""From voxels to the sites of the full lattice, a few planes at a time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_bayes_us.core.boxes import IN_CACHE, Shape, within
from napari_bayes_us.core.cluster import culled
from napari_bayes_us.evidence.codebook import Codebook
from napari_bayes_us.evidence.echoes import Echoes, Kind
from napari_bayes_us.evidence.gain import Gain
from napari_bayes_us.evidence.grid import Grid
from napari_bayes_us.potts.plan import Load, Sites


@dataclass(frozen=True, eq=False)
class SiteReader:
    """Codes the cells of a grid, and gives each the label of the nearest sampled cell.

    It is sent to the workers of a cluster, so it holds no voxels.

    Attributes:
        starts: Each chain's labels of every `strides`-th cell.
        read_voxels: How many voxels to read from a lazy array at once.
    """

    grid: Grid
    codebook: Codebook
    gain: Gain
    starts: list[np.ndarray]
    strides: Shape
    read_voxels: int

    def loader(self, echoes: Echoes, start: int, stop: int) -> Load:
        return partial(self._sites, echoes[self.grid.voxels(start, stop)].map(culled), start, stop)

    def _sites(self, echoes: Echoes, start: int, stop: int) -> Sites:
        grid, box = self.grid, self.grid.voxels(start, stop)
        shape = (stop - start, *grid.led(grid.shape)[1:])
        codes, labels = np.empty(shape, np.uint16), np.empty((len(self.starts), *shape), np.uint8)
        pinned = None if echoes.scribbles is None else np.empty(shape, bool)
        for read in grid.slabs(self.read_voxels, box):
            loaded = echoes[within(read, box)].loaded()
            for part in grid.slabs(IN_CACHE, read):
                cells, (low, high) = loaded[within(part, read)].cells(grid.cell), grid.planes(part)
                planes = slice(low - start, high - start)
                coded = self.codebook.encode(cells.level - self._gain(low, high), cells.kind)
                codes[planes] = np.moveaxis(coded, grid.lead, 0)
                for chain, sample in zip(labels, self.starts, strict=True):
                    chain[planes] = nearest_labels(grid, sample, self.strides, low, high)
                labels[:, planes] *= np.moveaxis(cells.kind != Kind.OUTSIDE, grid.lead, 0)
                if pinned is not None and cells.marks is not None:
                    marks = np.moveaxis(cells.marks, grid.lead, 0)
                    pinned[planes] = marks > 0
                    np.copyto(labels[:, planes], marks, where=pinned[planes])
        return Sites(codes, labels, pinned)

    def _gain(self, start: int, stop: int) -> np.ndarray:
        cells = [np.arange(length) for length in self.grid.shape]
        cells[self.grid.lead] = np.arange(start, stop)
        return self.gain.at(*self.grid.centres(cells))


def nearest_labels(
    grid: Grid, sample: np.ndarray, strides: Shape, start: int, stop: int
) -> np.ndarray:
    """Planes of the lattice, filled from the labels of every `strides`-th cell."""
    shape, strides = grid.led(grid.shape), grid.led(strides)
    labels = np.maximum(np.moveaxis(sample, grid.lead, 0)[np.arange(start, stop) // strides[0]], 1)
    for axis in range(len(shape) - 1, 0, -1):
        labels = labels.take(np.arange(shape[axis]) // strides[axis], axis)
    return labels
