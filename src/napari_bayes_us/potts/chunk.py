"""A slab of planes that sweeps on its own.

A chunk stores a halo of its neighbours' planes and updates it along with its own. Random numbers
depend only on a site's place in the lattice, so it gets the very labels that the neighbour does.
Each half sweep spoils one more plane of the halo, from the outside in.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_bayes_us.potts import kernel, statistics
from napari_bayes_us.potts.layout import GUARD, Layout

SIMULATED_SWEEPS = 3
SWEEP_HALO = 2  # planes
HALO = SWEEP_HALO * SIMULATED_SWEEPS
ARRAYS = ("codes", "labels", "tally")

Faces = tuple[np.ndarray | None, np.ndarray | None]  # labels at the low and at the high end


class Sites(NamedTuple):
    """Some planes of a lattice."""

    codes: np.ndarray  # uint16 rows of the weight table
    labels: np.ndarray  # uint8 (chain, ...): where the chains start; 0 outside
    pinned: np.ndarray | None = None


@dataclass(frozen=True)
class Plan:
    """What all chunks of a lattice share."""

    layout: Layout
    couplings: np.uint64
    classes: int
    codes: int
    chains: int
    tally_dtype: type = np.uint16

    @property
    def bytes_per_site(self) -> int:
        return 2 + self.chains + (self.classes - 1) * np.dtype(self.tally_dtype).itemsize

    def with_halo(self, start: int, stop: int) -> tuple[int, int]:
        return max(start - HALO, 0), min(stop + HALO, self.layout.shape[0])


class Chunk:
    """Planes `start` (even) to `stop` of every chain. `load` gives their `Sites`, with halo."""

    def __init__(self, plan: Plan, start: int, stop: int, load: Callable[[], Sites]) -> None:
        self.plan, self.start, self.stop = plan, start, stop
        low, _ = plan.with_halo(start, stop)
        self.base = low - GUARD  # the lattice's plane at the start of the stored arrays
        sites, own = load(), slice(start - low, stop - low)

        self.histogram = np.zeros((plan.chains, plan.classes + 1, plan.codes + 1), np.int64)
        for labels, histogram in zip(sites.labels, self.histogram, strict=True):
            statistics.count_codes(labels[own].ravel(), sites.codes[own].ravel(), histogram)
        self.labels = plan.layout.split(sites.labels, 0)
        self.codes = plan.layout.split(sites.codes, plan.codes)
        if sites.pinned is not None:
            self.codes[plan.layout.split(sites.pinned, False)] = plan.codes
        del sites
        for codes, labels in zip(self.codes, self.labels[0], strict=True):
            codes[labels == 0] = plan.codes  # frozen
        self.owned = owned = self._sites(start, stop)
        self.tally = np.zeros((plan.classes - 1, 2, owned.stop - owned.start), plan.tally_dtype)

    def _sites(self, start: int, stop: int) -> slice:
        """Where whole pairs of planes that cover `start` to `stop` lie in one colour."""
        size = self.plan.layout.plane_size
        return slice((start - self.base) // 2 * size, (stop - self.base + 1) // 2 * size)

    def _flat(self, margin: int = 0) -> tuple[int, int]:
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
        self, labels: np.ndarray, weights: np.ndarray, beta: float, key: np.uint64, sweeps: int,
        histogram: np.ndarray, owned: tuple[int, int],
    ) -> None:  # fmt: skip
        layout = self.plan.layout
        spans = np.array([self._flat(margin) for margin in range(2 * sweeps - 1, -1, -1)])
        kernel.sweep(
            labels, self.codes, None, layout.steps, self.plan.couplings, weights,
            kernel.holding_odds(weights), beta, key, (self.base + GUARD) // 2 * layout.plane_size,
            spans, owned, histogram,
        )  # fmt: skip

    def sweep(
        self, halo: Faces, weights: np.ndarray, betas: np.ndarray, keys: np.ndarray, keep: bool
    ) -> np.ndarray:
        """Sweep every chain once; return the histograms."""
        self._receive(halo)
        owned = self._flat()
        for c, labels in enumerate(self.labels):
            self._run(labels, weights[c], betas[c], keys[c], 1, self.histogram[c], owned)
        if keep:
            statistics.add_to_tally(self.tally, self.labels, self.owned.start)
        return self.histogram

    def simulate(self, halo: Faces, betas: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The gain in like coupling when a copy of each chain is swept under the prior alone."""
        before = self.like_coupling(halo)
        flat, after = np.ones((self.plan.codes, self.plan.classes)), []
        for c, labels in enumerate(self.labels):
            field = labels.copy()
            self._run(field, flat, betas[c], keys[c], SIMULATED_SWEEPS, self.histogram[c], (0, 0))
            after.append(self._like_coupling(field))
        return np.array(after) - before

    def _like_coupling(self, labels: np.ndarray) -> int:
        plan = self.plan
        return statistics.like_coupling(labels, plan.layout.steps, plan.couplings, self._flat())

    def like_coupling(self, halo: Faces) -> np.ndarray:
        self._receive(halo)
        return np.array([self._like_coupling(labels) for labels in self.labels])

    def total_coupling(self) -> int:
        return self._like_coupling((self.labels[0] > 0).view(np.uint8))

    def conditionals(self, halo: Faces, weights: np.ndarray | None, betas: np.ndarray) -> Any:
        self._receive(halo)
        plan, coded = self.plan, weights is not None
        tables = [np.ones((plan.codes, plan.classes))] * plan.chains if weights is None else weights
        fixed = (self.codes, plan.layout.steps, plan.couplings)
        return np.array(
            [
                statistics.conditionals(labels, *fixed, table, coded, beta, self._flat())
                for labels, table, beta in zip(self.labels, tables, betas, strict=True)
            ]
        )

    def counts(self) -> np.ndarray:
        return self.histogram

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
        codes = self.codes[:, self._sites(start, stop)].flatten()
        for old, new, histogram in zip(own_labels, labels, self.histogram, strict=True):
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


class SpilledChunk:
    """A chunk whose arrays lie in files, mapped only while it is in use."""

    def __init__(self, chunk: Chunk, folder: Path) -> None:
        self.paths = {name: folder / f"{name}-{chunk.start}.npy" for name in ARRAYS}
        for name, path in self.paths.items():
            np.save(path, vars(chunk).pop(name))
        self.rest = vars(chunk)

    def opened(self) -> Chunk:
        chunk = Chunk.__new__(Chunk)
        mapped = {name: np.asarray(np.load(path, "r+")) for name, path in self.paths.items()}
        vars(chunk).update(self.rest, **mapped)
        return chunk
