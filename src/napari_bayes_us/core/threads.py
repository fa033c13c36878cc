"""Keeping libraries from starting threads of their own, which would fight ours for the cores."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator, ExitStack
from functools import cache
from threading import Lock

import numpy  # noqa: F401 (the controller sees only the libraries that are loaded)
from threadpoolctl import ThreadpoolController


class _ProcessSetting(ContextDecorator):
    """A setting of the whole process. The first thread to enter makes it, and the last undoes it.

    Use it in a `with` block, or to decorate a function that is not a generator.
    """

    def __init__(self, make: Callable[[], AbstractContextManager[object]]) -> None:
        self._make, self._lock, self._setting, self._users = make, Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._setting.enter_context(self._make())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._setting.close()


def _synchronous_dask() -> AbstractContextManager[object]:
    import dask

    return dask.config.set(scheduler="synchronous")


_controller = cache(ThreadpoolController)

# BLAS's threads spin while they wait for each other, so beside any other work they make small
# matrix products many times slower.
serial_blas = _ProcessSetting(lambda: _controller().limit(limits=1, user_api="blas"))
# Dask arrays are computed in the calling thread, even where a cluster is active.
serial_dask = _ProcessSetting(_synchronous_dask)
