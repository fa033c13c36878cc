"""napari's writer: the chosen layers, on their scan's exact geometry."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io import files, registry
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.layers import accepted
from napari_bayes_us.plugin.layers.conversion import (
    LayerData,
    grid_of,
    mask_of,
    painted,
    same_place,
    scan_of,
    to_world,
)
from napari_bayes_us.plugin.links import link_of, open_layers, recent_scans


def write_layers(path: str, layer_data: list[LayerData]) -> list[str]:
    try:
        _write(Path(path), [_layer(*each) for each in layer_data])
    except InputError as error:
        # napari takes any ValueError to mean that there is no writer, and drops its message.
        raise OSError(str(error)) from error
    return [path]


def _write(path: Path, layers: list[Any]) -> None:
    layers = [layer for layer in layers if _role(layer) != "valid"] or layers
    images = [layer for layer in layers if isinstance(layer, Image)]
    masks = {
        layer: replace(_mask(layer, images), notes=_notes(layer))
        for layer in layers
        if isinstance(layer, LabelsLayer)
    }
    if registry.writer_for(path) is registry.ZARR:
        thing, others = _analysis(images, masks)
        files.write(path, thing, layers=others)
    elif masks:
        first, *rest = masks.values()
        only = next(iter(masks))
        notes = tuple(note for mask in masks.values() for note in mask.notes)
        thing = replace(first, overlaps=tuple(mask.on(first.scan) for mask in rest), notes=notes)
        is_table = not rest and registry.writer_for(path) is registry.TABLE
        result = _result(only) if is_table else None
        files.write(path, result.corrected(first) if isinstance(result, Lesion) else thing)
    elif len(images) == 1:
        files.write(path, scan_of(images[0]))
    else:
        raise InputError("This format holds one image. Select one, or save all as .ome.zarr.")


def _layer(data: Any, keywords: dict[str, Any], kind: str) -> Any:
    """napari hands over a layer's state; this is the layer, or a copy if it is in no window."""
    for layer in open_layers() or ():
        if layer.metadata is keywords.get("metadata"):
            return layer
    return Layer.create(data, keywords, kind)


def _role(layer: Any) -> str:
    link = link_of(layer)
    return link.role if link else "scan" if isinstance(layer, Image) else ""


def _result(layer: Any) -> Any:
    link = link_of(layer)
    return link and link.result


def _notes(labels: LabelsLayer) -> tuple[str, ...]:
    """The caveats of the run, or of the accepted outlines, that filled a layer."""
    link = link_of(labels)
    sources = [link and link.mask, *accepted.standing_outlines(labels)]
    return tuple(note for source in sources if source for note in source.notes)


def _mask(labels: LabelsLayer, chosen: list[Image]) -> Labels:
    """`labels` on its scan. A layer from "New labels" has no link, so its scan is looked for."""
    everything, link = open_layers(), link_of(labels)
    scans = [layer for layer in (*chosen, *(everything or ())) if _role(layer) == "scan"]
    if link is not None and link.scan.shape == labels.data.shape:
        mask = painted(labels.data, link.scan, labels)
        for image in scans:
            own = link_of(image)
            if own is not None and own.scan.data is link.scan.data:
                return replace(mask, scan=scan_of(image))
        alone = link.mask is not None and not link.mask.has_image
        fitting = (scan for scan in map(scan_of, chosen if alone else ()) if mask.matches(scan))
        return mask.on(scan) if (scan := next(fitting, None)) else mask
    linked = [layer for layer in everything or () if layer is not labels and link_of(layer)]
    for group in (chosen, scans, linked):
        if twins := [layer for layer in group if same_place(layer, labels)]:
            return painted(labels.data, _one_scan(labels, twins), labels)
    if everything is None and not chosen:
        for recent in recent_scans():
            if (recent.scan.shape, recent.scale) == (labels.data.shape, tuple(labels.scale)):
                return painted(labels.data, recent.scan, labels)
    for image in sorted(scans, key=lambda layer: (layer in chosen, layer.visible))[::-1]:
        if _covers(image, labels):
            return mask_of(labels, image)
    mask = painted(labels.data, None, labels)
    return replace(mask, scan=replace(grid_of(labels), data=mask.labels))


def _one_scan(labels: LabelsLayer, twins: list[Any]) -> Scan:
    """The scan of layers that all lie where `labels` does, but may differ in patient space."""
    named = [layer for layer in twins if labels.name.startswith(f"{layer.name} - Labels")]
    likely = named or [layer for layer in twins if layer.visible] or twins
    links = [None if _role(layer) == "scan" else link_of(layer) for layer in likely]
    scans = [
        link.scan if link else scan_of(layer) for layer, link in zip(likely, links, strict=True)
    ]
    if not all(np.allclose(scan.to_patient, scans[0].to_patient, 0, 1e-6) for scan in scans):
        raise InputError(
            f"{labels.name} fits several open scans that lie differently in the patient. Select "
            "its scan as well, and save again."
        )
    return scans[-1]


def _covers(image: Image, labels: LabelsLayer) -> bool:
    """Whether all that was painted lies on `image`."""
    if image.ndim not in (2, 3) or labels.ndim not in (2, 3) or image.ndim > labels.ndim:
        return False
    marked = np.asarray(labels.data) != 0
    others = [tuple(set(range(marked.ndim)) - {axis}) for axis in range(marked.ndim)]
    ends = [
        np.flatnonzero(marked.any(axes))[[0, -1]] if marked.any() else (0, 0) for axes in others
    ]
    corners = np.array(np.meshgrid(*[(0, 0), *ends][-3:], 1)).reshape(4, -1)
    places = np.linalg.solve(to_world(image), to_world(labels) @ corners)[3 - image.ndim : 3].T
    return bool((places > -1).all() and (places < image.data.shape[: image.ndim]).all())


def _analysis(images: list[Image], masks: dict[LabelsLayer, Labels]) -> tuple[Any, dict[str, Any]]:
    """The main result, and every layer that is not a part of it."""
    main: Any = next((layer for layer in reversed(masks) if _result(layer)), None)
    main = main or next((x for x in reversed(images) if _result(x) and _role(x) == "scan"), None)
    main = main or next(iter(masks), None) or images[0]
    result = _result(main)
    if main in masks:
        scan = masks[main].scan
        thing = result.corrected(masks[main]) if result else masks[main]
    else:
        scan = scan_of(main)
        thing = replace(result, scan=scan) if result and not isinstance(result, Labels) else scan
    names = [layer.name for layer in (*images, *(open_layers() or ())) if _role(layer) == "scan"]
    others: dict[str, Any] = {}
    for layer in (*images, *masks):
        is_part = isinstance(layer, Image) and result is not None and _result(layer) is result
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
