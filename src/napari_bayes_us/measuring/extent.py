"""The geometry of one label, read in slabs so that it never has to fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np
from scipy import ndimage, sparse, spatial

from napari_bayes_us.core.boxes import Box, bounds, sides, slabs, whole, with_side, within
from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array

LARGEST_SLAB = 2**25  # voxels; larger slabs are no faster
BYTES_PER_LINE = 64
PAIRS = 2**15  # of points, compared at a time


@dataclass(frozen=True)
class Region:
    """The voxels of `labels` that equal `label`. They lie within `box`, if that is given."""

    labels: Array
    label: int
    depth_axis: int  # not negative
    budget: int
    box: Box | None = None

    @property
    def slab_axis(self) -> int:
        """Slabs hold whole beam lines."""
        return 1 if self.depth_axis == 0 else 0

    @property
    def everywhere(self) -> Box:
        return self.box or whole(self.labels.shape)

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self.labels[box]) == self.label

    def slabs(self, box: Box, overlap: int = 0) -> Iterator[Box]:
        """`box` in parts that fit the budget, each sharing `overlap` slices with the last."""
        axis, shape = self.slab_axis, sides(box)
        per_slice = prod(shape) // shape[axis]
        slice_bytes = per_slice * (3 * self.labels.dtype.itemsize + 20)
        line_bytes = BYTES_PER_LINE * prod(shape) // shape[self.depth_axis]
        require_memory(line_bytes + 2 * slice_bytes, self.budget)
        fitting = (self.budget - line_bytes) // slice_bytes - 1
        step = max(1, min(fitting, LARGEST_SLAB // per_slice))
        chunk = int(np.max(getattr(self.labels, "chunks", (1,) * len(box))[axis]))
        step -= step % chunk if step > chunk else 0
        for slab in slabs(box, axis, step * per_slice):
            side = slab[axis]
            yield with_side(slab, axis, max(box[axis].start, side.start - overlap), side.stop)

    def profiles(self) -> list[np.ndarray]:
        """For each axis, how many of the voxels lie at each index."""
        counts = [np.zeros(n, np.int64) for n in self.labels.shape]
        for slab in self.slabs(self.everywhere):
            mask = self.read(slab)
            if not mask.any():
                continue
            box = bounds(mask)
            for axis, (side, used) in enumerate(zip(slab, box, strict=True)):
                counts[axis][side][used] += mask[box].sum(tuple(set(range(mask.ndim)) - {axis}))
        if not counts[0].any():
            raise InputError(
                f"Label {self.label} is empty, so there is nothing to measure. Choose another."
            )
        return counts


@dataclass(frozen=True)
class Extent:
    """A label's size, and where its largest piece starts and ends on each beam line.

    Attributes:
        top: The first voxel of the piece on each line of `box`; NaN on lines that miss it.
        bottom: The last voxel, likewise.
        covariance: Of the indices of the piece's voxels.
    """

    box: Box
    depth_axis: int
    voxels: int
    pieces: int
    top: np.ndarray
    bottom: np.ndarray
    covariance: np.ndarray

    @property
    def lines(self) -> Box:
        return self.box[: self.depth_axis] + self.box[self.depth_axis + 1 :]

    def points(self, lines: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Voxel coordinates of `depths` on the lines with these flat indices."""
        columns = np.unravel_index(lines, self.top.shape)
        axes = [index + side.start for index, side in zip(columns, self.lines, strict=True)]
        axes.insert(self.depth_axis, depths)
        return np.stack(np.broadcast_arrays(*axes), -1).astype(float)

    def ends(self) -> np.ndarray:
        """The first and last voxel of the largest piece on every line that meets it."""
        lines = np.flatnonzero(np.isfinite(self.top))
        return np.concatenate([self.points(lines, d.flat[lines]) for d in (self.top, self.bottom)])

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether points of shape (..., ndim) lie between the ends of their lines."""
        voxels = np.moveaxis(points.round().astype(np.int32), -1, 0)
        places = np.delete(voxels, self.depth_axis, 0)
        lines = tuple(
            place.clip(side.start - 1, side.stop) - side.start + 1
            for place, side in zip(places, self.lines, strict=True)
        )
        top, bottom = (np.pad(d, 1, constant_values=np.nan)[lines] for d in (self.top, self.bottom))
        return (top <= voxels[self.depth_axis]) & (voxels[self.depth_axis] <= bottom)

    def touches(self, shape: tuple[int, ...]) -> bool:
        """Whether the largest piece reaches a face of a scan of this shape."""
        ends = self.ends()
        last = np.array(shape) - 1
        return bool((((ends == 0) | (ends == last)) & (last > 0)).any())

    def along_beam(self, score: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The segment from `start` to `stop` on the line where `score` is greatest."""
        ties = np.flatnonzero(score == np.nanmax(score))
        line = ties[len(ties) // 2]
        return self.points(line, np.array([start.flat[line], stop.flat[line]]))

    def longest_diameter(self, edges: np.ndarray) -> np.ndarray:
        """The ends of the longest segment between midpoints of faces, for voxels with `edges`."""
        ends = []
        for depths, sign in ((self.top, 1), (self.bottom, -1)):
            lines = np.flatnonzero(_bulges(sign * depths))
            ends.append(self.points(lines, depths.flat[lines]))
        points = np.concatenate(ends)
        if len(points) > 100:
            points = points[spatial.ConvexHull(points, qhull_options="QJ").vertices]
        places = points @ edges
        # Both ends lie far from the middle, if the segment is to beat one that is easy to find.
        radii = np.linalg.norm(places - (places.min(0) + places.max(0)) / 2, axis=1)
        longest_yet = np.linalg.norm(places - places[radii.argmax()], axis=1).max()
        far = radii + radii.max() + np.linalg.norm(edges, axis=1).max() >= longest_yet
        points, places = points[far], places[far]
        best, line, rows = -1.0, points[:2], 1 + PAIRS // len(points)
        # Going from centres out to faces lengthens the segment by a voxel along one axis.
        for step in np.eye(len(edges)):
            for start in range(0, len(points), rows):
                moved = places[start : start + rows] + step @ edges
                squared = spatial.distance.cdist(moved, places, "sqeuclidean")
                first, second = np.unravel_index(squared.argmax(), squared.shape)
                if squared[first, second] > best:
                    best = squared[first, second]
                    line = np.array([points[start + first] + step / 2, points[second] - step / 2])
        return line[line[:, -1].argsort()]


def _bulges(depths: np.ndarray) -> np.ndarray:
    """Where a surface stands proud of its neighbours along every axis, as a hull's corners do."""
    proud = np.isfinite(depths)
    for axis in range(depths.ndim):
        bend = ndimage.correlate1d(depths, [1, -2, 1], axis, mode="constant", cval=np.nan)
        proud &= ~(bend <= 0)
    return proud


def extent_of(region: Region) -> Extent:
    used = [np.flatnonzero(counts) for counts in region.profiles()]
    box = tuple(slice(int(each[0]), int(each[-1]) + 1) for each in used)
    slabs = list(region.slabs(box, overlap=1))
    axis, depth_axis = region.slab_axis, region.depth_axis
    sizes, seams, offsets, last_slice = [], [], [0], None
    for slab in slabs:
        parts, count = pieces_of(region.read(slab))
        slices = np.moveaxis(parts, axis, 0)
        if last_slice is not None:
            # The shared slice shows which parts of the two slabs are one piece.
            shared = slices[0] > 0
            pairs = (last_slice[shared] + offsets[-2]) << 32 | (slices[0][shared] + offsets[-1])
            seams.append(np.unique(pairs))
            slices = slices[1:]
        sizes.append(np.bincount(slices[slices > 0], minlength=count + 1)[1:])
        offsets.append(offsets[-1] + count)
        require_memory(48 * offsets[-1], region.budget)
        last_slice = slices[-1].astype(np.int64)
    piece_of = _joined(seams, offsets[-1])
    piece_sizes = np.bincount(piece_of, np.concatenate(sizes))
    in_largest = piece_of == piece_sizes.argmax()

    shape = [side.stop - side.start for side in box]
    rows = shape.pop(depth_axis)
    top, bottom = np.empty(shape), np.empty(shape)
    moments = np.zeros((len(box) + 1,) * 2)
    for slab, start, stop in zip(slabs, offsets, offsets[1:], strict=False):
        if len(slabs) > 1:
            parts = pieces_of(region.read(slab))[0]
        piece = np.append(False, in_largest[start:stop])[parts]
        first_row = np.where(piece.any(depth_axis), box[depth_axis].start, np.nan)
        lines = slice(slab[axis].start - box[axis].start, slab[axis].stop - box[axis].start)
        top[lines] = first_row + piece.argmax(depth_axis)
        bottom[lines] = first_row + rows - 1 - np.flip(piece, depth_axis).argmax(depth_axis)
        if slab is not slabs[0]:
            np.moveaxis(piece, axis, 0)[0] = False  # the last slab had this slice too
        moments += _moments(piece, within(slab, box))
    mean = moments[0, 1:] / moments[0, 0]
    covariance = moments[1:, 1:] / moments[0, 0] - np.outer(mean, mean)
    voxels = int(piece_sizes.sum())
    return Extent(box, depth_axis, voxels, len(piece_sizes), top, bottom, covariance)


def _moments(mask: np.ndarray, place: Box) -> np.ndarray:
    """Over the voxels of a mask at `place`, the sums of the products of 1 and their indices."""
    moments = np.zeros((mask.ndim + 1,) * 2)
    for pair in combinations(range(mask.ndim), 2):
        counts = mask.sum(tuple({*range(mask.ndim)} - {*pair}), np.int32)
        first, second = (np.arange(place[axis].start, place[axis].stop, 1.0) for axis in pair)
        sums = np.vander(first, 3, True).T @ counts @ np.vander(second, 3, True)
        entries, of_first, of_second = np.r_[0, np.add(pair, 1)], np.r_[0, 1, 0], np.r_[0, 0, 1]
        powers = np.add.outer(of_first, of_first), np.add.outer(of_second, of_second)
        moments[np.ix_(entries, entries)] = sums[powers]
    return moments


def pieces_of(mask: np.ndarray) -> tuple[np.ndarray, int]:
    return ndimage.label(mask, np.ones((3,) * mask.ndim))


def _joined(seams: list[np.ndarray], parts: int) -> np.ndarray:
    """The piece of each part, given packed pairs of parts (counted from 1) that meet."""
    if not seams:
        return np.arange(parts)
    pairs = np.concatenate(seams)
    ends = (pairs >> 32) - 1, (pairs & 0xFFFFFFFF) - 1
    graph = sparse.coo_array((np.ones(len(pairs), bool), ends), shape=(parts, parts))
    return sparse.csgraph.connected_components(graph, directed=False)[1]
