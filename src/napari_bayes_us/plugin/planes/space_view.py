"""The segments' surfaces among the three planes, in 3D."""

from typing import Any, NamedTuple

import numpy as np
from vispy import scene
from vispy.gloo.context import forget_canvas
from vispy.visuals.transforms import MatrixTransform

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.labels import Colour
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.formats.mesh import voxel_mesh
from napari_bayes_us.plugin.planes.plane import Plane

MOST_VOXELS = 64  # along a side of a surface: a small view shows no more, and draws quickly
MOST_PIXELS = 256  # along a side of a plane, likewise


class Surface(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray


def surface_of(box: Box, crop: np.ndarray, colour: Colour, scan: Scan, opacity: float) -> Surface:
    """In patient space, and shaded once and for all. It may be called on any thread."""
    strides = -(-np.array(crop.shape) // MOST_VOXELS)
    padding = [(0, -side % stride) for side, stride in zip(crop.shape, strides, strict=True)]
    crop = np.pad(crop, padding)
    blocks = crop.reshape(np.column_stack([crop.shape // strides, strides]).ravel())
    vertices, faces = voxel_mesh(blocks.any(axis=(1, 3, 5)))  # a thin part is not lost
    voxels = vertices * strides + (strides - 1) / 2 + [side.start for side in box]
    vertices = voxels @ scan.to_patient[:3, :3].T + scan.to_patient[:3, 3]
    first, second, third = vertices[faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces.T, np.cross(second - first, third - first))
    facing = np.abs(normals @ (0.48, 0.6, 0.64)) / np.linalg.norm(normals, axis=1).clip(1e-30)
    colours = np.column_stack(
        [np.outer(0.45 + 0.55 * facing, colour), np.full(len(facing), opacity)]
    )
    return Surface(vertices.astype(np.float32), faces.astype(np.uint32), colours.clip(0, 1))


class SpaceView:
    """Drag to turn it, and scroll to zoom.

    Attributes:
        native: Its Qt widget.
        surfaces: Those on show, in the order of drawing.
    """

    def __init__(self) -> None:
        self._canvas = scene.SceneCanvas(bgcolor="black", size=(200, 200))
        self.native = self._canvas.native
        self.native.setMinimumSize(120, 120)
        self.surfaces: list[Surface] = []
        self._view = self._canvas.central_widget.add_view()
        self._view.camera = scene.TurntableCamera(fov=0)
        self._planes = [self._plane() for _ in range(3)]
        self._mesh = scene.visuals.Mesh(parent=self._view.scene)
        # Drawn last and without a depth test, a surface shows through the planes in front of it.
        self._mesh.set_gl_state("translucent", depth_test=False, cull_face=True)
        self._mesh.order, self._mesh.visible = 1, False
        self._framed: Any = None

    def _plane(self) -> Any:
        image = scene.visuals.Image(np.zeros((1, 1, 4), np.uint8), parent=self._view.scene)
        image.set_gl_state("translucent", depth_test=False, cull_face=False)
        image.transform = MatrixTransform()
        return image

    def show_planes(self, scan: Scan, voxel: np.ndarray, pictures: dict[Plane, np.ndarray]) -> None:
        for visual in self._planes:
            visual.visible = False
        for plane, picture in pictures.items():
            strides = -(-np.array(picture.shape[:2]) // MOST_PIXELS)
            picture = picture[:: strides[0], :: strides[1]]
            # vispy puts a picture's columns along x, and its corner at the origin.
            to_voxels = np.eye(4)[:, [plane.columns, plane.rows, plane.normal, 3]]
            to_voxels[:, :2] *= strides[::-1]
            to_voxels[:3, 3], to_voxels[plane.normal, 3] = -0.5, voxel[plane.normal]
            visual = self._planes[plane.normal]
            # The darker a voxel, the clearer it is, so that a black surround hides nothing.
            cover = np.maximum.reduce([*picture.T[:3]]).T.clip(0, 50) * np.uint8(4)
            visual.set_data(np.dstack([picture[..., :3], cover]))
            visual.transform.matrix, visual.visible = (scan.to_patient @ to_voxels).T, True
        self._frame(scan)
        self._canvas.update()

    def show_surfaces(self, surfaces: list[Surface]) -> None:
        self.surfaces, self._mesh.visible = surfaces, bool(surfaces)
        if surfaces:
            starts = np.cumsum([0, *(len(each.vertices) for each in surfaces)], dtype=np.uint32)
            self._mesh.set_data(
                np.concatenate([each.vertices for each in surfaces]),
                np.concatenate(
                    [each.faces + at for each, at in zip(surfaces, starts, strict=False)]
                ),
                vertex_colors=np.concatenate([each.colours for each in surfaces]),
            )
        self._canvas.update()

    def _frame(self, scan: Scan) -> None:
        """Look at the whole scan, with the probe on top, unless it is the one in view."""
        framed, self._framed = self._framed, (scan.shape, scan.to_patient.tobytes())
        if framed == self._framed:
            return
        camera, edges = self._view.camera, scan.voxel_edges
        down = edges[scan.depth_axis]
        axis = int(np.abs(down).argmax())
        camera.up = "+-"[int(down[axis] > 0)] + "xyz"[axis]
        camera.center = tuple((np.array(scan.shape) - 1) / 2 @ edges + scan.to_patient[:3, 3])
        camera.scale_factor = 1.1 * float((np.array(scan.shape) * scan.steps).max())
        camera.azimuth, camera.elevation = 30, 25

    def close(self) -> None:
        """vispy's own `close` handles events, which crashes a window that is being destroyed."""
        forget_canvas(self._canvas)
