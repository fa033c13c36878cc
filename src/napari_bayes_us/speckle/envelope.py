"""Envelope detection."""

import numpy as np
from scipy import fft

from napari_bayes_us.core.boxes import IN_CACHE, tiles, whole
from napari_bayes_us.core.scan import Array, Scan, as_scan

STRETCH = 64  # samples


def detect(block: np.ndarray, signal: str, depth_axis: int) -> np.ndarray:
    """The envelope of a block of whole beam lines. Envelope and display data pass through."""
    if signal == "iq":
        return np.abs(block.astype(np.complex64, copy=False))
    if signal != "rf":
        return block
    return np.where(np.isfinite(block), np.abs(analytic(block, depth_axis)), np.float32("nan"))


def analytic(rf: np.ndarray, depth_axis: int) -> np.ndarray:
    """The analytic signal of RF lines, each with its offset removed; gaps count as silence."""
    finite = np.isfinite(rf)
    lines = np.where(finite, rf, 0).astype(np.float32, copy=False)
    lines -= _offsets(lines, finite, depth_axis)
    lines *= finite
    samples = rf.shape[depth_axis]
    # Padding keeps the bright near field from wrapping round into the far end.
    length = fft.next_fast_len(samples + samples // 4, real=True)
    quadrature = fft.irfft(-1j * fft.rfft(lines, length, depth_axis), length, depth_axis)
    return lines + 1j * quadrature.take(range(samples), depth_axis)


def _offsets(lines: np.ndarray, finite: np.ndarray, axis: int) -> np.ndarray:
    """Each line's mean, weighted towards quiet stretches: a saturated near field would skew it."""
    starts = np.arange(0, max(1, lines.shape[axis] - STRETCH + 1), STRETCH)
    counts = np.add.reduceat(finite, starts, axis, np.int32)
    means, squares = (
        np.add.reduceat(each, starts, axis, np.float64) / np.maximum(counts, 1)
        for each in (lines, np.square(lines, dtype=np.float64))
    )
    variances = squares - means**2
    weights = np.divide(counts, variances, np.zeros_like(means), where=variances > 1e-12 * squares)
    weights += counts * ~weights.any(axis, keepdims=True)  # a constant line is all offset
    total = np.maximum(weights.sum(axis, keepdims=True), np.finfo(float).tiny)
    return (weights * means).sum(axis, keepdims=True) / total


def envelope(scan: Scan | Array) -> Array:
    """Detect the amplitude of the echoes in RF or IQ.

    For RF it is the magnitude of the analytic signal along depth, after any offset is removed.

    Args:
        scan: A scan or an array. Dask data stay lazy.

    Returns:
        The amplitude as float32, on the scan's grid. An envelope or a display image comes back as
        it is.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> bus.envelope(np.array([[3 + 4j, -2j]]))
        array([[5., 2.]], dtype=float32)
    """
    scan = as_scan(scan)
    if scan.signal not in ("rf", "iq"):
        return scan.data
    if isinstance(scan.data, np.ndarray):
        amplitude = np.empty(scan.shape, np.float32)
        source, target = (np.moveaxis(each, scan.depth_axis, -1) for each in (scan.data, amplitude))
        part = (1, max(1, IN_CACHE // source.shape[-1]), source.shape[-1])[-scan.ndim :]
        for lines in tiles(whole(source.shape), part):
            target[lines] = detect(source[lines], scan.signal, -1)
        return amplitude
    data = scan.data
    if scan.signal == "rf":
        chunks = dict.fromkeys(range(scan.ndim), "auto") | {scan.depth_axis: -1}
        data = data.rechunk(chunks, block_size_limit=8 * IN_CACHE * data.dtype.itemsize)
    return data.map_blocks(detect, scan.signal, scan.depth_axis, meta=np.empty(0, np.float32))
