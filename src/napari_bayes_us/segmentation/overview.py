"""A picture of a segmentation that needs no screen."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy import ndimage

from napari_bayes_us.core.middle_plane import MiddlePlane
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.speckle.envelope import detect
from napari_bayes_us.speckle.field_of_view import tissue_only

SHOWN_DB = 45
WIDTH_INCHES = 15
BADGE = {"boxstyle": "circle", "facecolor": "white", "linewidth": 0}


def overview(result: Segmentation, palette: Sequence[tuple[float, ...]]) -> Figure:
    """The middle slice as B-mode, with its labels, and with their uncertainty; depth runs down.

    Only the tissue area is shown, since scanners burn names into the rest.
    """
    scan = tissue_only(result.scan)
    plane = MiddlePlane(scan)
    depth, across, index, upright = scan.depth_axis, plane.across, plane.box, plane.upright
    steps = [scan.spacing[axis] if scan.spacing else None for axis in (depth, across)]
    unit = "mm" if all(steps) else "voxels"
    height, width = (
        scan.shape[axis] * (step if step and unit == "mm" else 1)
        for axis, step in zip((depth, across), steps, strict=True)
    )
    echo, labels = detect(upright(scan.data[index]), scan.signal, 0), upright(result.labels[index])
    sureness = np.asarray(result.probabilities[(slice(None), *index)]).max(axis=0)
    doubt = (1 - upright(sureness)) * (labels > 0)

    panel = 0.29 * WIDTH_INCHES * float(np.clip(height / width, 0.25, 1.5))
    figure = Figure(figsize=(WIDTH_INCHES, panel + 1.2))
    axes = figure.subplots(1, 3, sharex=True, sharey=True)
    figure.subplots_adjust(0.05, 0.5 / (panel + 1.2), 0.94, 1 - 0.7 / (panel + 1.2), 0.05)
    frame = {"extent": (0, width, height, 0), "interpolation": "nearest"}
    brightness = echo if scan.signal == "display" else _decibels(echo)
    for each, title in zip(axes, ("Scan", "Classes", "Chance of a wrong label"), strict=True):
        each.set(title=title, xlabel=unit)
    for each in axes[:2]:
        each.imshow(brightness, cmap="gray", **frame)
    colours = ListedColormap(np.array(palette[: result.classes]))
    classes = np.ma.masked_equal(labels, 0)
    axes[1].imshow(classes, cmap=colours, vmin=0.5, vmax=result.classes + 0.5, alpha=0.5, **frame)
    _number_classes(axes[1], labels, height, width)
    shown = axes[2].imshow(doubt, cmap="magma", vmin=0, vmax=0.5, **frame)
    figure.colorbar(shown, cax=axes[2].inset_axes((1.02, 0, 0.03, 1)))
    axes[0].set_ylabel(unit)  # from the edge of the picture, which need not be the probe
    figure.suptitle(result.summary(), fontsize="medium")
    return figure


def _decibels(amplitude: np.ndarray) -> np.ndarray:
    echoes = amplitude[np.isfinite(amplitude) & (amplitude > 0)]
    top = np.quantile(echoes, 0.995) if echoes.size else 1
    return 20 * np.log10(np.clip(amplitude / top, 10 ** (-SHOWN_DB / 20), 1))


def _number_classes(axes: Axes, labels: np.ndarray, height: float, width: float) -> None:
    """Write each class's number where it is farthest from any other."""
    for label in np.unique(labels[labels > 0]):
        inside = ndimage.distance_transform_cdt(np.pad(labels == label, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(inside.argmax(), labels.shape)
        place = (column + 0.5) / labels.shape[1] * width, (row + 0.5) / labels.shape[0] * height
        axes.text(*place, str(label), ha="center", va="center", bbox=BADGE)
