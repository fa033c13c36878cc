"""Regions and scribbles, from a layer to an array on the scan's grid."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.plugin.layers.conversion import link_of, on_grid
from napari_bayes_us.plugin.window import unwrapped

ELLIPSE_SIDES = 128


def marks_of(marks: Any, image: Image, viewer: ViewerModel) -> Array | None:
    """A private copy of a Labels layer on `image`'s grid. Arrays and None pass through."""
    marks = unwrapped(marks)
    if not isinstance(marks, Layer):
        return marks
    if not isinstance(marks, Labels):
        raise InputError(f"“{marks.name}” is not a Labels layer. Paint the marks in one.")
    shape, wanted = (tuple(map(int, each.level_shapes[0])) for each in (marks, image))
    link = link_of(marks)
    placed_by_its_file = link is not None and link.mask is not None and link.mask.spacing
    if shape != wanted and not placed_by_its_file and not _spans_the_scene(marks, viewer):
        raise InputError(
            f"“{marks.name}” has shape {shape}, but the scan has shape {wanted}. "
            "Paint in a layer made with the New labels button."
        )
    return on_grid(marks, image).copy()  # the user may paint on while the job reads it


def _spans_the_scene(marks: Labels, viewer: ViewerModel) -> bool:
    """Whether it could come from New labels, which spans the selected layer or all of them."""
    others = [layer for layer in viewer.layers if layer is not marks]
    images = [layer for layer in others if isinstance(layer, Image)]
    for layers in (others, images, *([image] for image in images)):
        scene, own = viewer.layers.get_extent(layers).world, marks.extent
        if scene.shape == own.world.shape and (abs(scene - own.world) < 0.75 * own.step).all():
            return True
    return False


def region_of(region: Any, image: Image, viewer: ViewerModel) -> Array | None:
    """Like `marks_of`, and also the inside of a Shapes layer, carried through all slices."""
    region = unwrapped(region)
    if isinstance(region, Shapes):
        return inside_shapes(region, image)
    return marks_of(region, image, viewer)


def voxels_of(shapes: Shapes, points: np.ndarray, image: Image) -> np.ndarray:
    """Points of a Shapes layer in the voxels of `image`."""
    padding = [0.0] * image.ndim  # napari lines layers up by their last axes
    world = ([*padding, *shapes.data_to_world(point)][-image.ndim :] for point in points)
    return np.array([image.world_to_data(point) for point in world])


def inside_shapes(region: Shapes, image: Image) -> np.ndarray:
    from skimage.draw import polygon2mask

    shape = tuple(map(int, image.level_shapes[0]))
    inside = np.zeros((1,) * len(shape), bool)
    for corners, kind in zip(region.data, region.shape_type, strict=True):
        if kind in ("line", "path"):
            continue
        voxels = voxels_of(region, corners, image)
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
