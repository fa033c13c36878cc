"""Where chunks live and run: in this process, in memory or on disk, or on a cluster's workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from napari_bayes_us.core.scratch import Scratch
from napari_bayes_us.potts.chunk import SWEEP_HALO, Chunk, Faces, SpilledChunk
from napari_bayes_us.potts.plan import Load, Plan

if TYPE_CHECKING:
    from distributed import Actor, BaseActorFuture, Client, Future

T = TypeVar("T")
Calls = dict[int, tuple]  # the arguments for each chunk, by its number
Step = Callable[..., np.ndarray]  # a method of `Chunk` that takes its halo first


class WorkerLostError(ConnectionError):
    """A worker died, and its chunks with it."""


def total(parts: Iterable[np.ndarray | int]) -> np.ndarray:
    return np.asarray(reduce(np.add, parts))


class LocalHost:
    """Chunks of this process, run on threads."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.chunks: dict[int, Chunk | SpilledChunk] = {}
        self.pool = ThreadPoolExecutor(max(threads - 1, 1), "bayes-us")
        self.scratch: Scratch | None = None

    def each(self, function: Callable[[int], T], numbers: list[int]) -> list[T]:
        """`function` of every number. The calling thread takes part, which saves a wake-up."""
        if self.threads == 1:
            return list(map(function, numbers))
        results, queue = dict[int, T](), iter(numbers)

        def work() -> None:
            for number in queue:
                results[number] = function(number)

        helpers = [self.pool.submit(work) for _ in range(min(self.threads, len(numbers)) - 1)]
        try:
            work()
        finally:
            for helper in helpers:
                helper.result()
        return [results[number] for number in numbers]

    def build(self, calls: dict[int, tuple[Plan, int, int, Load]], spilled: set[int]) -> None:
        if spilled and self.scratch is None:
            self.scratch = Scratch()

        def build_one(number: int) -> None:
            chunk = Chunk(*calls[number])
            folder = self.scratch.folder if self.scratch and number in spilled else None
            self.chunks[number] = SpilledChunk(chunk, folder) if folder else chunk

        self.each(build_one, list(calls))

    def call(self, method: Callable[..., T], calls: Calls) -> list[T]:
        """The results of a method of `Chunk`, in the order of `calls`."""
        return self.each(lambda n: method(self.chunks[n].opened(), *calls[n]), list(calls))

    def outer_faces(self, depth: int) -> Faces:
        """The faces that other hosts need. A host's chunks are neighbours."""
        low, high = (self.chunks[end(self.chunks)].opened() for end in (min, max))
        return low.face(depth, high=False), high.face(depth, high=True)

    def step(
        self, method: Step, depth: int, arguments: tuple, outer: Faces = (None, None)
    ) -> np.ndarray:
        """The sum of `method` over chunks with fresh halos."""
        if len(self.chunks) == 1:  # a small lattice would spend a tenth of its time on what follows
            return method(next(iter(self.chunks.values())).opened(), outer, *arguments)
        numbers, halos = sorted(self.chunks), [outer[0]]
        for below, above in pairwise(numbers):
            halos.append(self.chunks[above].opened().face(depth, high=False))
            halos.append(self.chunks[below].opened().face(depth, high=True))
        pairs = zip(halos[::2], [*halos[1::2], outer[1]], strict=True)
        calls = {n: (halo, *arguments) for n, halo in zip(numbers, pairs, strict=True)}
        return total(self.call(method, calls))

    def step_on_worker(self, *arguments: Any) -> tuple[np.ndarray, Faces]:
        """A `step` with the new `outer_faces`, which saves the client asking for them."""
        return self.step(*arguments), self.outer_faces(SWEEP_HALO)

    def close(self) -> None:
        """End the threads. The chunks can still be read."""
        self.threads = 1
        self.pool.shutdown()


class ClusterHost:
    """One `LocalHost` on each worker of a Dask cluster, as an actor.

    Actors keep their state between calls and need no scheduling, so a sweep sends each
    worker its tables and two halos, and gets back a histogram and two faces.
    """

    def __init__(self, client: Client, chunks: int) -> None:
        threads = client.nthreads()
        addresses = sorted(threads)[:chunks]
        with _noticing_loss():
            started: list[Future] = [
                client.submit(LocalHost, threads[at], actor=True, workers=[at], pure=False)
                for at in addresses
            ]
            self.actors: list[Actor] = [future.result(timeout=120) for future in started]
        self._faces: Iterable[Faces] = ()  # as of the last step, which saves asking for them
        self.home = [number * len(addresses) // chunks for number in range(chunks)]

    def _ask(
        self, calls: Mapping[int, tuple], request: Callable[[Actor, Calls], BaseActorFuture[T]]
    ) -> list[T]:
        groups: dict[int, Calls] = {}
        for number, arguments in calls.items():
            groups.setdefault(self.home[number], {})[number] = arguments
        with _noticing_loss():
            replies = [request(self.actors[home], group) for home, group in groups.items()]
            return _results(replies)

    def build(self, calls: dict[int, tuple[Plan, int, int, Load]], spilled: set[int]) -> None:
        self._ask(calls, lambda actor, group: actor.build(group, spilled & set(group)))

    def call(self, method: Callable[..., T], calls: Calls) -> list[T]:
        self._faces = ()  # the call may change labels
        replies = self._ask(calls, lambda actor, group: actor.call(method, group))
        return [result for reply in replies for result in reply]

    def step(self, method: Step, depth: int, arguments: tuple) -> np.ndarray:
        with _noticing_loss():
            known = self._faces if depth == SWEEP_HALO else ()
            known = known or _results([actor.outer_faces(depth) for actor in self.actors])
            faces = [(None, None), *known, (None, None)]
            replies = [
                actor.step_on_worker(method, depth, arguments, (faces[n][1], faces[n + 2][0]))
                for n, actor in enumerate(self.actors)
            ]
            sums, self._faces = zip(*_results(replies), strict=True)
        return total(sums)

    def close(self) -> None:
        """Nothing to do: the workers drop their chunks once the actors are let go."""


def _results(replies: list[BaseActorFuture[T]]) -> list[T]:
    return [reply.result() for reply in replies]


@contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, KeyError, CancelledError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise  # such as a full disk, which another try would only meet again
        raise WorkerLostError(f"A worker was lost: {error}") from error
