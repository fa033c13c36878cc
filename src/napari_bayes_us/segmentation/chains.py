"""The hybrid Gibbs sampler: labels, then the classes' parameters, then β, for chains in step."""

import numpy as np

from napari_bayes_us.evidence.interface import Evidence
from napari_bayes_us.potts.lattice import Lattice, sweep_keys
from napari_bayes_us.segmentation.beta_moves import BetaMoves
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.schedule import ROUND, Schedule

BETA_FITS = (0, 1, 3, 7)  # iterations at which pseudo-likelihood sets β, as the labels form


class Chains:
    """The state of a run. Adaptation, restarts and renumbering happen in burn-in only."""

    STATE = ("betas", "information", "parameter_trace", "beta_trace", "size_trace")

    def __init__(
        self, lattice: Lattice, evidence: Evidence, options: SegmentOptions, schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.lattice, self.evidence, self.options = lattice, evidence, options
        self.schedule, self.rng = schedule, rng
        self.iteration, self.restarts, self.burn_in = 0, 0, schedule.burn_in
        given = options.beta_start if options.beta == "estimate" else options.beta
        self.betas = np.full(
            options.chains, evidence.start_betas if given is None else given, float
        )
        self.information = np.ones(options.chains)  # Fisher's, about β
        self.parameter_trace = np.empty((0, *evidence.parameters.shape))
        self.beta_trace = np.empty((0, options.chains))
        self.size_trace = np.empty((0, *lattice.sizes.shape))
        evidence.begin(lattice, rng)

    @property
    def kept(self) -> int:
        return max(0, self.iteration - self.burn_in)

    @property
    def tallied(self) -> int:
        return -(-self.kept // self.schedule.tally_every)

    @property
    def round(self) -> int:
        """That of the last iteration, counted from 0."""
        return max(0, self.kept - 1) // ROUND if self.evidence.settling else 0

    @property
    def ends_round(self) -> bool:
        return bool(self.evidence.settling and self.kept and self.kept % ROUND == 0)

    def load_round(self, number: int) -> None:
        self.evidence.renew(number)
        self.lattice.reload()

    def _begin_afresh(self) -> None:
        """The sweeps in which a new round settles are not counted as iterations."""
        evidence, lattice, rng = self.evidence, self.lattice, self.rng
        self.load_round(self.round + 1)
        evidence.begin(lattice, rng)
        for done in range(evidence.settling):
            lattice.sweep(evidence.weights, self.betas, sweep_keys(rng, len(self.betas)))
            evidence.update(lattice, rng, done, evidence.settling)
        evidence.align(lattice, rng, self.betas)

    def advance(self) -> None:
        """One iteration of every chain."""
        evidence, burn_in, done = self.evidence, self.burn_in, self.iteration
        settling = done < burn_in
        if self.ends_round:
            self._begin_afresh()
        if done in (self.schedule.burn_in // 3, burn_in):
            sources = evidence.align(self.lattice, self.rng, self.betas)
            self.betas, self.information = self.betas[sources], self.information[sources]
            self.restarts += int(np.count_nonzero(sources != np.arange(len(sources))))
        keys = sweep_keys(self.rng, len(self.betas))
        counted = not settling and self.kept % self.schedule.tally_every == 0
        self.lattice.sweep(evidence.weights, self.betas, keys, keep=counted)
        evidence.update(self.lattice, self.rng, done, burn_in)
        if self.options.beta == "estimate":
            self._move_betas(settling)
        if done == len(self.beta_trace):
            shape = (2 * done + 64, *evidence.parameters.shape)
            self.parameter_trace = np.resize(self.parameter_trace, shape)
            self.beta_trace = np.resize(self.beta_trace, shape[:2])
            self.size_trace = np.resize(self.size_trace, shape[:3])
        self.parameter_trace[done], self.beta_trace[done] = evidence.parameters, self.betas
        self.size_trace[done] = self.lattice.sizes
        self.iteration += 1

    def prolong_burn_in(self, iterations: int) -> None:
        """Discard what was kept and settle for longer, unless the user set the lengths."""
        end = self.iteration + iterations
        if self.burn_in < end <= self.schedule.longest_burn_in:
            if self.kept:
                self.lattice.clear_tally()
            self.burn_in = end

    def _move_betas(self, settling: bool) -> None:
        options, done = self.options, self.iteration
        moves = BetaMoves(self.lattice, *self.evidence.model.beta_range, self.rng)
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
        if far and not self.evidence.settling:
            self.prolong_burn_in(15)

    def trace(self, first: int, stop: int) -> dict[str, np.ndarray]:
        """Iterations `first` to `stop` of the named parameters, as (chain, draw, ...)."""
        named = self.evidence.named(self.parameter_trace[first:stop].swapaxes(0, 1))
        return named | {"beta": self.beta_trace[first:stop].T.copy()}
