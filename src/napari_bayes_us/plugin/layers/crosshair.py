"""The viewer's point, at which the three planes of a volume meet, in a scan's voxels."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from numpy.typing import ArrayLike

from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.segments import middle_of
from napari_bayes_us.study.work import Work


def voxel_at(viewer: ViewerModel, image: Image) -> np.ndarray:
    return _on_scan(image, image.world_to_data(viewer.dims.point))


def move_to(viewer: ViewerModel, image: Image, voxel: ArrayLike) -> None:
    dims = viewer.dims
    if image.ndim == 3:
        dims.point = (*dims.point[:-3], *image.data_to_world(_on_scan(image, voxel)))


def _on_scan(image: Image, voxel: ArrayLike) -> np.ndarray:
    last = np.array(image.level_shapes[0][: image.ndim]) - 1
    return np.asarray(np.clip(np.round(np.asarray(voxel)), 0, last), int)


def go_to_work(viewer: ViewerModel, image: Image, work: Work) -> None:
    """Show the box, or else the segments, or else the middle of a volume."""
    if work.scan.ndim == 2:
        return
    if work.draft.box:
        move_to(viewer, image, [(side.start + side.stop - 1) // 2 for side in work.draft.box])
    elif work.labels.any() and not work.tissues:
        move_to(viewer, image, middle_of(work.labels))
    else:
        move_to(viewer, image, (np.array(work.scan.shape) - 1) // 2)


def go_to_least_certain(viewer: ViewerModel, image: Image, lesion: Lesion) -> int:
    """Show the slice with most voxels expected wrong, passing over those that have marks."""
    viewer.dims.ndisplay = 2
    extra = viewer.dims.ndim - image.ndim
    axis = next(each - extra for each in reversed(viewer.dims.not_displayed) if each >= extra)
    in_plane = tuple(each for each in range(3) if each != axis)
    doubt, marked = np.zeros((2, lesion.shape[axis]))
    for box, chance in Sparse.of(lesion.probability).parts():
        doubt[box[axis]] += np.minimum(chance, 1 - chance).sum(in_plane)
    for box, marks in () if lesion.scribbles is None else Sparse.of(lesion.scribbles).parts():
        marked[box[axis]] += marks.any(in_plane)
    unmarked = doubt * (marked == 0)
    voxel = voxel_at(viewer, image)
    voxel[axis] = (unmarked if unmarked.any() else doubt).argmax()
    move_to(viewer, image, voxel)
    return int(voxel[axis])
