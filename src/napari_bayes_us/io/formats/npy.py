"""NumPy's .npy. Pickled objects are never loaded.

Our settings follow the array, where `numpy.load` does not look.
"""

from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io import voxels
from napari_bayes_us.io.volume import MARK, Volume, header_text, parts


def read(path: Path, variable: str | None = None) -> Volume:
    with path.open("rb") as file:
        shape, fortran, dtype = read_header(file)
        start = file.tell()
    if dtype.kind not in "buifc":
        raise InputError(f"It holds {dtype} items, not numbers. Pickled objects are never loaded.")
    data = voxels.read_raw(path, start, shape[::-1] if fortran else shape, dtype)
    with path.open("rb") as file:
        file.seek(start + voxels.size_of(data))
        trailer = file.read() if file.read(len(MARK)) == MARK else None
    return Volume(data.T if fortran else data).adopt(trailer)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def write(path: Path, item: Scan | Labels) -> None:
    data, scan = parts(item)
    header = {"descr": data.dtype.newbyteorder("<").str, "fortran_order": False}
    with replacing(path) as draft, draft.open("wb") as file:
        npy.write_array_header_1_0(file, header | {"shape": tuple(map(int, scan.shape))})
        voxels.write_voxels(file, data)
        file.write(MARK + header_text(item).encode())
