"""Where chunks live and run: in this process, in memory or on disk, or on a cluster's workers."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from napari_bayes_us.potts.chunk import Chunk, SpilledChunk
from napari_bayes_us.scratch import Scratch

Calls = dict[int, tuple[Any, ...]]  # a method's arguments for each chunk, by its number


class WorkerLostError(ConnectionError):
    """A worker died, and its chunks with it."""


class LocalHost:
    """Chunks of this process, run on threads."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.chunks: dict[int, Chunk | SpilledChunk] = {}
        self.pool = ThreadPoolExecutor(max(threads - 1, 1), "bayes-us")
        self.scratch: Scratch | None = None

    def each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        """`function` of every item. The calling thread takes part, which saves a wake-up."""
        results, queue = [None] * len(items), iter(enumerate(items))

        def work() -> None:
            for place, item in queue:
                results[place] = function(item)

        helpers = [self.pool.submit(work) for _ in range(min(self.threads, len(items)) - 1)]
        try:
            work()
        finally:
            for helper in helpers:
                helper.result()
        return results

    def build(self, calls: Calls, spilled: set[int]) -> None:
        if spilled and self.scratch is None:
            self.scratch = Scratch()

        def build_one(number: int) -> None:
            chunk = Chunk(*calls[number])
            folder = self.scratch.folder if self.scratch and number in spilled else None
            self.chunks[number] = SpilledChunk(chunk, folder) if folder else chunk

        self.each(build_one, list(calls))

    def call(self, method: str, calls: Calls) -> list[Any]:
        """The results of `Chunk.method`, in the order of `calls`."""
        return self.each(lambda n: getattr(self.chunks[n].opened(), method)(*calls[n]), list(calls))

    def close(self) -> None:
        """End the threads. The chunks can still be read."""
        self.threads = 1
        self.pool.shutdown()


class ClusterHost:
    """One `LocalHost` on each worker of a Dask cluster, as an actor.

    Actors keep their state between calls and are reached without the scheduler, so a sweep sends
    only tables and halos, and gets back histograms and faces.
    """

    def __init__(self, client: Any, chunks: int) -> None:
        threads = client.nthreads()
        addresses = sorted(threads)[:chunks]
        with _noticing_loss():
            started = [
                client.submit(LocalHost, threads[at], actor=True, workers=[at], pure=False)
                for at in addresses
            ]
            self.actors = [future.result(timeout=120) for future in started]
        self.home = [number * len(addresses) // chunks for number in range(chunks)]

    def _ask(self, calls: Calls, request: Callable[[Any, Calls], Any]) -> list[Any]:
        groups: dict[int, Calls] = {}
        for number, arguments in calls.items():
            groups.setdefault(self.home[number], {})[number] = arguments
        with _noticing_loss():
            replies = [request(self.actors[home], group) for home, group in groups.items()]
            return [reply.result() for reply in replies]

    def build(self, calls: Calls, spilled: set[int]) -> None:
        self._ask(calls, lambda actor, group: actor.build(group, spilled & set(group)))

    def call(self, method: str, calls: Calls) -> list[Any]:
        replies = self._ask(calls, lambda actor, group: actor.call(method, group))
        return [result for reply in replies for result in reply]

    def close(self) -> None:
        """Nothing to do: the workers drop their chunks once the actors are let go."""


@contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, KeyError, CancelledError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise  # such as a full disk, which another try would only meet again
        raise WorkerLostError(f"A worker was lost: {error}") from error


def active_client() -> Any:
    """The user's `distributed.Client`, if any. A job that runs on a worker stays there."""
    distributed = sys.modules.get("distributed")
    if distributed is None or threading.current_thread().name.startswith("Dask-"):
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None
