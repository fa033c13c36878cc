"""A slab of planes that sweeps on its own.

A chunk stores a halo of its neighbours' planes and updates it along with its own. Random numbers
depend only on a site's place in the lattice, so it gets the very labels that the neighbour does.
Each half sweep spoils one more plane of the halo, from the outside in.
"""

from copy import copy
from itertools import cycle
from pathlib import Path

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.potts import clusters, kernel, statistics
from napari_bayes_us.potts.layout import GUARD, pack_edges
from napari_bayes_us.potts.plan import Load, Plan
from napari_bayes_us.potts.sites import Span, boosts_at

SIMULATED_SWEEPS = 3
SWEEP_HALO = 2  # planes
HALO = SWEEP_HALO * SIMULATED_SWEEPS
ARRAYS = ("codes", "labels", "tally", "edges", "rows", "weights", "odds")

Faces = tuple[np.ndarray | None, np.ndarray | None]  # labels at the low and at the high end


def with_halo(plan: Plan, start: int, stop: int) -> tuple[int, int]:
    return max(start - HALO, 0), min(stop + HALO, plan.layout.shape[0])


class Chunk:
    """Planes `start` (even) to `stop` of every chain. `load` gives their `Sites`, with halo.

    Sites that bring log odds all have code 0, and each free one has a row of `weights` to itself.
    A sweep uses those rows when it is given no tables of weights by code.
    """

    def __init__(self, plan: Plan, start: int, stop: int, load: Load) -> None:
        self.plan, self.start, self.stop = plan, start, stop
        layout, low = plan.layout, with_halo(plan, start, stop)[0]
        self.base = low - GUARD  # the lattice's plane at the start of the stored arrays
        self.frozen = plan.codes or 1  # the code of sites that are outside or pinned
        sites, own = load(), slice(start - low, stop - low)
        shape = sites.labels.shape[1:]

        codes = sites.evidence.reshape(-1, *shape) if plan.codes else np.zeros((1, *shape), "u2")
        self.histogram = np.zeros((plan.chains, plan.classes + 1, self.frozen + 1), np.int64)
        for labels, histogram, coded in zip(sites.labels, self.histogram, cycle(codes)):
            statistics.count_codes(labels[own].ravel(), coded[own].ravel(), histogram)
        self.labels = layout.split(sites.labels, 0)
        self.codes = layout.split(codes, self.frozen)  # one set for all chains, or one for each
        if sites.pinned is not None:
            np.copyto(self.codes, self.frozen, where=layout.split(sites.pinned, False))
        for colour in range(2):
            np.copyto(self.codes[:, colour], self.frozen, where=self.labels[0, colour] == 0)
        self.couplings, self.edges = plan.couplings or 0, None
        if plan.couplings is None:
            self.edges = layout.split(pack_edges(sites.coupling, shape), 0)
        if not plan.codes:
            free = self.codes.ravel() == 0
            self.weights = _weights(layout.split(sites.evidence, 0).reshape(plan.classes, -1), free)
            self.odds = kernel.holding_odds(self.weights)
            self.rows = np.full(self.codes.shape[1:], len(self.weights), np.uint32)
            self.rows.ravel()[free] = np.arange(len(self.weights))
        del sites, codes, coded
        self.spans = np.array([self._flat(margin) for margin in reversed(range(HALO))])
        self.span = self._flat(0)
        self.owned = owned = self._sites(start, stop)
        self.tally = np.zeros((plan.classes - 1, 2, owned.stop - owned.start), plan.tally_dtype)

    def reload(self, load: Load) -> None:
        """Take new codes and labels, and keep the tally."""
        new = Chunk(self.plan, self.start, self.stop, load)
        self.codes[...], self.labels[...] = new.codes, new.labels
        self.histogram[...] = new.histogram

    def _codes(self, chain: int) -> np.ndarray:
        return self.codes[chain % len(self.codes)]

    def _sites(self, start: int, stop: int) -> slice:
        """Where whole pairs of planes that cover `start` to `stop` lie in one colour."""
        size = self.plan.layout.plane_size
        return slice((start - self.base) // 2 * size, (stop - self.base + 1) // 2 * size)

    def _flat(self, margin: int) -> Span:
        """Where the chunk's own planes and `margin` more on either side lie in the flat array."""
        size, planes = self.plan.layout.plane_size, self.plan.layout.shape[0]
        low, high = max(self.start - margin, 0), min(self.stop + margin, planes)
        return (low - self.base) * size, (high - self.base) * size

    def face(self, depth: int, high: bool) -> np.ndarray | None:
        """The outermost `depth` planes at one end, for a neighbour's halo, if there is one."""
        if self.stop == self.plan.layout.shape[0] if high else self.start == 0:
            return None
        first = self.stop - depth if high else self.start
        return self.labels[..., self._sites(first, first + depth)].copy()

    def _receive(self, halo: Faces) -> None:
        owned, (low, high) = self.owned, halo
        if low is not None:
            self.labels[..., owned.start - low.shape[-1] : owned.start] = low
        if high is not None:
            self.labels[..., owned.stop : owned.stop + high.shape[-1]] = high

    def _run(
        self, labels: np.ndarray, weights: np.ndarray | None, beta: float, key: np.uint64,
        sweeps: int, chain: int, counted: Span,
    ) -> None:  # fmt: skip
        if weights is None:
            rows, weights, odds, counted = self.rows, self.weights, self.odds, (0, 0)
        else:
            rows, odds = self._codes(chain), kernel.holding_odds(weights)
        layout = self.plan.layout
        kernel.sweep(
            labels, rows, self.edges, layout.steps, self.couplings, weights, odds, boosts_at(beta),
            key, (self.base + GUARD) // 2 * layout.plane_size, self.spans[-2 * sweeps :], counted,
            self.histogram[chain],
        )  # fmt: skip

    def sweep(
        self, halo: Faces, tables: np.ndarray | None, betas: np.ndarray, keys: np.ndarray,
        keep: bool,
    ) -> np.ndarray:  # fmt: skip
        """Sweep every chain once; return the histograms."""
        self._receive(halo)
        for c in range(self.plan.chains):
            labels, weights = self.labels[c], None if tables is None else tables[c]
            self._run(labels, weights, betas[c], keys[c], 1, c, self.span)
            if weights is None:  # the kernel could only have counted by row
                for k in range(1, self.plan.classes + 1):
                    self.histogram[c, k, 0] = np.count_nonzero(labels[:, self.owned] == k)
        if keep:
            statistics.add_to_tally(self.tally, self.labels, self.owned.start)
        return self.histogram

    def flip_clusters(self, tables: np.ndarray, betas: np.ndarray, keys: np.ndarray) -> None:
        for c, labels in enumerate(self.labels):
            clusters.flip_clusters(
                labels, self._codes(c), self.plan.layout.steps, self.couplings, np.log(tables[c]),
                betas[c], keys[c], self.histogram[c],
            )  # fmt: skip

    def simulate(self, halo: Faces, betas: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The gain in like coupling when a copy of each chain is swept under the prior alone."""
        before = self.like_coupling(halo)
        flat, after = np.ones((self.frozen, self.plan.classes)), []
        for c, labels in enumerate(self.labels):
            field = labels.copy()
            self._run(field, flat, betas[c], keys[c], SIMULATED_SWEEPS, c, (0, 0))
            after.append(self._like_coupling(field))
        return np.array(after) - before

    def _like_coupling(self, labels: np.ndarray) -> int:
        steps = self.plan.layout.steps
        return statistics.like_coupling(labels, self.edges, steps, self.couplings, self.span)

    def like_coupling(self, halo: Faces) -> np.ndarray:
        self._receive(halo)
        return np.array([self._like_coupling(labels) for labels in self.labels])

    def total_coupling(self) -> int:
        return self._like_coupling((self.labels[0] > 0).view(np.uint8))

    def conditionals(self, halo: Faces, tables: np.ndarray, betas: np.ndarray) -> np.ndarray:
        self._receive(halo)
        fixed, flat = (self.edges, self.plan.layout.steps, self.couplings), self.span
        coded = bool((tables != 1).any())
        return np.array(
            [
                statistics.conditionals(
                    own, self._codes(c), *fixed, table, coded, boosts_at(betas[c]), flat
                )
                for c, (own, table) in enumerate(zip(self.labels, tables, strict=True))
            ]
        )

    def counts(self) -> np.ndarray:
        return self.histogram

    def disagreements(self, draws: int) -> int:
        return statistics.disagreements(self.tally, draws)

    def clear_tally(self) -> None:
        self.tally[...] = 0

    def copy_chain(self, source: int, target: int) -> None:
        self.labels[target], self.histogram[target] = self.labels[source], self.histogram[source]

    def reorder(self, chain: int, order: np.ndarray) -> None:
        """Class `order[k]` becomes class k, counting from 0."""
        old = np.concatenate([[0], order + 1])
        self.labels[chain] = np.argsort(old).astype(np.uint8)[self.labels[chain]]
        self.histogram[chain] = self.histogram[chain, old]

    def read_labels(self, start: int, stop: int) -> np.ndarray:
        """The first chain's labels on planes `start` to `stop` of the lattice."""
        block = self.plan.layout.join(self.labels[0, :, self._sites(start, stop)])
        return block[start % 2 :][: stop - start]

    def read_tally(self, start: int, stop: int) -> np.ndarray:
        block = self.plan.layout.join(self.export(start, stop)[1])
        return block[:, start % 2 :][:, : stop - start]

    def export(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Views of the labels and the tally of some planes."""
        sites, first = self._sites(start, stop), self.owned.start
        return self.labels[..., sites], self.tally[..., sites.start - first : sites.stop - first]

    def restore(self, start: int, stop: int, labels: np.ndarray, tally: np.ndarray) -> None:
        own_labels, own_tally = self.export(start, stop)
        for c, (old, new) in enumerate(zip(own_labels, labels, strict=True)):
            codes = self._codes(c)[:, self._sites(start, stop)].flatten()
            histogram = self.histogram[c]
            before = np.zeros_like(histogram)
            statistics.count_codes(old.flatten(), codes, before)
            statistics.count_codes(new.flatten(), codes, histogram)
            histogram -= before
        own_labels[...], own_tally[...] = labels, tally

    def snapshot(self) -> "Chunk":
        frozen = copy(self)
        frozen.labels = self.labels[:1].copy()
        return frozen

    def opened(self) -> "Chunk":
        return self


def _weights(log_odds: np.ndarray, free: np.ndarray) -> np.ndarray:
    """(free site, K) from (K, site). None is 0, so that every site's odds are defined."""
    table = log_odds.compress(free, axis=1).astype(np.float64)
    table -= np.clip(table, -1e300, 1e300, out=table).max(axis=0)
    if np.isnan(table).any():
        raise InputError("Some log odds are NaN. Set them to 0 where nothing is known.")
    return np.ascontiguousarray(np.exp(np.maximum(table, -600, out=table), out=table).T)


class SpilledChunk:
    """A chunk whose arrays lie in files, mapped only while it is in use."""

    def __init__(self, chunk: Chunk, folder: Path) -> None:
        held = (name for name in ARRAYS if vars(chunk).get(name) is not None)
        self.paths = {name: folder / f"{name}-{chunk.start}.npy" for name in held}
        for name, path in self.paths.items():
            np.save(path, vars(chunk).pop(name))
        self.rest = vars(chunk)

    def opened(self) -> Chunk:
        chunk = Chunk.__new__(Chunk)
        mapped = {name: np.asarray(np.load(path, "r+")) for name, path in self.paths.items()}
        vars(chunk).update(self.rest, **mapped)
        return chunk
