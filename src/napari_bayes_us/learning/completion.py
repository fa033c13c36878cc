"""From the marks on a scan to the scores of every class in all of it, by the outlining network.

The class that is marked most widely surrounds the others, which are outlined one structure at a
time. Scores have their classes last, and the surrounding one scores 0.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from napari_bayes_us.core.scan import Array
from napari_bayes_us.learning.calibration import (
    STROKE_BOX,
    STROKE_WINDOWS,
    WALL_LENGTH,
    WALL_REACH,
)
from napari_bayes_us.learning.features import Plane
from napari_bayes_us.learning.layers import layer_odds, lie_level, shared_out
from napari_bayes_us.learning.lessons import Lesson, Marks
from napari_bayes_us.learning.outlines import (
    ABSENT,
    glimpses,
    joined,
    on_cells,
    outlined,
    strokes_of,
)
from napari_bayes_us.learning.view import View
from napari_bayes_us.outlining import image
from napari_bayes_us.outlining.encoding import CONTEXT
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.prompts import Patch
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION
from napari_bayes_us.outlining.windows import Window, signed_distance

DAB = 2  # cells: a shorter mark says nothing of its structure's size
MOST_STRUCTURES = 24  # of one class; more marks than that are outlined together


class Structure(NamedTuple):
    kind: int
    odds: np.ndarray


class Completion(NamedTuple):
    """The scores that a scan's marks gave some of its planes; in a volume, all of them."""

    planes: np.ndarray
    scores: np.ndarray


def surrounding_class(view: View, marks: Marks) -> int:
    places = view.cells_of(marks.points) / view.shape
    kinds = np.unique(marks.classes)
    return int(max(kinds, key=lambda k: places[marks.classes == k, 1:].var(0).sum()))


def completed(lesson: Lesson, surround: int, step: Callable[[], None]) -> Completion:
    marked, count = lesson.marked, len(lesson.labels)
    if lesson.view.is_solid:
        solid = _scores(_in_volume(lesson, surround), marked, count, surround)
        step()
        return Completion(np.arange(len(marked)), solid.astype(np.float16))
    planes, scores = np.flatnonzero((marked >= 0).any((1, 2))), []
    for at in planes.tolist():
        scores.append(_in_plane(lesson.plane(at), marked[at], count, surround))
        step()
    return Completion(planes, np.array(scores, np.float16))


def _in_plane(plane: Plane, marked: np.ndarray, count: int, surround: int) -> np.ndarray:
    """`marked` has each cell's class, or -1."""
    kinds = [k for k in range(count) if k != surround and k in marked and -1 in marked]
    level = kinds if kinds and lie_level(marked) else []
    layers = {k: odds for k in level if (odds := layer_odds(plane, marked, k)) is not None}
    found = [
        Structure(kind, on_cells(_outline(plane, cells, marked, kind), plane))
        for kind in kinds
        if kind not in layers
        for cells in _groups(marked == kind)
    ]
    scores = _scores([*found, *_walls(plane, found, marked)], marked, count, surround)
    if layers:
        shares = shared_out(plane, marked, layers, surround)
        for kind, share in shares.items():
            scores[marked < 0, kind] = share[marked < 0]
    return scores


def _in_volume(lesson: Lesson, surround: int) -> Iterator[Structure]:
    view, marks = lesson.view, lesson.marks
    assert marks is not None
    cells = view.cells_of(marks.points)
    for kind in set(range(len(lesson.labels))) - {surround}:
        for group in _groups(lesson.marked == kind):
            own = group[*cells.T] & (marks.classes == kind)
            used = own | (marks.classes != kind)
            values = np.where(own, LESION, NOT_LESION)
            odds = outlined(view, _painted(view, marks.points[used], values[used]))
            if odds is not None:
                yield Structure(kind, odds)


def _scores(
    found: Iterable[Structure], marked: np.ndarray, count: int, surround: int
) -> np.ndarray:
    certain = ABSENT * (1 - np.eye(count, dtype=np.float32))
    scores = np.tile(certain[surround], (*marked.shape, 1))
    for kind, odds in found:
        scores[..., kind] = np.maximum(scores[..., kind], odds)
    scores[marked >= 0] = certain[marked[marked >= 0]]
    return scores


def _groups(marked: np.ndarray) -> Iterator[np.ndarray]:
    """The marks of one class, structure by structure: strokes within reach of each other."""
    strokes, count = ndimage.label(marked, np.ones((3,) * marked.ndim))
    if not count:
        return
    boxes = [Window.of(box) for box in ndimage.find_objects(strokes)]
    centres, reach = np.array([b.centre for b in boxes]), np.array([b.size.max() for b in boxes])
    apart = np.linalg.norm(centres[:, None] - centres, axis=-1)
    found, group = connected_components(apart < 1.2 * (reach[:, None] + reach))
    if found > MOST_STRUCTURES:
        yield marked
    else:
        yield from (np.append(-1, group)[strokes] == each for each in range(found))


def _outline(plane: Plane, cells: np.ndarray, marked: np.ndarray, kind: int) -> Estimate:
    """The mean of several views, since strokes tell a structure's size only roughly."""
    levels, strokes = plane.levels, strokes_of(plane, cells, marked, kind)
    if np.ptp(np.argwhere(cells), axis=0).max() < DAB:
        return image.first_outline(levels, None, strokes)
    extent, square = Window.around(strokes[0].points), np.sqrt(levels.steps.prod()) / levels.steps
    size = np.maximum(extent.size, 0.5 * (extent.size / square).max() * square)
    box = Window.about(extent.centre, size * STROKE_BOX) & levels.whole
    frames = [(Window.about(extent.centre, size * times), None) for times in STROKE_WINDOWS]
    rough = joined(glimpses(levels, strokes, [*frames, (box.grown(CONTEXT), box)]))
    closer = image.seen(levels, image.framed(levels, rough.extent(), strokes), strokes)
    return joined([rough, closer])


def _walls(plane: Plane, found: list[Structure], marked: np.ndarray) -> Iterator[Structure]:
    """Strokes that run close along another structure mark a wall, which goes on around it."""
    for host in found:
        rivals = [each.odds for each in found if each.kind != host.kind]
        inside = host.odds > np.max([0 * host.odds, *rivals], 0)
        outward = -signed_distance(inside)
        radius = -outward.min()
        for kind in {each.kind for each in found} - {host.kind}:
            cells = (marked == kind) & (outward < 1.5 * radius)
            if not cells.any():
                continue
            middle, far = np.quantile(outward[cells], (0.5, 0.9))
            thickness = max(min(2 * middle, middle + 0.3 * radius), far + 1)
            length = np.linalg.norm(np.ptp(np.argwhere(cells), axis=0))
            depth = np.minimum(outward, thickness - outward)
            for other in found:
                if other.kind not in (kind, host.kind):  # an opening in the wall
                    depth = np.minimum(depth, -signed_distance(other.odds > 0) - thickness / 2)
            if far > WALL_REACH * radius or length < WALL_LENGTH * thickness or depth.max() <= 0:
                continue
            own, around, within = (plane.speckle[at, 0].mean() for at in (cells, depth > 0, inside))
            if abs(around - own) > abs(within - own):  # it is as bright as what it would line
                continue
            band = Estimate(plane.levels.whole, (1.5 * depth).clip(ABSENT, 2))
            strokes = strokes_of(plane, cells, np.where(outward < -2, host.kind, marked), kind)
            seen = image.seen(plane.levels, band.extent().grown(0.2), strokes, guide=band)
            yield Structure(kind, band.odds + on_cells(seen, plane).clip(-4, 4) / 2)


def _painted(view: View, points: np.ndarray, values: np.ndarray) -> Array:
    painted = np.zeros(np.ptp(points, axis=0) + 1, np.uint8)
    painted[*(points - points.min(0)).T] = values
    return Patch(Window.around(points + 0.5).box(view.scan.shape), painted).like(view.scan.data)
