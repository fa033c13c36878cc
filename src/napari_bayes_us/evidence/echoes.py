"""A scan's voxels with their masks and scribbles, checked, and pooled into cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from napari_bayes_us.core.boxes import (
    IN_CACHE,
    Box,
    Shape,
    bounds,
    box_mask,
    grown,
    slabs,
    whole,
    within,
)
from napari_bayes_us.core.cluster import computed
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import require_grid
from napari_bayes_us.core.scan import Array, Scan, as_array
from napari_bayes_us.evidence.grid import pool
from napari_bayes_us.evidence.slopes import power_with_slopes
from napari_bayes_us.speckle.display import GreyMap
from napari_bayes_us.speckle.echoes import require_non_negative
from napari_bayes_us.speckle.envelope import envelope
from napari_bayes_us.speckle.field_of_view import field_of_view

_ECHO, _LOW, _HIGH = 1, 2, 4  # what a voxel holds: an echo, which may be clipped either way


class Kind(IntEnum):
    """What a cell's level says."""

    MEASURED = 0
    AT_MOST = 1  # clipped to black
    AT_LEAST = 2  # clipped to white
    SILENT = 3  # exact zeros, which no law of amplitudes gives
    SLIVER = 4  # too few voxels to judge
    OUTSIDE = 5


class Cells(NamedTuple):
    level: np.ndarray  # float32 log of the root mean square amplitude, over `Echoes.unit`
    kind: np.ndarray  # uint8 `Kind`
    marks: np.ndarray | None  # the scribbled class, or 0

    @classmethod
    def joined(cls, parts: Sequence["Cells"], axis: int) -> "Cells":
        level, kind, marks = zip(*parts, strict=True)
        join = partial(np.concatenate, axis=axis)
        return cls(join(level), join(kind), None if marks[0] is None else join(marks))


@dataclass(frozen=True)
class Echoes:
    """Envelope or grey values, where to segment them, and scribbles: arrays of one shape."""

    values: Array
    region: Array | None
    scribbles: Array | None
    grey: GreyMap | None = None
    unit: float = 1.0  # a typical amplitude, which keeps powers within float32
    whole_numbers: bool = False  # whether the values are, in whatever type
    slope_scales: tuple[float, ...] = ()  # see `slopes`; empty to use amplitudes alone

    @classmethod
    def of(cls, scan: Scan, roi: Array | Box | None, scribbles: Array | None) -> "Echoes":
        region = field_of_view(scan)
        if roi is not None:
            chosen = region_of(roi, scan)
            region = chosen if region is None else chosen & region
        if scribbles is not None:
            scribbles = _scribbles(scribbles, scan)
        return cls(envelope(scan), region, scribbles)

    def map(self, function: Callable[[Array], Array]) -> "Echoes":
        region, marks = (None if a is None else function(a) for a in (self.region, self.scribbles))
        return replace(self, values=function(self.values), region=region, scribbles=marks)

    def __getitem__(self, box: Box) -> "Echoes":
        return self.map(lambda array: array[box])

    def loaded(self) -> "Echoes":
        values, region, marks = computed(self.values, self.region, self.scribbles)
        return replace(self, values=values, region=region, scribbles=marks)

    def bounding_box(self) -> Box:
        box = whole(self.values.shape) if self.region is None else bounds(self.region)
        if self.region is not None and not box[0].stop:
            raise InputError(
                "The region to segment is empty, or the image is constant black. Draw a region "
                "that covers some tissue, or check the scan's validity mask."
            )
        return box

    def inside(self) -> np.ndarray:
        """The voxels that get a label. Integers are all finite, so they are not read."""
        values = self.values
        finite = np.isfinite(values) if values.dtype.kind == "f" else np.ones(values.shape, bool)
        return np.asarray(finite if self.region is None else np.logical_and(finite, self.region))

    def amplitudes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of loaded echoes: float32 amplitudes over `unit`, and where there is an echo (else 0)."""
        inside = self.inside()
        values = self.values if inside.all() else np.where(inside, self.values, 0)
        if self.grey is not None:
            clipped = np.clip(values, self.grey.black, self.grey.white)
            return np.exp(self.grey.log_amplitude(clipped)) * inside, inside
        require_non_negative(values)
        if self.whole_numbers:  # a count of 0 is an amplitude under one half
            values = np.maximum(values, np.float32(0.5))
        else:
            inside &= values != 0
        scaled = np.divide(values, self.unit, dtype=np.result_type(values, np.float32))
        return np.clip(scaled, 1e-17, 1e17).astype(np.float32, copy=False) * inside, inside

    def cells(
        self, cell: Shape, shifts: Sequence[Shape] = (), box: Box | None = None
    ) -> list[Cells]:
        """Of loaded echoes: the cells of a `box`, for each of some `shifts` or else for none.

        Under a shift each voxel takes the value that much further on, if that is tissue too. That
        moves the cells' boundaries, and leaves the same cells inside.
        """
        shape, shifts = self.values.shape, shifts or [(0,) * len(cell)]
        parts = []
        for slab in slabs(box or whole(shape), 0, 2 * IN_CACHE, cell[0]):
            wider = grown(slab, np.abs(shifts).max(axis=0), shape)
            parts.append(self[wider]._cells(cell, shifts, within(slab, wider)))
        return [Cells.joined(each, 0) for each in zip(*parts, strict=True)]

    def _cells(self, cell: Shape, shifts: Sequence[Shape], box: Box) -> list[Cells]:
        inside, (amplitude, echoing) = self.inside(), self.amplitudes()
        volume, count = prod(cell), partial(pool, cell=cell, dtype=np.uint16)
        flags = echoing * np.uint8(_ECHO)
        if self.grey is not None:
            flags += (echoing & (self.values <= self.grey.black)) * np.uint8(_LOW)
            flags += (echoing & (self.values >= self.grey.white)) * np.uint8(_HIGH)
        elif self.whole_numbers:
            flags += (echoing & (self.values == 0)) * np.uint8(_LOW)
        present, plain, found = count(inside[box]), np.array_equal(flags, inside), []
        marks = (
            None if self.scribbles is None else pooled_marks((self.scribbles * inside)[box], cell)
        )
        for shift in shifts:
            moved, kind = (
                _displaced(amplitude, inside, shift)[box],
                np.zeros(present.shape, np.uint8),
            )
            counted = present
            if not plain:
                said = _displaced(flags, inside, shift)[box]
                counted = count(said != 0)
                kind[count(said & _LOW != 0) > counted / np.float32(2)] = Kind.AT_MOST
                # The brightest voxels carry the power, so fewer of them matter.
                kind[count(said & _HIGH != 0) > counted / np.float32(4)] = Kind.AT_LEAST
            with np.errstate(divide="ignore", invalid="ignore"):
                power = pool(np.square(moved), cell) / counted
                if any(self.slope_scales):
                    both = power_with_slopes(power, moved, cell, self.slope_scales)
                    power = np.where(counted == volume, both, power)
                level = 0.5 * np.log(power, dtype=np.float32)
            kind[counted < volume / 3] = Kind.SILENT
            kind[present < volume / 3] = Kind.SLIVER
            kind[present == 0] = Kind.OUTSIDE
            level[kind >= Kind.SILENT] = 0
            found.append(Cells(level, kind, marks))
        return found


def _displaced(values: np.ndarray, inside: np.ndarray, shift: Shape) -> np.ndarray:
    if not any(shift):
        return values
    to, source = (
        tuple(slice(max(0, sign * s), min(0, sign * s) or None) for s in shift) for sign in (-1, 1)
    )
    moved = values.copy()
    np.copyto(moved[to], values[source], where=inside[to] & inside[source])
    return moved


def pooled_marks(scribbles: np.ndarray, cell: Shape) -> np.ndarray:
    """A cell is pinned when all its scribbles agree."""
    highest = pool(scribbles, cell, np.maximum)
    lowest = pool(scribbles - np.uint8(1), cell, np.minimum) + np.uint8(1)  # 0 wraps to 255
    return np.where(highest == lowest, highest, np.uint8(0))


def _on_grid(array: Array, name: str, scan: Scan) -> Array:
    array = as_array(array)
    require_grid(array.shape, scan, name)
    return array


def region_of(roi: Array | Box, scan: Scan) -> Array:
    if isinstance(roi, tuple) and all(isinstance(side, slice) for side in roi):
        return box_mask(roi, scan.shape)
    return _on_grid(roi, "marks of the region of interest", scan) != 0


def _scribbles(scribbles: Array, scan: Scan) -> Array | None:
    """A copy, so that painting on does not change a run under way."""
    scribbles = _on_grid(scribbles, "scribbles", scan)
    with np.errstate(invalid="ignore"):
        marks = scribbles.astype(np.uint8)
    if (marks != scribbles).any():
        raise InputError("Scribbles must be class numbers from 1 up, and 0 where there is no mark.")
    return marks if marks.any() else None
