"""Headers whose voxels lie in files of their own."""

import os
import re
import secrets
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, require_possible
from napari_bayes_us.io.formats.stack import stack
from napari_bayes_us.io.voxels import require_data_file, write_voxels

_Reader = Callable[..., Array]  # takes a path, and `shape`


def named_files(header: Path, field: str, end: int, slices: int) -> list[Path]:
    """The files that NRRD's and MetaImage's data file field names.

    That is one name, a LIST that follows the header's `end`, or a pattern with its first number,
    last number and step.
    """
    counted = re.fullmatch(r"(.*%\d*[di]\S*)((?:\s+-?\d+)*)", field)
    if re.fullmatch(r"LIST(\s+\d+D?)?", field, re.I):
        names = [os.fsdecode(line.strip()) for line in header.read_bytes()[end:].splitlines()]
    elif counted and not (header.parent / field).exists():
        given = [int(word) for word in counted[2].split()][:3]
        first = given[0] if given else 1
        _, last, step = (*given, *(first, first + slices - 1, 1)[len(given) :])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = [counted[1].strip('"') % number for number in numbers[: 2**20]]
    else:
        names = [field]
    return [header.parent / name for name in names if name]


def read_files(files: list[Path], shape: tuple[int, ...], read: _Reader) -> Array:
    """An array of which each file holds an equal share."""
    if len(files) == 1:
        return read(files[0], shape=shape)
    require_possible(shape)
    for file in files:
        require_data_file(file)
    split = next((n for n in range(1, len(shape) + 1) if prod(shape[:n]) >= len(files)), 0)
    if not files or prod(shape[:split]) % len(files):
        raise InputError(f"Its header lists {len(files)} data files, which does not fit its size.")
    share = partial(_share, read, files, (prod(shape[:split]) // len(files), *shape[split:]))
    return stack(len(files), share).reshape(shape)


def _share(read: _Reader, files: list[Path], shape: tuple[int, ...], index: int) -> np.ndarray:
    return np.asarray(read(files[index], shape=shape))


def write_pair(path: Path, header: Callable[[str], bytes], voxels: Array) -> None:
    """Write raw voxels under a new name, then the header that names them; drop the old ones.

    So the pair changes in one step.
    """
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem)  # ITK gives spaces and % a meaning here
    data = path.with_name(f"{stem}.{secrets.token_hex(4)}.raw")
    earlier = path.read_bytes() if path.is_file() else b""
    try:
        with replacing(data) as draft, draft.open("wb") as file:
            write_voxels(file, voxels)
        with replacing(path) as draft:
            draft.write_bytes(header(data.name))
    except BaseException:
        data.unlink(missing_ok=True)
        raise
    for name in re.findall(rb" (%b\.[0-9a-f]{8}\.raw)\n" % stem.encode(), earlier):
        path.with_name(name.decode()).unlink(missing_ok=True)
