"""Marks that are whole outlines: closed loops, and slices of a volume painted in full."""

import numpy as np
from scipy import ndimage

from napari_bayes_us.outlining import image
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS
from napari_bayes_us.outlining.prompts import Patch
from napari_bayes_us.outlining.sections import SURE, Section
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION, strokes_in
from napari_bayes_us.outlining.windows import Window

PAINTED = 0.12  # of a box's rectangle, which is more than a dab covers
THINNEST = 3.2  # voxels from the middle to the edge; a click or a line is thinner


def slice_axis(marked: np.ndarray) -> int | None:
    """The axis across the slices that were drawn on, if the marks are flat."""
    touching = [
        np.count_nonzero(each[1:] & each[:-1])
        for each in (np.moveaxis(marked, axis, 0) for axis in range(3))
    ]
    flattest, second, _ = np.argsort(touching).tolist()
    return flattest if touching[flattest] < 0.8 * touching[second] else None


def with_loops_filled(marks: Patch) -> Patch:
    """The marks, with the inside of each closed loop of lesion marks marked too."""
    marked, ndim = marks.values == LESION, marks.values.ndim
    across = slice_axis(marked) if ndim == 3 else None
    in_plane = ndimage.generate_binary_structure(ndim, 1)
    if across is not None:
        np.moveaxis(in_plane, across, 0)[::2] = False
    gaps, count = ndimage.label(np.pad(~marked, 1, constant_values=True), in_plane)
    enclosed = np.ones(count + 1, bool)
    enclosed[gaps[np.pad(marks.values == NOT_LESION, 1, constant_values=True)]] = False
    inside = enclosed[gaps[(slice(1, -1),) * ndim]]
    return Patch(marks.box, np.where(inside, np.uint8(LESION), marks.values))


def is_on_separate_slices(mask: np.ndarray) -> bool:
    axis = slice_axis(mask)
    if axis is None:
        return False
    return 1 not in np.diff(np.flatnonzero(np.moveaxis(mask, axis, 0).any((1, 2))))


def contours_in(levels: Levels, box: Window | None, marks: Patch, all_are: bool) -> list[Section]:
    """The slices of a volume on which the user has outlined the whole structure."""
    marked = marks.values == LESION
    axis = slice_axis(marked) if marked.any() else None
    if axis is None:
        return []
    planes, source = np.moveaxis(marked, axis, 0), Window.of(marks.box).without(axis)
    areas, positions = planes.sum((1, 2)), marks.corner[axis] + np.arange(len(planes)) + 0.5
    largest = int(areas.argmax())
    plane = levels.plane(axis, positions[largest])
    if not (all_are or _is_outline(plane, box and box.without(axis), planes[largest], source)):
        return []
    # Smaller marks are dabs, unless they are solid slices near the structure's ends.
    least = 0 if all_are else 0.15 * _thickness(planes[largest]) + 2
    sections = []
    for at in np.flatnonzero(areas):
        if at == largest or _thickness(planes[at]) > least:
            window = image.framed(plane, Window.around(np.argwhere(planes[at]) + source.low + 0.5))
            outline = Estimate.of_mask(planes[at], source, window, CELLS)
            sections.append(Section(axis, positions[at], outline))
    return sections


def _is_outline(plane: Levels, box: Window | None, marked: np.ndarray, source: Window) -> bool:
    """Whether a slice's marks cover most of what the network finds there."""
    if box is not None and marked.sum() > PAINTED * box.size.prod():
        return True
    if _thickness(marked) < THINNEST:
        return False
    strokes = strokes_in(marked, source.low)
    if box is None:  # a dab and a painted lesion differ only in a wider view
        wide = Window.around(np.argwhere(marked) + source.low + 0.5).grown(1.5)
        found = image.seen(plane, wide, strokes)
    else:
        found = image.first_outline(plane, box, strokes)
    return bool((found.odds > SURE).mean() * found.window.size.prod() < 1.6 * marked.sum())


def _thickness(marked: np.ndarray) -> float:
    return float(ndimage.distance_transform_edt(np.pad(marked, 1)).max())
