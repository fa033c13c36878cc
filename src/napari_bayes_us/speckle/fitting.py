"""Maximum-likelihood fits of the amplitude laws to the histogram of a region."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
from scipy import optimize, special

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.speckle import laws
from napari_bayes_us.speckle.display import GreyMap, fit_grey_map
from napari_bayes_us.speckle.envelope import envelope
from napari_bayes_us.speckle.field_of_view import field_of_view
from napari_bayes_us.speckle.interpolation import table_cdf
from napari_bayes_us.speckle.lines import sample_lines
from napari_bayes_us.speckle.size import grains

BIN = 1 / 32  # of log amplitude
FEWEST_VOXELS = 20


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts of log amplitude. The end bins are open, so zeros and clipped values are censored.

    Attributes:
        edges: Between the bins, so one fewer than `counts`.
        independent: How many independent echoes the voxels are worth.
    """

    edges: np.ndarray
    counts: np.ndarray
    independent: float

    def quantile(self, share: float) -> float:
        return float(np.interp(share * self.counts.sum(), self.counts.cumsum()[:-1], self.edges))


@dataclass(frozen=True, eq=False)
class Echoes:
    """A scan that fits in memory, with its speckle judged.

    Attributes:
        values: The envelope, or the grey levels of a display image.
        inside: Where the values are finite and in the field of view.
        widths: Of a speckle grain per axis, in voxels; 0 where neighbours are independent.
        grey_map: For a display image.
    """

    values: np.ndarray
    inside: np.ndarray
    widths: np.ndarray
    grey_map: GreyMap | None

    @classmethod
    def of(cls, scan: Scan, dynamic_range: float | None = None) -> Self:
        values, view = np.asarray(envelope(scan)), field_of_view(scan)
        inside = np.isfinite(values) & (True if view is None else np.asarray(view))
        lines, grey_map = sample_lines(values, inside), None
        speckle = grains(lines, scan.signal == "display")
        if scan.signal == "display":
            grey_map = fit_grey_map(lines, speckle, range_db=dynamic_range)
        return cls(values, inside, np.array([grain.width for grain in speckle]), grey_map)

    def levels(self, box: tuple[slice, ...]) -> np.ndarray:
        """Log amplitude in `box`, up to a factor and an offset; its mean where it is unknown."""
        values, known = self.values[box], self.inside[box]
        if self.grey_map is None:
            known = known & (values > 0)
            values = np.log(np.where(known, values, 1))
        values = values.astype(np.float32, copy=False)
        return np.where(known, values, values.mean(where=known) if known.any() else 0)

    def histogram(self, region: np.ndarray) -> Histogram:
        values = self.values[region & self.inside]
        if values.size < FEWEST_VOXELS:
            raise InputError(
                f"The region has {values.size} usable voxels, and a fit needs {FEWEST_VOXELS}. "
                "Choose a larger one, inside the field of view. A constant image has none."
            )
        values.sort()
        if self.grey_map is not None:
            cuts = np.linspace(self.grey_map.black, self.grey_map.white, 511)[1::2]
            edges = self.grey_map.log_amplitude(cuts).astype(float)
        elif values[0] < 0:
            raise InputError(
                "An envelope cannot be negative. Set signal to 'rf' for raw echoes, or to "
                "'display' for decibels."
            )
        else:
            cuts = _amplitude_cuts(values)
            edges = np.log(cuts)
        counts = np.diff(np.searchsorted(values, cuts), prepend=0, append=values.size)
        if np.count_nonzero(counts) < 4:
            raise InputError("The region is almost constant, so it has no speckle to fit.")
        # The area under a Gaussian autocorrelation is 1.064 times its width.
        spans = (
            np.count_nonzero(region.any(tuple(set(range(region.ndim)) - {axis})))
            for axis in range(region.ndim)
        )
        grain = prod(np.clip(1.064 * w, 1, n) for w, n in zip(self.widths, spans, strict=True))
        return Histogram(edges, counts, max(1.0, float(values.size / grain)))


def part_of(scan: Scan, box: tuple[slice, ...]) -> Scan:
    """The echoes in part of a scan, in memory."""
    valid = None if scan.valid is None else np.asarray(scan.valid[box])
    return Scan(np.asarray(scan.data[box]), scan.signal, depth_axis=scan.depth_axis, valid=valid)


def _amplitude_cuts(ordered: np.ndarray) -> np.ndarray:
    """Even in the logarithm, but never splitting a whole number's interval."""
    positive = ordered[np.searchsorted(ordered, 0, "right") :]
    if not positive.size:
        return np.ones(1)
    faint, median, top = np.log(
        positive[[positive.size // 1000, positive.size // 2, -1]], dtype=float
    )
    cuts = np.exp(np.arange(max(faint, median - 30), min(top, median + 30) + 2 * BIN, BIN))
    whole = ordered.dtype.kind in "iu" or not (positive[:: 1 + positive.size // 99] % 1).any()
    return np.unique(np.ceil(cuts) - 0.5) if whole else cuts


@dataclass(frozen=True, eq=False)
class LawFit:
    """One law fitted to a region.

    Attributes:
        law: Its name, as `segment` takes it.
        parameters: The maximum-likelihood values, by name.
        log_likelihood: Of the histogram, counting each speckle grain once.
        bic: The Bayesian information criterion; lower is better.
        distance: The largest gap between the fitted and the observed distribution functions.
    """

    law: str
    parameters: dict[str, float]
    log_likelihood: float
    bic: float
    distance: float
    point: np.ndarray  # shape, location and stretch, as in `laws.Law`
    covariance: np.ndarray  # of `point`

    def cdf(self, amplitude: np.ndarray) -> np.ndarray:
        return _cdf(self.law, self.point, np.log(amplitude))


def fit_law(name: str, histogram: Histogram) -> LawFit:
    law, edges, size = laws.LAWS[name], histogram.edges, histogram.independent
    observed = histogram.counts / histogram.counts.sum()
    low, high = law.bounds
    free = high > low
    origin = np.array([0, histogram.quantile(0.5), 0])  # so that the unit of amplitude is no matter
    start = np.array([law.shapes[1], 0, law.stretches[1]], float)

    def point_at(values: np.ndarray) -> np.ndarray:
        point = start.copy()
        point[free] = values
        return point + origin

    def shares(values: np.ndarray) -> np.ndarray:
        return np.maximum(np.diff(_cdf(name, point_at(values), edges), prepend=0, append=1), 1e-30)

    def residuals(values: np.ndarray) -> np.ndarray:
        """Their squares sum to the multinomial deviance."""
        expected = shares(values)
        deviance = np.maximum(2 * special.kl_div(observed, expected), 0)
        return np.sign(observed - expected) * np.sqrt(deviance)

    found = optimize.least_squares(
        residuals, start[free], bounds=(low[free], high[free]), x_scale="jac", ftol=1e-7, gtol=1e-12
    )
    point, expected = point_at(found.x), shares(found.x)
    slopes = optimize.approx_fprime(found.x, shares, -1e-4) / np.sqrt(expected)[:, None]
    covariance = np.zeros((3, 3))
    # At α = 2 the information about α is unbounded, though a tail could still be missed.
    seen = expected * size > 0.01
    covariance[np.ix_(free, free)] = np.linalg.pinv(size * slopes[seen].T @ slopes[seen])
    log_likelihood = float(size * observed @ np.log(expected))
    return LawFit(
        law=name,
        parameters={key: float(value) for key, value in law.report(*point).items()},
        log_likelihood=log_likelihood,
        bic=float(free.sum() * max(np.log(size), 2) - 2 * log_likelihood),
        distance=float(abs(np.cumsum(observed - expected)).max()),
        point=point,
        covariance=covariance,
    )


def _cdf(name: str, point: np.ndarray, log_amplitude: np.ndarray) -> np.ndarray:
    table, levels = laws.table(name), np.asarray(log_amplitude, float)
    below = np.empty(levels.size)
    table_cdf(table.shapes, table.cdf, np.asarray(point, float), levels.ravel(), below)
    return below.reshape(levels.shape)
