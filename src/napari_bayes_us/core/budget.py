"""How much memory, disk and processor a job may use."""

import os
import shutil
from pathlib import Path

import psutil

from napari_bayes_us.core.errors import InputError


def memory_budget(memory: str | None) -> int:
    """The bytes that `memory` (such as "2GB") allows; by default half of what is free."""
    if memory is None:
        return int(psutil.virtual_memory().available // 2)
    from dask.utils import parse_bytes

    try:
        return int(parse_bytes(memory))
    except (ValueError, IndexError, OverflowError):
        raise InputError(f"memory must be a size such as '2GB', not {memory!r}.") from None


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def require_memory(needed: int, budget: int) -> None:
    if needed > budget:
        raise InputError(
            f"This job needs at least {size_text(needed)} of memory, but its budget is "
            f"{size_text(budget)}. Raise `memory`, or crop the scan."
        )


def require_disk(needed: int, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"This job needs {size_text(needed)} of disk in {folder}, which has "
            f"{size_text(free)} free. Make room, or use another disk."
        )
