"""Boxes of an array, and going through one in slabs."""

from collections.abc import Iterator, Sequence
from math import prod

Box = tuple[slice, ...]
Shape = tuple[int, ...]

IN_CACHE = 1 << 17  # elements: a slab and its temporary arrays then fit the processor's cache


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def sides(box: Box) -> Shape:
    return tuple(side.stop - side.start for side in box)


def with_side(box: Box, axis: int, start: int, stop: int) -> Box:
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


def within(box: Box, outer: Box) -> Box:
    """`box` counted from the corner of `outer`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(side.start - edge.start, side.stop - edge.start) for side, edge in pairs)


def slabs(box: Box, axis: int, size: int, multiple: int = 1) -> Iterator[Box]:
    """`box` cut along `axis` into parts of at most `size` elements, as far as that is possible.

    The thickness of each but the last is a `multiple` of that many slices.
    """
    side, per_slice = box[axis], prod(sides(with_side(box, axis, 0, 1)))
    step = multiple * max(1, size // max(1, per_slice * multiple))
    for start in range(side.start, side.stop, step):
        yield with_side(box, axis, start, min(start + step, side.stop))
