"""Which amplitude law describes a region best."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from napari_bayes_us.core.boxes import Box, Shape, bounds, box_mask, sides
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import LawsKeywords
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.layers import marks_on
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.scan import Array, Scan, as_array, as_scan
from napari_bayes_us.speckle.comparison_options import LawsOptions
from napari_bayes_us.speckle.echoes import Echoes, part_of
from napari_bayes_us.speckle.fitting import Histogram, LawFit, fit_law
from napari_bayes_us.speckle.laws import LAWS

Region = Labels | Box | ArrayLike | None
MOST_VOXELS = 2**23
TITLES = {
    "alpha-rayleigh": "α-Rayleigh",
    "rayleigh": "Rayleigh",
    "nakagami": "Nakagami",
    "weibull": "Weibull",
    "generalised-gamma": "Generalised gamma",
    "homodyned-k": "Homodyned-K",
}


@dataclass(frozen=True, eq=False)
class LawComparison(Sequence[LawFit]):
    """The fitted laws, best first. Index it by rank, or by a law's name.

    Attributes:
        histogram: What they were fitted to.
        dynamic_range: Decibels from black to white, for a display image.
    """

    fits: tuple[LawFit, ...]
    histogram: Histogram
    dynamic_range: float | None

    def __getitem__(self, key: Any) -> Any:
        return {fit.law: fit for fit in self.fits}[key] if isinstance(key, str) else self.fits[key]

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def best(self) -> LawFit:
        return self.fits[0]

    def table(self) -> list[dict[str, Any]]:
        """One row per law, best first. A `delta_bic` above 10 is strong evidence against it."""
        return [
            {
                "rank": rank,
                "law": fit.law,
                "delta_bic": fit.bic - self.best.bic,
                "distance": fit.distance,
                "log_likelihood": fit.log_likelihood,
                "parameters": " ".join(f"{k}={v:.4g}" for k, v in fit.parameters.items()),
                "notes": self.summary(),
            }
            for rank, fit in enumerate(self.fits, 1)
        ]

    def densities(self, bins: int = 60) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """For a plot: amplitudes at the edges of about `bins` bins, and the densities in them.

        Returns:
            The edges, the observed density and each law's density, best first.
        """
        histogram = self.histogram
        cuts, below = np.exp(histogram.edges), histogram.counts.cumsum()[:-1]
        below = below / histogram.counts.sum()
        used = np.flatnonzero(histogram.counts[1:-1])
        # Even steps through the body, and growing ones along a tail that can be decades long.
        scale = np.exp(histogram.quantile(0.9))
        wanted = scale * np.sinh(np.linspace(0, np.arcsinh(cuts[used[-1] + 1] / scale), bins + 1))
        picked = np.unique(np.searchsorted(cuts, wanted).clip(used[0], used[-1] + 1))
        edges = cuts[picked]
        fitted = {fit.law: np.diff(fit.cdf(edges)) / np.diff(edges) for fit in self.fits}
        return edges, np.diff(below[picked]) / np.diff(edges), fitted

    def summary(self) -> str:
        """Which law won, and on how much evidence."""
        close = [TITLES[fit.law] for fit in self.fits[1:] if fit.bic - self.best.bic < 6]
        words = [
            f"{TITLES[self.best.law]} fits best, on {self.histogram.counts.sum():,} voxels "
            f"(about {self.histogram.independent:,.0f} independent echoes)."
        ]
        if close:
            words.append(f"About as good: {', '.join(close)}.")
        if self.best.distance > 0.02 + 1.63 / np.sqrt(self.histogram.independent):
            words.append("None fits well: the region may hold several tissues.")
        if self.dynamic_range is not None:
            words.append(f"Grey levels were read as a range of {self.dynamic_range:.0f} dB.")
        return " ".join(words)

    def __str__(self) -> str:
        rows = (
            f"{TITLES[row['law']]:<18}{row['delta_bic']:>10.1f}{row['distance']:>10.4f}  "
            + row["parameters"]
            for row in self.table()
        )
        header = f"{'Law':<18}{'BIC gap':>10}{'Distance':>10}  Parameters"
        return "\n".join([header, *rows, self.summary()])


@takes(LawsOptions)
def compare_laws(
    scan: Scan | Array, region: Region = None, **options: Unpack[LawsKeywords]
) -> LawComparison:
    """Fit α-Rayleigh, Rayleigh, Nakagami, Weibull, generalised gamma and homodyned-K laws.

    Each is fitted by maximum likelihood and ranked by the Bayesian information criterion, with
    correlated voxels counted as the independent echoes that they are worth.

    Args:
        scan: A scan of any signal kind, or an array.
        region: Where to look: a mask, labels, a lesion, a segmentation, or a box of slices.
            By default the whole field of view. It should hold one tissue.
        **options: `label` picks one value of the region's labels. `dynamic_range` gives a
            display image's decibels from black to white.

    Returns:
        The fits, best first. Their parameters are point estimates, not a posterior.

    Raises:
        InputError: If the region is empty, constant or of another shape.

    Examples:
        >>> import napari_bayes_us as bus
        >>> echoes = bus.alpha_rayleigh.rvs(1.5, size=(100, 100), random_state=0)
        >>> laws = bus.compare_laws(bus.Scan(echoes, "envelope"))
        >>> laws.best.law, round(laws.best.parameters["alpha"], 1)
        ('alpha-rayleigh', 1.5)

    References:
        M. Pereyra and H. Batatia, "Modeling ultrasound echoes in skin tissues using symmetric
        α-stable processes", IEEE Trans. Ultrason. Ferroelectr. Freq. Control 59(1), 60-72, 2012.

        G. Schwarz, "Estimating the dimension of a model", Ann. Statist. 6(2), 461-464, 1978.
    """
    region = marks_on(region, scan)
    scan, settings = as_scan(scan), LawsOptions(**options)
    inside = _inside(region, settings.label, scan.shape)
    window = _window(inside, scan.depth_axis)
    echoes = Echoes.of(part_of(scan, window), settings.dynamic_range)
    histogram = Histogram.of(echoes, np.asarray(inside[window]))
    fits = sorted((fit_law(name, histogram) for name in LAWS), key=lambda fit: fit.bic)
    dynamic_range = echoes.grey_map.range_db if echoes.grey_map else None
    return LawComparison(tuple(fits), histogram, dynamic_range)


def _inside(region: Region, label: int | None, shape: Shape) -> Array:
    if region is None and label is not None:
        raise InputError("A label needs labels to be found in. Give them as the region.")
    if region is None:
        return np.broadcast_to(True, shape)
    if isinstance(region, tuple) and all(isinstance(side, slice) for side in region):
        return box_mask(region, shape, lazy=prod(shape) > MOST_VOXELS)
    labels = as_array(region.labels if isinstance(region, Labels) else region)
    if labels.shape != shape:
        raise InputError(f"The region has shape {labels.shape}, but the scan has shape {shape}.")
    return labels != 0 if label is None else labels == label


def _window(inside: Array, depth_axis: int) -> Box:
    """All of a small scan; of a large one, evenly spread beam lines through the region."""
    if inside.size <= MOST_VOXELS:
        return (slice(None),) * inside.ndim
    box = bounds(inside)
    size, steps = np.array(sides(box)), np.ones(inside.ndim, int)
    if not size.all():
        raise InputError("The region is empty. Choose another region or label.")
    across = np.arange(inside.ndim) != depth_axis
    while np.prod(-(-size // steps)) > MOST_VOXELS and (steps < size)[across].any():
        steps[np.argmax(across * size / steps)] += 1
    return tuple(slice(side.start, side.stop, step) for side, step in zip(box, steps, strict=True))
