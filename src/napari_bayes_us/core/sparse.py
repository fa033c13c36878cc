"""An array that keeps only its blocks that are not zero, so that it costs what a lesion costs."""

import uuid
from collections.abc import Callable, Container, Iterator
from functools import reduce
from itertools import product
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_bayes_us.core.boxes import (
    Box,
    Shape,
    bounds,
    grown,
    outside,
    sides,
    tiles,
    union,
    whole,
    within,
)
from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.scan import Array, is_lazy

SIDE = 64
LARGEST_IN_MEMORY = 2**25  # voxels of a lazy scan whose labels are plain arrays
_behind: "WeakValueDictionary[str, Sparse]" = WeakValueDictionary()  # by their Dask arrays' names


def is_large(data: Array) -> bool:
    return is_lazy(data) and data.size > LARGEST_IN_MEMORY


class Sparse:
    """It is read and written by integers and slices, which is all that napari's brush needs.

    Blocks are replaced and never changed, so copies share them. Boolean ones are sets of voxels,
    with the operators `|`, `&` and `-`.
    """

    def __init__(self, shape: Shape, dtype: DTypeLike = bool) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.ndim, self.size, self.chunks = len(shape), prod(self.shape), (SIDE,) * len(shape)
        self._blocks: dict[Shape, np.ndarray] = {}

    @staticmethod
    def of(array: Array) -> "Sparse":
        """A copy of any array. A Dask array is read in parts, unless `lazy` made it."""
        if (known := array if isinstance(array, Sparse) else behind(array)) is not None:
            return known.copy()
        sparse = Sparse(array.shape, array.dtype)
        if not is_lazy(array):
            box = bounds(array)
            sparse[box] = array[box]
            return sparse
        for box in tiles(whole(array.shape), array.chunksize):
            sparse[box] = np.asarray(array[box])
            held = len(sparse._blocks) * SIDE**array.ndim * array.dtype.itemsize
            require_memory(held, remedy="The labels cover too much of it. Crop the scan.")
        return sparse

    def lazy(self) -> Array:
        """A Dask array of the values as they are now."""
        import dask.array

        name, meta = f"sparse-{uuid.uuid4().hex}", np.empty((0,) * self.ndim, self.dtype)
        _behind[name] = copy = self.copy()
        return dask.array.from_array(copy, 3 * SIDE, name, fancy=False, meta=meta)

    def like(self, data: Array) -> Array:
        """A Dask array if `data` is a large one, and otherwise a NumPy array."""
        return self.lazy() if is_large(data) else np.asarray(self)

    def copy(self) -> "Sparse":
        return self._with(self._blocks.items(), self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        box, rest = self._parsed(key)
        values = np.zeros(sides(box), self.dtype)
        for place, inner, outer in self._meeting(box, self._blocks):
            values[outer] = self._blocks[place][inner]
        return values[rest]

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        box, rest = self._parsed(key)
        if np.shape(values) != sides(box):
            values, given = self[box], values
            values[rest] = given
        for place, inner, outer in self._meeting(box):
            part, old = np.asarray(values)[outer], self._blocks.get(place)
            if part.any() if old is None else (part != old[inner]).any():
                new = np.zeros(sides(self._box(place)), self.dtype) if old is None else old.copy()
                new[inner] = part
                self._blocks[place] = new
                if not new.any():
                    del self._blocks[place]

    def parts(self) -> Iterator[tuple[Box, np.ndarray]]:
        """Each block with its box, in C order. They must not be changed."""
        return ((self._box(place), self._blocks[place]) for place in sorted(self._blocks))

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Sparse":
        """`function` of each value. It must take zero to zero."""
        mapped = ((place, function(block)) for place, block in self._blocks.items())
        dtype = function(np.zeros(0, self.dtype)).dtype
        return self._with((each for each in mapped if each[1].any()), dtype)

    def any(self) -> bool:
        return bool(self._blocks)

    def count(self) -> int:
        return sum(int(np.count_nonzero(block)) for block in self._blocks.values())

    def bounds(self) -> Box:
        boxes = [outside(bounds(block), box) for box, block in self.parts()]
        return reduce(union, boxes) if boxes else whole([0] * self.ndim)

    def differences(self, other: "Sparse") -> list[Box]:
        """The boxes of the blocks in which the two differ."""
        ours, theirs = self._blocks, other._blocks
        shared = (at for at in ours.keys() & theirs.keys() if ours[at] is not theirs[at])
        unlike = {at for at in shared if (ours[at] != theirs[at]).any()}
        return [*map(self._box, sorted(unlike | (ours.keys() ^ theirs.keys())))]

    def islands(self, margins: ArrayLike = 0) -> Iterator[tuple[Box, np.ndarray]]:
        """Groups of blocks that touch, each by itself in a box with these `margins` around it."""
        left = set(self._blocks)
        while left:
            left.remove(first := min(left))
            for place in (group := [first]):
                group += (near := left.intersection(product(*((n - 1, n, n + 1) for n in place))))
                left -= near
            island = self._with(((place, self._blocks[place]) for place in group), self.dtype)
            yield (box := grown(island.bounds(), margins, self.shape)), island[box]

    def under(self, array: Array) -> np.ndarray:
        """`array[self]`, in some order."""
        found = [array[box][block] for box, block in self.parts()]
        return np.concatenate([np.zeros(0, array.dtype), *found])

    def fill(self, array: Array, value: float) -> None:
        """`array[self] = value`."""
        for box, block in self.parts():
            array[box] = np.where(block, array.dtype.type(value), array[box])

    def __or__(self, other: "Sparse") -> "Sparse":
        both = {at: block | other._blocks.get(at, False) for at, block in self._blocks.items()}
        return self._with((other._blocks | both).items(), self.dtype)

    def __sub__(self, other: "Sparse") -> "Sparse":
        other.fill(left := self.copy(), 0)
        return left

    def __and__(self, other: "Sparse") -> "Sparse":
        return self - (self - other)

    def _with(self, blocks: Any, dtype: np.dtype) -> "Sparse":
        sparse = Sparse(self.shape, dtype)
        sparse._blocks = dict(blocks)
        return sparse

    def _box(self, place: Shape) -> Box:
        pairs = zip(place, self.shape, strict=True)
        return tuple(slice(n * SIDE, min((n + 1) * SIDE, size)) for n, size in pairs)

    def _meeting(
        self, box: Box, only: Container[Shape] | None = None
    ) -> Iterator[tuple[Shape, Box, Box]]:
        """Each block that `box` meets, and their shared part as counted from either's corner."""
        for place in product(*(range(side.start // SIDE, -(-side.stop // SIDE)) for side in box)):
            if only is not None and place not in only:
                continue
            pairs = zip(box, own := self._box(place), strict=True)
            shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
            yield place, within(shared, own), within(shared, box)

    def _parsed(self, key: Any) -> tuple[Box, tuple[Any, ...]]:
        """The box that an index reaches into, and the index that is left to apply within it."""
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        taken = [range(size)[each] for each, size in zip(key, self.shape, strict=True)]
        runs = [each if isinstance(each, range) else [each] for each in taken]
        ends = [sorted((run[0], run[-1])) if run else (0, -1) for run in runs]
        rest = (slice(None, None, each.step) if isinstance(each, range) else 0 for each in taken)
        return tuple(slice(first, last + 1) for first, last in ends), tuple(rest)


def blank(data: Array, sparse: bool = True) -> Array:
    """Labels for a scan's `data`, all 0. If `sparse`, those of a large scan are `Sparse`."""
    return (Sparse if sparse and is_large(data) else np.zeros)(data.shape, np.uint8)


def behind(array: Array) -> Sparse | None:
    """What `Sparse.lazy` made this Dask array of, if it did. It must not be changed."""
    return _behind.get(array.name) if is_lazy(array) else None


def exact_bounds(array: Array) -> Box:
    """`bounds`, without reading an array whose blocks are known."""
    return bounds(array) if (known := behind(array)) is None else known.bounds()
