"""Change the scan behind an Image layer, and keep the layers over it in step."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core import budget
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.conversion import (
    geometry_of,
    layers_of,
    placement,
    scan_of,
    to_world,
)
from napari_bayes_us.plugin.links import LINK, Link, link_of, link_scan
from napari_bayes_us.speckle.field_of_view import field_of_view


def apply(viewer: ViewerModel, image: Image, scan: Scan) -> None:
    """Give `image` the settings of `scan`, which has the same voxels."""
    before = scan_of(image)
    geometry: dict[str, Any] = {
        "spacing": scan.spacing,
        "affine": scan.affine,
        "time_axis": scan.time_axis,
        "probe": scan.probe,
    }
    followers = [layer for layer in viewer.layers if layer is not image and _follows(layer, image)]
    if (scan.spacing, scan.time_axis) != (before.spacing, before.time_axis):
        for layer in (*followers, image):
            # Units set after the scale leave napari with a stale inverse transform.
            for name in ("units", "scale", "axis_labels"):
                setattr(layer, name, placement(scan)[name][-layer.ndim :])
        viewer.reset_view()
    for layer in followers:
        if (link := link_of(layer)) and link.scan.shape == scan.shape:
            link.scan = replace(link.scan, depth_axis=scan.depth_axis, **geometry)
            link.scale = link.scale and tuple(layer.scale)
            if link.result is not None:
                link.result = _moved(link.result, link.scan, followers)
    link_scan(image, scan)
    turned = scan.signal == "rf" and scan.depth_axis != before.depth_axis
    if (turned or scan.signal != before.signal) and not (image.rgb or image.multiscale):
        _restyle(image, before, scan)
    image.events.metadata()


def _moved(result: Any, scan: Scan, layers: list[Layer]) -> Any:
    """`result` with new geometry, shared by all its layers."""
    settings = attrgetter("spacing", "depth_axis", "time_axis", "probe")
    if settings(result.scan) == settings(scan):
        return result
    moved = replace(result, scan=scan)
    for link in filter(None, map(link_of, layers)):
        link.result = moved if link.result is result else link.result
    return moved


def _follows(layer: Any, image: Image) -> bool:
    """Whether `layer` was made over `image`. Another scan that merely lies there was not."""
    link, own = link_of(layer), image.metadata[LINK]
    if link is None:
        return not isinstance(layer, Image) and np.allclose(to_world(layer), to_world(image))
    rebuilt = link.result is not None and link.scan.source == own.scan.source
    return link.scan.data is own.scan.data or (
        (rebuilt or link.role != "scan")
        and link.scan.source in (None, own.scan.source)
        and link.scan.shape == own.scan.shape
        and np.allclose(to_world(layer), to_world(image))
    )


def _restyle(image: Image, before: Scan, scan: Scan) -> None:
    """The contrast stays, unless the values on show change between decibels and the file's."""
    shown, look = looks.scan(scan)
    image.metadata[LINK].shown = image.data = shown
    if (before.signal in ("rf", "iq")) != (scan.signal in ("rf", "iq")):
        image.contrast_limits_range = image.contrast_limits = look["contrast_limits"]
        image.gamma = look["gamma"]


def replace_data(viewer: ViewerModel, image: Image, scan: Scan) -> Image:
    """Put a layer of another scan from the same file in the place of `image`."""
    layer: Any = Layer.create(*layers_of(scan, image.name)[0])
    layer.metadata[LINK].variables = image.metadata[LINK].variables
    viewer.layers.insert(viewer.layers.index(image), layer)
    viewer.layers.remove(image)
    layer.name = image.name
    viewer.reset_view()
    return layer


def edit_valid(viewer: ViewerModel, image: Image) -> LabelsLayer:
    """Select the layer in which the validity mask is painted, making it if need be."""
    scan, layer = scan_of(image), _valid_layer(viewer, image)
    if layer is None:
        budget.require_memory(4 * scan.data.size)
        found = field_of_view(scan)
        valid = np.ones(scan.shape, np.uint8) if found is None else np.asarray(found, np.uint8)
        geometry = geometry_of(image)
        if scan.time_axis == 0:  # one mask for all frames
            valid = valid.max(axis=0)
            geometry = {name: geometry[name][1:] for name in ("scale", "translate", "units")}
        link = image.metadata[LINK]
        look = looks.labels(Labels(valid, None, {1: "Tissue"}, {1: (0.0, 0.62, 0.45)}))
        keywords = geometry | look | {"opacity": 0.3, "metadata": {LINK: Link(scan, "valid")}}
        layer = viewer.add_labels(valid.copy(), name=f"{image.name} tissue area", **keywords)

        def changed(_: Any = None) -> None:
            link.painted_valid = layer.data
            image.events.metadata()

        layer.events.data.connect(changed)
        layer.events.paint.connect(changed)
        changed()
    viewer.layers.selection.active = layer
    layer.visible, layer.mode = True, "erase"
    return layer


def reset_valid(viewer: ViewerModel, image: Image) -> None:
    if (layer := _valid_layer(viewer, image)) is not None:
        viewer.layers.remove(layer)
    link_scan(image, replace(scan_of(image), valid=None)).painted_valid = None
    image.events.metadata()


def _valid_layer(viewer: ViewerModel, image: Image) -> Any:
    painted = image.metadata[LINK].painted_valid
    return next((layer for layer in viewer.layers if layer.data is painted), None)
