"""A small Potts field with its own odds at every site and its own coupling on every edge."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from napari_bayes_us.potts import kernel
from napari_bayes_us.potts.layout import GUARD, Layout, pack_axes, pack_edges

Coupling = Sequence[float | np.ndarray] | None


def states(
    log_odds: np.ndarray,
    beta: float,
    start: np.ndarray,
    *,
    pinned: np.ndarray | None = None,
    coupling: Coupling = None,
    sweeps: int,
    seed: int = 0,
) -> Iterator[np.ndarray]:
    """The labels after each Gibbs sweep.

    Args:
        log_odds: (K, *shape) log likelihood plus log prior of each class.
        beta: The coupling strength.
        start: Labels 1..K, and 0 outside the field.
        pinned: Sites that keep their start.
        coupling: Per axis, a number or an array (the edge from each site to the next) that
            multiplies β: 0 to 2.6, rounded to sixteenths.
        sweeps: How many to run.
        seed: Names the random numbers.
    """
    layout, planes = Layout(start.shape), len(start)
    free = (start > 0) if pinned is None else (start > 0) & ~pinned
    table = log_odds[:, free].astype(np.float64)
    weights = np.ascontiguousarray(np.exp(np.maximum(table - table.max(axis=0), -600)).T)
    odds = kernel.holding_odds(weights)
    numbers = np.full(start.shape, len(weights), np.uint32)
    numbers[free] = np.arange(len(weights))
    labels, codes = layout.split(start.astype(np.uint8), 0), layout.split(numbers, len(weights))
    edges = layout.split(
        pack_edges([1] * start.ndim if coupling is None else coupling, start.shape), 0
    )
    spans = np.array([[GUARD, GUARD + planes]] * 2) * layout.plane_size
    unused = np.zeros((1, 1), np.int64)
    for key in np.random.SeedSequence(seed).generate_state(sweeps, np.uint64):
        kernel.sweep(
            labels, codes, edges, layout.steps, pack_axes([]), weights, odds, float(beta), key,
            0, spans, (0, 0), unused,
        )  # fmt: skip
        yield layout.join(labels)[GUARD : GUARD + planes]


def marginals(
    log_odds: np.ndarray,
    beta: float,
    start: np.ndarray,
    *,
    pinned: np.ndarray | None = None,
    coupling: Coupling = None,
    sweeps: int,
    burn_in: int,
    seed: int = 0,
) -> np.ndarray:
    """Each class's share of the `states` after `burn_in`, as float32 (K, *shape)."""
    run = states(log_odds, beta, start, pinned=pinned, coupling=coupling, sweeps=sweeps, seed=seed)
    classes = np.arange(1, len(log_odds) + 1, dtype=np.uint8).reshape(-1, *[1] * start.ndim)
    counts = np.zeros(log_odds.shape, np.min_scalar_type(sweeps))
    for labels in islice(run, burn_in, None):
        counts += labels == classes
    return counts / np.float32(sweeps - burn_in)
