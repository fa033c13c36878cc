"""Keeping a case's Dask arrays on the worker that has the case."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

_lock, _setting, _users = Lock(), ExitStack(), 0


@contextmanager
def computing_locally() -> Iterator[None]:
    """Compute Dask arrays in the calling thread.

    A task that sent them to the cluster would give up its thread while it waited, so that every
    case started at once, and other workers cannot read its temporary files. Dask's setting holds
    for the whole process, so the last of a worker's threads to leave restores it.
    """
    import dask

    global _users
    with _lock:
        if not _users:
            _setting.enter_context(dask.config.set(scheduler="synchronous"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _setting.close()
