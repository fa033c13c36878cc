"""How marks move a lesion's surface: slices outlined by hand, and corrective dabs.

The surface is given as each cell's distance inside it.
"""

import numpy as np
from scipy import ndimage

from napari_bayes_us.annotation.prompts import LESION, NOT_LESION, bounds, extent
from napari_bayes_us.annotation.resampling import blurred, signed_distance
from napari_bayes_us.annotation.volume_region import Cells, relative_radius


def slice_axis(marked: np.ndarray) -> int:
    """The axis across the slices that were drawn on: the one with the flattest marks."""
    touching = [
        np.count_nonzero(each[1:] & each[:-1])
        for each in (np.moveaxis(marked[bounds(marked)], axis, 0) for axis in range(3))
    ]
    return int(np.argmin(touching))


def is_painted(marks: np.ndarray) -> bool:
    """Whether lesion marks cover more of some slice of the box than a dab would."""
    marked = marks == LESION
    if marks.ndim == 3 and marked.any():
        return bool(np.moveaxis(marked, slice_axis(marked), 0).mean((1, 2)).max() > 0.1)
    return bool(marked.mean() > 0.1)


def through_outlined_slices(
    distance: np.ndarray, drawn: np.ndarray, cells: Cells, axis: int, clear: bool, whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The surface moved onto the slices outlined by hand, and how much of its doubt remains.

    What the hand changed on those slices is interpolated between them, so the echoes still shape
    what lies between.

    Args:
        distance: The surface.
        drawn: Each cell's marked share.
        cells: The volume.
        axis: The axis across the drawn slices.
        clear: Whether the echoes show the lesion well. If not, an ellipsoid stands in for them.
        whole: Whether everything drawn is known to be an outline, and none of it a dab.
    """
    planes, drawn, in_box, marks = (
        np.moveaxis(each, axis, 0) for each in (distance, drawn, cells.in_box, cells.marks)
    )
    outlined = np.flatnonzero((drawn > 0.5).any((1, 2))).tolist()
    if not whole:
        outlined = _outlined(drawn > 0.5, planes > 0, marks, in_box, clear)
    if not outlined:
        return distance, np.ones(1, np.float32)
    if not clear:
        planes = _ellipsoid_through(drawn > 0.5, outlined, in_box)
    hands = [_in_plane(drawn[at] - 0.5) for at in outlined]
    changes = [_change(planes[at], hand) for at, hand in zip(outlined, hands, strict=True)]
    # Kriging with a Matérn covariance whose range follows the lesion's length.
    reach = max(np.count_nonzero((planes > 0).any((1, 2))), np.ptp(outlined), 2) / 3
    gaps = np.sqrt(3) * np.abs(np.arange(len(planes))[:, None] - outlined) / reach
    covariance = (1 + gaps) * np.exp(-gaps)
    weights = np.linalg.solve(covariance[outlined] + 1e-3 * np.eye(len(outlined)), covariance.T).T
    remaining = np.sqrt((1 - (weights * covariance).sum(1)).clip(0.01, 1))[:, None, None]
    moved = planes + np.tensordot(weights, changes, 1)
    moved[outlined] = hands
    return np.moveaxis(moved, 0, axis), np.moveaxis(remaining, 0, axis)


def _outlined(
    painted: np.ndarray, found: np.ndarray, marks: np.ndarray, in_box: np.ndarray, clear: bool
) -> list[int]:
    """The slices whose marks are an outline rather than dabs or strokes."""
    area, found, room = (each.sum((1, 2)) for each in (painted, found, in_box))
    solid = np.array([plane.any() and plane[bounds(plane)].mean() > 0.4 for plane in painted])
    outline = clear & (area > np.maximum(0.6 * found, 0.12 * found.max()))
    generous = np.count_nonzero(solid & (area > 0.1 * room))
    if generous > (1 if clear else 0):
        outline |= area > 0.2 * area.max()
    complete = (area > 0) & (((marks > 0) & in_box).sum((1, 2)) > 0.9 * room)
    return np.flatnonzero(complete | (solid & outline)).tolist()


def _ellipsoid_through(painted: np.ndarray, outlined: list[int], in_box: np.ndarray) -> np.ndarray:
    """The distance inside an ellipsoid that ends where the outlines' shrinking areas suggest."""
    box = bounds(painted[outlined])
    radii = extent(box) / 2
    centre = np.array([side.start for side in box]) + radii - 0.5
    centre[0] = np.mean([outlined[0], outlined[-1]])
    radii[0] = max(0.3 * extent(bounds(in_box))[0], 0.6 * np.ptp(outlined) + 0.5)
    if len(outlined) > 2:  # an ellipsoid's cross-section is a parabola along its axis
        area = np.polynomial.Polynomial.fit(outlined, painted[outlined].sum((1, 2)), 2)
        ends = area.roots()
        if area.coef[2] < 0 and np.ptp(ends.real) < 2 * len(painted):
            centre[0], radii[0] = ends.real.mean(), max(np.ptp(ends.real) / 2, 0.5)
    return (1 - relative_radius(painted.shape, centre, radii)) * radii[1:].mean()


def _change(distance: np.ndarray, hand: np.ndarray) -> np.ndarray:
    """What brings `distance` to 0 along a hand-drawn outline, carried out to the whole slice."""
    rim = np.abs(hand) <= np.abs(hand).min() + 0.7
    nearest = ndimage.distance_transform_edt(~rim, return_distances=False, return_indices=True)
    change = blurred(rim * (hand - distance), 1.5) / (blurred(rim, 1.5) + 1e-9)
    return blurred(change[tuple(nearest)], 1)


def _in_plane(inside: np.ndarray) -> np.ndarray:
    """The distance within a slice from where `inside` crosses 0."""
    slope = np.hypot(*np.gradient(np.pad(inside, 1, "edge")))[1:-1, 1:-1]
    whole = signed_distance(inside > 0)
    return np.where(np.abs(whole) < 1, (inside / (slope + 1e-6)).clip(-1, 1), whole)


def past_corrections(distance: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The surface moved past each mark on its wrong side, by as much again as the mark is wrong."""
    moved = distance
    for value, sign in ((LESION, 1), (NOT_LESION, -1)):
        # One voxel marks a whole cell, so marks less than a cell out may well be right.
        wrong = (marks == value) & (sign * distance < -1)
        if wrong.any():
            away, nearest = ndimage.distance_transform_edt(~wrong, return_indices=True)
            error = np.abs(distance[tuple(nearest)])
            moved = moved + sign * 1.6 * error * np.exp(-0.5 * (away / (error + 1)) ** 2)
    return moved
