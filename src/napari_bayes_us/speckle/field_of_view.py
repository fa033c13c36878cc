"""The tissue area of a scan: all but its surround, burnt-in text and colour flow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.speckle.calibration import SCREEN
from napari_bayes_us.speckle.colour_flow import colour_flow
from napari_bayes_us.speckle.screen import grey_levels, lone_patch, may_show_text, tissue_on

SAMPLED_SLICES, SAMPLED_FRAMES = 9, 32
NARROWEST_SCREEN = 128  # pixels
_BLOCK_BYTES = 2**24


def field_of_view(scan: Scan) -> Array | None:
    """Where the scan shows tissue, or None for everywhere.

    This is `scan.valid` when it is set, and else the tissue area of a display image.
    """
    if scan.valid is not None or scan.signal != "display":
        return scan.valid
    return tissue_area(scan.data, scan.depth_axis, scan.time_axis, probe=scan.probe)


def tissue_in(scan: Scan, box: Box) -> np.ndarray:
    """The tissue area in a box of a display volume, from only the slices that the box touches."""
    plane = _screen_axes(scan.shape, scan.depth_axis, None)
    slab = tuple(slice(None) if axis in plane else side for axis, side in enumerate(box))
    upright = np.s_[..., :: -1 if scan.probe and scan.probe.reversed else 1, :]
    slices = np.moveaxis(np.asarray(scan.data[slab]), plane, (-2, -1))[upright]
    area = (
        np.ones(slices.shape, bool)
        if min(slices.shape[1:]) < 4 * SCREEN.solid
        else _each(_tissue_of_slice, slices, 2)
    )
    return np.moveaxis(area[upright], (-2, -1), plane)[
        tuple(side if axis in plane else slice(None) for axis, side in enumerate(box))
    ]


def tissue_only(scan: Scan) -> Scan:
    """The scan as it may be shared: a display image is black outside its tissue area."""
    area = field_of_view(scan) if scan.signal == "display" else None
    if area is None:
        return scan
    black = np.fmin.reduce(np.asarray(_sampled(scan.data)), axis=None, initial=0)  # dB are negative
    return replace(scan, data=np.where(area, scan.data, black), valid=area)


def shows_text(scan: Scan) -> bool:
    """Whether something in a display image looks like lettering."""
    plane = _screen_axes(scan.shape, scan.depth_axis, scan.time_axis)
    sample = np.asarray(_sampled(np.moveaxis(scan.data, plane, (-2, -1))))
    return any(may_show_text(grey_levels(each)) for each in sample.reshape(-1, *sample.shape[-2:]))


def tissue_area(
    data: Array,
    depth_axis: int = -2,
    time_axis: int | None = None,
    within: np.ndarray | None = None,
    colour: Array | None = None,
    probe: Probe | None = None,
) -> Array | None:
    """Where a display image shows tissue, or None for everywhere. Lazy data give a lazy mask.

    Args:
        data: Grey levels of any type.
        depth_axis: The axis along the beam.
        time_axis: The axis of a loop's frames, which share one outline.
        within: The part of each frame that the file declares to be tissue.
        colour: The RGB(A) values that `data` is the brightness of.
        probe: Says at which end of the depth axis the probe is.
    """
    plane = _screen_axes(data.shape, depth_axis % data.ndim, time_axis)
    upright = np.s_[..., :: -1 if probe and probe.reversed else 1, :]
    slices = np.moveaxis(data, plane, (-2, -1))[upright]
    area = _outline(slices, is_loop=time_axis is not None and data.ndim == 3)
    if area is not None:
        area = np.moveaxis(area[upright], (-2, -1), plane)
    if within is not None:
        area = np.broadcast_to(within, data.shape) if area is None else area & within
    if colour is not None:
        grey = ~_each(colour_flow, colour, 3)
        if not (isinstance(grey, np.ndarray) and grey.all()):
            area = grey if area is None else grey & area
    return area


def _screen_axes(shape: tuple[int, ...], depth: int, time: int | None) -> tuple[int, int]:
    """The axes that run down and across the scanner's screen."""
    if len(shape) == 2:
        return depth, 1 - depth
    others = [axis for axis in range(len(shape)) if axis not in (depth, time)]
    if depth and shape[others[-1]] >= NARROWEST_SCREEN:  # frames come first, however many
        return depth, others[-1]
    return depth, max(reversed(others), key=lambda axis: shape[axis])


def _outline(slices: Array, is_loop: bool) -> Array | None:
    if min(slices.shape[-2:]) < 4 * SCREEN.solid:
        return None
    count = SAMPLED_FRAMES if is_loop else SAMPLED_SLICES
    sample = np.asarray(_sampled(slices, count)).reshape(-1, *slices.shape[-2:])
    if is_loop or slices.ndim == 2:
        area = _tissue(np.fmax.reduce(sample))
        if area.all():
            return None
        return np.broadcast_to(area, slices.shape) if is_loop else area
    if all(_tissue_of_slice(each).all() for each in sample):
        return None
    area = _each(_tissue_of_slice, slices, 2)
    return None if isinstance(area, np.ndarray) and area.all() else area


def _tissue(picture: np.ndarray) -> np.ndarray:
    return tissue_on(grey_levels(picture))


def _tissue_of_slice(picture: np.ndarray) -> np.ndarray:
    patch = lone_patch(picture)
    return _tissue(picture) if patch is None else patch


def _sampled(data: Array, count: int = SAMPLED_SLICES) -> Array:
    """An image, or evenly spread slices of a volume with its first and last."""
    if data.ndim == 2:
        return data
    return data[np.unique(np.linspace(0, len(data) - 1, count).astype(int))]


def _each(find: Callable[[np.ndarray], np.ndarray], pictures: Array, ndim: int) -> Array:
    """The mask that `find` makes of each picture in the last `ndim` axes."""
    stacked = pictures.ndim - ndim
    if not isinstance(pictures, np.ndarray):
        whole = pictures.rechunk(("auto",) * stacked + (-1,) * ndim, block_size_limit=_BLOCK_BYTES)
        channels = list(range(stacked + 2, pictures.ndim))
        return whole.map_blocks(
            partial(_each, find, ndim=ndim), drop_axis=channels, meta=np.empty(0, bool)
        )
    masks = np.empty(pictures.shape[: stacked + 2], bool)
    last = None
    for index in np.ndindex(pictures.shape[:stacked]):  # a sweep's box has many black slices
        repeated = last is not None and np.array_equal(pictures[index], pictures[last])
        masks[index], last = masks[last] if repeated else find(pictures[index]), index
    return masks
