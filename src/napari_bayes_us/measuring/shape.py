"""A label's surface area or perimeter, and its diameters along its own axes."""

from functools import lru_cache
from itertools import product

import numpy as np

from napari_bayes_us.core.boxes import Box, with_side
from napari_bayes_us.measuring.extent import Extent, Region

DIAMETERS = {
    2: ("major_diameter", "minor_diameter"),
    3: ("major_diameter", "middle_diameter", "minor_diameter"),
}
LONGEST_STEP = 8  # voxels
DIRECTIONS = 8000  # over which the steps share out the sphere


def boundary_size(region: Region, box: Box, edges: np.ndarray) -> float:
    """The surface area or perimeter of a region within `box`, by Crofton's formula.

    It is in proportion to how often lines of all directions cross the boundary. Counting voxel
    faces would add 50% to a ball's area, and a mesh of them would still follow the steps.
    """
    offsets, weights = _directions(tuple(map(tuple, edges.tolist())))
    axis, crossings = region.slab_axis, np.zeros(len(offsets))
    offsets = offsets * np.where(offsets[:, [axis]] < 0, -1, 1)
    for slab in region.slabs(box):
        side = slab[axis]
        reach = min(side.stop + offsets[:, axis].max(), box[axis].stop)
        ahead = region.read(with_side(slab, axis, side.start, reach))
        own = ahead[(*[slice(None)] * axis, slice(side.stop - side.start))]
        voxels = np.count_nonzero(own)
        for number, offset in enumerate(offsets.tolist()):
            first = own[tuple(slice(max(-step, 0), None) for step in offset)]
            second = ahead[tuple(slice(max(step, 0), None) for step in offset)]
            common = tuple(map(slice, map(min, first.shape, second.shape)))
            crossings[number] += 2 * (voxels - np.count_nonzero(first[common] & second[common]))
    return float(crossings @ weights)


@lru_cache(maxsize=8)
def _directions(edge_rows: tuple[tuple[float, ...], ...]) -> tuple[np.ndarray, np.ndarray]:
    """Steps from voxel to voxel, and the boundary that one crossing along each stands for."""
    edges = np.linalg.qr(np.transpose(edge_rows)).R.T  # in the grid's own plane or space
    ndim, lengths = len(edges), np.linalg.norm(edges, axis=1)
    near = np.array([each for each in product((-1, 0, 1), repeat=ndim) if each > (0,) * ndim])
    # Between thick slices, steps to the nearest voxels would all point nearly one way.
    stretch = np.minimum(lengths.max() / lengths, LONGEST_STEP)
    steps = np.vstack([near, near * (stretch / 2).round().clip(1), near * stretch.round()])
    if ndim == 2:
        steps = np.vstack([steps, np.array([(1, 2), (1, -2), (2, 1), (2, -1)]) * stretch.round()])
    steps = steps.astype(int)
    steps = np.unique(steps // np.gcd.reduce(steps, axis=1, keepdims=True), axis=0)
    distances = np.linalg.norm(steps @ edges, axis=1)
    cosines = _evenly_spread(ndim) @ (steps @ edges / distances[:, None]).T
    shares = np.bincount(abs(cosines).argmax(axis=1), minlength=len(steps)) / len(cosines)
    per_line = abs(np.linalg.det(edges)) / distances
    return steps, shares * per_line * (np.pi / 2 if ndim == 2 else 2)


def _evenly_spread(ndim: int) -> np.ndarray:
    """Unit vectors over half a circle, or half a sphere."""
    share = (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS
    if ndim == 2:
        return np.c_[np.cos(np.pi * share), np.sin(np.pi * share)]
    turn, ring = np.pi * (3 - 5**0.5) * np.arange(DIRECTIONS), np.sqrt(1 - share**2)
    return np.c_[ring * np.cos(turn), ring * np.sin(turn), share]


def sphericity(size: float, boundary: float, ndim: int) -> float:
    """The boundary of a ball or a disc of this size, over the given one."""
    least = 2 * (np.pi * size) ** 0.5 if ndim == 2 else (36 * np.pi * size**2) ** (1 / 3)
    return float(min(least / boundary, 1))


def diameters(extent: Extent, edges: np.ndarray) -> dict[str, float]:
    """The largest piece's width between calipers along each of its principal axes, widest first."""
    edges = np.linalg.qr(edges.T).R.T
    spread = edges.T @ extent.covariance @ edges
    # A cube has no principal axes, and then the grid's are the natural ones.
    spread += np.diag(1e-9 * np.trace(spread) * np.arange(len(edges)))
    steps = edges @ np.linalg.eigh(spread).eigenvectors
    widths = np.ptp(extent.ends() @ steps, axis=0) + abs(steps).max(axis=0)
    return dict(zip(DIAMETERS[len(edges)], sorted(widths.tolist(), reverse=True), strict=True))
