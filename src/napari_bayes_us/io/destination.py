"""What may be written over."""

from contextlib import suppress
from os import W_OK, access
from pathlib import Path

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.known import (
    ZARR,
    naming,
    volume_in,
    writer_for,
)
from napari_bayes_us.io.labels import looks_like_labels
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.scan import Scan


def check_destination(
    path: str | Path,
    source: str | Path | None = None,
    item: Scan | Mask | None = None,
    labels: bool = False,
) -> None:
    """Raise now if `write` would refuse `path`, so that no long run is wasted.

    Args:
        path: The file to be written.
        source: The file that the input was read from.
        item: What will be written, if that is known.
        labels: Whether it will be labels, if only that is known.
    """
    path = Path(path).expanduser()
    form, folder = writer_for(path), path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path.name}: the folder {folder} does not exist.")
    if not access(folder, W_OK) or (path.exists() and not access(path, W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another place.")
    if not path.exists():
        return
    if form is ZARR and path.is_dir():
        ZARR.module.require_replaceable(path, source, item)
    elif path.is_dir() or form is ZARR:
        raise InputError(f"{path} exists and is not ours to replace. Choose another name.")
    elif (source and Path(source).exists() and path.samefile(source)) or _holds_scan(
        path, labels or isinstance(item, Mask)
    ):
        raise InputError(f"{path} is a scan, and scans are never replaced. Choose another name.")


def _holds_scan(path: Path, labels: bool) -> bool:
    """Whether writing would destroy a scan. One of our own scans may give way to another."""
    with suppress(InputError), naming(path):
        try:
            volume = volume_in(path, None)
        except SeveralArrays:
            return True
        if volume.ours and not labels:
            return False
        return not looks_like_labels(volume)
    return False
