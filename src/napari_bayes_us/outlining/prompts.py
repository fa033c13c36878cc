"""The box, scribbles and starting mask of `outline`, checked against the scan and each other."""

from dataclasses import dataclass
from functools import reduce
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, Shape, bounds, sides, union, within
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, as_array
from napari_bayes_us.core.sparse import Sparse, exact_bounds
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION

SMALLEST_SIDE = 3


class Patch(NamedTuple):
    """The part of an array that is not zero, and where it lies."""

    box: Box
    values: np.ndarray

    @classmethod
    def of(cls, array: Array) -> "Patch":
        box = exact_bounds(array)
        return cls(box, np.asarray(array[box]))

    @property
    def corner(self) -> np.ndarray:
        return np.array([side.start for side in self.box])

    def on(self, box: Box) -> np.ndarray:
        """The array's values in any box."""
        values = np.zeros(sides(box), self.values.dtype)
        pairs = zip(box, self.box, strict=True)
        shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
        if min(sides(shared)) > 0:
            values[within(shared, box)] = self.values[within(shared, self.box)]
        return values

    def like(self, data: Array) -> Array:
        """The whole array; a Dask array if `data` is a large one, so that it takes no memory."""
        array = Sparse(data.shape, self.values.dtype)
        array[self.box] = self.values
        return array.like(data)


@dataclass(frozen=True, eq=False)
class Prompts:
    """What the user gave.

    Attributes:
        box: It holds every lesion mark. One slice thick, it stands for all slices.
        marks: 1 lesion, 2 not lesion.
        start: A mask.
    """

    box: Box | None
    marks: Patch
    start: Patch | None


def checked_prompts(
    shape: Shape, box: Any, scribbles: Array | None, start: Array | None
) -> Prompts:
    marks = _checked_marks(scribbles, shape)
    given = None
    if start is not None:
        given = _on_grid("starting mask", start, shape)
        given = Patch(given.box, given.values > 0)
        if not given.values.any():
            raise InputError("The starting mask is empty. Pick a mask that shows the lesion.")
    if box is None:
        if given is None and LESION not in marks.values:
            raise InputError(
                "Nothing shows where the lesion is. Draw a box around it, or dab it with label 1."
            )
        return Prompts(None, marks, given)
    box = checked_box(box, shape)
    if marks.values.size >= np.prod(sides(box)) and (marks.on(box) == NOT_LESION).all():
        raise InputError(
            "The scribbles contradict the box: all of it is marked as not lesion. "
            "Erase some marks, or move the box."
        )
    solid = through_slices(box, shape)
    if given is not None and not given.values[_covered(solid, given)].any():
        raise InputError("The starting mask lies outside the box. Move the box, or leave it out.")
    wider = _holding(solid, marks)
    return Prompts(
        tuple(a if a.stop - a.start == 1 else b for a, b in zip(box, wider, strict=True)),
        marks,
        given,
    )


def _on_grid(name: str, values: Any, shape: Shape) -> Patch:
    array = as_array(getattr(values, "labels", values))
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(
            f"The {name} must be an array of numbers of the scan's shape {shape}, not "
            f"{array.dtype} of shape {array.shape}. Draw on the same grid as the scan."
        )
    return Patch.of(array)


def _checked_marks(scribbles: Array | None, shape: Shape) -> Patch:
    if scribbles is None:
        return Patch.of(np.zeros([1] * len(shape), np.uint8))
    box, values = _on_grid("scribbles", scribbles, shape)
    other = values[(values != 0) & (values != LESION) & (values != NOT_LESION)]
    if other.size:
        raise InputError(
            f"Scribbles must be 0 (unmarked), 1 (lesion) or 2 (not lesion), but one is {other[0]}. "
            "Repaint it with label 1 or 2."
        )
    return Patch(box, values.astype(np.uint8))


def checked_box(box: Any, shape: Shape) -> Box:
    """One box within the scan, from one or from a list of rectangles in different planes."""
    several = isinstance(box, list | tuple) and len(box) and isinstance(box[0], list | tuple)
    if several and len(box[0]) and isinstance(box[0][0], slice | list | tuple):
        return reduce(union, (_clipped(each, shape) for each in box))
    return _clipped(box, shape)


def _clipped(box: Any, shape: Shape) -> Box:
    """Ends are coordinates: a negative one lies off the image, as a drawn corner can."""
    try:
        given = [side if isinstance(side, slice) else slice(side[0], *side[1:]) for side in box]
        if len(given) == 2 and len(shape) == 3:
            given.insert(0, slice(None))
        ends = [
            (floor(side.start or 0), size if side.stop is None else ceil(side.stop))
            for side, size in zip(given, shape, strict=True)
        ]
        if any(side.step not in (None, 1) for side in given):
            raise ValueError
    except (TypeError, ValueError, IndexError, OverflowError):
        raise InputError(
            f"The box must be one slice(start, stop) for each of the scan's {len(shape)} axes, "
            f"not {box!r}."
        ) from None
    for axis, ((low, high), size) in enumerate(zip(ends, shape, strict=True)):
        if low >= size or (high <= 0 and low < high):
            raise InputError(
                f"The box is outside the image: it spans {low} to {high} on axis {axis}, where the "
                f"image spans 0 to {size}. Draw it around the lesion."
            )
        if high <= low:
            raise InputError(
                f"The box is empty: it spans {low} to {high} on axis {axis}, so it has no area. "
                "Drag from one corner to the opposite one."
            )
    clipped = tuple(
        slice(max(low, 0), min(high, size)) for (low, high), size in zip(ends, shape, strict=True)
    )
    if sum(side >= SMALLEST_SIDE for side in sides(clipped)) < 2:
        raise InputError(
            f"The box has almost no area on the image ({' × '.join(map(str, sides(clipped)))}). "
            f"Draw one at least {SMALLEST_SIDE} pixels each way."
        )
    return clipped


def through_slices(box: Box, shape: Shape) -> Box:
    """A rectangle on one slice of a volume says nothing of how many slices the lesion spans."""
    return tuple(
        slice(0, size) if side.stop - side.start == 1 else side
        for side, size in zip(box, shape, strict=True)
    )


def _holding(box: Box, marks: Patch) -> Box:
    """The box, widened for strokes that spill over its edge. One wholly outside is a mistake."""
    strokes, count = ndimage.label(marks.values == LESION, np.ones((3,) * len(box)))
    if not count:
        return box
    if np.count_nonzero(np.unique(strokes[_covered(box, marks)])) < count:
        raise InputError(
            "The scribbles contradict the box: a lesion mark lies outside it. "
            "Enlarge the box, or erase that mark."
        )
    used = zip(bounds(strokes), marks.corner.tolist(), strict=True)
    return union(box, tuple(slice(side.start + at, side.stop + at) for side, at in used))


def _covered(box: Box, patch: Patch) -> np.ndarray:
    """Which voxels of a patch lie in a box."""
    return Patch(box, np.broadcast_to(True, sides(box))).on(patch.box)
