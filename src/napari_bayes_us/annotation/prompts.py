"""The box, scribbles and starting mask of `outline`, checked against the scan and each other."""

import re
from dataclasses import dataclass
from math import ceil, floor
from typing import Any, TypeAlias

import numpy as np
from scipy import ndimage

from napari_bayes_us.errors import InputError

Box: TypeAlias = tuple[slice, ...]
LESION, NOT_LESION = 1, 2
SMALLEST_SIDE = 3


@dataclass(frozen=True, eq=False)
class Prompts:
    """What the user gave, on the scan's grid. The box holds every lesion mark."""

    box: Box | None
    marks: np.ndarray
    start: np.ndarray | None


def checked_prompts(shape: tuple[int, ...], box: Any, scribbles: Any, start: Any) -> Prompts:
    marks = np.zeros(shape, np.uint8) if scribbles is None else _checked_marks(scribbles, shape)
    if start is not None:
        start = _on_grid("starting mask", getattr(start, "mask", start), shape) > 0
        if not start.any():
            raise InputError("The starting mask is empty. Pick a mask that shows the lesion.")
    lesion = marks == LESION
    if box is None:
        if start is None and not lesion.any():
            raise InputError(
                "Nothing shows where the lesion is. Draw a box around it, or dab it with label 1."
            )
        return Prompts(None, marks, start)
    box = _checked_box(box, shape)
    if (marks[box] == NOT_LESION).all():
        raise InputError(
            "The scribbles contradict the box: all of it is marked as not lesion. "
            "Erase some marks, or move the box."
        )
    if start is not None and not start[box].any():
        raise InputError("The starting mask lies outside the box. Move the box, or leave it out.")
    return Prompts(_holding(_through_slices(box, shape), lesion), marks, start)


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


def bounds(mask: np.ndarray) -> Box:
    """The smallest box around a mask that is not empty."""
    sides = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask.any(tuple(a for a in range(mask.ndim) if a != axis)))
        sides.append(slice(int(used[0]), int(used[-1]) + 1))
    return tuple(sides)


def extent(box: Box) -> np.ndarray:
    return np.array([side.stop - side.start for side in box])


def grown(box: Box, margins: Any, shape: tuple[int, ...]) -> Box:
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


def within(box: Box, outer: Box) -> Box:
    """`box` in the coordinates of the crop `outer`."""
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True)
    )


def _on_grid(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(getattr(values, "labels", values))
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(
            f"The {name} must be an array of numbers of the scan's shape {shape}, not "
            f"{array.dtype} of shape {array.shape}. Draw on the same grid as the scan."
        )
    return array


def _checked_marks(scribbles: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = _on_grid("scribbles", scribbles, shape)
    used = array[array != 0]
    other = used[(used != LESION) & (used != NOT_LESION)]
    if other.size:
        raise InputError(
            f"Scribbles must be 0 (unmarked), 1 (lesion) or 2 (not lesion), but one is {other[0]}. "
            "Repaint it with label 1 or 2."
        )
    return array.astype(np.uint8)


def _checked_box(box: Any, shape: tuple[int, ...]) -> Box:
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
    if (extent(clipped) >= SMALLEST_SIDE).sum() < 2:
        raise InputError(
            f"The box has almost no area on the image ({' × '.join(map(str, extent(clipped)))}). "
            f"Draw one at least {SMALLEST_SIDE} pixels each way."
        )
    return clipped


def _through_slices(box: Box, shape: tuple[int, ...]) -> Box:
    """A rectangle on one slice of a volume says nothing of how many slices the lesion spans."""
    return tuple(
        slice(0, size) if side.stop - side.start == 1 else side
        for side, size in zip(box, shape, strict=True)
    )


def _holding(box: Box, lesion: np.ndarray) -> Box:
    """The box, widened for strokes that spill over its edge. One wholly outside is a mistake."""
    if np.count_nonzero(lesion[box]) == np.count_nonzero(lesion):
        return box
    wider = union(box, bounds(lesion))
    strokes, count = ndimage.label(lesion[wider], np.ones((3,) * lesion.ndim))
    if np.count_nonzero(np.unique(strokes[within(box, wider)])) < count:
        raise InputError(
            "The scribbles contradict the box: a lesion mark lies outside it. "
            "Enlarge the box, or erase that mark."
        )
    return wider
