"""The one table of formats: which module reads or writes a path."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.axes import one_volume
from napari_bayes_us.io.volume import Volume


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


def volume_in(path: Path, variable: str | None) -> Volume:
    form = reader_for(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError("It is empty: it was truncated, or never finished. Copy it again.")
    return one_volume(form.module.read(path.absolute(), variable), variable)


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
