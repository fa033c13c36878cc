"""A scan and its prompts in the form that the models take, and the model that each case gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_bayes_us.core.boxes import Box, sides
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.outlining import contours, image, loop
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS
from napari_bayes_us.outlining.prompts import Patch, Prompts, through_slices
from napari_bayes_us.outlining.sections import SURE, Section
from napari_bayes_us.outlining.strokes import LESION, Stroke, strokes_in
from napari_bayes_us.outlining.volume import Volume
from napari_bayes_us.outlining.windows import Window, blurred

TRIED_SLICES = 9  # where nothing says which slice of a box shows the structure


@dataclass(frozen=True)
class Axes:
    """The scan's axes as the models want them: time, then depth, and none of length 1."""

    order: tuple[int, ...]
    ndim: int

    @classmethod
    def of(cls, scan: Scan) -> Self:
        used = [axis for axis, length in enumerate(scan.shape) if length > 1]
        first = (scan.time_axis, scan.depth_axis) if len(used) == 3 else (scan.depth_axis,)
        used.sort(key=lambda axis: first.index(axis) if axis in first else 2)
        return cls(tuple(used), scan.ndim)

    @property
    def _all(self) -> list[int]:
        return [*self.order, *(axis for axis in range(self.ndim) if axis not in self.order)]

    def box(self, box: Box) -> Box:
        return tuple(box[axis] for axis in self.order)

    def array(self, values: np.ndarray) -> np.ndarray:
        return values.transpose(self._all).reshape([values.shape[axis] for axis in self.order])

    def patch(self, patch: Patch) -> Patch:
        return Patch(self.box(patch.box), self.array(patch.values))

    def scan_box(self, box: Box) -> Box:
        return tuple((*box, slice(0, 1))[at] for at in np.argsort(self._all))

    def scan_array(self, values: np.ndarray) -> np.ndarray:
        padded = values.reshape(values.shape + (1,) * (self.ndim - values.ndim))
        return padded.transpose(np.argsort(self._all))


@dataclass(frozen=True, eq=False)
class Task:
    """What to outline, on the models' axes.

    Attributes:
        first_axis: The scan's first, across the slices that viewers show.
        contrast: "dark" or "bright" if the user said so.
    """

    levels: Levels
    prompts: Prompts
    is_loop: bool
    first_axis: int
    contrast: str

    @cached_property
    def box(self) -> Window | None:
        box = self.prompts.box
        return None if box is None else Window.of(through_slices(box, self.levels.shape))

    @cached_property
    def limits(self) -> Window:
        return self.box or self.levels.whole

    @cached_property
    def strokes(self) -> list[Stroke]:
        return strokes_in(self.prompts.marks.values, self.prompts.marks.corner)

    @cached_property
    def contours(self) -> list[Section]:
        """The slices or frames that the user outlined in full."""
        start = self.prompts.start
        if len(self.levels.shape) == 2:
            return []
        if start is None:
            found = contours.contours_in(self.levels, self.box, self.prompts.marks, False)
        elif contours.is_on_separate_slices(start.values):
            marks = Patch(start.box, start.values * np.uint8(LESION))
            found = contours.contours_in(self.levels, self.box, marks, True)
        else:
            found = []
        return [each for each in found if each.axis == 0 or not self.is_loop]

    @cached_property
    def guide(self) -> Estimate | None:
        """The starting mask, unless it is only contours."""
        start = self.prompts.start
        if start is None or self.contours:
            return None
        window = image.framed(self.levels, Window.of(start.box))
        return Estimate.of_mask(start.values, Window.of(start.box), window, CELLS)

    def first_estimates(self) -> Iterator[Estimate]:
        """The outline as it forms, before any correction."""
        if len(self.levels.shape) == 2:
            yield self._in_plane(self.levels, self.box, self.strokes, self.guide)
        elif self.is_loop:
            yield loop.followed(self.levels, self.box, self._key_frames())
        elif self.guide is not None:
            yield from Volume(self.levels, self.limits).refined(self.guide)
        else:
            sections = self.contours or [self._first_section()]
            volume = Volume(self.levels, self.limits)
            yield from volume.grown_from(sections, self.box, are_exact=bool(self.contours))

    def corrected(self, estimate: Estimate) -> Iterator[Estimate]:
        """The outline after each mark that contradicts it."""
        if len(self.levels.shape) == 2:
            yield image.with_corrections(self.levels, estimate, self.box, self.strokes)
        elif self.is_loop:
            yield loop.with_corrections(self.levels, estimate, self.strokes)
        else:
            yield from Volume(self.levels, self.limits).with_corrections(estimate, self.strokes)

    def _in_plane(
        self,
        plane: Levels,
        box: Window | None,
        strokes: list[Stroke],
        guide: Estimate | None = None,
    ) -> Estimate:
        first = [] if guide else image.first_strokes(plane, box, strokes)
        if box is not None and not (first or guide) and self.contrast != "auto":
            middle = box.grown(-0.2)
            level = blurred(plane.picture(middle, CELLS), 4)
            cell = (level if self.contrast == "bright" else -level).argmax()
            place = (np.array(np.unravel_index(cell, level.shape)) + 0.5) / CELLS
            first = [Stroke(True, (middle.low + place * middle.size)[None])]
        return image.first_outline(plane, box, first, guide)

    def _key_frames(self) -> list[Section]:
        start = self.prompts.start
        if self.guide is None or start is None:
            return self.contours or [self._first_section()]
        keys, source = [], Window.of(start.box).without(0)
        for at in np.flatnonzero(start.values.any((1, 2))):
            position = start.corner[0] + at + 0.5
            guide = Estimate.of_mask(start.values[at], source, source.grown(0.1), CELLS)
            box = self.box and self.box.without(0)
            outline = self._in_plane(self.levels.plane(0, position), box, [], guide)
            keys.append(Section(0, position, outline))
        return keys

    def _first_section(self) -> Section:
        """The outline on the slice that the user drew on first: of several, the plainest one."""
        axis, sections = self._drawn_axis(), []
        for position in self._drawn_positions(axis):
            marks = [part for stroke in self.strokes for part in stroke.on_plane(axis, position)]
            box = self.box and self.box.without(axis)
            outline = self._in_plane(self.levels.plane(axis, position), box, marks)
            sections.append(Section(axis, position, outline))
        return max(sections, key=_plainness)

    def _drawn_axis(self) -> int:
        box, marked = self.prompts.box, self.prompts.marks.values == LESION
        if self.is_loop:
            return 0
        if box is not None:
            if 1 in sides(box):
                return sides(box).index(1)
            (unbounded,) = np.nonzero(np.equal(sides(box), self.levels.shape))
            if len(unbounded) == 1:
                return int(unbounded[0])
        flat = contours.slice_axis(marked) if marked.any() else None
        return self.first_axis if flat is None else flat

    def _drawn_positions(self, axis: int) -> list[float]:
        low, high = self.limits.low[axis], self.limits.high[axis]
        box = self.prompts.box
        marked = {
            float(np.median(stroke.points[:, axis])) for stroke in self.strokes if stroke.is_target
        }
        if box is not None and sides(box)[axis] == 1:
            if not marked or box[axis].start + 0.5 in marked:
                return [box[axis].start + 0.5]
        if marked:
            return sorted(marked)[:: 1 + len(marked) // TRIED_SLICES]
        if high - low < self.levels.shape[axis] or self.is_loop:
            return [(low + high) / 2]
        return (np.floor(np.linspace(low, high, TRIED_SLICES + 2)[1:-1]) + 0.5).tolist()


def _plainness(section: Section) -> float:
    """A slice through a structure's middle has a large outline, of which the network is sure."""
    outline = section.outline
    sure = (outline.odds > SURE).mean() * outline.window.size.prod()
    return float(np.sqrt(sure) / (1.02 - outline.confidence))
