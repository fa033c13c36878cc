"""Telling the black surround of a fan or a freehand volume from black tissue."""

import numpy as np
from scipy import ndimage

from napari_bayes_us.scan import Array, Scan

SOLID = 3  # black patches narrower than this are speckle
LIGHTEST_SURROUND = 48  # some scanners draw the fan on dark grey
SMALLEST_PANE = 0.05  # of the largest; smaller islands are text and markers


def field_of_view(scan: Scan) -> Array | None:
    """Where the scan shows tissue, or None for everywhere.

    This is `scan.valid` when it is set, and else the acquired area of a display image.
    """
    if scan.valid is not None or scan.signal != "display":
        return scan.valid
    return acquired(scan.data, scan.depth_axis, time_axis=scan.time_axis)


def acquired(
    data: Array, depth_axis: int, within: Array | None = None, time_axis: int | None = None
) -> Array | None:
    """False on the surround of a display image, slice by slice; None if it has none."""
    depth_axis %= data.ndim
    others = [axis for axis in range(data.ndim) if axis != depth_axis]
    lateral = max(reversed(others), key=lambda axis: (axis != time_axis, data.shape[axis]))
    slices = np.moveaxis(data if within is None else data * within, (depth_axis, lateral), (-2, -1))
    if min(slices.shape[-2:]) < 4 * SOLID:
        return None
    ends = np.asarray(np.concatenate([slices[..., :SOLID, :], slices[..., -SOLID:, :]], axis=-2))
    grey = _surround_grey(ends.reshape(-1, SOLID, ends.shape[-1]))
    if grey is None:
        return None
    if isinstance(slices, np.ndarray):
        inside = _stack(slices, grey)
    else:
        whole = slices.rechunk(("auto",) * (data.ndim - 2) + (-1, -1), block_size_limit=2**24)
        inside = whole.map_blocks(_stack, grey, meta=np.empty(0, bool))
    return np.moveaxis(inside, (-2, -1), (depth_axis, lateral))


def _surround_grey(strips: np.ndarray) -> int | None:
    """The value of flat, dark stretches of the top and bottom strips, if there are any."""
    flat = (strips == strips[:, :1]).all(axis=1)
    if ndimage.minimum_filter1d(flat & (strips[:, 0] == 0), 2 * SOLID, axis=1).any():
        return 0
    if strips.dtype != np.uint8:
        return None
    counts = np.bincount(strips[:, 0][flat], minlength=1)[: LIGHTEST_SURROUND + 1]
    return int(counts.argmax()) if counts.max() > 0.15 * flat.size else None


def _stack(slices: np.ndarray, grey: int) -> np.ndarray:
    inside = np.empty(slices.shape, bool)
    for index in np.ndindex(slices.shape[:-2]):
        picture = slices[index]
        # A surround that is not quite black is often lossy too.
        inside[index] = _slice(
            (picture >= grey - 1) & (picture <= grey + 1) if grey else picture == 0
        )
    return inside


def _slice(black: np.ndarray) -> np.ndarray:
    solid = ndimage.maximum_filter(ndimage.minimum_filter(black, SOLID), SOLID)
    patches, count = ndimage.label(solid)
    # A surround reaches a corner or the probe's edge; a dark lesion at most touches a side.
    surround = np.zeros(count + 1, bool)
    surround[patches[0]] = surround[patches[-1, [0, -1]]] = True
    surround[0] = False
    outside = surround[patches]
    outside |= black & ndimage.maximum_filter(outside, SOLID)  # the steps of a slanted edge
    islands, count = ndimage.label(~outside)
    sizes = np.bincount(islands.ravel())
    sizes[0] = 0
    tissue = (sizes > SMALLEST_PANE * sizes.max())[islands]
    # Black with tissue above it and on both sides is a shadow or a lesion open to the surround.
    seen = np.logical_or.accumulate
    return tissue | (seen(tissue, 0) & seen(tissue, 1) & seen(tissue[:, ::-1], 1)[:, ::-1])
