"""One chain on log odds that are in memory: the lattice at its lightest."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.potts.layout import Layout, pack_axes
from napari_bayes_us.potts.plan import Coupling, Plan, Sites


class FieldState(NamedTuple):
    """A chain of which `kept` sweeps are counted. Read it before asking for the next."""

    lattice: Lattice
    kept: int

    def labels(self) -> np.ndarray:
        """The present sample: uint8 1..K, and 0 outside."""
        return self.lattice.labels()

    def marginals(self) -> np.ndarray:
        """float32 (K, *shape): each class's share of the kept sweeps; 0 outside."""
        return self.lattice.counts(self.kept) / np.float32(self.kept or 1)


def states(
    log_odds: np.ndarray, beta: float, start: np.ndarray, *, pinned: np.ndarray | None = None,
    coupling: Coupling | None = None, sweeps: int, burn_in: int = 0, seed: int = 0,
) -> Iterator[FieldState]:  # fmt: skip
    """Gibbs sampling of P(z) ∝ exp(Σ log_odds[zᵢ, i] + β · Σ coupling of edges with like ends).

    Args:
        log_odds: (K, *shape) log likelihood plus log prior of each class.
        beta: The coupling strength.
        start: Labels 1..K, and 0 outside the field.
        pinned: Sites that keep their start.
        coupling: Per axis, a number or an array (the edge from each site to the next) that
            multiplies β: 0 to 2.6, rounded to sixteenths.
        sweeps: How many to run, each of which yields a state.
        burn_in: How many of the first are not counted.
        seed: Names the random numbers.
    """
    coupling = [1] * start.ndim if coupling is None else coupling
    edges = [np.broadcast_to(each, start.shape) if np.ndim(each) else each for each in coupling]
    plan = Plan(Layout(start.shape), pack_axes(coupling), len(log_odds), codes=0, kept=sweeps)
    lattice = Lattice.of(plan, Sites(log_odds, start.astype(np.uint8)[None], pinned, edges))
    betas, keys = np.array([beta], float), np.random.SeedSequence(seed).generate_state(sweeps, "u8")
    for done, key in enumerate(keys[:, None], 1):
        lattice.sweep(None, betas, key, keep=done > burn_in)
        yield FieldState(lattice, max(0, done - burn_in))


def marginals(
    log_odds: np.ndarray, beta: float, start: np.ndarray, *, pinned: np.ndarray | None = None,
    coupling: Coupling | None = None, sweeps: int, burn_in: int, seed: int = 0,
) -> np.ndarray:  # fmt: skip
    """The marginals of the last of these `states`."""
    run = states(
        log_odds, beta, start,
        pinned=pinned, coupling=coupling, sweeps=sweeps, burn_in=burn_in, seed=seed,
    )  # fmt: skip
    return deque(run, maxlen=1).pop().marginals()
