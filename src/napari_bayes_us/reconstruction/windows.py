"""Cutting a volume into boxes."""

from collections.abc import Iterator
from itertools import product
from math import ceil, prod

import numpy as np

from napari_bayes_us.core.boxes import Box, Shape


def block_shape(shape: Shape, voxels: int, least: Shape) -> Shape:
    """The most cube-like part of `shape` with about that many voxels and at least `least`."""
    block, left = list(shape), float(voxels)
    for place, axis in enumerate(np.argsort(shape)):
        side = int(left ** (1 / (len(shape) - place)) + 1e-6)
        side -= side % (16 if side > 64 else 1)  # lengths with small factors transform faster
        block[axis] = min(shape[axis], max(side, least[axis], 1))
        left /= block[axis]
    return tuple(block)


def spread(shape: Shape, block: Shape, most: int) -> list[Box]:
    """Up to `most` blocks spread evenly through `shape`. One alone is central."""
    counts = [1] * len(shape)
    while True:
        axis = int(np.argmax(np.divide(shape, block) / counts))
        if counts[axis] * block[axis] >= shape[axis] or (
            prod(counts) // counts[axis] * (counts[axis] + 1) > most
        ):
            break
        counts[axis] += 1
    starts = [
        [min(max(int((i + 0.5) * n / count - b / 2), 0), n - b) for i in range(count)]
        for n, b, count in zip(shape, block, counts, strict=True)
    ]
    return [
        tuple(slice(s, s + b) for s, b in zip(at, block, strict=True)) for at in product(*starts)
    ]


def grid(shape: Shape, block: Shape) -> Iterator[Box]:
    """Whole blocks that cover `shape`, overlapping at its far faces."""
    along = [
        [slice(min(at, n - b), min(at + b, n)) for at in range(0, n, b)]
        for n, b in zip(shape, block, strict=True)
    ]
    return product(*along)


def core_shape(shape: Shape, halo: Shape, voxels: int, least: int) -> Shape:
    """The tile that wastes least on its halo and, with it, holds at most that many voxels.

    It is cut no finer than `least`, and so may hold more.
    """

    def side(n: int, count: int) -> int:
        step = 16 if n > 96 * count else 4  # round sizes divide into a store's chunks
        return min(n, step * ceil(n / count / step))

    def padded(n: int, h: int, count: int) -> int:
        return min(n, side(n, count) + min(ceil(n / side(n, count)) - 1, 2) * h)

    counts = [1] * len(shape)
    while prod(map(padded, shape, halo, counts)) > voxels:
        choices = []
        for axis, (n, h, count) in enumerate(zip(shape, halo, counts, strict=True)):
            for more in (count + 1 + count // 8, count + 2, 2 * count):
                gain = np.log(padded(n, h, count) / padded(n, h, more))
                if gain > 0 and n / more >= least:
                    choices.append((np.log(more / count) / gain, -n / count, axis, more))
        if not choices:
            break
        *_, axis, counts[axis] = min(choices)
    return tuple(map(side, shape, counts))
