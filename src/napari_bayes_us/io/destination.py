"""What may be written over."""

from os import W_OK, access
from pathlib import Path

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.registry import ZARR, located, naming, volume_in, writer_for
from napari_bayes_us.io.variables import SeveralArrays

_REFUSALS = {
    "mask": "holds labels, and only labels may replace them",
    "map": "holds a map, and only a map may replace it",
    "scan": "is a scan, and scans are never replaced",
    "model": "holds a learnt model, and only a model may replace it",
    "original": "is the input, and scans are never replaced",
    "unknown": "does not say that it holds labels. It may be a scan, and scans are never replaced",
    "unreadable": "cannot be read, so it may be a scan, and scans are never replaced",
    "foreign": "is a folder that is not ours",
}


def check_destination(
    path: str | Path,
    source: str | Path | None = None,
    kind: str | None = None,
    item: Scan | Labels | None = None,
) -> None:
    """Raise now if `write` would refuse `path`, so that no long run is wasted.

    Args:
        path: The file to be written.
        source: The file that the input was read from.
        kind: "scan", "mask", "map" or "model", if that is known. Like gives way only to like.
        item: What will be written, if that is known.
    """
    path = located(path)
    if kind == "model" and path.suffix.lower() != ".zarr":
        raise InputError(f"A model is saved as .zarr, unlike {path.name}. Try model.zarr.")
    form, folder = writer_for(path), path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path.name}: the folder {folder} does not exist.")
    if not access(folder, W_OK) or (path.exists() and not access(path, W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another place.")
    if not path.exists():
        return
    if path.is_dir() != (form is ZARR):
        raise InputError(f"{path} exists and is not ours to replace. Choose another name.")
    if not (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
        return
    is_source = bool(source and Path(source).exists() and path.samefile(source))
    if form is ZARR:
        held = ZARR.module.kind_held(path, item, is_source)
    elif is_source:
        held = "original"
    elif form.reads:
        held = _kind_held(path)
    else:  # tables and surfaces can be made again
        return
    if held not in ((kind,) if kind else ("mask", "scan", "map")):
        raise InputError(f"{path} {_REFUSALS[held]}. Choose another name.")


def _kind_held(path: Path) -> str:
    """What a file declares itself to be. Values are no evidence: a scan can look like a mask."""
    try:
        with naming(path):
            volume = volume_in(path, None)
    except SeveralArrays:
        return "unknown"
    except InputError:
        return "unreadable"
    if volume.kind in ("mask", "map"):
        return volume.kind
    return "scan" if volume.ours else "unknown"
