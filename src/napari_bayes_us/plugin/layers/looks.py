"""Colours and contrast for layers, chosen without reading a whole volume."""

from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
from napari.utils.events import Event

from napari_bayes_us.core.labels import PALETTE, Colour, Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io.voxels import glimpse
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.speckle.calibration import SPECKLE
from napari_bayes_us.speckle.colour_flow import colour_flow

_OVERLAY = {"rgb": False, "blending": "additive"}
UNCERTAINTY = _OVERLAY | {"colormap": "inferno", "contrast_limits": (0.0, 0.5)}
SPARE = 64  # labels that have a colour before they are painted
_followed: "WeakValueDictionary[int, ViewerModel]" = WeakValueDictionary()
_WITH_BAR = ("map:", "probability", "uncertainty", "std", "residual")
_LEAST_COLOUR = 0.002  # of a picture: less is a logo or a caliper, and the greys are shown


def follow(viewer: ViewerModel) -> None:
    """Finish the look of each layer that is added from now on, in ways that a reader cannot ask."""
    if _followed.get(id(viewer)) is not viewer:
        _followed[id(viewer)] = viewer
        viewer.layers.events.inserted.connect(partial(_inserted, ref(viewer)))


def _inserted(viewer: "ref[ViewerModel]", event: Event) -> None:
    if (link := link_of(event.value)) is None or (model := viewer()) is None:
        return
    if link.role.startswith(_WITH_BAR):
        event.value.colorbar.visible = True
    elif link.role == "scan" and sum(isinstance(each, Image) for each in model.layers) == 1:
        turn_upright(model, link.scan)


def turn_upright(viewer: ViewerModel, scan: Scan) -> None:
    """Depth runs down, as on a scanner, also where a file has it on its last axis."""
    *others, rows, columns = range(viewer.dims.ndim)
    is_sideways = scan.depth_axis == scan.ndim - 1 and scan.signal != "display"
    order = (*others, columns, rows) if is_sideways else (*others, rows, columns)
    if viewer.dims.order != order and (
        is_sideways or viewer.dims.order == (*others, columns, rows)
    ):
        viewer.dims.order = order


def _has_flow(colours: Array) -> bool:
    frames = [colours] if colours.ndim == 3 else colours[:: 1 + len(colours) // 4]
    return any(colour_flow(np.asarray(x[::3, ::3])).mean() > _LEAST_COLOUR for x in frames)


def scan(scan: Scan) -> tuple[Array, dict[str, Any]]:
    """The array to show, and its look. RF and IQ are shown as B-mode, in decibels."""
    if (colours := scan.colours) is not None and _has_flow(colours):
        white = 255 if colours.dtype == np.uint8 else _sample(colours).max()
        return colours, {"rgb": True, "gamma": 1.0, "contrast_limits": (0, white)}
    look = {"rgb": False, "colormap": "gray", "gamma": 1.0}
    if scan.signal in ("rf", "iq"):
        from napari_bayes_us.speckle.bmode import decibels, white_level

        shown = decibels(scan)
        white = white_level(shown if isinstance(shown, np.ndarray) else glimpse(shown))
        # Speckle lies in the top third of the range, and would look washed out on straight greys.
        return shown, look | {"contrast_limits": (white - SPECKLE.usual_range, white), "gamma": 1.8}
    shown, values = scan.data, _sample(scan.data)
    if scan.signal == "display":
        from napari_bayes_us.speckle.display import grey_range

        black, white = grey_range(values)
        brightest = black + _top(values[values > black] - black) if values.max() > black else white
        is_dim = brightest - black < (white - black) / 2
        return shown, look | {"contrast_limits": (black, brightest if is_dim else white)}
    low = float(min(values.min(), 0))
    return shown, look | {"contrast_limits": (low, low + _top(values - low)), "gamma": 0.5}


def _sample(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        stride = max(1, round((array.size / 2**16) ** (1 / array.ndim)))
        block = array[(slice(None, None, stride),) * array.ndim]
    else:
        block = glimpse(array)
    values = block[np.isfinite(block)].astype(float)
    return values if values.size else np.zeros(1)


def _top(values: np.ndarray) -> float:
    return float(np.percentile(values, 99.7) or values.max() or 1)


def deviation(std: Array) -> dict[str, Any]:
    return UNCERTAINTY | {"contrast_limits": (0.0, _top(_sample(std)))}


def code_of(colour: Colour) -> str:
    return "#" + bytes(round(255 * part) for part in colour).hex()


def chance(colour: Colour) -> dict[str, Any]:
    name = code_of(colour)
    colormap = {"name": f"black to {name}", "colors": ["#000000", name]}
    return _OVERLAY | {"colormap": colormap, "contrast_limits": (0.0, 1.0)}


def label_colours(
    colour: Callable[[int], Colour], labels: Iterable[int], hidden: Container[int] = ()
) -> DirectLabelColormap:
    """For these labels, and for further ones that the brush may bring."""
    shown = {x: (*colour(x), float(x not in hidden)) for x in {*range(1, SPARE + 1), *labels} - {0}}
    return DirectLabelColormap(color_dict={None: (*PALETTE[0], 1.0), 0: (0, 0, 0, 0), **shown})


def labels(mask: Labels) -> dict[str, Any]:
    """The mask's colours, with more for labels yet to be painted, and names for the status bar."""
    look: dict[str, Any] = {"opacity": 0.5}
    if mask.colours:
        look["colormap"] = label_colours(mask.colour, {*mask.names, *mask.colours})
    else:
        cycle = [(0, 0, 0, 0), *((*colour, 1.0) for colour in PALETTE)]
        look["colormap"] = CyclicLabelColormap(colors=cycle)
    if mask.names:
        look["features"] = {"index": list(mask.names), "name": list(mask.names.values())}
    return look
