"""Outlining one structure from a box, scribbles or another tool's mask."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Unpack

import numpy as np

from napari_bayes_us.core.boxes import Box, sides, within
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import OutlineKeywords
from napari_bayes_us.core.labels import Provenance
from napari_bayes_us.core.layers import box_on, marks_on
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.scan import Array, Scan, as_scan
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.outlining import network
from napari_bayes_us.outlining.contours import PAINTED
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.outlining.options import OutlineOptions
from napari_bayes_us.outlining.presence import presence
from napari_bayes_us.outlining.prompts import Patch, checked_prompts, through_slices
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION
from napari_bayes_us.outlining.task import Task
from napari_bayes_us.outlining.voxels import on_voxels
from napari_bayes_us.outlining.windows import Window

NO_LESION = "No lesion was found in the box: {}. Draw the box around the lesion."
FAINT = "The outline hardly stands out from the tissue around it. Check that it is a lesion."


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

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (200, 300), "display")
        >>> marks = np.zeros(scan.shape, np.uint8)
        >>> marks[66:70, 148:152] = 1  # a click in the lesion
        >>> lesion = bus.outline(scan, box=np.s_[10:130, 50:250], scribbles=marks)
        >>> lesion.mask.shape, bool(lesion.mask[60, 150])
        ((200, 300), True)
        >>> bus.measure(lesion)["area"].unit
        'mm²'
    """
    return deque(outline_stages(scan, box, scribbles, start=start, **options), maxlen=1).pop()()


def outline_stages(
    scan: Scan | Array,
    box: Box | list[Box] | None = None,
    scribbles: Array | None = None,
    *,
    start: Lesion | Array | None = None,
    **options: Unpack[OutlineKeywords],
) -> Iterator[Callable[[], Lesion]]:
    """The outline as it forms: for each stage, a function that gives it. `outline` is the last."""
    box, scribbles, start = box_on(box, scan), marks_on(scribbles, scan), marks_on(start, scan)
    scan, settings = as_scan(scan), OutlineOptions(**options)
    earlier = start if isinstance(start, Lesion) else None
    given = checked_prompts(scan.shape, box, scribbles, earlier.mask if earlier else start)
    task = Task.of(scan, given, settings, keeps_start=earlier is not None or not settings.refine)

    @serial_blas
    def lesion(first: Estimate, last: Estimate, notes: tuple[str, ...] = ()) -> Lesion:
        place, chance = on_voxels(task, first, last, earlier)
        if not (chance > 0.5).any():
            raise InputError(NO_LESION.format("nothing in it differs from its surroundings"))
        return Lesion(
            scan,
            Patch(place, chance > 0.5).like(scan.data),
            Patch(place, chance).like(scan.data),
            given.box and through_slices(given.box, scan.shape),
            None if scribbles is None else given.marks.like(scan.data),
            notes,
            earlier.model if earlier is not None else first.model,
            provenance=Provenance("", network.VERSION, asdict(settings), settings.seed),
        )

    for first in _with_serial_blas(task.first_estimates()):
        yield partial(lesion, first, first)
    last = first
    for last in _with_serial_blas(task.corrected(first)):
        yield partial(lesion, first, last)
    notes = earlier.notes if earlier is not None else _checked_presence(task, last)
    yield partial(lesion, first, last, notes)


def _with_serial_blas(estimates: Iterator[Estimate]) -> Iterator[Estimate]:
    """The limit is lifted between the estimates, since a caller may never ask for the last."""
    return iter(serial_blas(partial(next, estimates, None)), None)


@serial_blas
def _checked_presence(task: Task, found: Estimate) -> tuple[str, ...]:
    """Refuse a box of pure speckle, and remark on a faint outline."""
    levels, limits, marks = task.levels, task.limits, task.prompts.marks.values
    if task.is_loop:
        frame = found.window.centre[0] // 1 + 0.5
        found, levels, limits = found.section(0, frame), levels.plane(0, frame), limits.without(0)
    searched = found.extent().grown(1 if task.box else 0.3) & limits
    painted = np.count_nonzero(marks == LESION) > PAINTED * searched.size.prod()
    # Marks on both sides of an edge, or a painted region, vouch for a lesion that echoes hide.
    if task.prompts.start is not None or task.contours or painted or NOT_LESION in marks:
        return ()
    box, crop = (each.box(levels.shape) for each in (searched, searched.grown(0.35)))
    mask = found.on(Window.of(crop), sides(crop)).inside
    verdict = presence(levels.read(crop), within(box, crop), mask)
    if verdict.absent:
        raise InputError(
            NO_LESION.format("it holds only even speckle")
            + " If the lesion is there but faint, also dab the tissue around it with label 2."
        )
    return (FAINT,) if verdict.faint else ()
