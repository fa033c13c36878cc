"""The one table of formats: which module reads or writes a path."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from os.path import expanduser
from pathlib import Path
from types import ModuleType

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import legible
from napari_bayes_us.io.axes import one_volume
from napari_bayes_us.io.failures import naming
from napari_bayes_us.io.masks import doubt_header
from napari_bayes_us.io.volume import HEADER_KEY, Volume


@dataclass(frozen=True)
class Format:
    """A module of `io.formats` with `read(path, variable)`, `write(path, item)` or both."""

    name: str
    module_name: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__package__}.formats.{self.module_name}")


ZARR = Format("OME-Zarr", "store", (".zarr",), (".ome.zarr", ".zarr"))
MODEL = Format("a learnt model", "model_store")  # a kind of Zarr store: see `holds_model`
NIFTI = Format("NIfTI", "nifti", (".nii.gz", ".nii"), (".nii.gz", ".nii"))
DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".ima"))
DICOM_SEG = Format("DICOM SEG", "dicom_seg", (".seg.dcm",), (".seg.dcm",))
FOLDER = Format("a folder of slices", "folder")
PICTURE = Format("a picture", "pictures", (".png", ".jpg", ".jpeg", ".bmp"), (".png",))
TIFF = Format("TIFF", "tiff", (".tif", ".tiff"), (".tif", ".tiff"))
TABLE = Format("CSV", "table", writes=(".csv",))
MESH = Format("a mesh", "mesh", writes=(".stl", ".ply"))
NRRD = Format("NRRD", "nrrd_files", (".nrrd", ".nhdr"), (".seg.nrrd", ".nrrd", ".nhdr"))
METAIMAGE = Format("MetaImage", "metaimage", (".mha", ".mhd"), (".mha", ".mhd"))
MAT = Format("MAT", "matlab", (".mat",))
HDF5 = Format("HDF5", "hdf5", (".h5", ".hdf5", ".hdf", ".uff"))
NPY = Format("NumPy", "npy", (".npy",), (".npy",))
NPZ = Format("NumPy", "npz", (".npz",))
FORMATS = (
    NRRD,
    METAIMAGE,
    MAT,
    HDF5,
    NPY,
    NPZ,
    ZARR,
    NIFTI,
    DICOM,
    TIFF,
    PICTURE,
    MESH,
    TABLE,
    DICOM_SEG,
)
# How files begin. DICOM is first, because its preamble may be a TIFF header; old ones have none.
_SIGNATURES = {
    DICOM: rb".{128}DICM|\x08\0[\0\x01\x05\x08\x16]\0(..\0\0|UL|CS|UI)",
    NRRD: rb"NRRD000",
    METAIMAGE: rb"(ObjectType|NDims) *=",
    MAT: rb"MATLAB \d",
    HDF5: rb"\x89HDF",
    NPY: rb"\x93NUMPY",
    NIFTI: rb".{344}n\+1\0|.{4}n\+2\0|\x1f\x8b",
    TIFF: rb"II[*+]\0|MM\0[*+]",
    PICTURE: rb"\x89PNG|\xff\xd8\xff|BM.{4}\0{4}",
}
READ_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.reads)
WRITE_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.writes)


def reader_for(path: Path) -> Format:
    if not path.exists():
        raise InputError("There is no such file or folder.")
    if path.is_dir():
        is_store = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
        return ZARR if is_store else FOLDER
    named, signed = _named(path), _signed(path)
    if form := named if named in signed or not signed else signed[0]:
        return form
    raise InputError(f"Its format is not known. These can be read: {', '.join(READ_SUFFIXES)}.")


def holds_model(path: Path) -> bool:
    try:
        return (
            json.loads((path / "zarr.json").read_bytes())["attributes"][HEADER_KEY]["kind"]
            == "model"
        )
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _named(path: Path) -> Format | None:
    return next((each for each in FORMATS if path.name.lower().endswith(each.reads)), None)


def _signed(path: Path) -> list[Format]:
    if not path.is_file():  # reading a pipe would never end
        return []
    with path.open("rb") as file:
        start = file.read(348)
    return [form for form, signature in _SIGNATURES.items() if re.match(signature, start, re.S)]


def writer_for(path: Path) -> Format:
    for each in FORMATS:
        if path.name.lower().endswith(each.writes):
            return each
    raise InputError(f"Cannot write {path.name}. End its name with: {', '.join(WRITE_SUFFIXES)}.")


def is_scan_file(path: Path) -> bool:
    """Whether `path` is a store, a DICOM image, or a file named like a scan."""
    try:
        form = reader_for(path)
    except PermissionError:
        return _named(path) is not None  # for `read` to report
    except (InputError, OSError):
        return False
    if form is DICOM:
        return DICOM.module.holds_image(path)
    if form is ZARR:
        return not any(map(holds_model, (path, *path.parents)))
    is_named = form is not FOLDER and _named(path) is not None
    return is_named and not path.name.lower().endswith(".seg.nrrd")


def stem(path: Path) -> str:
    """The name without its format's suffixes."""
    suffixes = "|".join(map(re.escape, (*READ_SUFFIXES, ".ome", ".seg", ".igs", ".seq")))
    return legible(re.sub(f"({suffixes})+$", "", path.name, flags=re.IGNORECASE) or path.name)


def is_dicom(path: Path) -> bool:
    return DICOM in _signed(path) or _named(path) is DICOM


def volume_in(path: Path, variable: str | None) -> Volume:
    form = reader_for(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError("It is empty: it was truncated, or never finished. Copy it again.")
    return doubt_header(one_volume(form.module.read(path.absolute(), variable), variable))


def files_of(path: Path) -> list[Path]:
    """`path`, and the data files that it names if it is a header."""
    with suppress(InputError), naming(path):  # a bad header is for `read` to report
        if path.is_file() and (form := reader_for(path)) in (NRRD, METAIMAGE):
            return [path, *form.module.data_files(path)]
    return [path]


def natural_order(path: str | Path) -> list[str | int]:
    """A key that puts slice2 before slice10."""
    pieces = re.split(r"(\d+)", str(path).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def located(path: str | Path) -> Path:
    """`path` with the home folder for ~. `Path.expanduser` would refuse the file ~scan.nrrd."""
    return Path(expanduser(path))  # noqa: PTH111
