"""How much memory, disk and processor a job may use."""

import os
import shutil
import sys
from pathlib import Path

import psutil

from napari_bayes_us.core.errors import InputError


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


def memory_budget(memory: str | None) -> int:
    """The bytes that `memory` (such as "2GB") allows; by default half of what is free."""
    if memory is None:
        return free_memory() // 2
    from dask.utils import parse_bytes

    try:
        return int(parse_bytes(memory))
    except (ValueError, IndexError, OverflowError):
        raise InputError(f"memory must be a size such as '2GB', not {memory!r}.") from None


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def require_memory(needed: float, budget: int | None = None, remedy: str | None = None) -> None:
    """Refuse a job that needs more bytes than its `budget`; without one, half of what is free."""
    remedy = remedy or ("Crop the scan." if budget is None else "Raise `memory`, or crop the scan.")
    budget = memory_budget(None) if budget is None else budget
    if needed > budget:
        raise InputError(
            f"This job needs at least {size_text(needed)} of memory, but only "
            f"{size_text(budget)} can be used. {remedy}"
        )


def require_disk(needed: int, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"This job needs {size_text(needed)} of disk in {folder}, which has "
            f"{size_text(free)} free. Make room, or use another disk."
        )
