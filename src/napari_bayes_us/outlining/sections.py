"""Outlined slices of a volume, and the solids that pass through them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, ndimage

from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.network import CELLS
from napari_bayes_us.outlining.strokes import Stroke
from napari_bayes_us.outlining.windows import Window, blurred, signed_distance

SURE = 2.0  # log odds beyond which a section's cells are marks for the slices that cross it


@dataclass(frozen=True, eq=False)
class Section:
    """The outline in the slice at `position` along `axis`."""

    axis: int
    position: float
    outline: Estimate

    def crossing(self, axis: int, position: float) -> list[Stroke]:
        """What this section says along the line where another slice cuts it."""
        if axis == self.axis:
            return []
        line = self.outline.section(axis - (axis > self.axis), position)
        fine = line.on(line.window.grown(0.5), 4 * CELLS)
        along = fine.window.low + (np.arange(4 * CELLS) + 0.5) / (4 * CELLS) * fine.window.size
        points = np.insert(along[:, None], self.axis - (self.axis > axis), self.position, 1)
        # A cell's gap is left at the border, whose exact place the other slice may see better.
        inside = ndimage.minimum_filter1d(fine.odds, 5) > min(SURE, fine.odds.max() / 2)
        outside = ndimage.maximum_filter1d(fine.odds, 5) < -SURE
        return [Stroke(True, points[inside & (fine.odds > 0)]), Stroke(False, points[outside])]

    def border(self) -> np.ndarray:
        """Points on the outline, in the volume's coordinates."""
        odds, window, found = self.outline.odds, self.outline.window, []
        for axis, step in enumerate(np.eye(2, dtype=int)):
            cells = np.argwhere(np.diff(odds > 0, axis=axis))
            near, far = odds[tuple(cells.T)], odds[tuple((cells + step).T)]
            found.append(cells + 0.5 + (near / (near - far))[:, None] * step)
        points = window.low + np.concatenate(found) / odds.shape * window.size
        return np.insert(points, self.axis, self.position, 1)


def distance_inside(odds: np.ndarray) -> np.ndarray:
    """Each cell's signed distance from the border, to a fraction of a cell where it is near."""
    slope = np.sqrt(sum(np.square(np.gradient(odds, axis=axis)) for axis in range(odds.ndim)))
    whole = signed_distance(odds > 0).astype(np.float32)
    return np.where(np.abs(whole) < 0.6, (odds / (slope + 1e-6)).clip(-1, 1), whole)


def lofted(sections: Sequence[Section], sides: Sequence[Section], window: Window) -> Estimate:
    """A first solid through parallel `sections`, with a cell's distance inside it for log odds.

    Between sections, their shapes are blended. Beyond them, the last one is moved and scaled as
    the two `sides` say, which cut the solid along the other two axes.
    """
    axis, places = sections[0].axis, np.array([section.position for section in sections])
    positions = window.low[axis] + (np.arange(CELLS) + 0.5) / CELLS * window.size[axis]
    extents = [section.outline.extent() for section in sections]
    frames = np.array([[extent.centre, extent.size**2] for extent in extents])
    nearest = positions.clip(places[0], places[-1])
    if len(sections) > 1:  # an ellipsoid's squared widths are a parabola
        frames = interpolate.PchipInterpolator(places, frames)(nearest)
    centres, squares = np.broadcast_to(frames, (CELLS, 2, 2)).transpose(1, 0, 2)
    shifts, scales = _profile(sides, axis, positions, nearest)
    centres, sizes = centres + shifts, np.sqrt(squares) * scales
    shapes = [Estimate(s.outline.window, distance_inside(s.outline.odds)) for s in sections]
    weights = np.array([np.interp(positions, places, own) for own in np.eye(len(sections))])
    plane, solid = window.without(axis), np.zeros((CELLS,) * 3, np.float32)
    for at in range(CELLS):
        if not sizes[at].all():
            solid[at] = -3
            continue
        for which in np.flatnonzero(weights[:, at]):
            stretch = extents[which].size / sizes[at]
            middle = extents[which].centre + (plane.centre - centres[at]) * stretch
            shape = shapes[which].on(Window.about(middle, plane.size * stretch), CELLS)
            solid[at] += weights[which, at] * shape.odds
    return Estimate(window, np.moveaxis(solid, 0, axis).clip(-3, 3))


def _profile(
    sides: Sequence[Section], axis: int, positions: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far each side's middle moves, and its width changes, from `nearest` to `positions`."""
    shifts, scales = np.zeros((2, len(positions), 2))
    through = [axis - (axis > side.axis) for side in sides]
    extents = [side.outline.extent() for side in sides]
    ends = np.array([(e.low[a], e.high[a]) for e, a in zip(extents, through, strict=True)])
    onward = (positions > nearest).astype(int)
    for side, along, own in zip(sides, through, ends, strict=True):
        # Each side is stretched to end where the two do on average.
        reach = [np.abs(each[onward] - nearest) + 1e-3 for each in (own, ends.mean(0))]
        stretched = nearest + (positions - nearest) * reach[0] / reach[1]
        window, inside = side.outline.window, np.moveaxis(side.outline.inside, along, 0)
        rows, columns = (
            window.low[a] + (np.arange(CELLS) + 0.5) / CELLS * window.size[a]
            for a in (along, 1 - along)
        )
        used = inside.any(1)
        if not used.any():
            continue
        left = columns[inside.argmax(1)][used]
        right = columns[::-1][inside[:, ::-1].argmax(1)][used]
        middle, width = (left + right) / 2, right - left + columns[1] - columns[0]
        across = 3 - axis - side.axis
        across -= across > axis
        shifts[:, across] = np.subtract(*np.interp([stretched, nearest], rows[used], middle))
        scales[:, across] = np.divide(*np.interp([stretched, nearest], rows[used], width))
        scales[:, across] *= (stretched >= own[0]) & (stretched <= own[1])
    return shifts, scales


def shift_onto(estimate: Estimate, distance: np.ndarray, border: np.ndarray) -> np.ndarray:
    """How far a surface must move outward, about each cell, to pass through the points `border`.

    The shift is smooth and fades away from the points. `distance` is inside the surface, in cells.
    """
    cells = estimate.window.cell_of(border, CELLS).astype(int).clip(0, CELLS - 1)
    flat, shift = np.ravel_multi_index(tuple(cells.T), distance.shape), np.zeros_like(distance)
    count = np.bincount(flat, minlength=distance.size).reshape(distance.shape) > 0
    each = 1 / np.bincount(flat)[flat]
    for width in (5, 3.5, 2):
        left = -estimate.at(border, distance + shift)
        total = np.bincount(flat, left * each, distance.size).reshape(distance.shape)
        line = 1 / (2 * np.pi * width**2)  # the blurred count on a straight line of points
        shift += blurred(total, width) / (blurred(count, width) + 0.15 * line)
    return shift
