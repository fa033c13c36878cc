"""Driving the viewer and the Annotate dock from a script."""

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.analysis import Result, item_of
from napari_bayes_us.plugin.annotate_widget import AnnotateWidget
from napari_bayes_us.plugin.layers.conversion import layers_of
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.plugin.window import unwrapped


def show(viewer: ViewerModel, thing: Result, name: str = "scan") -> list[Layer]:
    """Add a scan or a result to a viewer, in its true proportions.

    Args:
        viewer: The napari viewer.
        thing: A `Scan`, any `Labels`, `Maps` or a `Reconstruction`. Labels and maps are laid over
            their scan, which is added too unless the viewer shows it.
        name: For the layers, unless the scan has a layer already.

    Returns:
        The layers of `thing`, the main one first.

    Raises:
        InputError: If `thing` is a bare array, or anything else without a scan's geometry.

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
    viewer, item, over = unwrapped(viewer), item_of(thing), None
    if isinstance(item, Labels | Maps) and item.has_image:
        over = _layer_of(viewer, item.scan, name)
        name = f"{over.name} labels" if type(item) is Labels else over.name
    return [viewer.add_layer(Layer.create(*each)) for each in layers_of(thing, name, over)]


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
    data, keywords, _ = layers_of(scan, name)[0]
    return viewer.add_image(data, **keywords)
