"""Turning a run's lattice into arrays on the scan's grid, in memory or lazily."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from napari_bayes_us.core.boxes import IN_CACHE, Box, Shape, whole, with_side
from napari_bayes_us.core.budget import require_disk
from napari_bayes_us.core.scan import Array
from napari_bayes_us.core.scratch import Spool, lazy_array
from napari_bayes_us.evidence.grid import Grid
from napari_bayes_us.evidence.interface import Evidence
from napari_bayes_us.evidence.site_model import Counts
from napari_bayes_us.potts.lattice import Lattice, one_hot
from napari_bayes_us.segmentation.upsampling import Upsampler

SLAB = 1 << 21  # voxels read at once from memory


@dataclass(frozen=True)
class Storage:
    """Whether outputs are Dask arrays, the bytes they take on disk, and voxels to read at once."""

    lazy: bool
    disk: int
    read_voxels: int

    @classmethod
    def plan(cls, evidence: Evidence, unread: bool, budget: int) -> tuple["Storage", int]:
        """The storage that fits a scan, `unread` if lazy, and what it leaves for the lattice."""
        values, plan = evidence.echoes.values, evidence.plan
        needed = prod(values.shape) + 2 * (plan.classes - 1) * prod(plan.layout.shape)
        on_disk = needed > budget // 3
        read_voxels = min(1 << 26, budget // (24 * values.dtype.itemsize)) if unread else SLAB
        left = budget - (0 if on_disk else needed) - (budget // 4 if unread else 0)
        return cls(on_disk or unread, needed * on_disk, read_voxels), left

    def require_room(self, lattice_bytes: int) -> None:
        require_disk(self.disk + lattice_bytes, Path(tempfile.gettempdir()))

    def zeros(self, shape: Shape, dtype: type, lead: int) -> Spool | np.ndarray:
        return Spool(shape, dtype, lead) if self.disk else np.zeros(shape, dtype)


def _chunks(shape: Shape) -> Shape:
    """Few slices to a chunk, since a viewer computes whole chunks to show one slice."""
    plane = tuple(min(length, 2048) for length in shape[-2:])
    return (max(1, SLAB // (plane[0] * plane[1])), *plane)[-len(shape) :]


def single_sample(evidence: Evidence, read: Callable[[int, int], np.ndarray]) -> Counts:
    """The counts of one sample, whose planes of the lattice `read` gives."""
    return partial(_single_sample, evidence.model.grid, evidence.plan.classes, read)


def _single_sample(
    grid: Grid, classes: int, read: Callable[[int, int], np.ndarray], box: Box
) -> np.ndarray:
    side, *others = grid.led(box)
    labels = read(side.start, min(side.stop, grid.shape[grid.lead]))[(slice(None), *others)]
    return one_hot(np.moveaxis(labels, 0, grid.lead), classes)


def current_labels(evidence: Evidence, counts: Counts, parameters: np.ndarray, lazy: bool) -> Array:
    """The likeliest labels under `counts` on the scan's grid, for showing."""
    upsampler = Upsampler(evidence.model, evidence.echoes, counts, evidence.levels(parameters))
    shape = evidence.echoes.values.shape
    if lazy:
        return lazy_array(upsampler.labels, shape, np.uint8, _chunks(shape))
    labels = np.zeros(shape, np.uint8)
    for box in evidence.model.grid.slabs(SLAB):
        labels[box] = upsampler.labels(box)
    return labels


@dataclass(frozen=True, eq=False)
class Tallies:
    """A copy of the counts of classes 1..K-1 out of `total`, read as all K."""

    stored: Spool | np.ndarray
    total: int

    @classmethod
    def gather(cls, lattice: Lattice, grid: Grid, kept: int, storage: Storage) -> "Tallies":
        """Of the `kept` sweeps or, before there are any, of the first chain's present labels."""
        plan = lattice.plan
        stored = storage.zeros((plan.classes - 1, *grid.shape), plan.tally_dtype, 1 + grid.lead)
        for box in grid.slabs((IN_CACHE if lattice.in_memory else SLAB) * grid.volume):
            counts = lattice.counts(kept, *grid.planes(box))
            counts[0, ~counts.any(axis=0)] = np.iinfo(counts.dtype).max  # marks the outside
            cells = with_side(whole(grid.shape), grid.lead, *grid.planes(box))
            stored[(slice(None), *cells)] = np.moveaxis(counts[:-1], 1, 1 + grid.lead)
        return cls(stored, kept * plan.chains or 1)

    def __call__(self, box: Box) -> np.ndarray:
        counts = self.stored[(slice(None), *box)]
        rest = self.total - counts.sum(axis=0, dtype=counts.dtype, keepdims=True)
        return np.concatenate([counts, rest]) * (counts[0] <= self.total)


def stored_labels(upsampler: Upsampler, storage: Storage) -> tuple[Spool | np.ndarray, np.ndarray]:
    """The most frequent labels, stored, and how many voxels each class has."""
    grid, classes = upsampler.model.grid, len(upsampler.levels)
    labels = storage.zeros(upsampler.echoes.values.shape, np.uint8, grid.lead)
    voxels = np.zeros(classes, np.int64)
    for box in grid.slabs(storage.read_voxels // 16 * max(1, upsampler.model.margin)):
        labels[box] = block = upsampler.labels(box)
        voxels += [np.count_nonzero(block == k + 1) for k in range(classes)]
    return labels, voxels


def finished_labels(labels: Spool | np.ndarray, shape: Shape, lazy: bool) -> Array:
    return lazy_array(labels.__getitem__, shape, np.uint8, _chunks(shape)) if lazy else labels


def _classes_in_box(upsampler: Upsampler, box: Box) -> np.ndarray:
    return upsampler.probabilities(box[1:])[box[0]]


def later_probabilities(
    upsampler: Upsampler, labels: Spool | np.ndarray, lazy: bool
) -> Callable[[], Array]:
    """The labels stand in for the scan and its masks, which may be copies, or may change."""
    shape = upsampler.echoes.values.shape
    echoes = replace(upsampler.echoes, values=labels, region=labels)
    return partial(_probabilities, replace(upsampler, echoes=echoes), shape, lazy)


def _probabilities(upsampler: Upsampler, scan_shape: Shape, lazy: bool) -> Array:
    shape = (len(upsampler.levels), *scan_shape)
    if lazy:
        chunks = (shape[0], *_chunks(shape[1:]))
        return lazy_array(partial(_classes_in_box, upsampler), shape, np.float32, chunks)
    result = np.zeros(shape, np.float32)
    for box in upsampler.model.grid.slabs(8 * SLAB):
        upsampler.probabilities(box, out=result[(slice(None), *box)])
    return result
