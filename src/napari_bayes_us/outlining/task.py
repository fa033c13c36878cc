"""A scan and its prompts in the form that the models take, and the model that each case gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_bayes_us.core.boxes import sides
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.outlining import contours, image, loop
from napari_bayes_us.outlining.axes import Axes
from napari_bayes_us.outlining.calibration import NETWORK
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels, Reader
from napari_bayes_us.outlining.network import CELLS
from napari_bayes_us.outlining.options import OutlineOptions
from napari_bayes_us.outlining.prompts import Patch, Prompts, through_slices
from napari_bayes_us.outlining.sections import SURE, Section
from napari_bayes_us.outlining.speckle_surface import fitted_to_speckle
from napari_bayes_us.outlining.strokes import LESION, Stroke, depths_of, strokes_in
from napari_bayes_us.outlining.volume import Volume
from napari_bayes_us.outlining.windows import Window, blurred

TRIED_SLICES = 9  # where nothing says which slice of a box shows the structure


@dataclass(frozen=True, eq=False)
class Task:
    """What to outline. `levels` and `prompts` are on the models' axes.

    Attributes:
        keeps_start: Whether only marks may move the edge of the starting mask.
    """

    reader: Reader
    axes: Axes
    levels: Levels
    prompts: Prompts
    options: OutlineOptions
    keeps_start: bool

    @classmethod
    def of(cls, scan: Scan, given: Prompts, options: OutlineOptions, keeps_start: bool) -> Self:
        axes, reader = Axes.of(scan), Reader(scan)
        levels = Levels(
            tuple(scan.shape[axis] for axis in axes.order),
            np.array(scan.steps)[list(axes.order)],
            lambda box: axes.array(reader(axes.scan_box(box))),
        )
        marks = Patch.of(np.zeros([1] * len(axes.order), np.uint8))
        if given.marks.values.size:
            marks = contours.with_loops_filled(axes.patch(given.marks))
        box, start = given.box and axes.box(given.box), given.start and axes.patch(given.start)
        filled = marks.values == LESION
        if (
            start is None
            and filled.ndim == 2
            and filled.sum() > (given.marks.values == LESION).sum()
        ):
            start, keeps_start = Patch(marks.box, filled), False  # a loop is the border, roughly
        return cls(reader, axes, levels, Prompts(box, marks, start), options, keeps_start)

    @property
    def is_loop(self) -> bool:
        return self.axes.has_frames

    @property
    def shown_axis(self) -> int:
        """The scan's first axis, across the slices that viewers show."""
        return int(np.argmin(self.axes.order))

    @property
    def _volume(self) -> Volume:
        lean = 0 if self.contours else NETWORK.lean  # drawn contours already say how large it is
        return Volume(self.levels, self.limits, self.options.seed, lean)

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
        start = self.prompts.start
        if start is not None and self.guide is not None and self.keeps_start:
            # The network is asked only for its doubt.
            seen, source = next(self._seen()), Window.of(start.box)
            seen = seen if self.is_loop else seen.on(seen.window | source.grown(0.1))
            yield seen.held_to(Estimate.of_mask(start.values, source, seen.window, seen.odds.shape))
            return
        for seen in self._seen():
            yield seen
        scan = self.reader.scan
        if len(self.levels.shape) == 3 and scan.time_axis is None and not self.contours:
            depth = int(self.is_loop)
            fitted = fitted_to_speckle(self.levels, seen, depth, scan.signal == "display")
            if fitted is not None:
                yield fitted.within(self.limits)

    def _seen(self) -> Iterator[Estimate]:
        if len(self.levels.shape) == 2:
            yield self._in_plane(self.levels, self.box, self.strokes, self.guide)
        elif self.is_loop:
            yield loop.followed(self.levels, self.box, self._key_frames())
        elif self.guide is not None:
            yield from self._volume.refined(self.guide)
        else:
            sections = self.contours or [self._first_section()]
            yield from self._volume.grown_from(sections, self.box, are_exact=bool(self.contours))

    def corrected(self, estimate: Estimate) -> Iterator[Estimate]:
        """The outline after each mark that contradicts it."""
        strokes = [
            stroke
            for stroke in self.strokes
            if not any(
                (stroke.points[:, each.axis] == each.position).all() for each in self.contours
            )
        ]
        if len(self.levels.shape) == 2:
            # A stroke that covers most of the outline stands for itself, and is not a click.
            area = estimate.inside.mean() * estimate.window.size.prod()
            strokes = [
                each for each in strokes if not each.is_target or len(each.points) < area / 2
            ]
            yield image.with_corrections(self.levels, estimate, self.box, strokes)
        elif self.is_loop:
            yield loop.with_corrections(self.levels, estimate, strokes)
        else:
            yield from self._volume.with_corrections(estimate, strokes)

    def _in_plane(
        self,
        plane: Levels,
        box: Window | None,
        strokes: list[Stroke],
        guide: Estimate | None = None,
    ) -> Estimate:
        first = [] if guide else image.first_strokes(plane, box, strokes)
        if box is not None and not (first or guide) and self.options.contrast != "auto":
            middle = box.grown(-0.2)
            level = blurred(plane.picture(middle, CELLS), 4)
            cell = (level if self.options.contrast == "bright" else -level).argmax()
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
        axis, scored = self._drawn_axis(), []
        for position in self._drawn_positions(axis):
            marks = [part for stroke in self.strokes for part in stroke.on_plane(axis, position)]
            box = self.box and self.box.without(axis)
            outline = self._in_plane(self.levels.plane(axis, position), box, marks)
            score = _plainness(outline, marks)
            if self.strokes and not self.is_loop:  # corrections lie all round the structure
                steps, middle = self.levels.steps, np.mean([s.middle[axis] for s in self.strokes])
                width = np.sqrt((outline.extent().size * np.delete(steps, axis)).prod())
                score /= 1 + (4 * (position - middle) * steps[axis] / width) ** 2
            scored.append((score, Section(axis, position, outline)))
        return max(scored, key=lambda each: each[0])[1]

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
        return self.shown_axis if flat is None else flat

    def _drawn_positions(self, axis: int) -> list[float]:
        low, high = self.limits.low[axis], self.limits.high[axis]
        box = self.prompts.box
        marked = {
            float(np.median(stroke.points[:, axis])) for stroke in self.strokes if stroke.is_target
        }
        drawn = {box[axis].start + 0.5} if box is not None and sides(box)[axis] == 1 else set()
        if drawn and (not marked or drawn <= marked):
            return [*drawn]
        if marked:
            return sorted(marked)[:: 1 + len(marked) // TRIED_SLICES]
        if high - low < self.levels.shape[axis] or self.is_loop:
            return [(low + high) / 2]
        return (np.floor(np.linspace(low, high, TRIED_SLICES + 2)[1:-1]) + 0.5).tolist()


def _plainness(outline: Estimate, marks: list[Stroke]) -> float:
    """A first click lies deep in a large, sure outline, and later ones near a border."""
    sure = (outline.odds > SURE).mean() * outline.window.size.prod()
    depths = depths_of([each for each in marks if each.is_target], outline)
    depth = max((each.max() for each in depths), default=1.0)
    return float(depth * np.sqrt(sure) * outline.confidence**4)
