"""The picture that a scanner would show: detected, log-compressed and scan-converted."""

from functools import partial
from math import ceil

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Array, Scan, as_scan
from napari_bayes_us.speckle.calibration import SPECKLE
from napari_bayes_us.speckle.envelope import envelope
from napari_bayes_us.speckle.lines import sample_lines

SILENCE = 1e-30  # the amplitude that zeros are raised to
WHITE = 0.997  # of the echoes are darker
MOST_ROWS = 1024  # of a fan's picture, from the apex down


def bmode(scan: Scan | Array, dynamic_range: float = SPECKLE.usual_range) -> Scan:
    """Make the B-mode picture of RF, IQ or an envelope.

    Args:
        scan: A scan or an array. Its lines are converted to a fan if `scan.probe` has a `sector`.
            A display image keeps its grey levels. Dask data stay lazy.
        dynamic_range: Decibels from black to white. White is the level of the brightest echoes.

    Returns:
        A display image with the probe at the top, in 8 bits unless it was one already. Slices or
        frames come first. It is on a grid of its own, with no place in the patient.

    Raises:
        InputError: If `dynamic_range` is not positive.

    Examples:
        >>> from dataclasses import replace
        >>> import napari_bayes_us as bus
        >>> scan, _ = bus.simulate_skin(shape=(200, 64), signal="rf")
        >>> bus.bmode(scan, dynamic_range=50).shape
        (200, 64)
        >>> bus.bmode(replace(scan, probe=bus.Probe(sector=60))).shape
        (200, 200)
    """
    scan = as_scan(scan)
    if not 0 < dynamic_range < np.inf:
        raise InputError(f"dynamic_range must be a positive number of dB, not {dynamic_range}.")
    grey = scan.data
    if scan.signal != "display":
        level = decibels(scan)
        share = 1 + (level - white_level(level, scan.valid)) / np.float32(dynamic_range)
        grey = np.rint(255 * np.fmin(np.fmax(share, 0), 1)).astype(np.uint8)
    if scan.valid is not None:
        grey = grey * scan.valid
    across = [axis for axis in range(scan.ndim) if axis not in (scan.depth_axis, scan.time_axis)]
    lines = across[-1] if across else 1 - scan.depth_axis
    order = [*{*range(scan.ndim)} - {scan.depth_axis, lines}, scan.depth_axis, lines]
    probe, steps = scan.probe or Probe(), [scan.steps[axis] for axis in order]
    grey, valid = grey.transpose(order)[..., :: -1 if probe.reversed else 1, :], None
    if probe.sector is not None:
        grey, inside, pixel = _fan(grey, probe.sector, probe.radius or 0.0)
        valid, steps[-2:] = np.broadcast_to(inside, grey.shape), [pixel * steps[-2]] * 2
    return Scan(
        grey,
        "display",
        scan.spacing and tuple(steps),
        depth_axis=-2,
        valid=valid,
        time_axis=None if scan.time_axis is None else order.index(scan.time_axis),
        aspect=steps[-2] / steps[-1],
    )


def decibels(scan: Scan) -> Array:
    """The level of the envelope as float32, on the scan's own grid."""
    return 20 * np.log10(np.maximum(envelope(scan), np.float32(SILENCE))).astype(np.float32)


def white_level(level: Array, valid: Array | None = None) -> float:
    """Of the brightest echoes in `decibels`, from a sample that NumPy and Dask data share."""
    values = sample_lines(level, valid)[-1]
    values = values[values > 20 * np.log10(SILENCE) + 1]
    return float(np.quantile(values, WHITE)) if values.size else 0.0


def _fan(lines: Array, sector: float, radius: float) -> tuple[Array, np.ndarray, int]:
    """The picture of (..., depth, line), where the fan lies, and a pixel's side in samples."""
    samples, count = lines.shape[-2:]
    half, far = np.radians(sector) / 2, radius + samples - 1
    pixel = ceil(far / MOST_ROWS) or 1
    top, reach = min(radius * np.cos(half), far * np.cos(half)), far * np.sin(min(half, np.pi / 2))
    down = top + pixel * np.arange(int((far - top) / pixel + 1e-6) + 1)[:, None]
    columns = int(2 * reach / pixel + 1e-6) + 1
    across = pixel * (np.arange(columns) - (columns - 1) / 2)
    depth, side = np.hypot(down, across) - radius, np.arctan2(across, down) / half
    inside = (depth >= 0) & (depth <= samples - 1) & (np.abs(side) <= 1)
    places = np.stack([depth[inside], (side[inside] + 1) / 2 * (count - 1)])
    convert = partial(_resampled, inside, places)
    if isinstance(lines, np.ndarray):
        return convert(lines), inside, pixel
    planes = lines.rechunk((*[1] * (lines.ndim - 2), -1, -1))
    chunks = (*planes.chunks[:-2], *((n,) for n in inside.shape))
    return planes.map_blocks(convert, chunks=chunks, meta=np.empty(0, lines.dtype)), inside, pixel


def _resampled(inside: np.ndarray, places: np.ndarray, lines: np.ndarray) -> np.ndarray:
    pictures = np.zeros((*lines.shape[:-2], *inside.shape), lines.dtype)
    for plane in np.ndindex(lines.shape[:-2]):
        values = ndimage.map_coordinates(lines[plane], places, order=1, mode="nearest")
        pictures[plane][inside] = values
    return pictures
