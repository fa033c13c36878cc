"""The three layers that show an outline in hand: its box, its marks and the outline itself."""

import warnings
from math import ceil, prod
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Shapes
from napari.utils.colormaps import DirectLabelColormap

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.sparse import Sparse, blank
from napari_bayes_us.outlining.prompts import checked_box
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION
from napari_bayes_us.plugin.layers.conversion import geometry_of, move_over, scan_of
from napari_bayes_us.plugin.window import remove_layers
from napari_bayes_us.study.work import Draft

BOX = "box"
DAB = "lesion"
EXCLUDE = "not lesion"
ERASE = "erase"
COLOURS = {BOX: "#ffffff", DAB: "#2ee6a6", EXCLUDE: "#ff5fd2", "outline": "#ffe14d"}
TEMPORARY = "bayes_us_draft"
LARGEST_CONTOUR = 10**6  # pixels: napari traces the whole plane again at each step of the slider


class DraftLayers:
    """They lie exactly over the scan, so their coordinates are its voxels."""

    def __init__(self, viewer: ViewerModel, ndim: int) -> None:
        self._viewer = viewer

        def layer(name: str, colours: dict[int, str], opacity: float) -> Labels:
            unlisted: dict[Any, Any] = {None: "transparent"}
            colormap = DirectLabelColormap(color_dict=unlisted | colours)
            data = np.zeros((1,) * ndim, np.uint8)
            return Labels(data, name=name, colormap=colormap, opacity=opacity)

        self.outline = layer("Outline", {1: COLOURS["outline"]}, 1.0)
        self.marks = layer("Marks", {LESION: COLOURS[DAB], NOT_LESION: COLOURS[EXCLUDE]}, 0.6)
        self.box = Shapes(ndim=ndim, name="Box", edge_color=COLOURS[BOX], face_color="transparent")
        self.all = (self.outline, self.box, self.marks)
        self._usual_brush = self.marks.brush_size
        # In 3D it is shown solid, which is as it should be.
        warnings.filterwarnings("ignore", "Contours are not displayed during 3D")

    def lay_over(self, image: Image) -> None:
        """Show them blank over a scan. napari takes a second to replace them, so they are kept."""
        data, layers = scan_of(image).data, self._viewer.layers
        shape, size = data.shape, min(data.shape[-2:])
        is_filled = len(shape) == 3 and prod(sorted(shape)[1:]) > LARGEST_CONTOUR
        self.show_box(None)
        self.box.current_edge_width = max(1, round(max(shape[-2:]) / 250))
        if self.marks.brush_size == self._usual_brush:  # else the user has chosen one
            self.marks.brush_size = self._usual_brush = max(3, round(size / 40))
        self.outline.visible = False  # until there is one: napari traces even an empty layer
        self.outline.data, self.marks.data = blank(data), blank(data)
        self.outline.opacity = 0.4 if is_filled else 1.0
        # The line is to cover a screen pixel when the whole scan is in view.
        self.outline.contour = 0 if is_filled else ceil(max(shape[-2:]) / 500)
        for layer in self.all:
            geometry = geometry_of(image)
            geometry["metadata"][TEMPORARY] = True
            move_over(layer, geometry)
            if layer not in layers:
                layers.append(layer)
        if layers.index(self.outline) < len(layers) - len(self.all):
            layers.move_multiple([layers.index(layer) for layer in self.all], len(layers))

    def can_move_to(self, image: Image) -> bool:
        return self.marks.ndim == image.ndim and all(x in self._viewer.layers for x in self.all)

    def remove(self) -> None:
        remove_layers(self._viewer, *self.all)

    @property
    def tool(self) -> str | None:
        """The tool that a drag on the canvas would use now."""
        active = self._viewer.layers.selection.active
        if active is self.box and self.box.mode == "add_rectangle":
            return BOX
        if active is self.marks and self.marks.mode in ("paint", "fill", "polygon"):
            return {LESION: DAB, NOT_LESION: EXCLUDE}.get(self.marks.selected_label)
        return ERASE if active is self.marks and self.marks.mode == "erase" else None

    @tool.setter
    def tool(self, tool: str) -> None:
        self._viewer.dims.ndisplay = 2
        layer = self.box if tool == BOX else self.marks
        if not layer.visible:
            layer.visible = True
        self._viewer.layers.selection.active = layer
        layer.mode = {BOX: "add_rectangle", ERASE: "erase"}.get(tool, "paint")
        if tool in (DAB, EXCLUDE):
            self.marks.selected_label = LESION if tool == DAB else NOT_LESION

    def usable_box(self) -> Box | None:
        """The part of the newest rectangle on the scan. An `InputError` says why there is none."""
        box = self._drawn_box()
        return box and checked_box(box, self.marks.data.shape)

    def _drawn_box(self) -> Box | None:
        return box_around(np.asarray(self.box.data[-1])) if self.box.nshapes else None

    def show(self, draft: Draft) -> None:
        _fill(self.marks, draft.marks)
        self.show_box(draft.box)

    def show_box(self, box: Box | None) -> None:
        if self.box.nshapes > 1 or self._drawn_box() != box:
            self.box.selected_data = set()
            self.box.data = []
            if box is not None:
                self.box.add_rectangles([_rectangle(box)])

    def show_outline(self, mask: Sparse | None) -> None:
        _fill(self.outline, mask)
        if mask is not None and not self.outline.visible:  # setting it redraws, changed or not
            self.outline.visible = True


def _fill(layer: Labels, values: Sparse | None) -> None:
    """In place, since napari works out the whole scene's extent again for new data."""
    values = Sparse(layer.data.shape) if values is None else values
    if boxes := Sparse.of(layer.data).differences(values):
        for box in boxes:
            layer.data[box] = values[box]
        layer.refresh(extent=False)


def box_around(corners: np.ndarray) -> Box:
    """The voxels within a drawn rectangle. In a volume they are one slice thick."""
    flat = np.ptp(corners, axis=0) == 0
    low = np.floor(corners.min(axis=0) + np.where(flat, 0.5, 1)).astype(int)
    high = np.where(flat, low + 1, np.floor(corners.max(axis=0) + 1)).astype(int)
    return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))


def _rectangle(box: Box) -> np.ndarray:
    """The corners of a box, or of its middle slice, on the voxels' edges."""
    low, high = np.array([[side.start, side.stop] for side in box]).T - 0.5
    across = [axis for axis, side in enumerate(box) if side.stop - side.start == 1] or [0]
    rows, columns = [axis for axis in range(len(box)) if len(box) == 2 or axis != across[0]]
    corners = np.tile(np.floor((low + high) / 2), (4, 1))
    corners[:, rows] = low[rows], low[rows], high[rows], high[rows]
    corners[:, columns] = low[columns], high[columns], high[columns], low[columns]
    return corners
