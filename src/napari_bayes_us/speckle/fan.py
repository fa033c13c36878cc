"""The fan that a tissue area's outline shows, with the probe at the top of the picture."""

from typing import NamedTuple

import numpy as np

from napari_bayes_us.speckle.calibration import FAN

ANGLES = np.radians(np.arange(4, 82, 0.25))  # of a side from the depth axis


class Fan(NamedTuple):
    """Positions are in pixels.

    Attributes:
        radius: Rows from the apex to the middle of the face.
        flat: Whether the face is straight, as in a trapezoid or a fan whose top was cut off.
        tilt: Radians between the middle ray and the depth axis.
        support: The share of the area's height over which the outline bears the fan out.
    """

    row: float
    column: float
    radius: float
    flat: bool
    tilt: float
    support: float


def fit_fan(area: np.ndarray, aspect: float) -> Fan | None:
    """From its two straight sides, or else its round face. `aspect` is pixel width over height."""
    return _from_sides(area, aspect) or _from_face(area, aspect)


def is_upright(area: np.ndarray) -> bool:
    """Whether both sides run along the depth axis for most of the way, or along the grid's edge.

    Dark tissue may hide most of a side, but a slanted one meets the edge at a corner alone.
    """
    _, *sides = _sides(area)
    return all(
        np.mean(side >= side.max() - FAN.tolerance) > 0.5 or np.mean(side == edge) > 0.2
        for side, edge in zip(sides, (0.5, area.shape[1] - 0.5), strict=True)
    )


def _sides(area: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with tissue, and how far out each reaches to the left (negated) and the right."""
    rows = np.flatnonzero(area.any(axis=1))
    return rows, 0.5 - area[rows].argmax(1), area.shape[1] - 0.5 - area[rows, ::-1].argmax(1)


def _straight_side(rows: np.ndarray, reach: np.ndarray, aspect: float) -> tuple[float, ...]:
    """The slope and intercept of the line that touches most of a side, and its share of the rows.

    Dark tissue bites into the outline, whereas little but a marker sticks out of it.
    """
    slopes = np.tan(ANGLES)[:, None] / aspect
    beyond = reach - slopes * rows
    edge = np.quantile(beyond, 0.9, axis=1, keepdims=True)
    tolerance = max(FAN.tolerance, FAN.raggedness * len(rows))
    misses = np.abs(beyond - edge) / (tolerance * np.hypot(1, slopes))
    best = misses[np.minimum(misses, 1).sum(axis=1).argmin()] < 1
    if best.sum() < 8:
        return 0.0, 0.0, 0.0
    slope, intercept = np.polyfit(rows[best], reach[best], 1)
    # A slanted line also grazes a side that is upright, or one that is ragged.
    spread = slope * np.ptp(rows[best])
    return slope, intercept, best.mean() * (spread > 4 * tolerance and slope > slopes[0, 0] / 2)


def _from_sides(area: np.ndarray, aspect: float) -> Fan | None:
    rows, *sides = _sides(area)
    (left, left_at, left_share), (right, right_at, right_share) = (
        _straight_side(rows, side, aspect) for side in sides
    )
    angles = np.arctan(np.array([left, right]) * aspect)
    # A wide fan's sides are long, though they span few rows.
    support = min(np.array([left_share, right_share]) / np.cos(angles))
    tilt = (angles[1] - angles[0]) / 2
    if support < FAN.shortest_side or abs(tilt) > angles.sum() / 4:
        return None
    row = -(left_at + right_at) / (left + right)
    column = right_at + right * row
    if row > rows[0] + 0.05 * len(rows):
        return None
    # The face is where most rays first meet tissue. Gel, or poor contact, delays the others.
    columns = np.flatnonzero(area.any(axis=0))
    down, across = area[:, columns].argmax(0) - 0.5 - row, (columns - column) * aspect
    sector = (np.arctan2(across, down) + angles[0]) / angles.sum()
    inner = (sector > 0.1) & (sector < 0.9)
    radius, flat = max(rows[0] - 0.5 - row, 0.0), False
    if inner.sum() >= 8:
        distances = np.hypot(down, across)[inner]
        on_arc, on_line = (np.quantile(each, 0.2) for each in (distances, down[inner]))
        round_share = np.mean(np.abs(distances - on_arc) < FAN.tolerance)
        flat = np.mean(np.abs(down[inner] - on_line) < FAN.tolerance) > max(round_share, 0.5)
        flat &= angles.sum() < FAN.widest_trapezoid
        radius = max(on_line if flat else on_arc, 0.0)
    return Fan(float(row), float(column), float(radius), bool(flat), float(tilt), float(support))


def _from_face(area: np.ndarray, aspect: float) -> Fan | None:
    """A fan whose sides were cut off still has its face: an arc that sags in the middle."""
    columns = np.flatnonzero(area.any(axis=0))
    tops = area[:, columns].argmax(0) - 0.5
    half = len(columns) // 2
    if half < 16:
        return None
    # The face ends at the highest point of each half.
    face = slice(half - tops[half::-1].argmin(), half + tops[half:].argmin() + 1)
    across, down = columns[face] * aspect, tops[face]
    if len(down) < half / 4 or np.ptp(down) < 4 * FAN.tolerance:
        return None
    design = np.stack([2 * down, 2 * across, np.ones(len(down))], axis=1)
    close = np.ones(len(down), bool)
    for _ in range(4):  # the worst quarter is left out: a marker, or poor contact
        row, centre, _ = np.linalg.lstsq(design[close], (down**2 + across**2)[close])[0]
        distances = np.hypot(down - row, across - centre)
        misses = np.abs(distances - distances[close].mean())
        close = misses <= np.quantile(misses, 0.75)
    centred = abs(centre - across.mean()) < 0.15 * np.ptp(across)
    if row > down.min() or not centred or misses[close].max() > 0.12 * np.ptp(down[close]):
        return None
    radius = distances[close].mean()
    return Fan(float(row), float(centre / aspect), float(radius), False, 0, FAN.shortest_side)
