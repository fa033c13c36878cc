"""Turning a run's lattice into arrays on the scan's grid, in memory or lazily."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.budget import require_disk
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.scan import Array
from napari_bayes_us.scratch import Spool, lazy_array
from napari_bayes_us.segmentation.grid import Box, Grid
from napari_bayes_us.segmentation.painter import IN_CACHE, Painter
from napari_bayes_us.segmentation.survey import Survey

SLAB = 1 << 21  # voxels read at once from memory


@dataclass(frozen=True)
class Storage:
    """Whether outputs are Dask arrays, the bytes they take on disk, and voxels to read at once."""

    lazy: bool
    disk: int
    read_voxels: int

    @classmethod
    def plan(cls, survey: Survey, classes: int, budget: int) -> tuple["Storage", int]:
        """The storage that fits, and what it leaves of the budget for the lattice."""
        values = survey.echoes.values
        needed = int(np.prod(values.shape)) + 2 * (classes - 1) * int(np.prod(survey.grid.shape))
        on_disk = needed > budget // 3
        unread = not isinstance(values, np.ndarray)
        read_voxels = min(1 << 26, budget // (24 * values.dtype.itemsize)) if unread else SLAB
        left = budget - (0 if on_disk else needed) - (budget // 4 if unread else 0)
        return cls(on_disk or unread, needed * on_disk, read_voxels), left

    def require_room(self, lattice_bytes: int) -> None:
        require_disk(self.disk + lattice_bytes, Path(tempfile.gettempdir()))

    def zeros(self, shape: tuple[int, ...], dtype: Any, lead: int) -> Any:
        return Spool(shape, dtype, lead) if self.disk else np.zeros(shape, dtype)


def _chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Few slices to a chunk, since a viewer computes whole chunks to show one slice."""
    plane = tuple(min(length, 2048) for length in shape[-2:])
    return (max(1, SLAB // (plane[0] * plane[1])), *plane)[-len(shape) :]


def _slabs(grid: Grid, voxels: int) -> Iterator[Box]:
    return (grid.voxels(*planes) for planes in grid.pieces(0, grid.shape[grid.lead], voxels))


def one_hot(read: Callable[[int, int], np.ndarray], grid: Grid, classes: int, box: Box) -> Any:
    """Counts in a box of cells, from a single sample whose planes `read` gives."""
    side = box[grid.lead]
    labels = read(side.start, min(side.stop, grid.shape[grid.lead]))[
        (slice(None), *grid.led(box)[1:])
    ]
    numbers = np.arange(1, classes + 1, dtype=np.uint8).reshape(-1, *[1] * len(box))
    return np.moveaxis(labels, 0, grid.lead) == numbers


def current_sample(
    survey: Survey, read: Callable[[int, int], np.ndarray], levels: np.ndarray, lazy: bool
) -> Array:
    """The labels that `read` gives for planes of the lattice, on the scan's grid."""
    counts = partial(one_hot, read, survey.grid, len(levels))
    painter = Painter(survey.grid, survey.echoes, counts, levels, survey.rawness)
    shape = survey.echoes.values.shape
    if lazy:
        return lazy_array(painter.labels, shape, np.uint8, _chunks(shape))
    labels = np.zeros(shape, np.uint8)
    for box in _slabs(survey.grid, SLAB):
        labels[box] = painter.labels(box)
    return labels


@dataclass(frozen=True, eq=False)
class Tallies:
    """A copy of the counts of classes 1..K-1 out of `total`, read as all K."""

    stored: Any
    total: int

    @classmethod
    def gather(cls, lattice: Lattice, grid: Grid, kept: int, storage: Storage) -> "Tallies":
        """Of the `kept` sweeps or, before there are any, of the first chain's present labels."""
        plan = lattice.plan
        stored = storage.zeros((plan.classes - 1, *grid.shape), plan.tally_dtype, 1 + grid.lead)
        numbers = np.arange(1, plan.classes).reshape(-1, *[1] * len(grid.shape))
        step = (IN_CACHE if lattice.in_memory else SLAB) * grid.volume
        for planes in grid.pieces(0, grid.shape[grid.lead], step):
            labels = lattice.labels(*planes)
            counts = (
                lattice.tally(*planes) if kept else (labels == numbers).astype(plan.tally_dtype)
            )
            counts[0, labels == 0] = np.iinfo(counts.dtype).max  # marks the outside
            stored[(slice(None), *grid.along_lead(*planes))] = np.moveaxis(counts, 1, 1 + grid.lead)
        return cls(stored, kept * plan.chains or 1)

    def __call__(self, box: Box) -> np.ndarray:
        counts = self.stored[(slice(None), *box)]
        rest = self.total - counts.sum(axis=0, dtype=counts.dtype, keepdims=True)
        return np.concatenate([counts, rest]) * (counts[0] <= self.total)


def paint_labels(painter: Painter, storage: Storage) -> tuple[Any, np.ndarray]:
    """The most frequent labels, stored, and how many voxels each class has."""
    grid, classes = painter.grid, len(painter.levels)
    labels = storage.zeros(painter.echoes.values.shape, np.uint8, grid.lead)
    voxels = np.zeros(classes, np.int64)
    for box in _slabs(grid, storage.read_voxels // (4 if grid.volume > 1 else 16)):
        labels[box] = block = painter.labels(box)
        voxels += [np.count_nonzero(block == k + 1) for k in range(classes)]
    return labels, voxels


def finished_labels(labels: Any, shape: tuple[int, ...], storage: Storage) -> Array:
    if not storage.lazy:
        return labels
    return lazy_array(labels.__getitem__, shape, np.uint8, _chunks(shape))


def _classes_in_box(painter: Painter, box: Box) -> np.ndarray:
    return painter.probabilities(box[1:])[box[0]]


def probabilities(painter: Painter, labels: Any, shape: tuple[int, ...], lazy: bool) -> Array:
    # The labels stand in for the scan and its masks, which the user may since have changed.
    painter = replace(painter, echoes=replace(painter.echoes, values=labels, region=labels))
    shape = (len(painter.levels), *shape)
    if lazy:
        chunks = (shape[0], *_chunks(shape[1:]))
        return lazy_array(partial(_classes_in_box, painter), shape, np.float32, chunks)
    result = np.zeros(shape, np.float32)
    for box in _slabs(painter.grid, 8 * SLAB):
        painter.probabilities(box, out=result[(slice(None), *box)])
    return result
