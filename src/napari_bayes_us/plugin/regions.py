"""Regions and scribbles, from a layer to an array on the scan's grid."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes

from napari_bayes_us.errors import InputError
from napari_bayes_us.plugin.jobs import unwrapped
from napari_bayes_us.plugin.layers import on_grid
from napari_bayes_us.scan import Array

ELLIPSE_SIDES = 128


def marks_of(marks: Any, image: Image) -> Array | None:
    """A private copy of a Labels layer on `image`'s grid. Arrays and None pass through."""
    marks = unwrapped(marks)
    if not isinstance(marks, Layer):
        return marks
    if not isinstance(marks, Labels):
        raise InputError(f"“{marks.name}” is not a Labels layer. Paint the marks in one.")
    return on_grid(marks, image).copy()  # the user may paint on while the job reads it


def region_of(region: Any, image: Image, shape: tuple[int, ...]) -> Array | None:
    """Like `marks_of`, and also the inside of a Shapes layer, carried through all slices."""
    region = unwrapped(region)
    if not isinstance(region, Shapes):
        return marks_of(region, image)
    from skimage.draw import polygon2mask

    inside = np.zeros((1,) * len(shape), bool)
    for corners, kind in zip(region.data, region.shape_type, strict=True):
        if kind in ("line", "path"):
            continue
        padding = [0.0] * len(shape)  # napari lines layers up by their last axes
        world = ([*padding, *region.data_to_world(corner)][-len(shape) :] for corner in corners)
        voxels = np.array([image.world_to_data(point) for point in world])
        plane = np.sort(np.argsort(np.ptp(voxels, axis=0), kind="stable")[-2:])
        outline = _ellipse(voxels[:, plane]) if kind == "ellipse" else voxels[:, plane]
        filled = polygon2mask([shape[axis] for axis in plane], outline)
        inside = inside | filled.reshape([n if a in plane else 1 for a, n in enumerate(shape)])
    if not inside.any():
        raise InputError(
            f"The region “{region.name}” is empty. Draw a rectangle, ellipse or polygon on the "
            "scan, or choose the whole scan."
        )
    return np.broadcast_to(inside, shape)


def _ellipse(corners: np.ndarray) -> np.ndarray:
    """A polygon round the ellipse that napari stores as the corners of its box."""
    turn = np.linspace(0, 2 * np.pi, ELLIPSE_SIDES, endpoint=False)[:, None]
    first, second = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
    return corners.mean(axis=0) + np.cos(turn) * first + np.sin(turn) * second
