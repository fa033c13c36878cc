"""Tell labels from a scan, and make a mask of what a file holds."""

from dataclasses import replace

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels, distinct, whole_numbers
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.grey_edges import levels_of, nearest_level
from napari_bayes_us.io.volume import Legend, Volume
from napari_bayes_us.io.voxels import glimpse, grey

_FEW_VALUES = 32
_FEWEST_GREYS = 12  # old scanners show only 16 or 32 levels


def looks_like_labels(volume: Volume) -> bool:
    """Whether a file holds labels: it says so, or it has a few whole values in flat patches."""
    if volume.kind is not None:
        return volume.kind == "mask"
    data = volume.data
    if data.dtype.kind not in "buif" or data.ndim - volume.colour not in (2, 3):
        return False
    block = glimpse(data)
    values = distinct(block)
    if len(values) > 4 and _restored(volume) is not None:
        return True
    if not np.isfinite(values).all() or values[0] < 0 or (values % 1).any():
        return False
    if not isinstance(data, np.ndarray):  # a blank middle says nothing of the rest
        return 1 < len(values) <= _FEW_VALUES and _flatness(block) > 0.9
    if len(values) > _FEW_VALUES:
        return False
    if len(values) > _FEWEST_GREYS and _flatness(grey(block) if volume.colour else block) < 0.6:
        return False
    return len(distinct(data)) <= _FEW_VALUES or _flatness(data) > 0.9


def doubt_header(volume: Volume) -> Volume:
    """Check by the values a header of ours that has no fingerprint, since it may be a copy."""
    if not (volume.ours and volume.unproven):
        return volume
    block = glimpse(volume.data)
    if volume.kind == "mask":
        is_whole = block.dtype.kind in "buif" and block.min() >= 0 and not (block % 1).any()
        is_copy = not is_whole or _is_speckled(block)
    else:
        is_copy = (volume.signal == "iq") != (block.dtype.kind == "c")
    if is_copy:
        volume.ours, volume.kind, volume.signal, volume.layers = False, None, None, []
    elif volume.kind == "scan" and looks_like_labels(replace(volume, kind=None)):
        volume.kind = None  # both `read` and `load` open it
    elif volume.signal == "rf" and block.min() >= 0:
        volume.notes.append("The file says that it is RF, but it has no negative value. Check it.")
    return volume


def _is_speckled(values: np.ndarray) -> bool:
    many = values.max() > _FEW_VALUES and len(distinct(values)) > _FEW_VALUES
    return bool(many and _flatness(values) < 0.6)


def _restored(volume: Volume) -> np.ndarray | None:
    """The data as they were before their edges were blurred; None if they are no such mask."""
    data = volume.data
    if volume.kind or not isinstance(data, np.ndarray) or data.dtype.kind not in "uif":
        return None
    if volume.colour and data.shape[-1] in (2, 4):
        alpha, data = data[..., -1:], data[..., :-1]
        if alpha.min() < alpha.max():  # the shape may be in the transparency alone
            data = (data if data.any() else np.full_like(data, alpha.max())) * (alpha / alpha.max())
    picture = grey(data) if volume.colour else data
    if picture.ndim not in (2, 3) or (levels := levels_of(picture)) is None:
        return None
    indices = nearest_level(picture, levels)
    if not volume.colour or (data == data[..., :1]).all():
        values = np.array([0, 255]) if len(levels) == 2 else levels.round()
        greys = whole_numbers(values if levels[-1] > len(levels) else range(len(levels)))[indices]
        return greys[..., None] if volume.colour else greys
    colours = np.zeros((len(levels), 3), np.uint8)
    for index in distinct(indices)[1:]:
        members = data[indices == index]
        colours[index] = middle = np.median(members, axis=0)
        if np.mean(np.abs(members - middle).max(axis=1) > 0.6 * middle.max()) > 0.1:
            return None  # two colours of one brightness
    return colours[indices]


def _flatness(data: np.ndarray) -> float:
    """The share of labelled voxels that equal their neighbour."""
    lines = np.moveaxis(data, int(np.argmax(data.shape)), 0)
    marked = lines[1:] != 0
    return float(((lines[1:] == lines[:-1]) & marked).sum() / max(marked.sum(), 1))


def mask_from(volume: Volume, white_is_one: bool) -> Labels:
    """With `white_is_one`, a black and white picture from another program has the label 1."""
    labels, legends = volume.data, volume.layers or [Legend()]
    if (restored := _restored(volume)) is not None:
        labels, white_is_one = restored, True
        volume.notes.append("Its blurred edges were rounded to the nearest label.")
    if volume.colour:
        labels, legends = _numbered_colours(np.asarray(labels))
    labels = whole_numbers(labels)
    if white_is_one and not volume.ours and isinstance(labels, np.ndarray):
        white = labels.max()
        if white in (255, 65535) and not ((labels > 0) & (labels < white)).any():
            labels, legends = (labels > 0).view(np.uint8), [Legend()]
    if volume.kind != "mask" and isinstance(labels, np.ndarray) and _is_speckled(labels):
        raise InputError("It holds a scan, not labels. Open it with `read`.")
    grid = Scan(
        labels,
        "display",
        spacing=volume.spacing,
        affine=volume.affine,
        depth_axis=-2 if volume.depth_axis is None else volume.depth_axis,
        time_axis=volume.time_axis,
        probe=volume.probe,
        aspect=volume.aspect,
        file_grid=volume.file_grid,
    )
    arrays = [labels, *map(whole_numbers, volume.overlaps)]
    legends = legends + [Legend()] * len(arrays)
    first, *rest = (
        Labels(array, replace(grid, data=array), **vars(legend))
        for array, legend in zip(arrays, legends, strict=False)
    )
    return replace(
        first,
        overlaps=tuple(rest),
        notes=tuple(volume.notes) if volume.ours or restored is not None else (),
    )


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
