"""From counts on cells to smooth probabilities and labels on the scan's own grid.

Single voxels keep their frequencies. Larger cells are spread over their voxels by a Gaussian, an
empirical step that the site model corrects before and after.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from napari_bayes_us.core.boxes import IN_CACHE, Box, slabs, within
from napari_bayes_us.core.jit import compiled
from napari_bayes_us.core.lanes import flat
from napari_bayes_us.evidence.cell_model import TINY
from napari_bayes_us.evidence.echoes import Echoes
from napari_bayes_us.evidence.site_model import Counts, SiteModel

TAPS = 6  # cells that reach a voxel along one axis


@dataclass(frozen=True, eq=False)
class Upsampler:
    """Gives any box of the scan, with the same values however it is divided.

    Attributes:
        levels: Each class's mean log amplitude.
        order: Which of those classes comes first, second, and so on.
    """

    model: SiteModel
    echoes: Echoes
    counts: Counts
    levels: np.ndarray
    order: np.ndarray | slice = field(default_factory=lambda: slice(None))

    def labels(self, box: Box) -> np.ndarray:
        inside, scribbles = self._masks(box)
        labels = np.empty(inside.shape, np.uint8)
        for part, weights in self._pieces(box):
            labels[part] = _heaviest(weights)
        if scribbles is not None:
            np.copyto(labels, scribbles, where=scribbles > 0)
        return np.multiply(labels, inside, out=labels)

    def probabilities(self, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        inside, scribbles = self._masks(box)
        out = np.empty((len(self.levels), *inside.shape), np.float32) if out is None else out
        for part, weights in self._pieces(box):
            weights = self.model.sharpened(weights)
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
        # Cells are read with a margin, which thin slabs would spend most of their time on.
        grid = self.model.grid
        thinnest = max(1, 4 * self.model.margin * grid.cell[grid.lead])
        for slab in slabs(box, grid.lead, IN_CACHE, thinnest):
            yield within(slab, box), self._weights(slab)

    def _weights(self, box: Box) -> np.ndarray:
        grid, blur = self.model.grid, self.model.blur
        spreads = [
            _spread(np.arange(side.start, side.stop) - whole.start, size, cells, blur)
            for side, whole, size, cells in zip(box, grid.box, grid.cell, grid.shape, strict=True)
        ]
        cells = tuple(slice(int(index.min()), int(index.max()) + 1) for index, _ in spreads)
        weights = self.model.weights(self.counts, cells, self.levels)
        weights = weights[self.order].astype(np.float32, order="C")
        for axis in reversed(range(len(box))):
            (index, taps), shape = spreads[axis], weights.shape
            if grid.cell[axis] > 1 or len(index) != shape[axis + 1]:
                stacked = weights.reshape(int(np.prod(shape[: axis + 1])), shape[axis + 1], -1)
                weights = np.zeros((*shape[: axis + 1], len(index), *shape[axis + 2 :]), np.float32)
                _expand(stacked, index - cells[axis].start, taps, weights.ravel())
        return weights


def _spread(
    voxels: np.ndarray, size: int, cells: int, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each voxel along one axis: the cells that reach it, and their weights."""
    if size == 1:
        return np.clip(voxels, 0, cells - 1)[:, None], np.ones((len(voxels), 1), np.float32)
    position = (voxels[:, None] + 0.5) / size - 0.5
    index = np.floor(position).astype(int) + np.arange(1 - TAPS // 2, 1 + TAPS // 2)
    taps = np.exp(-0.5 * ((index - position) / blur) ** 2)
    return np.clip(index, 0, cells - 1), (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


@compiled
def _expand(values: np.ndarray, index: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """out[a, v, b] += Σₜ taps[v, t] · values[a, index[v, t], b]"""
    (outer, cells, inner), (voxels, reach) = values.shape, index.shape
    source, target = flat(values), flat(out)
    for a in range(outer):
        for v in range(voxels):
            to = (a * voxels + v) * inner
            if inner == 1:
                total = np.float32(0)
                for t in range(v * reach, (v + 1) * reach):
                    total += flat(taps)[t] * source[a * cells + flat(index)[t]]
                target[to] = total
                continue
            for t in range(v * reach, (v + 1) * reach):
                tap, start = flat(taps)[t], (a * cells + flat(index)[t]) * inner
                for b in range(inner):
                    target[to + b] += tap * source[start + b]


def _heaviest(weights: np.ndarray) -> np.ndarray:
    """Many times faster than `argmax` over so short an axis."""
    labels, most = np.ones(weights.shape[1:], np.uint8), weights[0]
    for k in range(1, len(weights)):
        np.maximum(labels, (weights[k] > most) * np.uint8(k + 1), out=labels)
        most = np.maximum(most, weights[k])
    return labels
