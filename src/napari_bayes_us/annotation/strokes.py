"""The separate strokes in 2D scribbles, and how far any point is from them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_bayes_us.annotation.prompts import bounds
from napari_bayes_us.jit import compiled

MOST_POINTS = 400
THIN = 2.0  # pixels


@dataclass(frozen=True, eq=False)
class Stroke:
    """One connected mark: its innermost point, half-width and rim, in pixels.

    A round dab of modest size is `pointed`: it stands for a region around it. Any other mark says
    only that it is right, and counts as a thin line along its rim.
    """

    centre: np.ndarray
    radius: float
    area: int
    rim: np.ndarray
    pointed: bool


def strokes_in(marked: np.ndarray, widest_dab: float = np.inf) -> list[Stroke]:
    if not marked.any():
        return []
    used = bounds(marked)
    labels, _ = ndimage.label(marked[used], np.ones((3, 3)))
    strokes = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        corner = np.array([a.start + b.start - 1 for a, b in zip(used, box, strict=True)])
        stroke = np.pad(labels[box] == label, 1)
        depth = ndimage.distance_transform_edt(stroke)
        ridge = np.argwhere(depth >= 0.9 * depth.max())
        centre = ridge[np.square(ridge - ridge.mean(0)).sum(1).argmin()]
        rim = np.argwhere(depth == 1)
        radius, area = float(depth.max()), int(stroke.sum())
        pointed = radius <= widest_dab and area < 1.6 * np.pi * (radius + 1) ** 2
        radius = radius if pointed else min(radius, THIN)
        strokes.append(Stroke(centre + corner, radius, area, rim + corner, pointed))
    return strokes


def nearest_stroke(strokes: list[Stroke], points: np.ndarray) -> tuple[np.ndarray, ...]:
    """For points of shape (2, n): the distance to a stroke, its radius, and its nearest middle.

    The middle of a dab is its centre; that of a long stroke is taken to be its rim.
    """
    thinning = 1 + sum(len(stroke.rim) for stroke in strokes) // MOST_POINTS
    rims = [stroke.rim[::thinning] for stroke in strokes]
    rim = np.concatenate(rims).astype(np.float32)
    owner = np.repeat(np.arange(len(strokes)), [len(each) for each in rims])
    radius = np.array([stroke.radius for stroke in strokes])[owner]
    centre = np.array([stroke.centre for stroke in strokes])[owner]
    middle = np.where((np.hypot(*(rim - centre).T) < 2 * radius)[:, None], centre, rim)
    nearest = _nearest(rim, np.ascontiguousarray(points, np.float32))
    return np.hypot(*(points - middle[nearest].T)), radius[nearest], middle[nearest].T


@compiled
def _nearest(targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    rows, columns = points[0], points[1]
    best = np.full(len(rows), np.inf, np.float32)
    nearest = np.zeros(len(rows), np.int32)
    for target in range(len(targets)):
        row, column = targets[target]
        for point in range(len(rows)):
            down, across = rows[point] - row, columns[point] - column
            distance = down * down + across * across
            nearest[point] = target if distance < best[point] else nearest[point]
            best[point] = min(best[point], distance)
    return nearest
