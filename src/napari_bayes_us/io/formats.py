"""The one table of formats, and `read`, `load` and `write` over it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from os import W_OK, access
from pathlib import Path
from typing import Any

from napari_bayes_us import budget
from napari_bayes_us.errors import InputError
from napari_bayes_us.io import interpret, variables
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.results import item_of
from napari_bayes_us.io.volume import Volume, parts, require_one_layer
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
DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".ima"))
FOLDER = Format("a folder of slices", "folder")
PICTURE = Format("a picture", "pictures", (".png", ".jpg", ".jpeg", ".bmp"), (".png",))
TIFF = Format("TIFF", "tiff", (".tif", ".tiff"), (".tif", ".tiff"))
TABLE = Format("CSV", "table", writes=(".csv",))
SURFACE = Format("a surface", "surface", writes=(".stl", ".ply"))
FORMATS = (
    Format("NRRD", "nrrd_files", (".nrrd", ".nhdr"), (".seg.nrrd", ".nrrd", ".nhdr")),
    Format("MetaImage", "metaimage", (".mha", ".mhd"), (".mha", ".mhd")),
    Format("NIfTI", "nifti", (".nii.gz", ".nii"), (".nii.gz", ".nii")),
    Format("MAT", "matlab", (".mat",)),
    Format("HDF5", "hdf5", (".h5", ".hdf5", ".hdf", ".uff")),
    Format("NumPy", "numpy_files", (".npy", ".npz"), (".npy",)),
    *(ZARR, DICOM, TIFF, PICTURE, SURFACE, TABLE),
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
    with _naming(path):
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
    with _naming(path):
        if reader_for(path) is ZARR:
            thing = ZARR.module.load(path)[0]
        else:
            volume = _volume(path, variable)
            if volume.kind == "scan":
                raise InputError("It holds a scan, not labels. Open it with `read`.")
            thing = _mask(path, volume)
        return thing.on(scan) if scan is not None and isinstance(thing, Mask) else thing


def open_any(path: str | Path, variable: str | None = None, **settings: Any) -> Any:
    """Whatever `path` holds: a result, a mask, or a scan with the `settings` of `read`."""
    path = Path(path).expanduser()
    with _naming(path):
        as_scan = any(value is not None for value in settings.values())
        if reader_for(path) is ZARR and not as_scan and variable is None:
            return ZARR.module.load(path)[0]
        volume = _volume(path, variable)
        if volume.kind == "mask" or (not as_scan and interpret.looks_like_labels(volume)):
            return _mask(path, volume, settings.get("spacing"))
        return interpret.scan_from(volume, path.resolve(), **settings)


def variables_in(path: str | Path) -> list[str]:
    """The images that `variable` can name in this file, largest first."""
    path = Path(path)
    with _naming(path):
        module = reader_for(path).module
        return variables.images(module.shapes(path)) if hasattr(module, "shapes") else []


def write(path: str | Path, thing: Any, *, scan: Scan | None = None, **options: Any) -> Path:
    """Save a scan, mask, result or table in the format that the suffix names.

    The earlier file stays whole until the new one is complete. OME-Zarr keeps all of a result;
    other formats keep its labels, or a reconstruction's mean.

    Args:
        path: Where to write.
        thing: A Scan, Mask, Segmentation, Lesion or Reconstruction; an array of labels; or, for
            CSV, measurements or a list of rows.
        scan: The scan that an array of labels, or a mask, lies on.
        **options: `names` and `colours` by label value; `label`, the one label of a surface;
            `label_table=False`, to leave out NIfTI's table for ITK-SNAP.

    Raises:
        InputError: The format cannot hold `thing`, or `path` is a scan or another's folder.
    """
    path = Path(path).expanduser()
    form = writer_for(path)
    if form is TABLE:
        check_destination(path)
        TABLE.module.write(path, thing, **options)
        return path
    item = item_of(thing, scan, options.pop("names", None), options.pop("colours", None))
    data, grid = parts(item)
    check_destination(path, grid.source, item)
    if form is ZARR:
        ZARR.module.write(path, thing, item, **options)
        return path
    is_segmentation = path.name.lower().endswith(".seg.nrrd")
    if not isinstance(item, Mask) and (is_segmentation or form is SURFACE):
        raise InputError(f"{path.name} can hold only labels. Save a scan as .nrrd or .ome.zarr.")
    if not is_segmentation and form is not SURFACE:
        require_one_layer(item)
    # Labels shrink at least tenfold wherever they are compressed.
    packed = isinstance(item, Mask) and path.suffix.lower() not in (".npy", ".nii", ".mhd", ".nhdr")
    budget.require_disk(size_of(data) // (10 if packed else 1), path.resolve().parent)
    form.module.write(path, item, **options)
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
    with suppress(InputError), _naming(path):
        volume = _volume(path, None)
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
def _naming(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into an error that names the file."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error.__cause__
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
