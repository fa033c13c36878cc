"""From counts on cells to smooth probabilities and labels on the scan's own grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.potts.narrow import compiled
from napari_bayes_us.segmentation.echoes import Echoes
from napari_bayes_us.segmentation.grid import Box, Grid

BLUR = 0.8  # of a cell: the deviation of the Gaussian that spreads its count over voxels
TAPS = 6
FAVOUR = 0.8
SHARP = 1.0


@dataclass(frozen=True, eq=False)
class Painter:
    """Paints any box of the scan, with the same values however it is divided.

    Attributes:
        counts: Gives (K, ...) how often each class was drawn, in a box of cells.
        levels: Each class's mean log amplitude.
    """

    grid: Grid
    echoes: Echoes
    counts: Callable[[Box], np.ndarray]
    levels: np.ndarray

    def labels(self, box: Box) -> np.ndarray:
        weights, inside, scribbles = self._weights(box)
        labels = _heaviest(weights.reshape(len(weights), -1)).reshape(inside.shape)
        return (labels if scribbles is None else np.where(scribbles, scribbles, labels)) * inside

    def probabilities(self, box: Box) -> np.ndarray:
        weights, inside, scribbles = self._weights(box)
        if SHARP != 1 and self.grid.volume > 1:
            weights **= SHARP
        if scribbles is not None:
            marked = scribbles > 0
            weights[:, marked] = scribbles[marked] == np.arange(1, len(weights) + 1)[:, None]
        weights /= np.maximum(weights.sum(axis=0), np.finfo(np.float32).tiny)
        return np.multiply(weights, inside, out=weights)

    def _weights(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        grid, echoes = self.grid, self.echoes[box].loaded()
        spreads = [
            _spread(np.arange(side.start, side.stop) - whole.start, size, cells)
            for side, whole, size, cells in zip(box, grid.box, grid.cell, grid.shape, strict=True)
        ]
        cells = tuple(slice(int(index.min()), int(index.max()) + 1) for index, _ in spreads)
        weights = self.counts(cells).astype(np.float32, order="C")
        if grid.volume > 1:
            # The probe's blur spreads bright tissue's power into dark, which moves the boundary
            # that the data suggest by a distance in proportion to the contrast.
            favour = np.exp(-FAVOUR * (self.levels - self.levels.min())).astype(np.float32)
            weights *= favour.reshape(-1, *[1] * len(box))
        for axis in reversed(range(len(box))):
            (index, taps), shape = spreads[axis], weights.shape
            if grid.cell[axis] > 1 or len(index) != shape[axis + 1]:
                stacked = weights.reshape(int(np.prod(shape[: axis + 1])), shape[axis + 1], -1)
                spread = _expand(stacked, (index - cells[axis].start).astype(np.uint32), taps)
                weights = spread.reshape(*shape[: axis + 1], len(index), *shape[axis + 2 :])
        return weights, echoes.inside(), echoes.scribbles


def _spread(voxels: np.ndarray, size: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """For each voxel along one axis: the cells that reach it, and their weights."""
    if size == 1:
        return np.clip(voxels, 0, cells - 1)[:, None], np.ones((len(voxels), 1), np.float32)
    position = (voxels[:, None] + 0.5) / size - 0.5
    index = np.floor(position).astype(int) + np.arange(1 - TAPS // 2, 1 + TAPS // 2)
    taps = np.exp(-0.5 * ((index - position) / BLUR) ** 2)
    return np.clip(index, 0, cells - 1), (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


@compiled
def _expand(values: np.ndarray, index: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """out[a, v, b] = Σₜ taps[v, t] · values[a, index[v, t], b]"""
    out = np.zeros((len(values), len(index), values.shape[2]), np.float32)
    for a in range(len(values)):
        for v in range(len(index)):
            if values.shape[2] == 1:
                total = np.float32(0)
                for t in range(index.shape[1]):
                    total += taps[v, t] * values[a, index[v, t], 0]
                out[a, v, 0] = total
                continue
            for t in range(index.shape[1]):
                tap, source = taps[v, t], index[v, t]
                for b in range(values.shape[2]):
                    out[a, v, b] += tap * values[a, source, b]
    return out


@compiled
def _heaviest(weights: np.ndarray) -> np.ndarray:
    labels, most = np.ones(weights.shape[1], np.uint8), weights[0].copy()
    for k in range(1, len(weights)):
        for i in range(len(labels)):
            labels[i] = np.uint8(k + 1) if weights[k, i] > most[i] else labels[i]
            most[i] = max(most[i], weights[k, i])
    return labels
