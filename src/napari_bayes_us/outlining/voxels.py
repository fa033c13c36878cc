"""Bringing an estimate back to the scan's voxels, where marks and a kept mask hold exactly."""

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.core.boxes import Box, sides, union
from napari_bayes_us.core.sparse import exact_bounds
from napari_bayes_us.outlining.estimate import CERTAIN, Estimate
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.outlining.strokes import LESION, points_of
from napari_bayes_us.outlining.task import Task
from napari_bayes_us.outlining.windows import Window

CONVINCING = 0.85  # how sure the network must be against a starting mask, to move its edge


def on_voxels(
    task: Task, first: Estimate, last: Estimate, earlier: Lesion | None
) -> tuple[Box, np.ndarray]:
    """A box of the scan and the probabilities in it, given the estimates before and after marks."""
    axes, shape, start = task.axes, task.levels.shape, task.prompts.start
    possible = Estimate(last.window, last.odds + (CERTAIN - 3)).extent()
    box = (possible & task.limits).box(shape)
    marked = points_of(task.strokes, True, len(shape))
    box = union(box, Window.around(marked).box(shape)) if len(marked) else box
    box = box if start is None else union(box, start.box)
    if earlier is not None:
        box = union(box, axes.box(exact_bounds(earlier.probability)))
    window, marks, place = Window.of(box), task.prompts.marks.on(box), axes.scan_box(box)

    odds = last.on(window, sides(box)).odds
    chance = special.expit(odds) * (odds > 3 - CERTAIN)
    chance *= window.covered_by(task.limits, sides(box)) > 0.5
    chance *= axes.array(task.reader.allowed(place, axes.scan_array(chance > 0.01)))
    if start is not None and task.guide is not None:
        untouched = np.abs(odds - first.on(window, sides(box)).odds) < 0.05
        if earlier is not None:
            chance = np.where(untouched, axes.array(np.asarray(earlier.probability[place])), chance)
        given = start.on(box)
        moved = (chance > 0.5) != given
        held = moved & untouched
        if not task.keeps_start:
            convinced = (np.maximum(chance, 1 - chance) > CONVINCING) | (marks > 0)
            held &= ~ndimage.binary_propagation(moved & convinced, mask=moved)
        chance = np.where(held, np.where(given, 0.501, 0.499), chance)
    for section in task.contours:
        at = (*(slice(None),) * section.axis, int(section.position) - box[section.axis].start)
        chance[at] = marks[at] == LESION if start is None else start.on(box)[at]
    return place, axes.scan_array(np.where(marks, marks == LESION, chance).astype(np.float32))
