"""The viewer's point, at which the three planes of a volume meet, in a scan's voxels."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from numpy.typing import ArrayLike

from napari_bayes_us.core.boxes import Box, whole
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.segments import middle_of
from napari_bayes_us.study.work import Work


def voxel_at(viewer: ViewerModel, image: Image) -> np.ndarray:
    return _on_scan(image, image.world_to_data(viewer.dims.point))


def slice_axis(viewer: ViewerModel) -> int:
    """The axis of a volume across which the canvas cuts it, or will once it is back in 2D."""
    extra = viewer.dims.ndim - 3
    return next(int(axis - extra) for axis in viewer.dims.order if axis >= extra)


def go_to_slice(viewer: ViewerModel, image: Image, index: int) -> None:
    voxel = voxel_at(viewer, image)
    voxel[slice_axis(viewer)] = index
    move_to(viewer, image, voxel)


def move_to(viewer: ViewerModel, image: Image, voxel: ArrayLike) -> None:
    dims = viewer.dims
    if image.ndim == 3:
        dims.point = (*dims.point[:-3], *image.data_to_world(_on_scan(image, voxel)))


def _on_scan(image: Image, voxel: ArrayLike) -> np.ndarray:
    last = np.array(image.level_shapes[0][: image.ndim]) - 1
    return np.asarray(np.clip(np.round(np.asarray(voxel)), 0, last), int)


def middle(box: Box) -> list[int]:
    return [(side.start + side.stop - 1) // 2 for side in box]


def go_to_work(viewer: ViewerModel, image: Image, work: Work) -> None:
    """Show the box, or else the segments, or else the middle of a volume."""
    if work.scan.ndim == 2:
        return
    if work.draft.box:
        move_to(viewer, image, middle(work.draft.box))
    elif work.labels.any() and not work.tissues:
        move_to(viewer, image, middle_of(work.labels))
    else:
        move_to(viewer, image, middle(whole(work.scan.shape)))


def go_to_least_certain(viewer: ViewerModel, image: Image, lesion: Lesion) -> int:
    """Show the slice with most voxels expected wrong, passing over those that have marks."""
    viewer.dims.ndisplay = 2
    axis = slice_axis(viewer)
    in_plane = tuple(each for each in range(3) if each != axis)
    doubt, marked = np.zeros((2, lesion.shape[axis]))
    for box, chance in Sparse.of(lesion.probability).parts():
        doubt[box[axis]] += np.minimum(chance, 1 - chance).sum(in_plane)
    for box, marks in () if lesion.scribbles is None else Sparse.of(lesion.scribbles).parts():
        marked[box[axis]] += marks.any(in_plane)
    unmarked = doubt * (marked == 0)
    go_to_slice(viewer, image, at := int((unmarked if unmarked.any() else doubt).argmax()))
    return at
