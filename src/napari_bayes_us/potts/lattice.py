"""Several chains of one Potts field, cut into chunks that sweep in step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.potts.chunk import HALO, SWEEP_HALO, Chunk, with_halo
from napari_bayes_us.potts.hosts import Calls, ClusterHost, LocalHost, Step, total
from napari_bayes_us.potts.layout import COUPLING_UNIT
from napari_bayes_us.potts.plan import Load, Plan, Sites
from napari_bayes_us.potts.statistics import FIXED_POINT

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
THINNEST = HALO + 2  # a halo comes from one neighbour only
SMALLEST_SHARE = 60_000  # site updates that repay waking a thread
LARGEST_CHUNK = 1 << 25


def one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    """(K, ...): where the label is 1, 2, and so on."""
    return np.equal.outer(np.arange(1, classes + 1, dtype=np.uint8), labels)


def sweep_keys(rng: np.random.Generator, chains: int) -> np.ndarray:
    return rng.bit_generator.random_raw(chains)


class Chunking:
    """Where to cut a lattice, how many threads to use and which chunks go to disk.

    None of these choices changes a label.
    """

    def __init__(self, plan: Plan, threads: int, budget: int) -> None:
        planes, size = plan.layout.shape[0], plan.layout.plane_size
        held = plan.state_bytes + plan.evidence_bytes
        working = size * (held + 2 * plan.evidence_bytes + 2 * plan.chains)  # to build a plane
        least = working * min(THINNEST + 2 * HALO, planes + 4)
        require_memory(least, budget)
        useful = min(planes // THINNEST, planes * size * plan.chains // SMALLEST_SHARE)
        self.threads = max(1, min(threads, useful, budget // (2 * least)))
        affordable = budget // (2 * self.threads * working) - 2 * HALO
        thickest = max(THINNEST, min(affordable, LARGEST_CHUNK // size))
        count = self.threads * -(-planes // (thickest * self.threads))
        count = max(1, min(count, planes // THINNEST))
        self.cuts = [2 * (planes * n // count // 2) for n in range(count)] + [planes]

        stored = size * held * (planes // count + 2 * HALO + 6)
        room = budget - self.threads * working * (planes // count + 2 * HALO)
        resident = count if count == 1 else max(0, room // stored)
        # Spread evenly, so that each worker of a cluster spills its share.
        self.spilled = {n for n in range(count) if n * resident % count >= resident}
        self.disk = stored * len(self.spilled)

    @classmethod
    def of(cls, plan: Plan, threads: int, budget: int, client: Client | None) -> Chunking:
        """For this machine, or for the workers of `client`, which bring their own resources."""
        if client is None:
            return cls(plan, threads, budget)
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError:
            message = "The Dask cluster has no workers. Start some, or close the Client."
            raise InputError(message) from None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        memory = min(worker["memory_limit"] // 2 or budget for worker in workers)
        threads = min(worker["nthreads"] for worker in workers)
        return cls(plan, threads * len(workers), memory * len(workers))


class Lattice:
    """The labels of `plan.chains` chains, and the sums that a sampler needs from them.

    Args:
        plan: The field's shape, couplings and sizes.
        loader: Gives a way to read the sites of a range of planes.
        chunking: How to lay it out.
        client: A `distributed.Client` whose workers are to hold the chunks.
    """

    def __init__(
        self, plan: Plan, loader: Callable[[int, int], Load], chunking: Chunking,
        client: Client | None = None,
    ) -> None:  # fmt: skip
        self.plan, self.ranges = plan, list(pairwise(chunking.cuts))
        self.host: LocalHost | ClusterHost = (
            LocalHost(chunking.threads) if client is None else ClusterHost(client, len(self.ranges))
        )
        self.in_memory = client is None and not chunking.spilled
        self._loader, self._chunking = loader, chunking

    @classmethod
    def of(cls, plan: Plan, sites: Sites) -> Lattice:
        """Built at once from sites in memory, to run on the calling thread."""
        lattice = cls(plan, lambda *planes: lambda: sites.planes(*planes), Chunking(plan, 1, 2**62))
        list(lattice.build())
        return lattice

    def build(self) -> Iterator[None]:
        """Read the sites, yielding after every few chunks so that a caller can stop."""
        for loads in self._loads():
            calls = {n: (self.plan, *self.ranges[n], load) for n, (load,) in loads.items()}
            self.host.build(calls, self._chunking.spilled)
            yield
        self._recount()

    def reload(self) -> None:
        """Read the codes and labels again, as the loader now gives them. The tally is kept."""
        for loads in self._loads():
            self.host.call(Chunk.reload, loads)
        self._recount()

    def _loads(self) -> Iterator[Calls]:
        """For as many chunks at a time as there are threads."""
        turns = -(-len(self.ranges) // self._chunking.threads)
        for first in range(turns):
            chosen = list(enumerate(self.ranges))[first::turns]
            yield {n: (self._loader(*with_halo(self.plan, *planes)),) for n, planes in chosen}

    @cached_property
    def total_coupling(self) -> np.ndarray:
        """What `like_coupling` would be if all labels agreed."""
        return total(self._all(Chunk.total_coupling)) / COUPLING_UNIT

    def _all(self, method: Callable[..., T], *arguments: object) -> list[T]:
        return self.host.call(method, dict.fromkeys(range(len(self.ranges)), arguments))

    def _sum(self, method: Step, *arguments: object, halo: int = SWEEP_HALO) -> np.ndarray:
        return self.host.step(method, halo, arguments)

    def _recount(self) -> None:
        self._set_histogram(total(self._all(Chunk.counts)))

    def _set_histogram(self, counts: np.ndarray) -> None:
        #: (chain, K, code): how many sites of each class have each code
        self.histogram = counts[:, 1:, :-1].copy()
        #: (chain, K): how many sites each class has
        self.sizes = np.add.reduce(self.histogram, 2)

    def sweep(
        self, weights: np.ndarray | None, betas: np.ndarray, keys: np.ndarray, keep: bool = False
    ) -> None:
        """One Gibbs sweep of each chain; `keep` tallies the result.

        `weights` are (chain, code, K) likelihoods, or None where the sites have their own log odds.
        """
        self._set_histogram(self._sum(Chunk.sweep, weights, betas, keys, keep))

    def flip_clusters(self, weights: np.ndarray, betas: np.ndarray, keys: np.ndarray) -> None:
        """One Swendsen-Wang move of each chain, on a lattice from `of` that has codes."""
        assert len(self.ranges) == 1, "a cluster would end at the seam"
        self._all(Chunk.flip_clusters, weights, betas, keys)
        self._recount()

    def doubt(self, kept: int) -> float:
        """The chance that two draws of a random site differ, over the `kept` sweeps."""
        differing = total(self._all(Chunk.disagreements, kept * self.plan.chains))
        return float(differing / FIXED_POINT / self.sizes[0].sum())

    def like_coupling(self) -> np.ndarray:
        """Each chain's summed coupling between like neighbours: the sufficient statistic of β."""
        return self._sum(Chunk.like_coupling) / COUPLING_UNIT

    def simulate(self, betas: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """How `like_coupling` would grow over a few sweeps under the prior alone."""
        return self._sum(Chunk.simulate, betas, keys, halo=HALO) / COUPLING_UNIT

    def conditionals(self, betas: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """(3, chain): Σ log P(label | neighbours), its slope in β and its negated curvature.

        That is the log pseudo-likelihood. With `weights` the conditionals also see the codes.
        """
        weights = (
            np.ones_like(self.histogram.swapaxes(1, 2), float, "C") if weights is None else weights
        )
        return self._sum(Chunk.conditionals, weights, betas).T / FIXED_POINT

    def clear_tally(self) -> None:
        self._all(Chunk.clear_tally)

    def copy_chain(self, source: int, target: int) -> None:
        self._all(Chunk.copy_chain, source, target)
        self._recount()

    def reorder(self, chain: int, order: np.ndarray) -> None:
        """In one chain, class `order[k]` becomes class k, counting from 0."""
        self._all(Chunk.reorder, chain, order)
        self._recount()

    def _overlaps(self, start: int, stop: int | None) -> Calls:
        stop = self.plan.layout.shape[0] if stop is None else stop
        return {
            number: (max(start, low), min(stop, high))
            for number, (low, high) in enumerate(self.ranges)
            if low < stop and start < high
        }

    def labels(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The first chain's labels on some planes."""
        return np.concatenate(self.host.call(Chunk.read_labels, self._overlaps(start, stop)))

    def counts(self, kept: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        """(K, ...) on some planes: how often each class was drawn; 0 outside.

        That is in the `kept` sweeps of all chains or, before there are any, in `labels`.
        """
        labels = self.labels(start, stop)
        if not kept:
            return one_hot(labels, self.plan.classes).astype(self.plan.tally_dtype)
        tally = np.concatenate(self.host.call(Chunk.read_tally, self._overlaps(start, stop)), 1)
        rest = kept * self.plan.chains - tally.sum(axis=0, dtype=tally.dtype, keepdims=True)
        return np.concatenate([tally, rest * (labels > 0)])

    def snapshot(self) -> Lattice:
        """A lattice whose `labels` stay as they are now; this very one if a copy would be dear."""
        large = np.prod(self.plan.layout.shape) > LARGEST_CHUNK
        if large or isinstance(self.host, ClusterHost) or self._chunking.spilled:
            return self
        frozen = copy(self)
        frozen.host = LocalHost(1)
        frozen.host.chunks = {n: each.opened().snapshot() for n, each in self.host.chunks.items()}
        return frozen

    def export(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The labels and tallies of planes `start` (even) to `stop`, in their stored form."""
        labels, tallies = zip(
            *self.host.call(Chunk.export, self._overlaps(start, stop)), strict=True
        )
        return np.concatenate(labels, -1), np.concatenate(tallies, -1)

    def restore(self, start: int, stop: int, labels: np.ndarray, tally: np.ndarray) -> None:
        """Undo `export`, from a lattice that may have been cut differently."""
        size, calls = self.plan.layout.plane_size, self._overlaps(start, stop)
        for number, (low, high) in calls.items():
            part = slice((low - start) // 2 * size, (high - start + 1) // 2 * size)
            calls[number] += (labels[..., part], tally[..., part])
        self.host.call(Chunk.restore, calls)
        self._recount()
