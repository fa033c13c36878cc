"""Each class's law given its histogram: Metropolis-Hastings moves, and the labels' weights.

A class has three parameters: shape (α), location (log γ) and stretch. See `speckle.laws`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_bayes_us.jit import compiled, inlined
from napari_bayes_us.segmentation.codebook import CODES, INTERVALS, SILENT, Codebook
from napari_bayes_us.speckle.laws import FIRST, LAWS, POINTS, STEP, Table, table

SHAPE, LOCATION, STRETCH = range(3)
SILENT_ODDS = np.exp(-1)  # a lone zero follows its neighbours; a patch goes to the darkest class


@dataclass(frozen=True, eq=False)
class Likelihood:
    """How cells bear on classes.

    Attributes:
        law: A key of `LAWS`.
        codebook: What the codes stand for.
        looks: Independent speckles per cell.
        evidence: What one cell counts for, given its correlation with its neighbours.
        reference: Log of the amplitude that the IG(1, 1) prior on γ takes as 1.
        log_unit: Log of the amplitude that levels and locations are relative to.
    """

    law: str
    codebook: Codebook
    looks: float
    evidence: float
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
        self, parameters: np.ndarray, histogram: np.ndarray, jumps: np.ndarray, rng: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Move `parameters` (chain, K, 3) in place, trying `jumps` (round, chain, K, 3) in turn.

        Returns:
            The share of moves accepted (chain, K, 3), the log likelihood (chain) and the weights
            (chain, code, K).
        """
        shapes = self.table.shapes
        return _update(
            parameters, histogram, jumps, rng.standard_exponential(jumps.shape), self.bounds,
            self.table.cdf, shapes[0], shapes[1] - shapes[0], self.table.means,
            self.codebook.edges, self.evidence, self.reference,
        )  # fmt: skip


@inlined
def _row(shape: float, rows: int, first_shape: float, shape_step: float) -> tuple[int, float]:
    position = (shape - first_shape) / shape_step
    row = min(int(position), rows - 2)
    return row, position - row


@compiled
def _log_probabilities(
    law: np.ndarray, wanted: np.ndarray, cdf: np.ndarray, first_shape: float, shape_step: float,
    edges: np.ndarray, below: np.ndarray, out: np.ndarray,
) -> float:  # fmt: skip
    """Write the log probability of each code with `wanted` counts; return their weighted sum."""
    row, blend = _row(law[SHAPE], len(cdf), first_shape, shape_step)
    near, far = cdf[row], cdf[row + 1]
    for n in range(len(edges)):
        position = ((edges[n] - law[LOCATION]) * law[STRETCH] - FIRST) * (1 / STEP)
        position = min(max(position, 0.0), POINTS - 1.001)
        i = np.uint32(position)
        j = i + np.uint32(1)
        left, right = near[i] + blend * (far[i] - near[i]), near[j] + blend * (far[j] - near[j])
        below[n + 1] = left + (position - i) * (right - left)
    total = 0.0
    for code in range(SILENT):
        if wanted[code]:
            out[code] = np.log(max(below[INTERVALS[code, 1]] - below[INTERVALS[code, 0]], 1e-18))
            total += wanted[code] * out[code]
    return total


@compiled
def _update(
    parameters: np.ndarray, histogram: np.ndarray, jumps: np.ndarray, hurdles: np.ndarray,
    bounds: np.ndarray, cdf: np.ndarray, first_shape: float, shape_step: float, means: np.ndarray,
    edges: np.ndarray, evidence: float, reference: float,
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
            now = _log_probabilities(law, counts, cdf, first_shape, shape_step, edges, below, out)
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
                    then = _log_probabilities(
                        law, counts, cdf, first_shape, shape_step, edges, below, out
                    )
                    if evidence * (then - now) + prior > -hurdles[turn, chain, k, p]:
                        now = then
                        accepted[chain, k, p] += 1 / len(jumps)
                    else:
                        law[p] = old
            fit[chain] += evidence * now
            _log_probabilities(law, used, cdf, first_shape, shape_step, edges, below, out)
            row = _row(law[SHAPE], len(cdf), first_shape, shape_step)[0]
            if law[LOCATION] + means[row] / law[STRETCH] < lowest:
                darkest, lowest = k, law[LOCATION] + means[row] / law[STRETCH]
        for code in range(SILENT):
            if used[code]:
                for k in range(classes):
                    weights[chain, code, k] = np.exp(evidence * logs[k, code])
        for k in range(classes):
            weights[chain, SILENT, k] = 1 if k == darkest else SILENT_ODDS
    return accepted, fit, weights
