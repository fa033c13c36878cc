"""How kernels are compiled: serial, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any

import numba

_njit: Any = numba.njit


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return _njit(function, cache=True, **options)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return _njit(function, **options)


def inlined(function: Callable[..., Any]) -> Any:
    """For a helper that only kernels call."""
    return _njit(function, forceinline=True, error_model="numpy", no_cpython_wrapper=True)
