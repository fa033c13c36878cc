"""The skin surface: found where dark gel gives way to tissue, or given by the user.

A surface is a set of points in voxel coordinates. It runs straight between the points of a
slice, and straight between the slices that have points.
"""

from collections.abc import Sequence
from math import ceil, prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.measuring.extent import Extent
from napari_bayes_us.speckle.display import DB_PER_NEPER
from napari_bayes_us.speckle.echoes import log_amplitude, part_of

GEL_DB = 11  # gel is at least this much darker than the tissue below it
CLUTTER_DB = 6  # and whatever floats in it, this much
MEAN_GEL_DB = 15  # on average over the beam lines
ROUGHEST = 0.2  # mean bend of the surface from line to line, in windows
MOST_VOXELS = 2**20  # a larger scan is searched on some of its beam lines
MOST_LINES = 160  # per axis
KNOTS = 25  # per slice


class SkinSearch:
    """Where each of a sample of beam lines enters tissue, below the probe's `face` row."""

    def __init__(self, scan: Scan, face: float, most_voxels: int) -> None:
        self._ndim, self._axis = scan.ndim, scan.depth_axis
        self._lines, level = _sampled_levels(scan, min(most_voxels, MOST_VOXELS))
        level[..., : max(0, ceil(face))] = np.nan
        has_echo = np.isfinite(level)
        self._first, self._usable = has_echo.argmax(-1) - 0.5, has_echo.any(-1)
        if not has_echo.all():
            level[~has_echo] = np.quantile(level[has_echo], 0.01) if has_echo.any() else 0
        entry, self._contrast = _entries(level)
        self._entry, self._window = np.maximum(entry, self._first), _window(level)
        self._surfaces: dict[bytes, tuple[np.ndarray, bool]] = {}

    def above(self, extent: Extent) -> tuple[np.ndarray, bool]:
        """Points on the surface, and whether gel was seen. Without gel, the probe's face."""
        # A lesion as dark as gel hides the entry; the lines beside it still show it.
        top = _tops(extent, self._lines)
        clear = self._usable & ~((top > self._first + 1) & (self._entry > top + self._window))
        if (key := np.packbits(clear).tobytes()) not in self._surfaces:
            self._surfaces[key] = self._through(clear)
        points, gel = self._surfaces[key]
        return points.copy(), gel

    def _through(self, clear: np.ndarray) -> tuple[np.ndarray, bool]:
        rows = _filled(self._first, self._usable) if self._usable.any() else self._first
        found, gel = clear & np.isfinite(self._entry), False
        # Fat above a bright gland is dark too, but less so, in patches, and with a ragged floor.
        is_sharp = self._contrast[found].sum() > MEAN_GEL_DB * clear.sum()
        if 2 * found.sum() > clear.sum() and is_sharp:
            entry, sizes = _filled(self._entry, found), _neighbourhood(rows.shape)
            smooth = ndimage.median_filter(entry, (sizes[0], 2 * sizes[1] - 1), mode="nearest")
            gel = abs(np.diff(smooth, 2)).sum() < ROUGHEST * self._window * smooth.size
            rows = ndimage.uniform_filter(smooth, sizes, mode="nearest") if gel else rows
        knots = [np.unique(np.linspace(0, n - 1, KNOTS).round().astype(int)) for n in rows.shape]
        grid = np.meshgrid(self._lines[0][knots[0]], self._lines[1][knots[1]], indexing="ij")
        return grid_points(grid[3 - self._ndim :], rows[np.ix_(*knots)], self._axis), bool(gel)


def given_surface(
    surface: ArrayLike, shape: tuple[int, ...], depth_axis: int, backwards: bool = False
) -> np.ndarray:
    """The points of a surface given as one row, one row per beam line, or points."""
    lines = shape[:depth_axis] + shape[depth_axis + 1 :]
    try:
        values = np.asarray(surface, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    points = np.empty((0, len(shape)))
    if values.shape in ((), lines):
        places = list(np.indices(values.shape or (1,) * len(lines)))
        points = grid_points(places, values + (0.5 if backwards else -0.5), depth_axis)
    elif values.ndim == 2 and values.shape[1] == len(shape):
        points = values
    points = points[np.isfinite(points).all(1)]
    if not len(points):
        raise InputError(
            f"The surface must be the first row of skin, such a row for each beam line (shape "
            f"{lines}), or points on it in voxel coordinates (shape (N, {len(shape)}))."
        )
    return points


def surface_rows(points: np.ndarray, depth_axis: int, wanted: list[np.ndarray]) -> np.ndarray:
    """The surface's depth coordinate on a grid of beam lines, given as indices per axis."""
    depths, places = points[:, depth_axis], np.delete(points, depth_axis, 1)
    slice_of = places[:, 0].round() if len(wanted) == 2 else np.zeros(len(points))
    order = np.lexsort((places[:, -1], slice_of))
    slices, starts = np.unique(slice_of[order], return_index=True)
    curves = [
        np.interp(wanted[-1], places[own, -1], depths[own]) for own in np.split(order, starts[1:])
    ]
    if len(wanted) == 1:
        return curves[0]
    return np.stack([np.interp(wanted[0], slices, column) for column in np.transpose(curves)], 1)


def grid_points(places: Sequence[np.ndarray], rows: np.ndarray, depth_axis: int) -> np.ndarray:
    """Voxel coordinates, from a grid of beam lines and a depth on each."""
    columns = [*places[:depth_axis], rows, *places[depth_axis:]]
    return np.stack([np.ravel(column) for column in columns], 1).astype(float)


def _sampled_levels(scan: Scan, most_voxels: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Evenly spread beam lines: their indices, and their decibels as (slice, line, depth)."""
    depth_axis, counts = scan.depth_axis, [min(n, MOST_LINES) for n in scan.shape]
    del counts[depth_axis]
    while prod(counts) * scan.shape[depth_axis] > most_voxels and max(counts) > 1:
        counts[int(np.argmax(counts))] = int(0.8 * max(counts))
    counts.insert(depth_axis, scan.shape[depth_axis])
    steps = [ceil(n / count) for n, count in zip(scan.shape, counts, strict=True)]
    picked = tuple(slice((n - 1) % s // 2, n, s) for n, s in zip(scan.shape, steps, strict=True))
    level = np.float32(DB_PER_NEPER) * log_amplitude(part_of(scan, picked))
    if scan.valid is not None:
        level[~np.asarray(scan.valid[picked], bool)] = np.nan
    lines = [np.arange(side.start, side.stop, side.step) for side in picked]
    del lines[depth_axis]
    level = np.moveaxis(level, depth_axis, -1)
    return (lines, level) if scan.ndim == 3 else ([np.zeros(1, int), *lines], level[None])


def _filled(rows: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Each unknown line takes the row of the nearest found one, in its own slice if it can."""
    return rows[tuple(ndimage.distance_transform_edt(~found, (4, 1), False, True))]


def _tops(extent: Extent, lines: list[np.ndarray]) -> np.ndarray:
    """The label's first row on the sampled lines; NaN where they miss it."""
    sides = (slice(0, 1), *extent.lines)[-2:]
    padded = np.pad(np.atleast_2d(extent.top), 1, constant_values=np.nan)
    picks = [
        np.clip(indices, side.start - 1, side.stop) - side.start + 1
        for indices, side in zip(lines, sides, strict=True)
    ]
    return padded[np.ix_(*picks)]


def _neighbourhood(shape: tuple[int, ...]) -> tuple[int, int]:
    return (3 if shape[0] >= 8 else 1, 1 + 2 * min(3, shape[1] // 24))


def _window(level: np.ndarray) -> int:
    """How many rows a brightness must last to count as tissue."""
    return max(6, level.shape[-1] // 30)


def _entries(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each line first passes from dark into lasting brightness (or NaN), and the rise."""
    window, depth = _window(level), level.shape[-1]
    if depth < 2 * window:
        return np.full(level.shape[:2], np.nan), np.zeros(level.shape[:2])
    level = ndimage.uniform_filter(level, (*_neighbourhood(level.shape), 1), mode="nearest")
    total = np.cumsum(level, -1)
    # Entry i of these describes the boundary below row i.
    rows = np.arange(1, depth - window + 1, dtype=np.float32)
    ahead = (total[..., window:] - total[..., :-window]) / window
    above = total[..., :-window] / rows
    behind = np.concatenate([above[..., :window], ahead[..., :-window]], -1)
    behind[..., : window // 2] = behind[..., window // 2, None]  # too few rows to judge by
    enters = ahead - above > GEL_DB
    enters &= ahead - np.maximum.accumulate(behind, -1) > CLUTTER_DB
    near = np.minimum(enters.argmax(-1)[..., None] + np.arange(2 * window), len(rows) - 1)
    # The pulse spreads a bright echo into the gel, so the edge lies at half the tissue's power.
    tissue = np.take_along_axis(ahead, near, -1).max(-1, keepdims=True)
    reached = np.take_along_axis(level, near + 1, -1) >= tissue - 3
    entry = np.where(enters.any(-1), near[..., 0] + reached.argmax(-1) + 0.5, np.nan)
    return entry, (tissue - np.take_along_axis(above, near[..., :1], -1))[..., 0]
