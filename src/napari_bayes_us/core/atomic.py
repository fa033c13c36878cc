"""Replace a file or folder all at once, or not at all."""

import ctypes
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` if the block succeeds.

    The temporary path is hidden, lies beside `path` and has its suffixes. Make a file or a
    folder there.
    """
    path = Path(path).resolve()  # write through a link, not over it
    draft = _beside(path, "partial")
    try:
        yield draft
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())  # a full disk may show only now
            if path.is_file():
                shutil.copymode(path, draft)
        if draft.is_dir() and path.is_dir():
            _exchange(draft, path)
        else:
            draft.replace(path)
    except OSError as error:
        if error.errno and str(error.filename or draft).startswith(str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def _beside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{purpose}-{secrets.token_hex(4)}-{path.name[-60:]}")


def _exchange(draft: Path, path: Path) -> None:
    """Swap two folders: in one step where the system can, else by way of a third name."""
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE of renameat2(2)
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap and swap(here, bytes(draft), here, bytes(path), exchange) == 0:
        return
    earlier = path.rename(_beside(path, "earlier"))
    try:
        draft.rename(path)
    except BaseException:
        earlier.rename(path)
        raise
    earlier.rename(draft)
