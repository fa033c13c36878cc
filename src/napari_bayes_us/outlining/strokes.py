"""The user's marks, as separate strokes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.windows import signed_distance

LESION, NOT_LESION = 1, 2


@dataclass(frozen=True, eq=False)
class Stroke:
    """Voxels with one mark, as the coordinates of their centres."""

    is_target: bool
    points: np.ndarray

    @property
    def middle(self) -> np.ndarray:
        return self.points.mean(0)

    @property
    def is_round(self) -> bool:
        """Whether it is a click or a dab rather than a line."""
        longest = np.ptp(self.points, axis=0).max() + 1
        return bool(longest <= 6 or len(self.points) > 0.4 * longest**2)

    def agrees_with(self, estimate: Estimate) -> bool:
        return bool(((estimate.at(self.points) > 0) == self.is_target).all())

    def support(self, estimate: Estimate) -> float:
        """The log odds that an estimate gives this mark."""
        return float(estimate.at(self.points).mean()) * (1 if self.is_target else -1)

    def on_plane(self, axis: int, position: float) -> list["Stroke"]:
        """The part of it that lies in a slice, if any."""
        near = np.abs(self.points[:, axis] - position) < 0.51
        return [Stroke(self.is_target, np.delete(self.points[near], axis, 1))] * bool(near.any())


def strokes_in(marks: np.ndarray, corner: np.ndarray) -> list[Stroke]:
    """The connected marks of a crop that starts at the voxel `corner`."""
    strokes = []
    for value in (LESION, NOT_LESION):
        pieces, _ = ndimage.label(marks == value, np.ones((3,) * marks.ndim))
        for indices in ndimage.value_indices(pieces, ignore_value=0).values():
            strokes.append(Stroke(value == LESION, np.stack(indices, 1) + corner + 0.5))
    return strokes


def points_of(strokes: Iterable[Stroke], is_target: bool, ndim: int) -> np.ndarray:
    chosen = [stroke.points for stroke in strokes if stroke.is_target == is_target]
    return np.concatenate([np.empty((0, ndim)), *chosen])


def depths_of(strokes: list[Stroke], estimate: Estimate) -> list[np.ndarray]:
    """How many cells each point of each stroke lies on its own side of an outline."""
    distance = signed_distance(estimate.inside)
    return [estimate.at(each.points, distance) * (1 if each.is_target else -1) for each in strokes]


def most_contradicted(
    strokes: list[Stroke], estimate: Estimate
) -> tuple[Stroke, np.ndarray] | None:
    """The stroke that lies farthest on the wrong side of an outline, and its farthest point.

    Marks come without their order. People correct the largest error first, so this recovers it.
    """
    wrong = [(each, (estimate.at(each.points) > 0) != each.is_target) for each in strokes]
    wrong = [(each, each.points[where]) for each, where in wrong if where.any()]
    if not wrong:
        return None
    distance = np.abs(signed_distance(estimate.inside))
    depths = [estimate.at(points, distance) for _, points in wrong]
    worst = int(np.argmax([each.max() for each in depths]))
    stroke, points = wrong[worst]
    deep = points[depths[worst] >= 0.5 * depths[worst].max()]
    offsets = np.square(deep - deep.mean(0)).sum(1)
    nearest = deep[offsets < offsets.min() + 1e-6]
    return stroke, nearest[np.abs(estimate.at(nearest)).argmax()]
