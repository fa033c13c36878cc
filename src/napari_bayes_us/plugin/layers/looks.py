"""Colours and contrast for layers, chosen without reading a whole volume."""

from typing import Any

import numpy as np

from napari_bayes_us.core.labels import PALETTE, Colour, Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io.voxels import glimpse
from napari_bayes_us.speckle.calibration import SPECKLE

_OVERLAY = {"rgb": False, "visible": False, "blending": "additive"}
UNCERTAINTY = _OVERLAY | {"colormap": "inferno", "contrast_limits": (0.0, 0.5)}


def scan(scan: Scan) -> tuple[Array, dict[str, Any]]:
    """The array to show, and its look. RF and IQ are shown as B-mode, in decibels."""
    look = {"rgb": False, "colormap": "gray", "gamma": 1.0}
    if scan.signal in ("rf", "iq"):
        from napari_bayes_us.speckle.bmode import decibels, white_level

        shown = decibels(scan)
        white = white_level(shown if isinstance(shown, np.ndarray) else glimpse(shown))
        return shown, look | {"contrast_limits": (white - SPECKLE.usual_range, white)}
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


def chance(colour: Colour) -> dict[str, Any]:
    name = "#" + bytes(round(255 * part) for part in colour).hex()
    colormap = {"name": f"black to {name}", "colors": ["#000000", name]}
    return _OVERLAY | {"colormap": colormap, "contrast_limits": (0.0, 1.0)}


def labels(mask: Labels) -> dict[str, Any]:
    """The mask's colours, with more for labels yet to be painted, and names for the status bar."""
    from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

    look: dict[str, Any] = {"opacity": 0.5}
    if mask.colours:
        values = {*range(1, 65), *mask.names, *mask.colours} - {0}
        colours = {value: (*mask.colour(value), 1.0) for value in values}
        look["colormap"] = DirectLabelColormap(
            color_dict={None: (*PALETTE[0], 1.0), 0: (0, 0, 0, 0), **colours}
        )
    else:
        cycle = [(0, 0, 0, 0), *((*colour, 1.0) for colour in PALETTE)]
        look["colormap"] = CyclicLabelColormap(colors=cycle)
    if mask.names:
        look["features"] = {"index": list(mask.names), "name": list(mask.names.values())}
    return look
