"""What a layer stands for when a script passes it to a function of the package."""

import numpy as np
from napari.layers import Image, Layer, Shapes
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.maps import Map
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.plugin.layers import accepted
from napari_bayes_us.plugin.layers.conversion import full_data, on_grid, scan_of
from napari_bayes_us.plugin.layers.draft import box_around
from napari_bayes_us.plugin.layers.map_layers import map_in
from napari_bayes_us.plugin.layers.matching import labels_of, result_of
from napari_bayes_us.plugin.layers.regions import inside_shapes, voxels_of
from napari_bayes_us.plugin.window import unwrapped


def array_in(layer: Layer) -> Array:
    if not isinstance(layer, Image | LabelsLayer):
        raise InputError(f"“{layer.name}” has no voxels. Pass an Image or a Labels layer.")
    return full_data(layer)


def scan_in(layer: Layer) -> Scan:
    if not isinstance(layer, Image):
        raise InputError(f"“{layer.name}” is not a scan. Pass an Image layer.")
    return scan_of(unwrapped(layer))


def held_by(layer: Layer, scan: object = None) -> Scan | Labels | Map:
    """An image's scan or map, or a layer's labels. An unedited result keeps its probabilities."""
    if not isinstance(layer, LabelsLayer):
        return map_in(layer) or scan_in(layer)
    layer = unwrapped(layer)
    labels = labels_of(layer, [unwrapped(scan)] if isinstance(scan, Image) else [])
    for result in (result_of(layer), *accepted.standing_outlines(layer)):
        if isinstance(result, Labels) and result.equals(labels.labels):
            return result.corrected(labels)
    return labels


def marks_on(layer: Layer, scan: object) -> Array:
    if isinstance(layer, Shapes):
        return inside_shapes(layer, _image(layer, scan))
    data = array_in(layer)
    return (on_grid(layer, scan) if isinstance(scan, Image) else data).copy()


def box_on(layer: Layer, scan: object) -> Box:
    if not isinstance(layer, Shapes) or not layer.nshapes:
        raise InputError(f"“{layer.name}” holds no box. Draw a rectangle in a Shapes layer.")
    corners = np.round(voxels_of(layer, layer.data[-1], _image(layer, scan)), 4)
    return box_around(corners)


def _image(shapes: Shapes, scan: object) -> Image:
    if not isinstance(scan, Image):
        raise InputError(
            f"“{shapes.name}” is drawn in the viewer, so it needs the scan's place there. "
            "Pass the scan's Image layer as the scan."
        )
    return scan
