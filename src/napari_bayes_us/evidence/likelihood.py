"""Each class's law given its histogram: Metropolis-Hastings moves, and the labels' weights.

A class has three parameters: shape (α), location (log γ) and stretch. See `speckle.laws`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.core.lanes import (
    Pointer,
    cast,
    flat,
    load,
    log,
    repeated,
    scratch,
    store,
    total,
    where,
)
from napari_bayes_us.evidence.codebook import (
    BINS,
    BOUND_STEP,
    CODES,
    FIRST_AT_LEAST,
    FIRST_AT_MOST,
    SILENT,
    Codebook,
)
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.speckle.interpolation import padded, table_cdf
from napari_bayes_us.speckle.laws import LAWS, Table, table

LOCATION = 1
SILENT_ODDS = np.exp(-1)  # a lone zero follows its neighbours; a patch goes to the darkest class
LEAST_CHANCE = 1e-18
_AT_ONCE = 16  # bins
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

    @cached_property
    def _edges(self) -> np.ndarray:
        return padded(self.codebook.edges)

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
        chains, classes = parameters.shape[:2]
        moved = Moved(
            np.zeros(parameters.shape), np.zeros(chains), np.empty((chains, CODES, classes))
        )
        silent = _update(
            parameters, lattice.histogram, jumps, rng.standard_exponential(jumps.shape),
            self.bounds, self.table.shapes, self.table.cdf, self._edges,
            self.tempering, self.reference, np.empty(len(self._edges)), *moved,
        )  # fmt: skip
        np.exp(moved.weights, out=moved.weights)
        if silent:
            levels = self.table.mean_log(parameters)
            moved.weights[:, SILENT][levels > levels.min(axis=1, keepdims=True)] = SILENT_ODDS
        return moved

    def explore(
        self, parameters: np.ndarray, lattice: Lattice, rng: np.random.Generator,
        sizes: tuple[float, ...],
    ) -> Moved:  # fmt: skip
        """An `update` by jumps of several sizes, for when none is tuned yet."""
        jumps = rng.standard_normal((len(sizes), *parameters.shape))
        return self.update(parameters, lattice, rng, np.reshape(sizes, (-1, 1, 1, 1)) * jumps)


@inlined
def _log_probabilities(
    below: Pointer, used: Pointer, counts: Pointer, first: int, out: Pointer
) -> float:
    """Write that of each bin and `used` bound; sum them over the `counts` from `first` on.

    `below` is the law's distribution function at the bins' edges.
    """
    sums = repeated(0.0, _AT_ONCE)
    for code in range(0, BINS, _AT_ONCE):
        chances = load(below, code + 1, _AT_ONCE) - load(below, code, _AT_ONCE)
        logs = log(where(chances > LEAST_CHANCE, chances, LEAST_CHANCE))
        store(out, code, logs)
        sums += logs * cast(load(counts, first + code, _AT_ONCE), np.float64)
    fit = total(sums)
    for code in range(BINS, SILENT):
        if used[code]:
            if code < FIRST_AT_LEAST:
                chance = below[(code - FIRST_AT_MOST) * BOUND_STEP]
            else:
                chance = 1 - below[(code - FIRST_AT_LEAST) * BOUND_STEP]
            out[code] = np.log(chance if chance > LEAST_CHANCE else LEAST_CHANCE)
            fit += counts[first + code] * out[code]
    return fit


@compiled
def _update(
    parameters: np.ndarray, histogram: np.ndarray, jumps: np.ndarray, thresholds: np.ndarray,
    bounds: np.ndarray, shapes: np.ndarray, cdf: np.ndarray, edges: np.ndarray, tempering: float,
    reference: float, below: np.ndarray, accepted: np.ndarray, fit: np.ndarray, weights: np.ndarray,
) -> bool:  # fmt: skip
    """Fill the last three arrays, which are a `Moved` with the log of its weights.

    `below` is room to work in. Returns whether any site is silent.
    """
    (chains, classes, _), counts = parameters.shape, flat(histogram)
    used = scratch(np.int64, CODES)
    logs, trial = scratch(np.float64, CODES), scratch(np.float64, CODES)
    for chain in range(chains):
        for code in range(CODES):  # each chain may have its own gain, and so its own codes
            used[code] = 0
            for k in range(classes):
                used[code] += counts[(chain * classes + k) * CODES + code]
        for k in range(classes):
            law, row, now = parameters[chain, k], chain * classes + k, -np.inf
            for move in range(-1, 3 * len(jumps)):  # the first only weighs the law as it is
                p, at = move % 3, (move // 3 * chains * classes + row) * 3 + move % 3
                low, high, old, prior = flat(bounds)[p], flat(bounds)[3 + p], flat(law)[p], 0.0
                if move >= 0:
                    if low == high:
                        continue
                    new = old + flat(jumps)[at]
                    if p == LOCATION:  # IG(1, 1) on γ, as a density of log γ
                        prior = old - new + np.exp(reference - old) - np.exp(reference - new)
                    else:  # reflection at the bounds keeps the proposal symmetric
                        new = high - np.fabs((new - low) % (2 * (high - low)) - (high - low))
                    flat(law)[p] = new
                table_cdf(shapes, cdf, law, edges, below)
                then = _log_probabilities(flat(below), used, counts, row * CODES, trial)
                if move < 0 or tempering * (then - now) + prior > -flat(thresholds)[at]:
                    now, logs, trial = then, trial, logs
                    flat(accepted)[3 * row + p] += 0.0 if move < 0 else 1 / len(jumps)
                else:
                    flat(law)[p] = old
            flat(fit)[chain] += tempering * now
            for code in range(CODES):
                weight = tempering * logs[code] if code < SILENT and used[code] else 0.0
                flat(weights)[(chain * CODES + code) * classes + k] = weight
    return used[SILENT] > 0
