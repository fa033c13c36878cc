"""Results kept by their inputs, so that a correction repeats little of the work before it."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from hashlib import sha1
from threading import Lock
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def remembered(most: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Like `lru_cache`, for a function of arrays. Callers must not change what it returns."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        results: OrderedDict[bytes, T] = OrderedDict()
        lock = Lock()

        @wraps(function)
        def recall(*args: P.args, **kwargs: P.kwargs) -> T:
            key = sha1(pickle.dumps((args, kwargs), 5), usedforsecurity=False).digest()
            with lock:
                result = results.pop(key, None)
            if result is None:
                result = function(*args, **kwargs)
            with lock:
                results[key] = result
                if len(results) > most:
                    results.popitem(last=False)
            return result

        return recall

    return decorate
