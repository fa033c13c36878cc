"""Outlining one lesion from a box, scribbles or another tool's mask."""

from typing import Any

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.annotation.box_search import searched_box
from napari_bayes_us.annotation.lesion import Lesion
from napari_bayes_us.annotation.outline_image import CONTEXT, image_log_odds
from napari_bayes_us.annotation.outline_loop import loop_log_odds
from napari_bayes_us.annotation.outline_options import OutlineOptions
from napari_bayes_us.annotation.outline_volume import volume_log_odds
from napari_bayes_us.annotation.presence import presence
from napari_bayes_us.annotation.prompts import (
    LESION,
    NOT_LESION,
    Box,
    bounds,
    checked_prompts,
    extent,
    grown,
    union,
    within,
)
from napari_bayes_us.annotation.volume_guides import is_painted, slice_axis
from napari_bayes_us.budget import memory_budget, size_text
from napari_bayes_us.errors import InputError
from napari_bayes_us.scan import Array, Scan, as_scan
from napari_bayes_us.speckle.display import log_amplitude
from napari_bayes_us.speckle.envelope import detect

BYTES_PER_VOXEL = 8  # of the scan: the mask, the probability and the marks
BYTES_PER_READ_VOXEL = 32  # of the box and its surroundings
NO_LESION = "No lesion was found in the box: {}. Draw the box around the lesion."
FAINT = "The outline hardly stands out from the tissue around it. Check that it is a lesion."


def outline(
    scan: Scan | Array,
    box: Box | None = None,
    scribbles: Array | None = None,
    *,
    start: Array | None = None,
    **options: Any,
) -> Lesion:
    """Outline one lesion, dark or bright, in an image or a volume.

    Give any of `box`, `scribbles` and `start`; a box and one dab in the middle of the lesion work
    best. To correct an outline, add a dab in the middle of the error and call again with all the
    marks. The same arguments always give the same result.

    Args:
        scan: A 2D or 3D scan, or a bare array. Only the box and its surroundings are read.
        box: One `slice` per axis, tight or loose. The lesion lies inside it. In a volume, a
            rectangle on one slice (or two slices, for the last two axes) stands for all slices.
        scribbles: On the scan's grid: 1 lesion, 2 not lesion, 0 unmarked. They always hold. A
            closed loop of 1 marks its inside too. In a volume, marks on one slice are enough, and
            slices on which the whole lesion is painted guide the slices between them.
        start: Another tool's mask to refine, on the scan's grid.
        **options: `contrast` ("auto", "dark" or "bright") and `seed`; see `OutlineOptions`.

    Returns:
        The mask and each voxel's probability, on the scan's grid.

    Raises:
        InputError: If the box is off the image or empty, the marks contradict it, or it holds
            nothing but speckle.
    """
    scan, settings = as_scan(scan), OutlineOptions.from_keywords(options)
    _require_room(BYTES_PER_VOXEL * np.prod(scan.shape, dtype=float), "Crop the scan.")
    given = checked_prompts(scan.shape, box, scribbles, start)
    if sum(size > 1 for size in scan.shape) < 2:
        raise InputError(f"A scan of shape {scan.shape} is a single line, with no area to outline.")
    box = given.box or _box_from_marks(scan, given.marks, given.start, settings.contrast)
    crop = grown(box, CONTEXT * extent(box), scan.shape)
    _require_room(BYTES_PER_READ_VOXEL * extent(crop).prod(dtype=float), "Draw a smaller box.")
    level, valid = _levels(scan, crop)
    marks, inner = _with_loops_filled(given.marks[crop]), within(box, crop)
    start = None if given.start is None else given.start[crop]
    if start is not None and start.ndim == 3 and _only_on_separate_slices(start):
        marks, start = np.where(start & (marks == 0), np.uint8(LESION), marks), None

    # The models want time first, depth on the last axis but one, and no axis of length 1.
    order = _model_order(level.shape, scan)
    shape = [level.shape[axis] for axis in order if level.shape[axis] > 1]
    sides = tuple(inner[axis] for axis in order if level.shape[axis] > 1)

    def turned(values: np.ndarray) -> np.ndarray:
        return values.transpose(order).reshape(shape)

    model = volume_log_odds if scan.time_axis is None else loop_log_odds
    model = image_log_odds if len(shape) == 2 else model
    odds = model(
        turned(level), sides, turned(marks), None if start is None else turned(start), settings
    )
    # Marks on both sides of an edge, or a painted region, vouch for a lesion that echoes hide.
    vouched = start is not None or (marks == NOT_LESION).any() or is_painted(marks[inner])
    notes = () if vouched else _checked_presence(turned(level), sides, odds > 0)
    odds = odds.reshape([level.shape[axis] for axis in order]).transpose(np.argsort(order))

    probability, mask = np.zeros(scan.shape, np.float32), np.zeros(scan.shape, bool)
    chance = np.where((odds[inner] > -12) & valid[inner], special.expit(odds[inner]), 0)
    probability[box] = np.where(marks[inner], marks[inner] == LESION, chance)
    mask[box] = probability[box] > 0.5
    if not mask[box].any():
        raise InputError(NO_LESION.format("nothing in it differs from its surroundings"))
    kept_marks = None if scribbles is None else given.marks
    return Lesion(scan, mask, probability, given.box, kept_marks, notes)


def _require_room(needed: float, remedy: str) -> None:
    if needed > (budget := memory_budget(None)):
        raise InputError(
            f"This outline needs {size_text(needed)} of memory, and {size_text(budget)} can be "
            f"spared. {remedy}"
        )


def _levels(scan: Scan, crop: Box) -> tuple[np.ndarray, np.ndarray]:
    """A crop's log-compressed level, and where it shows tissue. Gaps get the median level."""
    whole = tuple(slice(0, size) for size in scan.shape)
    # The envelope of RF needs whole beam lines.
    lines = tuple(
        whole[axis] if axis == scan.depth_axis and scan.signal == "rf" else side
        for axis, side in enumerate(crop)
    )
    level = detect(np.asarray(scan.data[lines]), scan.signal, scan.depth_axis)[within(crop, lines)]
    if scan.signal != "display":
        level = log_amplitude(Scan(level, "envelope"))
    elif min(level.shape) > 1 and level.ndim == 3 and scan.time_axis is None:
        level = log_amplitude(Scan(level, "display"))
    valid = np.isfinite(level)
    if scan.valid is not None:
        valid &= np.asarray(scan.valid[crop])
    if not valid.any():
        raise InputError(NO_LESION.format("it lies outside the scanned area"))
    if not valid.all():
        level = np.where(valid, level, np.median(level[valid]))
    return level.astype(np.float32, copy=False), valid


def _model_order(shape: tuple[int, ...], scan: Scan) -> list[int]:
    others = (axis for axis in range(scan.ndim) if axis != scan.depth_axis)
    order = sorted(others, key=lambda axis: (shape[axis] > 1, axis != scan.time_axis))
    order.insert(-1, scan.depth_axis)
    return order


def _box_from_marks(scan: Scan, marks: np.ndarray, start: np.ndarray | None, contrast: str) -> Box:
    marked = marks == LESION
    shown = bounds(marked if start is None else marked | start)
    box = grown(shown, 0.3 * extent(shown) + 2, scan.shape)
    plane = [slice(0, size) for size in scan.shape]
    axes = list(range(scan.ndim))
    if scan.ndim == 3:
        drawn = marked if start is None else start
        across = slice_axis(drawn)
        axes.remove(across)
        if start is None or _only_on_separate_slices(start):
            box = (*box[:across], plane[across], *box[across + 1 :])
        fullest = int(drawn[shown].sum(tuple(axes)).argmax()) + shown[across].start
        plane[across] = slice(fullest, fullest + 1)
    if start is not None:
        return box
    shape = [scan.shape[axis] for axis in axes]
    image, marks = _levels(scan, tuple(plane))[0].reshape(shape), marks[tuple(plane)].reshape(shape)
    if scan.depth_axis == axes[1]:
        image, marks, axes = image.T, marks.T, axes[::-1]
    found = dict(zip(axes, searched_box(image, _with_loops_filled(marks), contrast), strict=True))
    return union(box, tuple(found.get(axis, side) for axis, side in enumerate(box)))


def _with_loops_filled(marks: np.ndarray) -> np.ndarray:
    """The marks, with the inside of each closed loop of lesion marks marked too."""
    marked = marks == LESION
    if not marked.any():
        return marks
    used = bounds(marked)
    in_plane = ndimage.generate_binary_structure(marks.ndim, 1)
    if marks.ndim == 3:
        np.moveaxis(in_plane, slice_axis(marked), 0)[::2] = False
    gaps, count = ndimage.label(np.pad(~marked[used], 1, constant_values=True), in_plane)
    enclosed = np.ones(count + 1, bool)
    enclosed[gaps[np.pad(marks[used] == NOT_LESION, 1, constant_values=True)]] = False
    filled = marks.copy()
    filled[used][enclosed[gaps[(slice(1, -1),) * marks.ndim]]] = LESION
    return filled


def _only_on_separate_slices(mask: np.ndarray) -> bool:
    axis = slice_axis(mask)
    used = np.flatnonzero(np.moveaxis(mask, axis, 0).any((1, 2)))
    return mask.shape[axis] > 1 and 1 not in np.diff(used)


def _checked_presence(level: np.ndarray, box: Box, mask: np.ndarray) -> tuple[str, ...]:
    """Refuse a box of pure speckle, and remark on a faint outline."""
    found = presence(level, box, mask)
    if found.absent:
        raise InputError(
            NO_LESION.format("it holds only even speckle")
            + " If the lesion is there but faint, also dab the tissue around it with label 2."
        )
    return (FAINT,) if found.faint else ()
