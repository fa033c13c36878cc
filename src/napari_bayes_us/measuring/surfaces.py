"""Distances between the surfaces of two masks, and the mask that lies midway between them."""

import numpy as np
from scipy import ndimage, spatial

from napari_bayes_us.core.scan import Scan


def surface_distances(a: np.ndarray, b: np.ndarray, scan: Scan) -> list[np.ndarray]:
    """From each surface voxel of `a` to the nearest one of `b`, and then the other way.

    A surface voxel has a face on the outside. Distances join voxel centres, and are exact on a
    sheared grid too. The masks may be cropped from `scan`. A loop is taken frame by frame, without
    the frames that only one mask marks.
    """
    edges, axes = scan.voxel_edges, _spatial_axes(scan)
    found: list[list[np.ndarray]] = [[np.empty(0)], [np.empty(0)]]
    for frame in _frames(a.shape, scan):
        points = [np.argwhere(_surface(mask[frame], axes)) @ edges for mask in (a, b)]
        if all(map(len, points)):
            for distances, start, end in zip(found, points, points[::-1], strict=True):
                tree = spatial.KDTree(end, 32, compact_nodes=False, balanced_tree=False)
                distances.append(tree.query(start)[0])
    return [np.concatenate(each) for each in found]


def midway_depth(a: np.ndarray, b: np.ndarray, scan: Scan) -> np.ndarray:
    """The sum of the masks' signed distances: positive inside the outline midway between theirs."""
    depth, axes = np.full(a.shape, -np.inf, np.float32), _spatial_axes(scan)
    margins = [(int(axis in axes),) * 2 for axis in range(a.ndim)]
    inner = tuple(slice(before, -before or None) for before, _ in margins)
    for frame in _frames(a.shape, scan):
        masks = [np.pad(mask[frame], margins) for mask in (a, b)]
        if masks[0].any() and masks[1].any():
            total = sum(
                sign * ndimage.distance_transform_edt(side, scan.steps)
                for mask in masks
                for sign, side in ((1, mask), (-1, ~mask))
            )
            # Outlines one voxel apart tie all along, and there the neighbours decide.
            depth[frame] = (total + 1e-3 * ndimage.uniform_filter(total, 3))[inner]
    return depth


def _spatial_axes(scan: Scan) -> list[int]:
    return [axis for axis, n in enumerate(scan.shape) if n > 1 and axis != scan.time_axis]


def _frames(shape: tuple[int, ...], scan: Scan) -> list[tuple[slice, ...]]:
    if (axis := scan.time_axis) is None:
        return [()]
    return [(*[slice(None)] * axis, slice(at, at + 1)) for at in range(shape[axis])]


def _surface(mask: np.ndarray, axes: list[int]) -> np.ndarray:
    interior = mask.copy()
    for axis in axes:
        inner, lines = np.moveaxis(interior, axis, 0), np.moveaxis(mask, axis, 0)
        inner[1:-1] &= lines[:-2] & lines[2:]
        inner[[0, -1]] = False
    return mask & ~interior
