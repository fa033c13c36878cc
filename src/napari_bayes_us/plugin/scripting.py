"""Driving the viewer and the Annotate dock from a script."""

from typing import cast

import napari
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.notifications import show_info

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.analysis import Result, item_of
from napari_bayes_us.plugin.annotate_widget import AnnotateWidget
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import (
    LayerData,
    add_layers,
    geometry_of,
    layers_of,
    parts_of,
)
from napari_bayes_us.plugin.layers.matching import result_of
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.plugin.window import unwrapped


def show(
    viewer: ViewerModel, thing: Result, name: str = "scan", part: str | None = None
) -> list[Layer]:
    """Add a scan or a result to a viewer, in its true proportions.

    Args:
        viewer: The napari viewer.
        thing: A `Scan`, any `Labels`, `Maps` or a `Reconstruction`. Labels and maps are laid over
            their scan, which is added too unless the viewer shows it.
        name: For the layers, unless the scan has a layer already.
        part: Another part of a result than its labels, first map or image: "uncertainty" or
            "probability 2" of a segmentation, "probability" of an outline, "std" or "residual"
            of a reconstruction, or the name of a map.

    Returns:
        The layers of `thing`, the main one first.

    Raises:
        InputError: If `thing` is a bare array, or anything else without a scan's geometry,
            or has no such `part`.

    Examples:
        >>> from napari.components import ViewerModel
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(shape=(60, 80))
        >>> viewer = ViewerModel()  # or napari.Viewer(), for a window
        >>> _ = bus.show(viewer, bus.Labels(truth, scan), "skin")
        >>> [layer.name for layer in viewer.layers]
        ['skin', 'skin labels']
    """
    from napari_bayes_us.reconstruction.result import Reconstruction

    if not isinstance(thing, Scan | Labels | Maps | Reconstruction):
        raise InputError("show takes a scan or a result. Wrap an array in Scan or Labels.")
    if part not in (None, *parts_of(thing)):
        raise InputError(
            f"It has no part {part!r}. It has: {', '.join(parts_of(thing)) or 'none'}."
        )
    viewer, item, over = unwrapped(viewer), item_of(thing), None
    if isinstance(item, Labels | Maps) and item.has_image:
        over = _layer_of(viewer, item.scan, name)
        name = f"{over.name} labels" if type(item) is Labels else over.name
    return add_layers(viewer, layers_of(thing, name, over, part))


def show_the_rest(viewer: napari.Viewer) -> None:
    """napari's command: add the selected result's other layers, hidden."""
    layer = (viewer := unwrapped(viewer)).layers.selection.active
    if (result := layer and result_of(layer)) is None:
        show_info("Select the layer of a segmentation, outline, reconstruction or map first.")
        return
    ending = max((x for x in _endings(result) if layer.name.endswith(x)), key=len, default="")
    name, place = layer.name.removesuffix(ending).strip(), geometry_of(layer)
    del place["metadata"]

    def add(layers: list[LayerData]) -> None:
        there = {each.name for each in viewer.layers if result_of(each) is result}
        new = [each for each in layers if each[1]["name"] not in there | {layer.name}]
        add_layers(viewer, [(x, look | place | {"visible": False}, kind) for x, look, kind in new])

    def make() -> list[LayerData]:
        return [x for part in parts_of(result)[1:] for x in layers_of(result, name, part=part)]

    Job(make, on_result=add).end_with(viewer, layer).start()


def _endings(result: Result) -> list[str]:
    return (
        [each.title for each in result.values()] if isinstance(result, Maps) else parts_of(result)
    )


def annotate(viewer: ViewerModel, thing: Scan | Labels | Image) -> AnnotateWidget:
    """Open the Annotate dock on a scan, with whatever was done on that scan before.

    Args:
        viewer: The napari viewer.
        thing: A `Scan` or an Image layer; or an outline or other `Labels` on their scan, which
            join its segments.

    Returns:
        The dock. `dock.add(labels)` puts more labels in the list, `dock.segments()` returns the
        segments as `Labels`, and `dock.save(path)` writes them.

    Raises:
        InputError: If `thing` has no scan to annotate.

    Examples:
        >>> import napari
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(shape=(60, 80))
        >>> viewer = napari.Viewer()
        >>> dock = bus.annotate(viewer, bus.Labels(truth == 1, scan, names={1: "tumour"}))
        >>> dock.segments().names
        {1: 'tumour'}
        >>> viewer.close()
    """
    viewer, thing = unwrapped(viewer), unwrapped(thing)
    scan = thing.scan if isinstance(thing, Labels) and thing.has_image else thing
    if isinstance(scan, Scan):
        scan = _layer_of(viewer, scan, "scan")
    if not isinstance(scan, Image) or scan not in viewer.layers:
        raise InputError(
            "annotate takes a Scan, an Image layer of this viewer, or labels on their scan. "
            "Load a mask with load(path, scan)."
        )
    dock = AnnotateWidget.opened(viewer, "Annotate")
    dock.start(scan)
    if isinstance(thing, Labels):
        dock.add(thing)
    return dock


def _layer_of(viewer: ViewerModel, scan: Scan, name: str) -> Image:
    for layer in reversed(viewer.layers):
        link = link_of(layer)
        if (
            isinstance(layer, Image)
            and link
            and link.role == "scan"
            and link.scan.data is scan.data
        ):
            return layer
    return cast(Image, add_layers(viewer, layers_of(scan, name))[0])
