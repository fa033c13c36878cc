"""NumPy's .npy and .npz. Pickled objects are never loaded."""

from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from napari_bayes_us.errors import InputError
from napari_bayes_us.io import voxels
from napari_bayes_us.io.atomic import replacing
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.variables import choose
from napari_bayes_us.io.volume import Volume, parts
from napari_bayes_us.scan import Array, Scan


def read(path: Path, variable: str | None = None) -> Volume:
    if path.suffix.lower() != ".npz":
        with path.open("rb") as file:
            return Volume(_array(path, file))
    name = choose(shapes(path), variable) + ".npy"
    with ZipFile(path) as archive, archive.open(name) as member:
        shape, _, dtype = _header(member)
        voxels.require_room(shape, dtype)
        member.seek(0)
        return Volume(npy.read_array(member, allow_pickle=False))


def shapes(path: Path) -> dict[str, tuple[int, ...]]:
    if path.suffix.lower() != ".npz":
        return {}
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        headers = {name[:-4]: _header(archive.open(name)) for name in names}
    return {name: shape for name, (shape, _, dtype) in headers.items() if dtype.kind in "buifc"}


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _array(path: Path, file: IO[bytes]) -> Array:
    shape, fortran, dtype = _header(file)
    if dtype.kind not in "buifc":
        raise InputError(f"It holds {dtype} items, not numbers. Pickled objects are never loaded.")
    data = voxels.read_raw(path, file.tell(), shape[::-1] if fortran else shape, dtype)
    return data.T if fortran else data


def write(path: Path, item: Scan | Mask) -> None:
    data, scan = parts(item)
    header = {"descr": data.dtype.newbyteorder("<").str, "fortran_order": False}
    with replacing(path) as draft, draft.open("wb") as file:
        npy.write_array_header_1_0(file, header | {"shape": tuple(map(int, scan.shape))})
        voxels.write_voxels(file, data)
