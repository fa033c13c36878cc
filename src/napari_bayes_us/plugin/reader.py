"""napari's reader, over the one table of formats."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_bayes_us.errors import InputError
from napari_bayes_us.io import formats, known
from napari_bayes_us.io.analysis import Analysis
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.results import item_of, kind_of
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.plugin.layers import LayerData, layers_of, scan_of
from napari_bayes_us.plugin.links import LINK, link_of, open_layers, recent_scans
from napari_bayes_us.scan import Scan


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    first = Path(path[0] if isinstance(path, list) else path)
    return read_layers if first.is_dir() or first.suffix or formats.is_scan_file(first) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    paths = [Path(each) for each in (path if isinstance(path, list) else [path])]
    if len(paths) > 1:
        return _layers(formats.open_slices(paths), paths[0].parent.name)
    name = known.stem(paths[0])
    try:
        return _layers(formats.open_any(paths[0]), name)
    except SeveralArrays as several:
        first = several.choices[0]
        layers = layers_of(formats.read(paths[0], variable=first), name)
        link = layers[0][1]["metadata"][LINK]
        link.variable, link.variables = first, several.choices
    from napari.utils.notifications import show_info

    show_info(f"{paths[0].name} holds several scans; this is {first}. Choose in Scan settings.")
    return layers


def _layers(analysis: Analysis, name: str) -> list[LayerData]:
    thing = analysis.thing
    if isinstance(thing, Mask) and not thing.has_image and not analysis.layers:
        return _mask_layers(thing, name)
    layers = layers_of(thing, name)
    item = item_of(thing)
    if isinstance(item, Mask) and (item.has_image or kind_of(thing) != "mask"):
        if isinstance(thing, Mask):
            layers = layers_of(thing, f"{name} labels")
        layers = layers_of(item.scan, name) + layers
    for ending, layer in analysis.layers.items():
        for data, keywords, kind in layers_of(layer, ending.replace("{scan}", name)):
            layers.append((data, keywords | {"visible": kind == "labels"}, kind))
    scribbles = getattr(thing, "scribbles", None)
    masks = (layer for layer in analysis.layers.values() if isinstance(layer, Mask))
    if scribbles is not None and not any((mask.labels == scribbles).all() for mask in masks):
        ((data, keywords, kind),) = layers_of(Mask(scribbles, thing.scan), f"{name} scribbles")
        layers.append((data, keywords | {"visible": False}, kind))
    return layers


def _mask_layers(mask: Mask, name: str) -> list[LayerData]:
    """Over the topmost open scan that the mask belongs to, or else by itself."""
    for layer, scan in _open_scans():
        if mask.matches(scan):
            return layers_of(mask.on(scan), name, over=layer)
    return layers_of(mask, name)


def _open_scans() -> list[tuple[Any, Scan]]:
    layers = open_layers()
    if layers is None:
        return [(None, link.scan) for link in recent_scans()]
    scans = []
    for layer in sorted(layers, key=lambda layer: layer.visible)[::-1]:
        link = link_of(layer)
        if hasattr(layer, "rgb") and (link is None or link.role == "scan"):
            with suppress(InputError):
                scans.append((layer, scan_of(layer)))
    return scans
