"""Each class's law given its histogram: Metropolis-Hastings moves, and the labels' weights.

A class has three parameters: shape (α), location (log γ) and stretch. See `speckle.laws`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from napari_bayes_us.core.jit import compiled
from napari_bayes_us.evidence.codebook import CODES, INTERVALS, SILENT, Codebook
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.speckle.interpolation import table_cdf, table_row
from napari_bayes_us.speckle.laws import LAWS, Table, table

SHAPE, LOCATION, STRETCH = range(3)
SILENT_ODDS = np.exp(-1)  # a lone zero follows its neighbours; a patch goes to the darkest class
LOOKS = 2 ** (np.arange(21) / 4)
_LOWER_SPREADS = 0.5 * np.log(gammaincinv(LOOKS, 0.5) / gammaincinv(LOOKS, 0.1))


def fit_looks(residuals: np.ndarray, labels: np.ndarray) -> float:
    """From the spread of levels below their median, which a heavy upper tail hardly touches.

    The widest of the large classes counts. A flat, echo-free one would make every law too narrow.
    """
    every = 1 + residuals.size // 30_000
    residuals, labels = residuals[::every], labels[::every]
    sizes = np.bincount(labels)
    large = np.flatnonzero(sizes >= min(0.12 * labels.size, sizes.max()))
    spread = max(np.ptp(np.quantile(residuals[labels == k], [0.1, 0.5])) for k in large)
    return float(LOOKS[np.argmin(np.abs(np.log(_LOWER_SPREADS / max(spread, 1e-3))))])


class Moved(NamedTuple):
    accepted: np.ndarray  # (chain, K, 3) shares of the moves
    log_likelihood: np.ndarray  # (chain)
    weights: np.ndarray  # (chain, code, K)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """How cells bear on classes.

    Attributes:
        law: A key of `LAWS`.
        codebook: What the codes stand for.
        looks: Independent speckles per cell.
        tempering: The power to which the likelihood is raised; see `SiteModel.tempering`.
        reference: Log of the amplitude that the IG(1, 1) prior on γ takes as 1.
        log_unit: Log of the amplitude that levels and locations are relative to.
    """

    law: str
    codebook: Codebook
    looks: float
    tempering: float
    reference: float
    log_unit: float = 0.0

    @cached_property
    def table(self) -> Table:
        return table(self.law, self.looks)

    @cached_property
    def bounds(self) -> np.ndarray:
        return LAWS[self.law].bounds

    def centred_on(self, mean_logs: np.ndarray) -> np.ndarray:
        """Starting parameters for classes with these mean log amplitudes."""
        law = LAWS[self.law]
        parameters = np.tile([law.shapes[1], 0.0, law.stretches[1]], (len(mean_logs), 1))
        parameters[:, LOCATION] = mean_logs - self.table.mean_log(parameters)
        return parameters

    def named(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """(..., 3) parameters under the names and in the units that users know."""
        shape, location, stretch = np.moveaxis(parameters, -1, 0).copy()
        return LAWS[self.law].report(shape, location + self.log_unit, stretch)

    def update(
        self, parameters: np.ndarray, lattice: Lattice, rng: np.random.Generator,
        jumps: np.ndarray | None = None,
    ) -> Moved:  # fmt: skip
        """Move `parameters` (chain, K, 3) in place, trying `jumps` (round, chain, K, 3) in turn."""
        jumps = np.zeros((0, *parameters.shape)) if jumps is None else jumps
        moved = _update(
            parameters, lattice.histogram, jumps, rng.standard_exponential(jumps.shape),
            self.bounds, self.table.shapes, self.table.cdf, self.table.means, self.codebook.edges,
            self.tempering, self.reference,
        )  # fmt: skip
        return Moved(*moved)

    def explore(
        self, parameters: np.ndarray, lattice: Lattice, rng: np.random.Generator,
        sizes: tuple[float, ...],
    ) -> Moved:  # fmt: skip
        """An `update` by jumps of several sizes, for when none is tuned yet."""
        jumps = rng.standard_normal((len(sizes), *parameters.shape))
        return self.update(parameters, lattice, rng, np.reshape(sizes, (-1, 1, 1, 1)) * jumps)


@compiled
def _log_probabilities(
    law: np.ndarray, wanted: np.ndarray, shapes: np.ndarray, cdf: np.ndarray, edges: np.ndarray,
    below: np.ndarray, out: np.ndarray,
) -> float:  # fmt: skip
    """Write the log probability of each code with `wanted` counts; return their weighted sum."""
    table_cdf(shapes, cdf, law, edges, below[1:])
    total = 0.0
    for code in range(SILENT):
        if wanted[code]:
            out[code] = np.log(max(below[INTERVALS[code, 1]] - below[INTERVALS[code, 0]], 1e-18))
            total += wanted[code] * out[code]
    return total


@compiled
def _update(
    parameters: np.ndarray, histogram: np.ndarray, jumps: np.ndarray, thresholds: np.ndarray,
    bounds: np.ndarray, shapes: np.ndarray, cdf: np.ndarray, means: np.ndarray,
    edges: np.ndarray, tempering: float, reference: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    chains, classes = parameters.shape[:2]
    accepted, fit = np.zeros((chains, classes, 3)), np.zeros(chains)
    weights = np.ones((chains, CODES, classes))
    logs, below = np.zeros((classes, CODES)), np.ones(len(edges) + 2)
    below[0] = 0
    used = np.zeros(CODES, np.int64)
    for k in range(classes):
        for code in range(CODES):
            used[code] += histogram[0, k, code]

    for chain in range(chains):
        darkest, lowest = 0, np.inf
        for k in range(classes):
            law, counts, out = parameters[chain, k], histogram[chain, k], logs[k]
            now = _log_probabilities(law, counts, shapes, cdf, edges, below, out)
            for turn in range(len(jumps)):
                for p in range(3):
                    low, high, old = bounds[0, p], bounds[1, p], law[p]
                    if low == high:
                        continue
                    new, prior = old + jumps[turn, chain, k, p], 0.0
                    if p == LOCATION:  # IG(1, 1) on γ, as a density of log γ
                        prior = old - new + np.exp(reference - old) - np.exp(reference - new)
                    else:  # reflection at the bounds keeps the proposal symmetric
                        new = high - abs((new - low) % (2 * (high - low)) - (high - low))
                    law[p] = new
                    then = _log_probabilities(law, counts, shapes, cdf, edges, below, out)
                    if tempering * (then - now) + prior > -thresholds[turn, chain, k, p]:
                        now = then
                        accepted[chain, k, p] += 1 / len(jumps)
                    else:
                        law[p] = old
            fit[chain] += tempering * now
            _log_probabilities(law, used, shapes, cdf, edges, below, out)
            row = table_row(shapes, law[SHAPE])[0]
            if law[LOCATION] + means[row] / law[STRETCH] < lowest:
                darkest, lowest = k, law[LOCATION] + means[row] / law[STRETCH]
        for code in range(SILENT):
            if used[code]:
                for k in range(classes):
                    weights[chain, code, k] = np.exp(tempering * logs[k, code])
        for k in range(classes):
            weights[chain, SILENT, k] = 1 if k == darkest else SILENT_ODDS
    return accepted, fit, weights
