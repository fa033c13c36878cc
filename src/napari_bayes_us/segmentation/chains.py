"""The hybrid Gibbs sampler: labels, then each class's law, then β, for several chains in step."""

from typing import Any

import numpy as np

from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.segmentation import granularity
from napari_bayes_us.segmentation.evidence import NEGLIGIBLE, log_evidence
from napari_bayes_us.segmentation.likelihood import Likelihood
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.schedule import Schedule
from napari_bayes_us.segmentation.survey import Survey

MOVES = 3  # of each parameter per iteration
ACCEPTANCE = 0.44  # the best rate for a random walk in one dimension
BETA_FITS = (0, 1, 3, 7)  # iterations at which pseudo-likelihood sets β, as the labels form
SAME_LEVEL, SAME_SIZE = 0.1, 1.3  # nepers, and a ratio: chains this close are in one mode


def class_order(mean_logs: np.ndarray, empty: np.ndarray, fixed: list[int]) -> np.ndarray:
    """The classes by rising brightness, empty ones first. `fixed` ones keep their place."""
    order = np.arange(len(mean_logs))
    free = np.setdiff1d(order, fixed)
    order[free] = free[np.lexsort((mean_logs[free], ~empty[free]))]
    return order


class Chains:
    """The state of a run. Adaptation, restarts and renumbering happen in burn-in only."""

    def __init__(
        self, lattice: Lattice, likelihood: Likelihood, survey: Survey,
        parameters: np.ndarray, betas: np.ndarray, scribbled: list[int], options: SegmentOptions,
        schedule: Schedule, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.lattice, self.likelihood, self.survey = lattice, likelihood, survey
        self.scribbled, self.options, self.rng = scribbled, options, rng
        self.parameters, self.betas = parameters, betas
        self.information = np.ones(len(betas))
        self.schedule = schedule
        self.iteration, self.restarts, self.burn_in = 0, 0, self.schedule.burn_in
        self.steps = np.full(parameters.shape, 1.5)
        self.weights = self._update(np.zeros((0, *parameters.shape)))[2]
        self.parameter_trace = np.empty((0, *parameters.shape))
        self.beta_trace = np.empty((0, len(betas)))

    @property
    def kept(self) -> int:
        return max(0, self.iteration - self.burn_in)

    @property
    def tallied(self) -> int:
        return -(-self.kept // self.schedule.tally_every)

    def advance(self) -> None:
        """One iteration of every chain."""
        burn_in, done = self.burn_in, self.iteration
        settling = done < burn_in
        if done in (self.schedule.burn_in // 3, burn_in):
            self._restart_strays()
        keys = granularity.sweep_keys(self.rng, len(self.betas))
        counted = not settling and self.kept % self.schedule.tally_every == 0
        self.lattice.sweep(self.weights, self.betas, keys, keep=counted)
        self._move_laws(settling)
        if self.options.beta == "estimate":
            self._move_betas(settling)
        if done == len(self.beta_trace):
            self.parameter_trace = np.resize(
                self.parameter_trace, (2 * done + 64, *self.steps.shape)
            )
            self.beta_trace = np.resize(self.beta_trace, (2 * done + 64, len(self.betas)))
        self.parameter_trace[done], self.beta_trace[done] = self.parameters, self.betas
        self.iteration += 1

    def prolong_burn_in(self, iterations: int) -> None:
        """Discard what was kept and settle for longer, unless the user set the lengths."""
        end = self.iteration + iterations
        if self.burn_in < end <= self.schedule.longest_burn_in:
            if self.kept:
                self.lattice.clear_tally()
            self.burn_in = end

    def _update(self, jumps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.likelihood.update(self.parameters, self.lattice.histogram, jumps, self.rng)

    def _move_laws(self, settling: bool) -> None:
        # Proposals scale with the class's size, which these moves leave alone, so stay symmetric.
        sizes = self.likelihood.evidence * self.lattice.histogram.sum(axis=2, keepdims=True)
        moves = MOVES if self.options.law != "generalised-gamma" else 6 * MOVES  # a long ridge
        jumps = (
            self.rng.standard_normal((moves, *self.steps.shape)) * self.steps / np.sqrt(sizes + 1)
        )
        if self.iteration < min(12, self.burn_in):  # the start may be far off
            far = np.array([0.1, 0.03, 0.01])[:, None, None, None]
            self._update(far * self.rng.standard_normal((3, *self.steps.shape)))
        accepted, _, self.weights = self._update(jumps)
        if settling:
            self.steps *= np.exp((accepted - ACCEPTANCE) * 2 / np.sqrt(1 + self.iteration))
            np.clip(self.steps, 1e-3, 30, out=self.steps)

    def _move_betas(self, settling: bool) -> None:
        options, done = self.options, self.iteration
        moves = granularity.BetaMoves(self.lattice, *self.survey.beta_range, self.rng)
        if done in BETA_FITS and (settling or done == 0):
            fitted, self.information = moves.fit(self.betas, 3)
            if options.beta_start is None:
                self.betas = fitted
            return
        every = self.schedule.beta_every
        if done % (min(every, 2) if settling and done < 100 else every):
            return
        if settling and done % 50 == 0:
            self.information = moves.fit(self.betas)[1]
        state = (options.beta_method, self.betas, self.information)
        if not settling:
            self.betas = moves.move(*state)
            return
        self.betas, far = moves.approach(*state)
        if far and self.survey.grid.volume == 1:
            self.prolong_burn_in(15)

    def _restart_strays(self) -> None:
        """Put every chain's classes in order, and copy the best chain over any in a worse mode."""
        sizes = self.lattice.histogram.sum(axis=2)
        sites, few = sizes[0].sum(), sizes[0].sum() * NEGLIGIBLE
        for chain, parameters in enumerate(self.parameters):
            levels = self.likelihood.table.mean_log(parameters)
            order = class_order(levels, sizes[chain] <= few, self.scribbled)
            if (order != np.arange(len(order))).any():
                self.lattice.reorder(chain, order)
                for per_class in (self.parameters, self.steps, sizes, self.weights.swapaxes(1, 2)):
                    per_class[chain] = per_class[chain, order]
        if len(sizes) == 1:
            return
        fit = self._update(np.zeros((0, *self.steps.shape)))[1]
        evidence = log_evidence(self.lattice, self.survey, self.betas, self.weights, fit)
        best, levels = int(np.argmax(evidence)), self.likelihood.table.mean_log(self.parameters)
        padded = sizes + 2 * few + 20
        elsewhere = np.abs(np.log(padded / padded[best])) > np.log(SAME_SIZE)
        elsewhere |= (np.abs(levels - levels[best]) > SAME_LEVEL) & (sizes[best] > 2 * few + 200)
        for stray in np.flatnonzero(
            elsewhere.any(axis=1) | (evidence[best] - evidence > sites**0.5)
        ):
            self.lattice.copy_chain(best, int(stray))
            for state in (self.parameters, self.steps, self.betas, self.information, self.weights):
                state[stray] = state[best]
            self.restarts += 1

    def trace(self, first: int, stop: int) -> dict[str, Any]:
        """Iterations `first` to `stop` of the named parameters, as (chain, draw, ...)."""
        named = self.likelihood.named(self.parameter_trace[first:stop].swapaxes(0, 1))
        return named | {"beta": self.beta_trace[first:stop].T.copy()}
