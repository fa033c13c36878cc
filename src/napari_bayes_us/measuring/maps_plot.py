"""How maps are shown, and a picture of them beside their scan."""

from typing import TYPE_CHECKING

import numpy as np

from napari_bayes_us.core.maps import Map, Maps
from napari_bayes_us.core.middle_plane import MiddlePlane
from napari_bayes_us.core.scan import Array
from napari_bayes_us.speckle.echoes import log_amplitude, part_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FADING = (0.1, 0.3)  # the deviation over the value at which a map starts to fade, and has faded
COLOURS = "viridis"
POWERS = {"gamma": 0.4}  # of the colour scale, for a quantity that spans decades
_LIMITS = {"alpha": (1.0, 2.0), "nakagami_m": (0.0, 1.5)}  # the same for every scan


def limits(name: str, sample: np.ndarray) -> tuple[float, float]:
    """The ends of a map's colour bar, given some of its values."""
    known = sample[np.isfinite(sample)]
    return _LIMITS.get(name) or (0.0, float(known.size and np.percentile(known, 98)) or 1.0)


def relative_std(found: Map) -> Array | None:
    return None if found.std is None else found.std / found.values


def draw_maps(maps: Maps) -> "Figure":
    """Draw the scan, and each map over it, faded where it is uncertain.

    Of a volume or a loop, the middle slice or frame is drawn, with depth running down.
    """
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    scan = maps.scan
    plane = MiddlePlane(scan)
    box, across, upright = plane.box, plane.across, plane.upright
    steps = scan.steps if scan.spacing else (1,) * scan.ndim
    height, width = (scan.shape[axis] * steps[axis] for axis in (scan.depth_axis, across))
    place = {"extent": (0, width, height, 0), "aspect": "equal" if scan.spacing else "auto"}
    tall = float(np.clip(height / width, 0.3, 1.6)) if scan.spacing else 1
    figure = Figure(figsize=(2.6 * (len(maps) + 1), 2.3 * tall + 1.3), layout="compressed")
    panels = figure.subplots(1, len(maps) + 1, sharex=True, sharey=True)
    level = upright(log_amplitude(part_of(scan, box)))
    black, white = np.nanpercentile(level, [1, 99.9])
    for axes in panels:
        axes.imshow(level, cmap="gray", vmin=black, vmax=white, **place)
    panels[0].set(title="Scan", ylabel=f"Depth ({'mm' if scan.spacing else 'pixels'})")
    for axes, found in zip(panels[1:], maps.values(), strict=True):
        values = upright(found.values[box])
        doubt = 0 * values if found.std is None else upright(found.std[box]) / values
        opacity = np.nan_to_num(np.interp(doubt, FADING, (1, 0)))
        norm = PowerNorm(POWERS.get(found.name, 1), *limits(found.name, values))
        image = axes.imshow(values, cmap=COLOURS, norm=norm, alpha=opacity, **place)
        figure.colorbar(image, ax=axes, location="bottom").ax.locator_params(nbins=3)
        axes.set_title(found.title)
    return figure
