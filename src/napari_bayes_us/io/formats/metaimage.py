"""MetaImage (.mha, .mhd), including the Plus toolkit's sequences.

metaimageio reads no 2D header that has a matrix, so the header's few fields are parsed here.
"""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io import voxels
from napari_bayes_us.io.axes import set_components
from napari_bayes_us.io.formats import plus
from napari_bayes_us.io.formats.detached import named_files, read_files, write_pair
from napari_bayes_us.io.geometry import affine_from, grid_in_file, millimetres
from napari_bayes_us.io.volume import (
    HEADER_KEY,
    Volume,
    doubt_unit_spacing,
    header_text,
    parts,
)

_TYPES = {
    "MET_CHAR": "i1", "MET_UCHAR": "u1", "MET_SHORT": "i2", "MET_USHORT": "u2",
    "MET_INT": "i4", "MET_UINT": "u4", "MET_LONG": "i4", "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8", "MET_ULONG_LONG": "u8", "MET_FLOAT": "f4", "MET_DOUBLE": "f8",
}  # fmt: skip


def read(path: Path, variable: str | None = None) -> Volume:
    header, end = _read_header(path)
    shape = tuple(int(size) for size in header["dimsize"].split())[::-1]
    channels = int(header.get("elementnumberofchannels", 1))
    data = _read_data(path, header, end, shape + (channels,) * (channels > 1))
    volume = Volume(data, affine=_affine(header, len(shape)))
    if channels > 1:
        set_components(volume, -1)
    volume = plus.interpret(volume, header).adopt(header.get(HEADER_KEY))
    return doubt_unit_spacing(volume, declared=False)


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    header = {}
    with path.open("rb") as file:
        while line := file.readline(2**20):
            key, _, value = line.decode(errors="surrogateescape").partition("=")
            header[key.strip().lower()] = value.strip()
            if "elementdatafile" in header:
                return header, file.tell()
            if b"\0" in line:
                break
    raise InputError("It is truncated or is not MetaImage: its header has no ElementDataFile.")


def _read_data(path: Path, header: dict[str, str], end: int, shape: tuple[int, ...]) -> Array:
    def says(key: str, default: str = "false") -> bool:
        return header.get(key, default)[:1] in "Tt1"

    if not says("binarydata", "true"):
        raise InputError("Its voxels are stored as text. Save it again as binary MetaImage.")
    order = ">" if says("binarydatabyteordermsb") or says("elementbyteordermsb") else "<"
    dtype = np.dtype(order + _TYPES[header["elementtype"].upper().removesuffix("_ARRAY")])
    reader = voxels.read_deflated if says("compresseddata") else voxels.read_raw
    skip, files = int(header.get("headersize", 0)), _data_files(path, header, end)
    offset = skip if files else skip or end
    return read_files(files or [path], shape, partial(reader, offset=offset, dtype=dtype))


def data_files(path: Path) -> list[Path]:
    return _data_files(path, *_read_header(path))


def _data_files(path: Path, header: dict[str, str], end: int) -> list[Path]:
    field, slices = header["elementdatafile"], int(header["dimsize"].split()[-1])
    return [] if field.upper() == "LOCAL" else named_files(path, field, end, slices)


def _affine(header: dict[str, str], ndim: int) -> np.ndarray | None:
    def numbers(*keys: str) -> np.ndarray | None:
        texts = [header[key] for key in keys if key in header]
        return np.array(texts[0].split(), float) if texts else None

    spacing = numbers("elementspacing", "elementsize")
    unit = millimetres(header.get("distanceunits", "").strip("?") or "mm")
    if spacing is None or unit is None or ndim < 2 or not (spacing[: min(ndim, 3)] != 0).all():
        return None
    matrix = numbers("transformmatrix", "orientation", "rotation")
    matrix = np.eye(ndim) if matrix is None else matrix.reshape(round(matrix.size**0.5), -1)
    origin = numbers("offset", "position", "origin")
    space = min(ndim, 3)
    steps = matrix[:space, :3] * spacing[:space, None]  # each row is one axis's direction
    return affine_from(steps[::-1] * unit, () if origin is None else origin[:3] * unit)


def write(path: Path, item: Scan | Labels) -> None:
    data, scan = parts(item)
    shape, affine = grid_in_file(scan)
    ndim = len(shape)
    steps = affine[:ndim, 2::-1].T[:ndim]
    spacing = np.linalg.norm(steps, axis=1)
    paired = data.dtype.kind == "c"
    data = voxels.as_pairs(data) if paired else data
    fields = {
        "ObjectType": "Image",
        "NDims": ndim,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "TransformMatrix": _listed(steps / spacing[:, None]),
        "Offset": _listed(affine[:ndim, 3]),
        "ElementSpacing": _listed(spacing),
        HEADER_KEY: header_text(item),
        "DimSize": _listed(shape[::-1]),
        "ElementNumberOfChannels": 1 + paired,
        "ElementType": next(name for name, code in _TYPES.items() if data.dtype == code),
    }

    def header(name: str, **more: object) -> bytes:
        lines = fields | more | {"ElementDataFile": name}
        return "".join(f"{key} = {value}\n" for key, value in lines.items()).encode()

    def packed_header(size: int) -> bytes:
        return header("LOCAL", CompressedData=True, CompressedDataSize=f"{size:<20}")

    if path.suffix.lower() == ".mhd":
        return write_pair(path, header, data)
    with replacing(path) as draft, draft.open("wb") as file:
        if isinstance(item, Scan):  # speckle hardly compresses, and raw data open lazily
            return voxels.write_voxels(file, data, lead=header("LOCAL"))
        start = file.write(packed_header(0))
        voxels.write_voxels(file, data, voxels.ZLIB)
        size = file.tell() - start
        file.seek(0)
        file.write(packed_header(size))


def _listed(values: ArrayLike) -> str:
    return " ".join(map(repr, np.ravel(values).tolist()))
