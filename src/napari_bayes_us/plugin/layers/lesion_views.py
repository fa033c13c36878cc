"""Two ways to check an outline in a volume: its least certain slice, and its surface."""

from collections.abc import Callable

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.docks.annotator import Annotator
from napari_bayes_us.plugin.layers.conversion import geometry_of
from napari_bayes_us.plugin.layers.draft import COLOURS


def go_to_least_certain(viewer: ViewerModel, image: Image, lesion: Lesion) -> int:
    """Show the slice with most voxels expected wrong, passing over those that have marks."""
    viewer.dims.ndisplay = 2
    extra = viewer.dims.ndim - image.ndim
    axis = next(each - extra for each in reversed(viewer.dims.not_displayed) if each >= extra)
    in_plane = tuple(each for each in range(3) if each != axis)
    doubt = np.minimum(lesion.probability, 1 - lesion.probability).sum(in_plane)
    unmarked = doubt if lesion.scribbles is None else doubt * ~lesion.scribbles.any(in_plane)
    voxel = np.zeros(3)
    voxel[axis] = (unmarked if unmarked.any() else doubt).argmax()
    viewer.dims.set_point(axis + extra, image.data_to_world(voxel)[axis])
    return int(voxel[axis])


class MeshView:
    """A mask's surface in 3D, for as long as the viewer stays in 3D."""

    def __init__(self, annotator: Annotator, mask: np.ndarray, on_close: Callable[[], None]):
        from napari_bayes_us.io.formats.mesh import voxel_mesh

        self._viewer, self._on_close = annotator.viewer, on_close
        # Rendered as volumes these would hide the surface, and be slow to draw.
        others = (annotator.image, annotator.labels, *annotator.layers.all)
        self._hidden = [layer for layer in others if layer.visible]
        self._layers, self._tool = annotator.layers, annotator.layers.tool
        self._point = self._viewer.dims.point
        # Normals are worked out before a layer's scale, so scaled voxels would be shaded wrongly.
        vertices, faces = voxel_mesh(mask)
        mesh = (vertices * annotator.image.scale, faces)
        for layer in self._hidden:
            layer.visible = False
        self._viewer.dims.ndisplay = 3
        self.layer = self._viewer.add_surface(
            mesh,
            name="Lesion surface",
            colormap={"name": "lesion", "colors": [COLOURS["outline"]] * 2},
            shading="smooth",
            **geometry_of(annotator.image) | {"scale": (1, 1, 1)},
        )
        self._viewer.dims.events.ndisplay.connect(self.close)

    def close(self) -> None:
        self._viewer.dims.events.ndisplay.disconnect(self.close)
        if self.layer in self._viewer.layers:
            self._viewer.layers.remove(self.layer)
        self._viewer.dims.ndisplay = 2
        self._viewer.dims.point = self._point
        for layer in self._hidden:
            layer.visible = True
        if self._tool and self._layers.marks in self._viewer.layers:
            self._layers.tool = self._tool
        self._on_close()
