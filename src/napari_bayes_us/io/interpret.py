"""Make a scan or a mask of what a file holds, saying what had to be assumed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.mask import Mask, distinct, whole_numbers
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import Legend, Volume
from napari_bayes_us.io.voxels import glimpse, grey
from napari_bayes_us.scan import Array, Scan

_FEW_VALUES = 32


def scan_from(
    volume: Volume,
    source: Path | None,
    signal: str | None = None,
    spacing: Any = None,
    depth_axis: int | None = None,
) -> Scan:
    """The user's settings first, then the file's, then defaults."""
    data = grey(volume.data) if volume.colour else volume.data
    notes, time_axis = list(volume.notes), volume.time_axis
    signal = signal or volume.signal or ("display" if volume.colour else None)
    if spacing is not None:
        notes = [note for note in notes if "spacing" not in note]
        if np.size(spacing) == data.ndim and None not in np.ravel(spacing):
            time_axis = None  # a step between frames makes them a sweep
    if depth_axis is None:
        depth_axis = volume.depth_axis
    if depth_axis is None or not signal:
        may_be_rf = data.dtype.kind in "if" if not signal else str(signal).lower() == "rf"
        beam = _oscillating_axis(data, centred=bool(signal)) if may_be_rf else None
        if not signal and beam is not None:
            signal = "rf"
            notes.append("The signal is taken to be RF, since it oscillates about zero.")
        if depth_axis is None:
            likely = (beam, volume.likely_depth_axis, data.ndim - 2, data.ndim - 1)
            depth_axis = next(axis for axis in likely if axis not in (None, time_axis))
            notes.append(f"The depth axis is taken to be axis {depth_axis}.")
    scan = Scan(
        data,
        signal or "",
        volume.spacing if spacing is None else spacing,
        depth_axis,
        volume.affine,
        volume.valid,
        time_axis,
        source,
    )
    if not signal:
        notes.append(f"The signal is taken to be {scan.signal}, from the data's type.")
    if time_axis is not None:
        notes.append("Frames are time. Give the step between them if they are a sweep.")
    vars(scan)["notes"] = tuple(notes)  # `replace` would work out a deferred validity mask
    return scan


def _oscillating_axis(data: Array, centred: bool) -> int | None:
    """The one axis along which the values swing about zero like a pulse's carrier, if any."""
    if data.ndim not in (2, 3) or 0 in data.shape or data.dtype.kind not in "uif":
        return None
    block = glimpse(data, side=96, most=2**14)
    if not centred and not 0.25 < np.count_nonzero(block < 0) / block.size < 0.75:
        return None
    signs = block > (np.median(block) if centred else 0)
    found = []
    for axis in np.flatnonzero(np.array(block.shape) >= 32):
        lines = np.ascontiguousarray(np.moveaxis(signs, axis, 0))
        flips = [
            np.count_nonzero(lines[lag:] != lines[:-lag]) / lines[lag:].size for lag in range(1, 13)
        ]
        # Half a period apart, most signs differ; in noise or an image, half of them at most.
        if max(flips) > 0.6 + 2 / np.sqrt(block.size):
            found.append(int(axis))
    return found[0] if len(found) == 1 else None


def looks_like_labels(volume: Volume) -> bool:
    """Whether a file holds labels: it says so, or it has a few whole values in flat patches."""
    if volume.kind is not None:
        return volume.kind == "mask"
    data = volume.data
    if data.dtype.kind not in "buif" or data.ndim - volume.colour not in (2, 3):
        return False
    block = glimpse(data)
    values = distinct(block)
    if not np.isfinite(values).all() or values[0] < 0 or (values % 1).any():
        return False
    if not isinstance(data, np.ndarray):  # a blank middle says nothing of the rest
        return 1 < len(values) <= _FEW_VALUES and _flatness(block) > 0.9
    if len(values) > _FEW_VALUES:
        return False
    return len(distinct(data)) <= _FEW_VALUES or _flatness(data) > 0.9


def _flatness(data: np.ndarray) -> float:
    """The share of labelled voxels that equal their neighbour."""
    lines = np.moveaxis(data, int(np.argmax(data.shape)), 0)
    marked = lines[1:] != 0
    return float(((lines[1:] == lines[:-1]) & marked).sum() / max(marked.sum(), 1))


def mask_from(volume: Volume, white_is_one: bool) -> Mask:
    """With `white_is_one`, a black and white picture from another program has the label 1."""
    labels, legends = volume.data, volume.layers or [Legend()]
    if volume.colour:
        labels, legends = _numbered_colours(np.asarray(labels))
    labels = whole_numbers(labels)
    if white_is_one and not volume.ours and isinstance(labels, np.ndarray):
        white = labels.max()
        if white in (255, 65535) and not ((labels > 0) & (labels < white)).any():
            labels, legends = (labels > 0).view(np.uint8), [Legend()]
    if volume.kind != "mask" and isinstance(labels, np.ndarray) and labels.max() > _FEW_VALUES:
        many = len(distinct(labels)) > _FEW_VALUES
        if many and _flatness(labels) < 0.6:
            raise InputError("It holds a scan, not labels. Open it with `read`.")
    grid = Scan(
        labels,
        spacing=volume.spacing,
        affine=volume.affine,
        depth_axis=-2 if volume.depth_axis is None else volume.depth_axis,
        time_axis=volume.time_axis,
    )
    arrays = [labels, *map(whole_numbers, volume.overlaps)]
    legends = legends + [Legend()] * len(arrays)
    first, *rest = (
        Mask(array, replace(grid, data=array), legend.names, legend.colours, tags=legend.tags)
        for array, legend in zip(arrays, legends, strict=False)
    )
    return replace(first, overlaps=tuple(rest))


def _numbered_colours(colour: np.ndarray) -> tuple[np.ndarray, list[Legend]]:
    """Black and transparent pixels are background; greys keep their value; colours are counted."""
    if colour.shape[-1] in (2, 4):
        opaque = colour[..., -1] > 0
        colour = colour[..., :-1] * opaque[..., None]
        if not colour.any() and not opaque.all():
            return opaque, [Legend()]
    if (colour == colour[..., :1]).all():
        return colour[..., 0], [Legend()]
    packed = colour.astype(np.int64) @ (2**32, 2**16, 1)
    codes = np.union1d(packed, [0])
    if len(codes) > 256:
        raise InputError("It holds a colour picture, not labels. Open it with `read`.")
    white = 65535 if colour.dtype == np.uint16 else 255
    colours = {
        value: tuple((int(code) >> shift & 0xFFFF) / white for shift in (32, 16, 0))
        for value, code in enumerate(codes[1:], 1)
    }
    return np.searchsorted(codes, packed), [Legend(colours=colours)]


def one_volume(volume: Volume, variable: str | None) -> Volume:
    """Cut an array of more than three axes down to a scan's."""
    data = volume.data
    bare = not (volume.ours or volume.colour) and volume.affine is None
    if bare and data.dtype == np.uint8 and data.ndim > 2 and data.shape[-1] in (3, 4):
        block = glimpse(data)[..., :3]
        volume.colour = bool(block.any() and (block == block[..., :1]).all())  # grey as RGB(A)
    while volume.data.ndim - volume.colour > 3 and 1 in volume.data.shape:
        axis = volume.data.shape.index(1)
        volume.data = volume.data.squeeze(axis)
        volume.time_axis = None if axis == volume.time_axis else volume.time_axis
    if volume.data.ndim - volume.colour == 4 and volume.time_axis == 0:
        count = len(volume.data)
        if not (variable and variable.isdecimal() and int(variable) < count):
            raise SeveralArrays(
                f"It is 4D, a series of {count} volumes, and a scan must be 2D or 3D. Set "
                f"`variable` to the number of one volume, from 0 to {count - 1}.",
                map(str, range(count)),
            )
        volume.data, volume.time_axis = volume.data[int(variable)], None
    return volume
