"""From counts on cells to smooth probabilities and labels on the scan's own grid.

Where cells are single voxels the probabilities are the plain frequencies. Larger cells are spread
over their voxels by a Gaussian, after two corrections of known biases in where a boundary falls.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from napari_bayes_us.jit import compiled
from napari_bayes_us.segmentation.echoes import Echoes
from napari_bayes_us.segmentation.grid import Box, Grid

BLUR, TAPS = 0.9, 6  # in cells: the deviation and the width of the Gaussian
FAVOUR, FAVOURED_STEP = 0.7, 2.0  # log odds per neper of contrast, up to this many nepers
RELIEF, RELIEF_BLUR, RELIEF_REACH = 0.55, 2.0, 4  # an exponent; a deviation and a radius in cells
IN_CACHE = 1 << 17  # voxels painted at once
TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True, eq=False)
class Painter:
    """Paints any box of the scan, with the same values however it is divided.

    Attributes:
        counts: Gives (K, ...) how often each class was drawn, in a box of cells.
        levels: Each class's mean log amplitude.
        rawness: See `Survey`.
        order: Which of those classes is painted as the first, the second, and so on.
    """

    grid: Grid
    echoes: Echoes
    counts: Callable[[Box], np.ndarray]
    levels: np.ndarray
    rawness: float
    order: np.ndarray | slice = field(default_factory=lambda: slice(None))

    def labels(self, box: Box) -> np.ndarray:
        inside, scribbles = self._masks(box)
        labels = np.empty(inside.shape, np.uint8)
        for part, weights in self._pieces(box):
            labels[part] = _heaviest(weights.reshape(len(weights), -1)).reshape(weights.shape[1:])
        if scribbles is not None:
            np.copyto(labels, scribbles, where=scribbles > 0)
        return np.multiply(labels, inside, out=labels)

    def probabilities(self, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        inside, scribbles = self._masks(box)
        out = np.empty((len(self.levels), *inside.shape), np.float32) if out is None else out
        for part, weights in self._pieces(box):
            if self.grid.volume > 1:
                weights /= np.maximum(weights.max(axis=0), TINY)
                weights *= (
                    weights * weights
                )  # the Gaussian is wider than the doubt about a boundary
            if scribbles is not None:
                marked = scribbles[part] > 0
                weights[:, marked] = scribbles[part][marked] == np.c_[1 : len(weights) + 1]
            weights /= np.maximum(weights.sum(axis=0), TINY)
            np.multiply(weights, inside[part], out=out[(slice(None), *part)])
        return out

    def _masks(self, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        echoes = self.echoes[box]
        return echoes.inside(), None if echoes.scribbles is None else np.asarray(echoes.scribbles)

    def _pieces(self, box: Box) -> Iterator[tuple[Box, np.ndarray]]:
        """Slabs of `box`, counted from its corner, with their weights."""
        grid, lengths = self.grid, [side.stop - side.start for side in box]
        side, size = box[grid.lead], grid.cell[grid.lead]
        # Larger cells are read with a margin, which thin slabs would spend most of their time on.
        least = 1 if grid.volume == 1 else 4 * RELIEF_REACH * size
        step = max(least, IN_CACHE * lengths[grid.lead] // int(np.prod(lengths)))
        for start in range(side.start, side.stop, step):
            piece = slice(start, min(start + step, side.stop))
            weights = self._weights((*box[: grid.lead], piece, *box[grid.lead + 1 :]))
            yield grid.along_lead(start - side.start, piece.stop - side.start), weights

    def _weights(self, box: Box) -> np.ndarray:
        grid = self.grid
        spreads = [
            _spread(np.arange(side.start, side.stop) - whole.start, size, cells)
            for side, whole, size, cells in zip(box, grid.box, grid.cell, grid.shape, strict=True)
        ]
        cells = tuple(slice(int(index.min()), int(index.max()) + 1) for index, _ in spreads)
        weights = self._corrected(cells) if grid.volume > 1 else self.counts(cells)
        weights = weights[self.order].astype(np.float32, order="C")
        for axis in reversed(range(len(box))):
            (index, taps), shape = spreads[axis], weights.shape
            if grid.cell[axis] > 1 or len(index) != shape[axis + 1]:
                stacked = weights.reshape(int(np.prod(shape[: axis + 1])), shape[axis + 1], -1)
                spread = _expand(stacked, (index - cells[axis].start).astype(np.uint32), taps)
                weights = spread.reshape(*shape[: axis + 1], len(index), *shape[axis + 2 :])
        return weights

    def _corrected(self, cells: Box) -> np.ndarray:
        wider = tuple(slice(max(0, s.start - RELIEF_REACH), s.stop + RELIEF_REACH) for s in cells)
        counts = self.counts(wider).astype(np.float32)
        # Both the prior and the spreading wear away small and thin regions. Favouring the class
        # that is rare nearby gives that back, and leaves a straight boundary where it is.
        nearby = ndimage.gaussian_filter(
            counts, RELIEF_BLUR, mode="nearest", radius=RELIEF_REACH, axes=range(1, counts.ndim)
        )
        counts *= (nearby / np.maximum(sum(nearby), TINY) + np.float32(0.1)) ** -RELIEF
        # The probe's blur spreads bright tissue's power into dark, which moves the boundary that
        # the data suggest by a distance in proportion to the contrast. Smoothing on a log scale
        # moves it back.
        rising = np.sort(self.levels)
        steps = np.minimum(np.diff(rising, prepend=rising[0]), FAVOURED_STEP)
        contrast = np.interp(self.levels, rising, np.cumsum(steps)) * self.rawness
        counts *= np.exp(-FAVOUR * contrast).astype(np.float32).reshape(-1, *[1] * len(cells))
        own = (
            slice(s.start - w.start, s.stop - w.start) for s, w in zip(cells, wider, strict=True)
        )
        return counts[(slice(None), *own)]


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
