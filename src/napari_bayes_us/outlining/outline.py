"""Outlining one structure from a box, scribbles or another tool's mask."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.core.boxes import Box, sides, union, within
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import OutlineKeywords
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.scan import Array, Scan, as_scan
from napari_bayes_us.outlining.contours import PAINTED, with_loops_filled
from napari_bayes_us.outlining.estimate import CERTAIN, Estimate
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.outlining.levels import Levels, Reader
from napari_bayes_us.outlining.options import OutlineOptions
from napari_bayes_us.outlining.presence import is_raw_speckle, presence
from napari_bayes_us.outlining.prompts import Patch, Prompts, checked_prompts, through_slices
from napari_bayes_us.outlining.speckle_surface import fitted_to_speckle
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION
from napari_bayes_us.outlining.task import Axes, Task
from napari_bayes_us.outlining.windows import Window

NO_LESION = "No lesion was found in the box: {}. Draw the box around the lesion."
FAINT = "The outline hardly stands out from the tissue around it. Check that it is a lesion."
CONVINCING = 2.0  # log odds that the image must reach against a starting mask to move its edge


@takes(OutlineOptions)
def outline(
    scan: Scan | Array,
    box: Box | list[Box] | None = None,
    scribbles: Array | None = None,
    *,
    start: Lesion | Array | None = None,
    **options: Unpack[OutlineKeywords],
) -> Lesion:
    """Outline one structure in an image, a volume or a cine loop.

    Give any of `box`, `scribbles` and `start`; a box and one click inside the structure work best.
    To correct an outline, add a click in the middle of the error and call again with all the
    marks. The same arguments always give the same result.

    The probabilities are a trained network's, not a posterior. docs/outlining.md has the method.

    Args:
        scan: A 2D or 3D scan, or a bare array. Only the structure's surroundings are read.
        box: One `slice` per axis, tight or loose. The structure lies inside it. In a volume, a
            rectangle on one slice (or two slices, for the last two axes) stands for all slices,
            and a list of rectangles in two planes gives all three sides.
        scribbles: On the scan's grid: 1 lesion, 2 not lesion, 0 unmarked. They always hold. A
            closed loop of 1 marks its inside too. In a volume, marks on one slice are enough, and
            slices on which the whole structure is outlined are kept and interpolated.
        start: Another tool's mask to refine, on the scan's grid; or an earlier `Lesion`, which
            changes only where scribbles contradict it.
        **options: `contrast`, `refine` and `seed`; see `OutlineOptions`.

    Returns:
        The mask and each voxel's probability, on the scan's grid.

    Raises:
        InputError: If the box is off the image or empty, the marks contradict it, or it holds
            nothing but speckle.
    """
    return deque(outline_stages(scan, box, scribbles, start=start, **options), maxlen=1).pop()()


def outline_stages(
    scan: Scan | Array,
    box: Box | list[Box] | None = None,
    scribbles: Array | None = None,
    *,
    start: Lesion | Array | None = None,
    **options: Any,
) -> Iterator[Callable[[], Lesion]]:
    """The outline as it forms: for each stage, a function that gives it. The last is `outline`'s."""
    scan, settings = as_scan(scan), OutlineOptions(**options)
    earlier = start if isinstance(start, Lesion) else None
    given = checked_prompts(scan.shape, box, scribbles, earlier.mask if earlier else start)
    axes, reader = Axes.of(scan), Reader(scan)
    if len(axes.order) < 2:
        raise InputError(f"A scan of shape {scan.shape} is a single line, with no area to outline.")
    task = _task(scan, axes, reader, given, settings)
    is_kept = task.guide is not None and (earlier is not None or not settings.refine)
    result = _Result(reader, axes, task, given, scribbles is not None, earlier, is_kept)

    for first in task.first_estimates():
        if not is_kept:
            yield partial(result.lesion, first, first)
    if is_kept:
        first = result.kept(first)
    elif _is_raw_volume(task, first):
        fitted = fitted_to_speckle(task.levels, first, scan.signal == "display")
        if fitted is not None:
            first, result = fitted.within(task.limits), replace(result, model="speckle surface")
    last = first
    for last in task.corrected(first):
        yield partial(result.lesion, first, last)
    notes = earlier.notes if earlier else _checked_presence(task, last)
    yield partial(result.lesion, first, last, notes)


def _task(scan: Scan, axes: Axes, reader: Reader, given: Prompts, settings: OutlineOptions) -> Task:
    order = list(axes.order)
    levels = Levels(
        tuple(scan.shape[axis] for axis in order),
        np.array(scan.steps)[order],
        lambda box: axes.array(reader(axes.scan_box(box))),
    )
    marks = Patch.of(np.zeros([1] * len(order), np.uint8))
    if given.marks.values.size:
        marks = with_loops_filled(axes.patch(given.marks))
    prompts = Prompts(
        given.box and axes.box(given.box), marks, given.start and axes.patch(given.start)
    )
    is_loop = len(order) == 3 and scan.time_axis is not None
    return Task(levels, prompts, is_loop, order.index(min(order)), settings.contrast)


def _is_raw_volume(task: Task, found: Estimate) -> bool:
    """Whether the physical model of speckle applies, which places a surface more exactly."""
    if len(task.levels.shape) == 2 or task.is_loop or task.contours:
        return False
    extent = found.extent()
    middle = Window.about(extent.centre, np.minimum(extent.size, 64))
    level = task.levels.read(middle.box(task.levels.shape))
    return is_raw_speckle(np.moveaxis(level, task.first_axis, 0))


@dataclass(frozen=True, eq=False)
class _Result:
    """Brings estimates back to the scan's voxels, where the marks and a kept mask hold exactly."""

    reader: Reader
    axes: Axes
    task: Task
    given: Prompts
    has_scribbles: bool
    earlier: Lesion | None
    is_kept: bool
    model: str = "network"

    def kept(self, seen: Estimate) -> Estimate:
        """The starting mask, with the doubt that it had or that the network has of it."""
        start = self.task.prompts.start
        assert start is not None
        source = Window.of(start.box)
        seen = seen if self.task.is_loop else seen.on(seen.window | source.grown(0.1))
        return seen.held_to(Estimate.of_mask(start.values, source, seen.window, seen.odds.shape))

    def lesion(self, first: Estimate, last: Estimate, notes: tuple[str, ...] = ()) -> Lesion:
        task, scan, start = self.task, self.reader.scan, self.task.prompts.start
        box = (last.window & task.limits).box(task.levels.shape)
        if LESION in task.prompts.marks.values:
            box = union(box, _marked_box(task.prompts.marks))
        box = box if start is None else union(box, start.box)
        window, marks = Window.of(box), task.prompts.marks.on(box)
        odds = last.on(window, sides(box)).odds
        odds[window.covered_by(task.limits, sides(box)) < 0.5] = -CERTAIN
        chance = np.where(odds > 1 - CERTAIN, special.expit(odds), 0)
        if start is not None and task.guide is not None:
            untouched = (
                np.abs(last.on(window, sides(box)).odds - first.on(window, sides(box)).odds) < 0.05
            )
            chance = self._with_start(box, chance, untouched, start.on(box), marks)
        chance *= self.axes.array(self.reader.allowed(self.axes.scan_box(box))) | self.is_kept
        for section in task.contours:
            at = (*(slice(None),) * section.axis, int(section.position) - box[section.axis].start)
            chance[at] = marks[at] == LESION if start is None else start.on(box)[at]
        chance = np.where(marks, marks == LESION, chance).astype(np.float32)
        if not (chance > 0.5).any():
            raise InputError(NO_LESION.format("nothing in it differs from its surroundings"))
        place, chance = self.axes.scan_box(box), self.axes.scan_array(chance)
        return Lesion(
            scan,
            Patch(place, chance > 0.5).like(scan.data),
            Patch(place, chance).like(scan.data),
            self.given.box and through_slices(self.given.box, scan.shape),
            self.given.marks.like(scan.data) if self.has_scribbles else None,
            notes,
            self.earlier.model if self.earlier else self.model,
        )

    def _with_start(
        self,
        box: Box,
        chance: np.ndarray,
        untouched: np.ndarray,
        start: np.ndarray,
        marks: np.ndarray,
    ) -> np.ndarray:
        """The starting mask stands but where it was corrected, or the image is plainly against it."""
        if self.earlier is not None:
            had = self.axes.array(np.asarray(self.earlier.probability[self.axes.scan_box(box)]))
            chance = np.where(untouched, had, chance)
        moved = (chance > 0.5) != start
        held = moved & untouched
        if not self.is_kept:
            convinced = (np.abs(chance - 0.5) > special.expit(CONVINCING) - 0.5) | (marks > 0)
            held &= ~ndimage.binary_propagation(moved & convinced, mask=moved)
        return np.where(held, np.where(start, 0.501, 0.499), chance)


def _marked_box(marks: Patch) -> Box:
    return Window.around(np.argwhere(marks.values == LESION) + marks.corner + 0.5).box(
        tuple(side.stop for side in marks.box)
    )


def _checked_presence(task: Task, found: Estimate) -> tuple[str, ...]:
    """Refuse a box of pure speckle, and remark on a faint outline."""
    marks = task.prompts.marks.values
    if task.is_loop:
        frame = found.window.centre[0] // 1 + 0.5
        found, levels, limits = (
            found.section(0, frame),
            task.levels.plane(0, frame),
            task.limits.without(0),
        )
    else:
        levels, limits = task.levels, task.limits
    searched = found.extent().grown(1 if task.box else 0.3) & limits
    painted = np.count_nonzero(marks == LESION) > PAINTED * searched.size.prod()
    # Marks on both sides of an edge, or a painted region, vouch for a lesion that echoes hide.
    if task.prompts.start is not None or task.contours or painted or NOT_LESION in marks:
        return ()
    box, crop = (each.box(levels.shape) for each in (searched, searched.grown(0.35)))
    level, mask = levels.read(crop), found.on(Window.of(crop), sides(crop)).inside
    inner = within(box, crop)
    if level.ndim == 3:  # the test wants depth last but one
        level, mask, inner = (
            level.swapaxes(0, 1),
            mask.swapaxes(0, 1),
            (inner[1], inner[0], inner[2]),
        )
    verdict = presence(level, inner, mask)
    if verdict.absent:
        raise InputError(
            NO_LESION.format("it holds only even speckle")
            + " If the lesion is there but faint, also dab the tissue around it with label 2."
        )
    return (FAINT,) if verdict.faint else ()
