"""What a reconstruction loses, read from its response to a point."""

import numpy as np


def widths(response: np.ndarray) -> tuple[float, ...]:
    """The full width at half maximum along each axis, in voxels.

    The response is summed over the other axes, since a smoothing prior leaves a narrow spike on a
    wide skirt. An oscillating response would cancel, so it is cut through its peak.
    """
    size = np.abs(response)
    peak = np.unravel_index(size.argmax(), size.shape)
    oscillates = abs(response.sum()) < 0.1 * size.sum()
    result = []
    for axis in range(response.ndim):
        line = size[(*peak[:axis], slice(None), *peak[axis + 1 :])]
        if not oscillates:
            line = np.abs(np.moveaxis(response, axis, 0).reshape(len(line), -1).sum(axis=1))
        centre = int(line.argmax())
        result.append(_half_width(line[centre:]) + _half_width(line[centre::-1]))
    return tuple(result)


def _half_width(falling: np.ndarray) -> float:
    below = np.flatnonzero(falling < falling[0] / 2)
    if not below.size:
        return len(falling) - 0.5
    inner, outer = falling[below[0] - 1], falling[below[0]]
    return float(below[0] - 1 + (inner - falling[0] / 2) / (inner - outer))


def contrast_kept(response: np.ndarray, diameter: float, spacing: tuple[float, ...]) -> float:
    """The mean of `response` convolved with a disc or ball, taken over that disc or ball."""
    peak = np.unravel_index(np.abs(response).argmax(), response.shape)
    axes = zip(response.shape, peak, spacing, strict=True)
    offsets = np.ix_(*((np.arange(n) - centre) * step for n, centre, step in axes))
    shift = np.minimum(np.sqrt(sum(offset**2 for offset in offsets)) / diameter, 1)
    if sum(n > 1 for n in response.shape) == 3:  # how much of a ball overlaps its shifted copy
        overlap = 1 - 1.5 * shift + 0.5 * shift**3
    else:
        overlap = 2 / np.pi * (np.arccos(shift) - shift * np.sqrt(1 - shift**2))
    return float((response.real * overlap).sum())
