"""Between napari's layers and scans, masks and results."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels, Record, regrid
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.core.scan import Array, Scan, as_array, is_lazy
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.io import files
from napari_bayes_us.io.analysis import Result, item_of
from napari_bayes_us.io.interpret import scan_from
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.map_layers import layers_of_map
from napari_bayes_us.plugin.links import LINK, Link, link_of, link_scan
from napari_bayes_us.segmentation.result import Segmentation

LayerData: TypeAlias = tuple[Any, dict[str, Any], str]
_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


def scan_of(layer: Image) -> Scan:
    """The scan that an Image layer shows, whichever reader or script made the layer."""
    data, link = full_data(layer), link_of(layer)
    if layer.ndim not in (2, 3):
        raise InputError(
            f"A scan must be 2D or 3D, but {layer.name} has shape {data.shape}. "
            "Split it into single images or volumes."
        )
    is_other = layer.rgb and link and not _is_copy(layer.data, link.shown)
    if link is None or is_other or link.scan.shape != data.shape[: layer.ndim]:
        link = link_scan(layer, _foreign_scan(layer))
        link.painted_valid = None
    scan = link.scan
    if link.role != "scan":
        scan = replace(scan, data=data, signal="")
    elif link.shown is not layer.data:
        if not _is_copy(layer.data, link.shown):  # a script gave the layer other data
            signal = "" if scan.signal == "iq" else scan.signal  # no layer holds complex data
            scan = link.scan = replace(scan, data=data, signal=signal)
        link.shown = layer.data
    if link.painted_valid is not None:
        scan = replace(scan, valid=link.painted_valid != 0)
    if link.scale is not None and not np.allclose(layer.scale, link.scale, rtol=1e-6, atol=0):
        scan = replace(scan, spacing=_spacing_of(layer) or scan.spacing)
    return scan


def _is_copy(data: Array, original: Array) -> bool:
    """As in a duplicated layer, which must keep the RF behind its picture."""
    if data is original:
        return True
    if isinstance(data, np.ndarray) and isinstance(original, np.ndarray):
        return np.array_equal(data, original, equal_nan=True)
    return is_lazy(data) and is_lazy(original) and data.name == original.name


def full_data(layer: Layer) -> Array:
    data = layer.data[0] if layer.multiscale else layer.data
    if isinstance(data, Sparse):
        return data.lazy()
    return data if type(data) is np.ndarray else as_array(data)


def grid_of(layer: Layer) -> Scan:
    """A layer's data with the geometry that it has in the viewer."""
    volume = Volume(full_data(layer), colour=isinstance(layer, Image) and layer.rgb)
    if not isinstance(layer, Image):  # labels hold no echoes to tell these from
        volume.signal, volume.depth_axis = "display", -2
    if (link := link_of(layer)) and link.scan.shape == volume.data.shape:
        volume.probe, volume.depth_axis = link.scan.probe, link.scan.depth_axis
    if _spacing_of(layer) is not None:
        world = to_world(layer)
        world[3 - layer.ndim : 3] *= np.array(_millimetres(layer))[:, None]
        volume.affine = world[[2, 1, 0, 3]]
        if all(str(unit) == "pixel" for unit in layer.units):
            volume.notes.append("The layer's scale has no unit, and is taken as its spacing in mm.")
    return scan_from(volume, Path(layer.source.path) if layer.source.path else None)


def _foreign_scan(layer: Layer) -> Scan:
    """Other readers drop calibration and orientation, which ours may find in the same file."""
    shown = grid_of(layer)
    if shown.source is None:
        return shown
    with suppress(InputError):
        reread = files.read(shown.source)
        if reread.shape == shown.shape and (reread.spacing or not shown.spacing):
            ours, theirs = (np.asarray(each.data[len(each.data) // 2]) for each in (reread, shown))
            return replace(reread, data=shown.data) if np.array_equal(ours, theirs) else shown
    return shown


def _millimetres(layer: Layer) -> list[float]:
    return [(1 * unit).m_as("mm") if (1 * unit).check("[length]") else 1.0 for unit in layer.units]


def _spacing_of(layer: Layer) -> tuple[float, ...] | None:
    steps = np.linalg.norm(to_world(layer)[:3, 3 - layer.ndim : 3], axis=0)
    if np.allclose(steps, 1) and not any((1 * unit).check("[length]") for unit in layer.units):
        return None
    return tuple(steps * _millimetres(layer))


def to_world(layer: Layer) -> np.ndarray:
    """The 4×4 matrix from a layer's last three indices to the viewer's coordinates."""
    ndim = min(layer.ndim, 3)
    points = np.vstack([np.eye(layer.ndim)[-ndim:], np.zeros(layer.ndim)])
    places = np.array([layer.data_to_world(point)[-ndim:] for point in points])
    matrix = np.eye(4)
    matrix[3 - ndim : 3, 3 - ndim :] = np.vstack([places[:-1] - places[-1], places[-1]]).T
    return matrix


def same_place(layer: Layer, other: Layer) -> bool:
    """Whether two layers' voxels coincide."""
    shapes = [getattr(each.data, "shape", ())[: each.ndim] for each in (layer, other)]
    return shapes[0] == shapes[1] and np.allclose(to_world(layer), to_world(other), atol=1e-9)


def placement(scan: Scan) -> dict[str, Any]:
    """Scale alone: strokes miss on a tilted layer, so the exact geometry stays in the link."""
    names = ["z", "y", "x"][-scan.ndim :]
    return {
        # Rounded through float32, or the slider can lose the last slice.
        "scale": tuple(float(np.float32(step)) for step in scan.steps),
        "units": tuple("mm" if step else "pixel" for step in scan.spacing or [None] * scan.ndim),
        "axis_labels": tuple("t" if i == scan.time_axis else name for i, name in enumerate(names)),
    }


def geometry_of(layer: Layer) -> dict[str, Any]:
    """Keywords that lay a new layer exactly over `layer`, and link it to the same scan."""
    geometry = {name: getattr(layer, name) for name in _PLACEMENT}
    geometry["affine"] = layer.affine.affine_matrix.copy()
    link = link_of(layer)
    if isinstance(layer, Image) and (link is None or link.role == "scan"):
        link = Link(scan_of(layer))
    return geometry | {"metadata": {} if link is None else {LINK: Link(link.scan)}}


def move_over(layer: Layer, geometry: dict[str, Any]) -> None:
    """Give a layer the metadata and the place that these keywords would give a new one."""
    layer.metadata = geometry["metadata"]
    if layer.units != geometry["units"]:
        # napari forgets its inverse transform on a new scale, but not on new units.
        layer.units, layer.scale = geometry["units"], geometry["scale"]
    for name in geometry.keys() & {*_PLACEMENT} - {"units"}:
        now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not np.array_equal(now, geometry[name]):
            setattr(layer, name, geometry[name])


def on_grid(labels: Layer, image: Image) -> Array:
    """The data of a Labels layer on the voxels of an Image layer, through world coordinates."""
    data = full_data(labels)
    shape = full_data(image).shape[: image.ndim]
    world = to_world(labels)
    while data.ndim > len(shape):  # a flat image shows on every slice of a deeper viewer
        data = data.max(axis=0)
    if data.ndim == 2:
        world[0] = (1, 0, 0, 0)
    return regrid(data, np.linalg.solve(world, to_world(image)), shape)


def parts_of(thing: Result) -> list[str]:
    """What can be shown of a result. The first is what is looked at; the rest come on request."""
    match thing:
        case Maps():
            return [*thing]
        case Lesion():
            return ["lesion", "probability"]
        case Segmentation():
            return ["labels", "uncertainty", *(f"probability {k}" for k in thing.tissues if k)]
        case Scan() | Labels():
            return [""]
    return ["reconstructed", "std", "residual"][: 2 + (thing.residual.shape == thing.scan.shape)]


def layers_of(
    thing: Result, name: str, over: Image | None = None, part: str | None = None
) -> list[LayerData]:
    """The layers that show a scan or a part of a result, main one first. Lazy arrays stay lazy.

    Args:
        thing: What to show. A result's layers leave out the scan that it came from.
        name: The scan's name; each layer of a result adds its own ending.
        over: An Image layer to lay them over. By default they are placed by the scan's spacing.
        part: One of `parts_of(thing)`; by default the first.
    """
    part = part or parts_of(thing)[0]
    item = item_of(thing)
    scan = item.scan if isinstance(item, Labels) else item
    geometry = placement(scan) if over is None else geometry_of(over)

    def layer(data: Array, ending: str, role: str, look: dict[str, Any], **more: Any) -> LayerData:
        link = Link(scan, role, None if type(thing) in (Scan, Labels) else thing, **more)
        if role == "scan":
            link.scale, link.shown = tuple(geometry["scale"]), data
        metadata = {LINK: link, "derived": role != "scan"}
        keywords = geometry | look | {"name": f"{name} {ending}".strip(), "metadata": metadata}
        return data, keywords, "labels" if "mask" in more else "image"

    def labels(mask: Labels, ending: str) -> LayerData:
        # A copy, so that painting on the layer leaves the result as it was.
        data = np.array(mask.labels) if isinstance(mask.labels, np.ndarray) else mask.labels
        return layer(data, ending, "labels", looks.labels(mask), mask=mask)

    match thing, part.split():
        case Maps(), _:
            return layers_of_map(thing, part, name, geometry)
        case Labels(), ["probability", *number]:
            value = int(number[0]) if number else 1
            look = looks.chance(thing.colour(value))
            return [layer(thing.probability_of(value), part, "probability", look)]
        case Segmentation(), ["uncertainty"]:
            return [layer(thing.uncertainty, part, part, looks.UNCERTAINTY)]
        case Labels(), _:
            more = enumerate(() if part else thing.overlaps, 2)
            return [labels(thing, part), *(labels(each, f"layer {n}") for n, each in more)]
        case _, ["std" | "residual"]:
            values = abs(getattr(thing, part))
            return [layer(values, part, part, looks.deviation(values))]
    shown, look = looks.scan(scan)
    return [layer(shown, part, "scan", look)]


def add_layers(viewer: ViewerModel, layers: list[LayerData]) -> list[Any]:
    looks.follow(viewer)
    return [viewer.add_layer(Layer.create(*each)) for each in layers]


def mask_of(labels: LabelsLayer, image: Image) -> Labels:
    """A Labels layer on the scan of an Image layer, with the names and colours that it shows."""
    return painted(on_grid(labels, image), scan_of(image), labels)


def painted(data: Array, scan: Scan | None, labels: LabelsLayer) -> Labels:
    """`data` as a mask with the legend of the Labels layer `labels`."""
    mask = Labels(data, scan, **record_of(labels))
    values = mask.listed()
    colours = labels.colormap.map(np.array(values, np.int64)) if values else []
    return replace(mask, colours=dict(zip(values, colours, strict=True)))


def record_of(labels: LabelsLayer) -> Record:
    """The legend and provenance that a layer was made with, and the names that it has now."""
    link = link_of(labels)
    return (link.mask.record() if link and link.mask else {}) | {"names": names_in(labels)}


def names_in(labels: LabelsLayer) -> dict[int, str]:
    table = labels.features
    if "name" not in table:
        return {}
    pairs = zip(table.get("index", table.index), table["name"], strict=True)
    return {int(value): name for value, name in pairs if value and isinstance(name, str)}
