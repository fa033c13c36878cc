"""Telling RF, an envelope and a display image apart by their values, whatever their type."""

from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_bayes_us.core.boxes import middle

if TYPE_CHECKING:
    from napari_bayes_us.core.scan import Array

LONGEST_SIDE, SAMPLE_VOXELS = 2048, 2**18
JUDGED_VOXELS = 2**15  # of the sample, along each axis
LONGEST_HALF_PERIOD = 16  # samples
GREY_LEVELS = 256
FEWEST_DIPS = 200
# `_dip` is 0.42 to 0.62 in envelopes, and 0.04 to 0.29 in clinical B-mode. Smoothing lowers it too,
# so values that do not span a screen's range need a lower one to count as a display image.
DISPLAY_DIP, CLEAR_DISPLAY_DIP = 0.33, 0.2
LOG_SKEW = -0.1  # (q90 + q10 - 2 q50) / (q90 - q10) is -0.22 for log speckle, and 0.15 without log


class Recognised(NamedTuple):
    signal: str
    beam_axis: int | None = None  # of RF


def recognise(data: "Array", time_axis: int | None = None) -> Recognised:
    """The kind of signal that a 2D or 3D array holds, judged from its middle slices."""
    if data.dtype.kind == "c":
        return Recognised("iq")
    block = _sample(data, time_axis)
    if (axis := _carrier_axis(block, time_axis)) is not None:
        return Recognised("rf", axis)
    return Recognised("display" if _is_display(block) else "envelope")


def is_whole(data: "Array") -> bool:
    """Whether the values are whole numbers, such as counts or grey levels, in whatever type."""
    return data.dtype.kind in "bui" or (data.dtype.kind == "f" and _whole(_values(_sample(data))))


def rf_offset(data: "Array") -> float:
    """The level on which a digitiser centred RF, such as 128; 0 if the RF swings about zero."""
    values = _values(_sample(data))
    if not values.size:
        return 0.0
    # Strong echoes clip unevenly, and the median alone would miss a level between two counts.
    low, high = np.quantile(values, [0.02, 0.98])
    level = float(np.clip(values, low, high).mean())
    return level if abs(level) > (high - low) / 8 else 0.0


def _sample(data: "Array", time_axis: int | None = None) -> np.ndarray:
    """The middle slices as floats, with NaN for all that is not finite. Little is read for it."""
    sides = [min(side, LONGEST_SIDE) for side in data.shape]
    if data.ndim == 3:
        cut = int(np.argmin(data.shape)) if time_axis is None else time_axis
        sides[cut] = int(np.clip(SAMPLE_VOXELS * sides[cut] // prod(sides), 1, sides[cut]))
    block = np.array(data[middle(data.shape, sides)], np.float64)
    block[np.isinf(block)] = np.nan
    return block


def _values(block: np.ndarray) -> np.ndarray:
    values = block.ravel()[:: block.size // (2 * JUDGED_VOXELS) | 1]
    return values[~np.isnan(values)]


def _whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def _lines(block: np.ndarray, axis: int) -> np.ndarray:
    lines = np.moveaxis(block, axis, -1).reshape(-1, block.shape[axis])
    step = 1 + lines.size // JUDGED_VOXELS
    return np.ascontiguousarray(lines[min(step, len(lines)) // 2 :: step])


def _carrier_axis(block: np.ndarray, time_axis: int | None) -> int | None:
    """The axis along which the values swing about one level like a pulse's carrier, if any."""
    values = _values(block)
    values = values[values != 0]  # zeros may be padding
    levels = np.unique(values)
    if len(levels) < 5:
        return None
    low, level, high = np.quantile(values, [0.05, 0.5, 0.95])
    if abs(high + low - 2 * level) > 0.2 * (high - low) + np.diff(levels).min():
        return None  # rectified RF oscillates too, but further up than down
    swings = {}
    reach = np.quantile(np.abs(values - level), 0.9) or np.abs(values - level).max()
    for axis in range(block.ndim):
        if axis == time_axis or block.shape[axis] < 2 * LONGEST_HALF_PERIOD:
            continue
        lines = _lines(block, axis)
        lines = np.where(np.isnan(lines) | (lines == 0), 0, np.clip((lines - level) / reach, -1, 1))
        power, count = np.vdot(lines, lines), np.count_nonzero(lines)
        if not count:
            continue
        # Half a period apart, RF has opposite signs. An image is never much unlike itself.
        swing = -min(
            np.einsum("ij,ij", lines[:, lag:], lines[:, :-lag]) / power
            for lag in range(1, LONGEST_HALF_PERIOD + 1)
        )
        # Nor has a pulse any slow part, as stripes of tissue have.
        window = min(lines.shape[1], 4 * LONGEST_HALF_PERIOD)
        stretches = lines[:, : lines.shape[1] // window * window].reshape(-1, window)
        slow = np.mean(stretches.mean(axis=1) ** 2) * lines.size / power
        if swing > 0.25 + 4 / np.sqrt(count) and slow < swing / 2:
            swings[axis] = swing
    return max(swings, key=swings.__getitem__, default=None)


def _is_display(block: np.ndarray) -> bool:
    values = _values(block)
    if not values.size:
        return False
    levels = np.unique(values)
    low, high = levels[0], levels[-1]
    if (low >= 0 and high < GREY_LEVELS and _whole(levels)) or _are_rescaled_greys(levels):
        return True
    if low < -0.15 * high:  # more than interpolation overshoots: only decibels go there
        is_logarithmic = np.mean(values < 0) > 0.9 or _skew(values) < LOG_SKEW
        return bool(is_logarithmic and -400 < low < -10 and high < 100)
    if any(0.25 * white < high < 1.15 * white for white in (1, 255)):
        return _dip(block) < DISPLAY_DIP
    # Noise ripples the peaks of a finely sampled envelope, and so hides its nulls from close by.
    coarse = block[(slice(None, None, 4),) * block.ndim]
    return _dip(block) < CLEAR_DISPLAY_DIP and not _dip(coarse) > DISPLAY_DIP


def _are_rescaled_greys(levels: np.ndarray) -> bool:
    """Whether these distinct values are a scanner's 256 evenly spaced greys, in any unit."""
    if not 16 <= len(levels) <= GREY_LEVELS:
        return False
    greys = (levels - levels[0]) / np.diff(levels).min()
    steps = np.diff(greys)
    return bool(greys[-1] < GREY_LEVELS + 8 and np.abs(steps - steps.round()).max() < 0.15)


def _dip(block: np.ndarray) -> float:
    """How far the values fall between two bright peaks, as a share of the lower; NaN if unknown.

    Echoes cancel between the grains of speckle, however finely it is sampled and whatever the
    anatomy. Compression fills those nulls in.
    """
    dips = []
    for axis in range(block.ndim):
        line = np.pad(_lines(block, axis), [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        line = line[np.diff(line, prepend=np.nan) != 0]
        slopes = np.sign(np.diff(line))
        turns = line[1:-1][slopes[1:] != slopes[:-1]]
        rims, troughs = np.minimum(turns[:-2], turns[2:]), turns[1:-1]
        found = (troughs < rims) & (rims > 0)
        if np.count_nonzero(found) >= FEWEST_DIPS:
            rims, troughs = rims[found], troughs[found]
            bright = rims >= np.quantile(rims, 0.75)
            dips.append(float(np.median(1 - troughs[bright] / rims[bright])))
    return max(dips, default=np.nan)


def _skew(values: np.ndarray) -> float:
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float((high + low - 2 * middle) / ((high - low) or 1))
