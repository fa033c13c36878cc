"""Boxes of an array, and going through one in tiles or slabs."""

import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import product
from math import ceil, prod
from typing import TYPE_CHECKING

import numpy as np

from napari_bayes_us.core.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Box = tuple[slice, ...]
Shape = tuple[int, ...]

IN_CACHE = 1 << 17  # elements: a slab and its temporary arrays then fit the processor's cache


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def middle(shape: Shape, lengths: Sequence[int]) -> Box:
    pairs = zip(shape, lengths, strict=True)
    return tuple(slice((size - length) // 2, (size + length) // 2) for size, length in pairs)


def sides(box: Box) -> Shape:
    return tuple(side.stop - side.start for side in box)


def with_side(box: Box, axis: int, start: int, stop: int) -> Box:
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


def within(box: Box, outer: Box) -> Box:
    """`box` counted from the corner of `outer`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(side.start - edge.start, side.stop - edge.start) for side, edge in pairs)


def outside(box: Box, outer: Box) -> Box:
    """The inverse of `within`."""
    return within(box, tuple(slice(-edge.start, 0) for edge in outer))


def along(axis: int, side: slice) -> Box:
    """The index that takes `side` of one axis, and all of the others."""
    return (*[slice(None)] * axis, side)


def on_axis(values: np.ndarray, axis: int, ndim: int) -> np.ndarray:
    """A vector shaped to broadcast along `axis` of an array with `ndim` axes."""
    return values.reshape(-1, *[1] * (ndim - axis - 1))


def bounds(mask: np.ndarray) -> Box:
    """The smallest box around what is not zero in an array; empty sides if all of it is."""
    box = whole(mask.shape)
    for axis in range(mask.ndim):
        used = np.flatnonzero(np.asarray(mask[box].any(tuple({*range(mask.ndim)} - {axis}))))
        if not len(used):
            return whole([0] * mask.ndim)
        box = with_side(box, axis, int(used[0]), int(used[-1]) + 1)
    return box


def grown(box: Box, margins: "ArrayLike", shape: Shape) -> Box:
    """`box` with each side moved out by `margins` voxels (one, or one per axis), within `shape`."""
    return tuple(
        slice(max(0, side.start - ceil(margin)), min(size, side.stop + ceil(margin)))
        for side, margin, size in zip(box, np.broadcast_to(margins, len(box)), shape, strict=True)
    )


def union(first: Box, second: Box) -> Box:
    return tuple(
        slice(min(a.start, b.start), max(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


def parse_box(text: str) -> Box:
    """A box from text such as "10:80, 20:90": one range per axis, with ":" for a whole axis."""
    ranges = [
        re.fullmatch(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*", part)
        for part in re.split("[,;]", text.strip().strip("[]()"))
    ]
    if len(ranges) not in (2, 3) or not all(ranges):
        raise InputError(
            f"The box {text!r} cannot be read. Give start:stop for each axis, as in 10:80,20:90."
        )
    return tuple(slice(*(end and int(end) for end in each.groups())) for each in ranges if each)


def box_mask(box: Box, shape: Shape, lazy: bool = False) -> np.ndarray:
    """True in `box`, as a Dask array if `lazy`."""
    if len(box) != len(shape):
        raise InputError(f"The box has {len(box)} slices; give one for each of {len(shape)} axes.")
    mask = import_module("dask.array" if lazy else "numpy").zeros(shape, dtype=bool)
    mask[box] = True
    return mask


def tiles(box: Box, shape: Sequence[int]) -> Iterator[Box]:
    """Parts of that shape (smaller at the far faces) that cover `box`, in C order."""
    cuts = (
        [slice(at, min(at + step, side.stop)) for at in range(side.start, side.stop, step)]
        for side, step in zip(box, shape, strict=True)
    )
    return product(*cuts)


def slabs(box: Box, axis: int, size: int, multiple: int = 1) -> Iterator[Box]:
    """`box` cut along `axis` into parts of at most `size` elements, as far as that is possible.

    The thickness of each but the last is a `multiple` of that many slices.
    """
    side, per_slice = box[axis], prod(sides(with_side(box, axis, 0, 1)))
    step = multiple * max(1, size // max(1, per_slice * multiple))
    for start in range(side.start, side.stop, step):
        yield with_side(box, axis, start, min(start + step, side.stop))
