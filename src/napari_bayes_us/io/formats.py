"""The one table of formats, and `read`, `load` and `write` over it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from os import W_OK, access
from pathlib import Path
from typing import Any

from napari_bayes_us import budget
from napari_bayes_us.errors import InputError
from napari_bayes_us.io import interpret
from napari_bayes_us.io.analysis import Analysis
from napari_bayes_us.io.mask import Colour, Mask
from napari_bayes_us.io.results import item_of, kind_of, only_label
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import Volume, parts
from napari_bayes_us.io.voxels import size_of
from napari_bayes_us.scan import Scan


@dataclass(frozen=True)
class Format:
    """A module of `io` with `read(path, variable)`, `write(path, item)` or both."""

    name: str
    module_name: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()

    @property
    def module(self) -> Any:
        return import_module(f"{__package__}.{self.module_name}")


ZARR = Format("OME-Zarr", "store", (".zarr",), (".ome.zarr", ".zarr"))
NIFTI = Format("NIfTI", "nifti", (".nii.gz", ".nii"), (".nii.gz", ".nii"))
DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".ima"))
FOLDER = Format("a folder of slices", "folder")
PICTURE = Format("a picture", "pictures", (".png", ".jpg", ".jpeg", ".bmp"), (".png",))
TIFF = Format("TIFF", "tiff", (".tif", ".tiff"), (".tif", ".tiff"))
TABLE = Format("CSV", "table", writes=(".csv",))
SURFACE = Format("a surface", "surface", writes=(".stl", ".ply"))
FORMATS = (
    Format("NRRD", "nrrd_files", (".nrrd", ".nhdr"), (".seg.nrrd", ".nrrd", ".nhdr")),
    Format("MetaImage", "metaimage", (".mha", ".mhd"), (".mha", ".mhd")),
    Format("MAT", "matlab", (".mat",)),
    Format("HDF5", "hdf5", (".h5", ".hdf5", ".hdf", ".uff")),
    Format("NumPy", "npy", (".npy",), (".npy",)),
    Format("NumPy", "npz", (".npz",)),
    *(ZARR, NIFTI, DICOM, TIFF, PICTURE, SURFACE, TABLE),
)
READ_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.reads)
WRITE_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.writes)


def read(
    path: str | Path,
    signal: str | None = None,
    spacing: float | Sequence[float | None] | None = None,
    depth_axis: int | None = None,
    variable: str | None = None,
) -> Scan:
    """Open a scan. Settings that are left out come from the file.

    Args:
        path: A file, an OME-Zarr store or a folder of slices.
        signal: "rf", "iq", "envelope" or "display".
        spacing: Millimetres per array axis. Giving one for the frames of a cine loop makes
            them the slices of a sweep.
        depth_axis: The array axis along the beam.
        variable: Which array of a MAT, HDF5 or npz file, which series of a DICOM folder or a
            TIFF, or the number of one volume in a series of volumes.

    Returns:
        The scan, whose `notes` say what was assumed. Large files open as Dask arrays.

    Raises:
        InputError: The file cannot be used. The message names it and the cause.
    """
    path = Path(path).expanduser()
    with naming(path):
        volume = _volume(path, variable)
        if volume.kind == "mask":
            raise InputError("It holds labels, not a scan. Open it with `load`.")
        return interpret.scan_from(volume, path.resolve(), signal, spacing, depth_axis)


def load(path: str | Path, scan: Scan | None = None, variable: str | None = None) -> Any:
    """Open a stored result or a mask.

    Args:
        path: An OME-Zarr store, or a file of labels in any format that `read` knows.
        scan: Place a mask on this scan's grid, by patient geometry.
        variable: As for `read`.

    Returns:
        What was written to a store (a Segmentation, Lesion, Reconstruction, Mask or Scan), or
        else a Mask.
    """
    path = Path(path).expanduser()
    with naming(path):
        if variable is None and reader_for(path) is ZARR:
            thing = ZARR.module.load(path).thing
        else:
            volume = _volume(path, variable)
            if volume.kind == "scan":
                raise InputError("It holds a scan, not labels. Open it with `read`.")
            thing = _mask(path, volume)
        return thing.on(scan) if scan is not None and isinstance(thing, Mask) else thing


def open_any(path: str | Path, variable: str | None = None, **settings: Any) -> Analysis:
    """Whatever `path` holds: a result, a mask, or a scan with the `settings` of `read`."""
    path = Path(path).expanduser()
    with naming(path):
        as_is = all(value is None for value in (variable, *settings.values()))
        if as_is and reader_for(path) is ZARR:
            return ZARR.module.load(path)
        volume = _volume(path, variable)
        may_be_mask = settings.get("signal") is None and interpret.looks_like_labels(volume)
        if volume.kind == "mask" or may_be_mask:
            return Analysis(_mask(path, volume, settings.get("spacing")))
        return Analysis(interpret.scan_from(volume, path.resolve(), **settings))


def open_slices(paths: list[Path]) -> Analysis:
    """One volume from files of one slice each."""
    with naming(paths[0].parent):
        volume = FOLDER.module.read_slices(sorted(paths, key=FOLDER.module.natural_order))
        if interpret.looks_like_labels(volume):
            return Analysis(_mask(paths[0], volume))
        return Analysis(interpret.scan_from(volume, None))


def write(
    path: str | Path,
    thing: Any,
    *,
    scan: Scan | None = None,
    names: dict[int, str] | None = None,
    colours: dict[int, Colour] | None = None,
    label: int | None = None,
    layers: dict[str, Scan | Mask] | None = None,
    label_table: bool = True,
) -> Path:
    """Save a scan, mask, result or table in the format that the suffix names.

    The earlier file stays whole until the new one is complete. OME-Zarr keeps all of a result;
    other formats keep its labels, or a reconstruction's mean.

    Args:
        path: Where to write.
        thing: A Scan, Mask, Segmentation, Lesion or Reconstruction; an array of labels; or, for
            CSV, measurements or a list of rows.
        scan: The scan to place labels on.
        names: Names by label value.
        colours: Red, green and blue from 0 to 1, by label value.
        label: Keep only this label.
        layers: Further scans and masks on the same grid, by name, for OME-Zarr.
        label_table: Whether a NIfTI mask gets ITK-SNAP's table of names beside it.

    Returns:
        The path.

    Raises:
        InputError: The format cannot hold `thing`, or `path` is a scan or another's folder.
    """
    path = Path(path).expanduser()
    form = writer_for(path)
    if label is not None or (scan is not None and kind_of(thing) != "mask"):
        thing = only_label(item_of(thing, scan, names, colours), label)
    if form is TABLE:
        check_destination(path)
        TABLE.module.write(path, item_of(thing, scan, names) if isinstance(thing, Mask) else thing)
        return path
    item = item_of(thing, scan, names, colours)
    data, grid = parts(item)
    check_destination(path, grid.source, item)
    if form is ZARR:
        ZARR.module.write(path, Analysis(thing, layers or {}), item)
        return path
    holds_segments = path.name.lower().endswith(".seg.nrrd") or form is SURFACE
    if holds_segments and not isinstance(item, Mask):
        raise InputError(f"{path.name} can hold only labels. Save a scan as .nrrd or .ome.zarr.")
    if isinstance(item, Mask) and item.overlaps and not holds_segments:
        raise InputError(f"{path.name} holds one layer of labels. Use .seg.nrrd or .ome.zarr.")
    # Labels shrink at least tenfold wherever they are compressed.
    packed = isinstance(item, Mask) and path.suffix.lower() not in (".npy", ".nii", ".mhd", ".nhdr")
    budget.require_disk(size_of(data) // (10 if packed else 1), path.resolve().parent)
    form.module.write(path, item, **({"label_table": label_table} if form is NIFTI else {}))
    return path


def check_destination(
    path: str | Path, source: str | Path | None = None, item: Scan | Mask | None = None
) -> None:
    """Raise now if `write` would refuse `path`, so that no long run is wasted.

    Args:
        path: The file to be written.
        source: The file that the input was read from.
        item: What will be written, if that is known.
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
    elif (source and Path(source).exists() and path.samefile(source)) or _holds_scan(path, item):
        raise InputError(f"{path} is a scan, and scans are never replaced. Choose another name.")


def _holds_scan(path: Path, item: Scan | Mask | None) -> bool:
    """Whether writing would destroy a scan. One of our own scans may give way to another."""
    with suppress(InputError), naming(path):
        try:
            volume = _volume(path, None)
        except SeveralArrays:
            return True
        if volume.ours and not isinstance(item, Mask):
            return False
        return not interpret.looks_like_labels(volume)
    return False


def reader_for(path: Path) -> Format:
    if not path.exists():
        raise InputError("There is no such file or folder.")
    if path.is_dir():
        is_store = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
        return ZARR if is_store else FOLDER
    for each in FORMATS:
        if path.name.lower().endswith(each.reads):
            return each
    if is_dicom(path):
        return DICOM
    raise InputError(f"Its format is not known. These can be read: {', '.join(READ_SUFFIXES)}.")


def writer_for(path: Path) -> Format:
    for each in FORMATS:
        if path.name.lower().endswith(each.writes):
            return each
    raise InputError(f"Cannot write {path.name}. End its name with: {', '.join(WRITE_SUFFIXES)}.")


def is_scan_file(path: Path) -> bool:
    """Whether `path` is a file or store in a format that `read` knows, without opening it."""
    try:
        return reader_for(path) is not FOLDER and not path.name.lower().endswith(".seg.nrrd")
    except (InputError, OSError):
        return False


def stem(path: Path) -> str:
    """The name without its format's suffixes."""
    known = "|".join(map(re.escape, (*READ_SUFFIXES, ".ome", ".seg", ".igs", ".seq")))
    return re.sub(f"({known})+$", "", path.name, flags=re.IGNORECASE) or path.name


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def _volume(path: Path, variable: str | None) -> Volume:
    form = reader_for(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError("It is empty: it was truncated, or never finished. Copy it again.")
    return interpret.one_volume(form.module.read(path.absolute(), variable), variable)


def _mask(path: Path, volume: Volume, spacing: Any = None) -> Mask:
    volume.spacing = volume.spacing if spacing is None else spacing
    return interpret.mask_from(volume, white_is_one=reader_for(path) in (PICTURE, TIFF, FOLDER))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into an error that names the file."""
    try:
        yield
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
    except ImportError:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: You have no permission to read it.") from error
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(
            f"{path}: It is truncated, damaged or not what its name says "
            f"({cause or type(error).__name__}). Copy or export it again."
        ) from error
