"""napari's writer: the chosen layers, on their scan's exact geometry."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer

from napari_bayes_us import saving
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io import registry
from napari_bayes_us.io.analysis import Result
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.layers.conversion import (
    LayerData,
    scan_of,
)
from napari_bayes_us.plugin.layers.map_layers import maps_in
from napari_bayes_us.plugin.layers.matching import labels_of, result_of, role_of
from napari_bayes_us.plugin.links import open_layers


def write_layers(path: str, layer_data: list[LayerData]) -> list[str]:
    try:
        _write(Path(path), [_layer(*each) for each in layer_data])
    except InputError as error:
        # napari takes any ValueError to mean that there is no writer, and drops its message.
        raise OSError(str(error)) from error
    return [path]


def _write(path: Path, layers: list[Layer]) -> None:
    layers = [layer for layer in layers if role_of(layer) != "valid"] or layers
    if maps := maps_in(layers):
        saving.write(path, maps)
        return
    images = [layer for layer in layers if isinstance(layer, Image)]
    masks = {layer: labels_of(layer, images) for layer in layers if isinstance(layer, LabelsLayer)}
    if registry.writer_for(path) is registry.ZARR:
        thing, others = _analysis(images, masks)
        saving.write(path, thing, layers=others)
    elif masks:
        first, *rest = masks.values()
        only = next(iter(masks))
        notes = tuple(note for mask in masks.values() for note in mask.notes)
        thing = replace(first, overlaps=tuple(mask.on(first.scan) for mask in rest), notes=notes)
        is_table = not rest and registry.writer_for(path) is registry.TABLE
        result = result_of(only) if is_table else None
        saving.write(path, result.corrected(first) if isinstance(result, Lesion) else thing)
    elif len(images) == 1:
        saving.write(path, scan_of(images[0]))
    else:
        raise InputError("This format holds one image. Select one, or save all as .ome.zarr.")


def _layer(data: Array, keywords: dict[str, Any], kind: str) -> Layer:
    """napari hands over a layer's state; this is the layer, or a copy if it is in no window."""
    for layer in open_layers() or ():
        if layer.metadata is keywords.get("metadata"):
            return layer
    return Layer.create(data, keywords, kind)


def _analysis(
    images: list[Image], masks: dict[LabelsLayer, Labels]
) -> tuple[Result, dict[str, Scan | Labels]]:
    """The main result, and every layer that is not a part of it."""
    main: Any = next((layer for layer in reversed(masks) if result_of(layer)), None)
    main = main or next(
        (x for x in reversed(images) if result_of(x) and role_of(x) == "scan"), None
    )
    main = main or next(iter(masks), None) or images[0]
    result = result_of(main)
    if main in masks:
        scan = masks[main].scan
        thing = result.corrected(masks[main]) if result else masks[main]
    else:
        scan = scan_of(main)
        thing = replace(result, scan=scan) if result and not isinstance(result, Labels) else scan
    names = [layer.name for layer in (*images, *(open_layers() or ())) if role_of(layer) == "scan"]
    others: dict[str, Scan | Labels] = {}
    for layer in (*images, *masks):
        is_part = isinstance(layer, Image) and result is not None and result_of(layer) is result
        if layer is main or (is_part and type(thing) is type(result)):
            continue
        item = masks[layer] if layer in masks else scan_of(layer)
        if isinstance(item, Scan) and item.data is scan.data:
            continue
        # A scan's layer is named after its file, and files are often named after the patient.
        name = layer.name
        for private in sorted(names, key=len):
            name = "{scan}" + name[len(private) :] if name.startswith(private) else name
        name = "{scan} image" if name == "{scan}" else name
        while name in others:
            name += "+"
        others[name] = item
    return thing, others
