"""Move voxels between arrays and files in bounded memory."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib as zlib  # the same streams as zlib, two to five times as fast
from numpy.typing import DTypeLike

from napari_bayes_us.core import budget
from napari_bayes_us.core.boxes import Box, middle
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, is_lazy, require_possible
from napari_bayes_us.core.scratch import Spool

LAZY_BYTES = 2**27  # larger arrays stay on disk; for smaller ones Dask costs more than it saves
CHUNK_BYTES = 2**25
SLAB_BYTES = 2**28
GZIP, ZLIB = 31, 15  # zlib's codes for its two wrappers
_BEST_DEFLATE_RATIO = 1040


@dataclass(eq=False)
class OnDisk:
    """An array in a file. `read` must pickle and hold no handle, to travel to a Dask worker."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any], np.ndarray]  # takes an index

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: object) -> np.ndarray:
        return self.read(key)


def _raw(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> OnDisk:
    return OnDisk(shape, dtype, partial(_mapped, path, dtype, offset, shape))


def _mapped(
    path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...], key: Box
) -> np.ndarray:
    """A map that lives for one read leaves nothing resident."""
    return np.array(np.memmap(path, dtype, "r", offset, shape)[key])


def size_of(array: Array) -> int:
    return prod(array.shape) * np.dtype(array.dtype).itemsize


def lazy(source: OnDisk, chunks: tuple[int, ...] | None = None, most: int = CHUNK_BYTES) -> Array:
    """A Dask array whose blocks are runs of the file's own `chunks`, last axis first."""
    import dask.array

    block = list(chunks or (1,) * source.ndim)
    for axis in reversed(range(source.ndim)):
        room = most // (prod(block) * source.dtype.itemsize)
        block[axis] = min(source.shape[axis], block[axis] * max(room, 1))
    meta = np.empty((0,) * source.ndim, source.dtype)
    return dask.array.from_array(source, tuple(block), name=False, fancy=False, meta=meta)


def require_room(shape: tuple[int, ...], dtype: DTypeLike) -> None:
    """Refuse an array that has to be read whole and cannot fit in memory."""
    require_possible(shape)
    needed = prod(shape) * np.dtype(dtype).itemsize
    if needed > LAZY_BYTES:
        remedy = "If that size is right, save it as raw NRRD or as OME-Zarr, which open lazily."
        budget.require_memory(needed, budget.free_memory(), remedy)


def read_raw(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Uncompressed voxels in C order. An `offset` of -1 means that they end the file."""
    needed = _require_bytes(path, max(offset, 0), shape, dtype, 1)
    offset = path.stat().st_size - needed if offset < 0 else offset
    if needed > LAZY_BYTES:
        return lazy(_raw(path, offset, shape, dtype))
    return np.fromfile(path, dtype, prod(shape), offset=offset).reshape(shape)


def read_deflated(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, skip: int = 0
) -> Array:
    """Voxels `skip` bytes into a gzip or zlib stream. Huge ones go by way of a scratch file."""
    needed = _require_bytes(path, offset, shape, dtype, _BEST_DEFLATE_RATIO)
    if needed <= 4 * LAZY_BYTES:
        buffer, end = np.empty(skip + needed, np.uint8), 0
        for piece in _inflated(path, offset, skip + needed):
            buffer[end : end + len(piece)] = np.frombuffer(piece, np.uint8)
            end += len(piece)
        return buffer[skip:].view(dtype).reshape(shape)
    budget.require_disk(needed, Path(tempfile.gettempdir()))
    handle, name = tempfile.mkstemp(prefix="bayes-us-")
    scratch = _raw(Path(name), skip, shape, dtype)
    weakref.finalize(scratch, Path(name).unlink, missing_ok=True)
    with os.fdopen(handle, "wb") as file:
        file.writelines(_inflated(path, offset, skip + needed))
    return lazy(scratch)


def require_data_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"Its data file {path.name} is missing. Keep it beside the header.")


def _require_bytes(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, ratio: int
) -> int:
    require_possible(shape)
    require_data_file(path)
    needed, held = prod(shape) * dtype.itemsize, path.stat().st_size - offset
    if needed > held * ratio:
        raise InputError(
            f"It is truncated, or the size in its header is wrong: {' × '.join(map(str, shape))} "
            f"voxels need {needed:,} bytes, and {path.name} holds {max(held, 0):,}."
        )
    return needed


def _inflated(path: Path, offset: int, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a stream, read to its end so that its checksum is tested."""
    either_wrapper = 47
    with path.open("rb") as file:
        file.seek(offset)
        stream = zlib.decompressobj(either_wrapper)
        while size or not stream.eof:
            packed = stream.unused_data if stream.eof else stream.unconsumed_tail
            if stream.eof:  # gzip allows several members in a row
                stream = zlib.decompressobj(either_wrapper)
            packed = packed or file.read(2**18)
            piece = stream.decompress(packed, 2**20)
            if not piece and not packed:
                raise InputError("It is truncated: its compressed data end early. Copy it again.")
            yield piece[:size]
            size -= min(size, len(piece))


def slabs(array: Array) -> Iterator[np.ndarray]:
    """`array` in C order and little-endian, a few slices at a time. No block is computed twice."""
    dtype = array.dtype.newbyteorder("<")
    most = max(1, SLAB_BYTES * array.shape[0] // size_of(array))
    rows = array.chunks[0] if is_lazy(array) else array.shape[:1]
    for start, stop in pairwise(accumulate(rows, initial=0)):
        if is_lazy(array) and stop - start > most and array.numblocks[1] > 1:
            yield from _by_way_of_disk(array[start:stop].astype(dtype), most)
            continue
        for first in range(start, stop, most):
            yield np.ascontiguousarray(np.asarray(array[first : min(first + most, stop)]), dtype)


def _by_way_of_disk(row: Array, most: int) -> Iterator[np.ndarray]:
    """Slices through a row of blocks that is too large to hold."""
    budget.require_disk(size_of(row), Path(tempfile.gettempdir()))
    spool = Spool(row.shape, row.dtype, 0)
    for start, stop in pairwise(accumulate(row.chunks[1], initial=0)):
        spool[:, start:stop] = np.asarray(row[:, start:stop])
    return (spool[first : first + most] for first in range(0, len(row), most))


def write_voxels(
    file: IO[bytes], array: Array, wrapper: int | None = None, lead: bytes = b""
) -> None:
    """Append `lead` and the voxels to `file`, deflated if a `wrapper` is named."""
    stream = None if wrapper is None else zlib.compressobj(1, wbits=wrapper)
    file.write(stream.compress(lead) if stream else lead)
    for slab in slabs(array):
        raw = slab.reshape(-1).view(np.uint8).data
        file.write(stream.compress(raw) if stream else raw)
    file.write(stream.flush() if stream else b"")


def as_pairs(array: Array) -> Array:
    """Complex voxels with their real and imaginary parts along a new last axis."""
    return np.stack([array.real, array.imag], axis=-1)


def as_complex(real: Array, imaginary: Array) -> Array:
    dtype = np.result_type(real.dtype, np.complex64)
    if not isinstance(real, np.ndarray):
        return real.map_blocks(as_complex, imaginary, dtype=dtype)
    joined = np.empty(real.shape, dtype)
    joined.real, joined.imag = real, imaginary
    return joined


def grey(colour: Array) -> Array:
    """The ITU-R 601 brightness of RGB(A) on the last axis. Grey pixels keep their value."""
    if colour.shape[-1] < 3:
        return colour[..., 0]
    if not isinstance(colour, np.ndarray):
        last = colour.ndim - 1
        return colour.rechunk({last: -1}).map_blocks(grey, drop_axis=last, dtype=colour.dtype)
    if colour.dtype == np.uint8 and colour.size:
        from PIL import Image

        rows = colour.reshape(-1, *colour.shape[-2:])
        return np.array(Image.fromarray(rows).convert("L")).reshape(colour.shape[:-1])
    brightness = colour[..., :3] @ np.array([0.299, 0.587, 0.114])
    return (brightness if colour.dtype.kind == "f" else brightness.round()).astype(colour.dtype)


def glimpse(array: Array, side: int = 512) -> np.ndarray:
    """A block from the middle of `array`: cheap even if it is lazy, for judging its values."""
    sides = [min(whole, side) for whole in array.shape]
    if array.ndim == 3 and min(array.shape) > 4:
        thinnest = int(np.argmin(array.shape))
        sides[thinnest] = min(sides[thinnest], max(1, 2**18 * sides[thinnest] // prod(sides)))
    for axis in range(array.ndim - 3):
        sides[axis] = 1
    return np.asarray(array[middle(array.shape, sides)])
