"""Maximum-likelihood fits of the amplitude laws to the histogram of a region."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
import scipy
from scipy import special

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.speckle import homodyned, laws
from napari_bayes_us.speckle.echoes import Echoes, require_non_negative

BIN = 1 / 32  # of log amplitude
FEWEST_VOXELS = 20
HOMODYNED = "homodyned-k"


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

    @classmethod
    def of(cls, echoes: Echoes, region: np.ndarray) -> Self:
        values = echoes.values[region & echoes.inside]
        if values.size < FEWEST_VOXELS:
            raise InputError(
                f"The region has {values.size} usable voxels, and a fit needs {FEWEST_VOXELS}. "
                "Choose a larger one, inside the field of view. A constant image has none."
            )
        values.sort()
        if echoes.grey_map is not None:
            cuts = np.linspace(echoes.grey_map.black, echoes.grey_map.white, 511)[1::2]
            edges = echoes.grey_map.log_amplitude(cuts).astype(float)
        else:
            require_non_negative(values[:1])
            cuts = _amplitude_cuts(values)
            edges = np.log(cuts)
        counts = np.diff(np.searchsorted(values, cuts), prepend=0, append=values.size)
        if np.count_nonzero(counts) < 4:
            raise InputError("The region is almost constant, so it has no speckle to fit.")
        axes = {*range(region.ndim)}
        spans = [np.count_nonzero(region.any(tuple(axes - {axis}))) for axis in axes]
        grain = prod(np.minimum(echoes.grain, spans))
        return cls(edges, counts, max(1.0, float(values.size / grain)))

    def quantile(self, share: float) -> float:
        return float(np.interp(share * self.counts.sum(), self.counts.cumsum()[:-1], self.edges))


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
    point: np.ndarray  # shape, location and stretch as in `laws.Law`, or as in `homodyned.RANGES`
    covariance: np.ndarray  # of `point`

    def cdf(self, amplitude: np.ndarray) -> np.ndarray:
        return _cdf(self.law, self.point, np.log(amplitude))


def fit_law(name: str, histogram: Histogram) -> LawFit:
    law, edges, size = laws.LAWS[name], histogram.edges, histogram.independent
    observed = histogram.counts / histogram.counts.sum()
    (low, high), start = law.bounds, np.array([law.shapes[1], 0, law.stretches[1]], float)
    report = law.report
    if name == HOMODYNED:  # the whole family, of which the sampler's table has only a part
        (low, start, high), report = homodyned.RANGES, homodyned.report
    free = high > low
    origin = np.array([0, histogram.quantile(0.5), 0])  # so that the unit of amplitude is no matter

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

    found = scipy.optimize.least_squares(
        residuals, start[free], bounds=(low[free], high[free]), x_scale="jac", ftol=1e-7, gtol=1e-12
    )
    point, expected = point_at(found.x), shares(found.x)
    slopes = scipy.optimize.approx_fprime(found.x, shares, -1e-4) / np.sqrt(expected)[:, None]
    covariance = np.zeros((3, 3))
    # At α = 2 the information about α is unbounded, though a tail could still be missed.
    seen = expected * size > 0.01
    covariance[np.ix_(free, free)] = np.linalg.pinv(size * slopes[seen].T @ slopes[seen])
    log_likelihood = float(size * observed @ np.log(expected))
    return LawFit(
        law=name,
        parameters={key: float(value) for key, value in report(*point).items()},
        log_likelihood=log_likelihood,
        bic=float(free.sum() * max(np.log(size), 2) - 2 * log_likelihood),
        distance=float(abs(np.cumsum(observed - expected)).max()),
        point=point,
        covariance=covariance,
    )


def _cdf(name: str, point: np.ndarray, log_amplitude: np.ndarray) -> np.ndarray:
    if name == HOMODYNED:
        return homodyned.cdf(point, np.asarray(log_amplitude, float))

    from napari_bayes_us.speckle.interpolation import padded, table_cdf  # loads Numba, slowly

    table, levels = laws.table(name), np.asarray(log_amplitude, float)
    below = padded(levels)
    table_cdf(table.shapes, table.cdf, np.array(point, float), below, below)
    return below[: levels.size].reshape(levels.shape)
