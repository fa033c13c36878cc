"""Several chains of one Potts field, cut into chunks that sweep in step."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from napari_bayes_us.budget import require_memory
from napari_bayes_us.errors import InputError
from napari_bayes_us.potts.chunk import HALO, SWEEP_HALO, Plan, Sites
from napari_bayes_us.potts.hosts import ClusterHost, LocalHost, total
from napari_bayes_us.potts.layout import COUPLING_UNIT
from napari_bayes_us.potts.statistics import FIXED_POINT

Loader = Callable[[int, int], Callable[[], Sites]]  # planes → a picklable function that reads them
THINNEST = HALO + 2  # a halo comes from one neighbour only
SMALLEST_SHARE = 60_000  # site updates that repay waking a thread
LARGEST_CHUNK = 1 << 25


class Chunking:
    """Where to cut a lattice, how many threads to use and which chunks go to disk.

    None of these choices changes a label.
    """

    def __init__(self, plan: Plan, threads: int, budget: int) -> None:
        planes, size = plan.layout.shape[0], plan.layout.plane_size
        working = size * (plan.bytes_per_site + 4 + 2 * plan.chains)  # per plane, while it is built
        least = working * min(THINNEST + 2 * HALO, planes + 4)
        require_memory(least, budget)
        useful = min(planes // THINNEST, planes * size * plan.chains // SMALLEST_SHARE)
        self.threads = max(1, min(threads, useful, budget // (2 * least)))
        affordable = budget // (2 * self.threads * working) - 2 * HALO
        thickest = max(THINNEST, min(affordable, LARGEST_CHUNK // size))
        count = self.threads * -(-planes // (thickest * self.threads))
        count = max(1, min(count, planes // THINNEST))
        self.cuts = [2 * (planes * n // count // 2) for n in range(count)] + [planes]

        stored = size * plan.bytes_per_site * (planes // count + 2 * HALO + 6)
        room = budget - self.threads * working * (planes // count + 2 * HALO)
        resident = count if count == 1 else max(0, room // stored)
        # Spread evenly, so that each worker of a cluster spills its share.
        self.spilled = {n for n in range(count) if n * resident % count >= resident}
        self.disk = stored * len(self.spilled)

    @classmethod
    def of(cls, plan: Plan, threads: int, budget: int, client: Any) -> "Chunking":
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
        loader: Gives the codes and starting labels of a range of planes.
        chunking: How to lay it out.
        client: A `distributed.Client` whose workers are to hold the chunks.
    """

    def __init__(self, plan: Plan, loader: Loader, chunking: Chunking, client: Any = None) -> None:
        self.plan, self.ranges = plan, list(pairwise(chunking.cuts))
        self.host: Any
        if client is None:
            self.host = LocalHost(chunking.threads)
        else:
            self.host = ClusterHost(client, len(self.ranges))
        self.in_memory = client is None and not chunking.spilled
        self._loader, self._chunking = loader, chunking

    def build(self) -> Iterator[None]:
        """Read the sites, yielding after each round of chunks so that a caller can stop."""
        rounds = -(-len(self.ranges) // self._chunking.threads)
        for first in range(rounds):
            calls = {
                number: (self.plan, *planes, self._loader(*self.plan.with_halo(*planes)))
                for number, planes in list(enumerate(self.ranges))[first::rounds]
            }
            self.host.build(calls, self._chunking.spilled)
            yield
        self._recount()

    @cached_property
    def total_coupling(self) -> np.ndarray:
        """What `like_coupling` would be if all labels agreed."""
        return total(self._all("total_coupling")) / COUPLING_UNIT

    def _all(self, method: str, *arguments: Any) -> list[Any]:
        return self.host.call(method, dict.fromkeys(range(len(self.ranges)), arguments))

    def _sum(self, method: str, *arguments: Any, halo: int = SWEEP_HALO) -> np.ndarray:
        return self.host.step(method, halo, arguments)[0]

    def _recount(self) -> None:
        self._set_histogram(total(self._all("counts")))

    def _set_histogram(self, counts: np.ndarray) -> None:
        #: (chain, K, code): how many sites of each class have each code
        self.histogram = counts[:, 1:, :-1].copy()

    def sweep(self, weights: np.ndarray, betas: np.ndarray, keys: np.ndarray, keep: bool) -> None:
        """One Gibbs sweep of each chain under its (code, K) weights; `keep` tallies the result."""
        self._set_histogram(self._sum("sweep", weights, betas, keys, keep))

    def like_coupling(self) -> np.ndarray:
        """Each chain's summed coupling between like neighbours: the sufficient statistic of β."""
        return self._sum("like_coupling") / COUPLING_UNIT

    def simulate(self, betas: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """How `like_coupling` would grow over a few sweeps under the prior alone."""
        return self._sum("simulate", betas, keys, halo=HALO) / COUPLING_UNIT

    def conditionals(self, betas: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """(3, chain): Σ log P(label | neighbours), its slope in β and its negated curvature.

        With `weights` the conditionals also see the data.
        """
        return self._sum("conditionals", weights, betas).T / FIXED_POINT

    def clear_tally(self) -> None:
        self._all("clear_tally")

    def copy_chain(self, source: int, target: int) -> None:
        self._all("copy_chain", source, target)
        self._recount()

    def reorder(self, chain: int, order: np.ndarray) -> None:
        """In one chain, class `order[k]` becomes class k, counting from 0."""
        self._all("reorder", chain, order)
        self._recount()

    def _overlaps(self, start: int, stop: int) -> dict[int, tuple[Any, ...]]:
        return {
            number: (max(start, low), min(stop, high))
            for number, (low, high) in enumerate(self.ranges)
            if low < stop and start < high
        }

    def labels(self, start: int, stop: int) -> np.ndarray:
        """The first chain's labels on some planes."""
        return np.concatenate(self.host.call("read_labels", self._overlaps(start, stop)))

    def tally(self, start: int, stop: int) -> np.ndarray:
        """(K - 1, ...) on some planes: how often the kept sweeps of all chains gave each class."""
        return np.concatenate(self.host.call("read_tally", self._overlaps(start, stop)), 1)

    def snapshot(self) -> "Lattice":
        """A lattice whose `labels` stay as they are now; this very one if a copy would be dear."""
        if not self.in_memory or np.prod(self.plan.layout.shape) > LARGEST_CHUNK:
            return self
        frozen = copy(self)
        frozen.host = LocalHost(1)
        frozen.host.chunks = {n: chunk.snapshot() for n, chunk in self.host.chunks.items()}
        return frozen

    def export(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The labels and tallies of planes `start` (even) to `stop`, in their stored form."""
        labels, tallies = zip(*self.host.call("export", self._overlaps(start, stop)), strict=True)
        return np.concatenate(labels, -1), np.concatenate(tallies, -1)

    def restore(self, start: int, stop: int, labels: np.ndarray, tally: np.ndarray) -> None:
        """Undo `export`, from a lattice that may have been cut differently."""
        size, calls = self.plan.layout.plane_size, self._overlaps(start, stop)
        for number, (low, high) in calls.items():
            part = slice((low - start) // 2 * size, (high - start + 1) // 2 * size)
            calls[number] += (labels[..., part], tally[..., part])
        self.host.call("restore", calls)
        self._recount()
