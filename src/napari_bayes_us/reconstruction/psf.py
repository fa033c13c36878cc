"""Point spread functions: checked, or made from probe settings or a wire target."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.speckle.envelope import detect

Psf = Scan | ArrayLike | Mapping[float, Scan | ArrayLike]  # one kernel, or one per depth index
FWHM = float(np.sqrt(8 * np.log(2)))  # of a Gaussian, in standard deviations


def checked_psf(psf: Scan | ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """`psf` as a float64 or complex128 array that can blur an image of `shape`."""
    kernel = np.asarray(psf.data if isinstance(psf, Scan) else psf)
    if kernel.dtype.kind not in "buifc":
        raise InputError("The PSF must be an array of numbers. Open a file with `read` first.")
    if kernel.ndim != len(shape):
        raise InputError(
            f"The PSF is {kernel.ndim}D, but the image has {len(shape)} dimensions. Give it one "
            "axis for each of the image's, of length 1 where there is no blur."
        )
    if any(k > n for k, n in zip(kernel.shape, shape, strict=True)):
        raise InputError(f"The PSF {kernel.shape} is larger than the image {shape}. Crop the PSF.")
    if not np.isfinite(kernel).all():
        raise InputError("The PSF is not finite: it holds NaN or infinity. Replace those values.")
    if not kernel.any():
        raise InputError("The PSF is zero everywhere. Give one that holds a point's echo.")
    if kernel.dtype.kind == "c" and kernel.imag.any():
        return kernel.astype(np.complex128)
    return kernel.real.astype(np.float64)


def magnitude(kernel: np.ndarray) -> np.ndarray:
    """The size of the kernel's frequency response on an `fftn` grid fine enough to interpolate."""
    grid = [1 if n == 1 else fft.next_fast_len(max(32, 2 * n)) for n in kernel.shape]
    return np.abs(fft.fftn(kernel, grid))


def _pulse(scan: Scan, sigmas: list[float], carrier: float) -> np.ndarray:
    """A Gaussian (deviations in voxels) on a carrier along depth (cycles per voxel)."""
    profiles = []
    for axis, (sigma, n) in enumerate(zip(sigmas, scan.shape, strict=True)):
        reach = min(int(4.5 * sigma), (n - 1) // 2)
        lags = np.arange(-reach, reach + 1)
        profile = np.exp(-0.5 * (lags / max(sigma, 1e-3)) ** 2)
        if axis == scan.depth_axis and carrier and reach:
            wave = np.cos(2 * np.pi * carrier * lags)
            profile *= wave - np.average(wave, weights=profile)  # a transducer passes no constant
        profiles.append(profile / magnitude(profile).max())
    return reduce(np.multiply.outer, profiles)


def probe_psf(scan: Scan, options: ReconstructOptions) -> np.ndarray:
    """The PSF at the focus of an ideal probe. Between the slices of a volume there is no blur."""
    if scan.spacing is None or options.frequency is None:
        raise InputError("A PSF from probe settings needs the scan's spacing in mm. Set it first.")
    wavelength = options.sound_speed / options.frequency / 1000
    depth = scan.depth_axis
    across = [axis for axis in range(scan.ndim) if axis not in (depth, scan.time_axis)]
    widths = [0.0] * scan.ndim
    # At −6 dB, a Gaussian pulse's duration times its bandwidth is 4 ln 2 / π; echoes travel twice.
    widths[depth] = 2 * np.log(2) / np.pi * wavelength / options.bandwidth
    if across:
        widths[across[-1]] = wavelength * options.f_number
    carrier = 2 * scan.steps[depth] / wavelength if scan.signal == "rf" else 0
    if carrier >= 0.5:
        raise InputError(
            f"Samples {scan.steps[depth]:.3g} mm apart cannot hold RF at {options.frequency:g} "
            "MHz. Check the frequency, the spacing and the depth axis."
        )
    sigmas = [width / FWHM / step for width, step in zip(widths, scan.steps, strict=True)]
    return _pulse(scan, sigmas, carrier)


def wire_psf(scan: Scan, box: Box) -> np.ndarray:
    """The echo in `box`, centred on its peak and faded towards the box's faces; peak gain 1."""
    if scan.signal == "display":
        raise InputError("A display image has lost a wire's true shape. Use RF, IQ or an envelope.")
    box = tuple(box) if isinstance(box, tuple | list) else ()
    if len(box) != scan.ndim or not all(isinstance(side, slice) for side in box):
        raise InputError(f"wire must be a box of {scan.ndim} slices, one for each axis.")
    patch = np.asarray(scan.data[box], np.result_type(scan.data.dtype, np.float64))
    if not patch.size:
        raise InputError("The box round the wire is empty or outside the scan. Draw it again.")
    if scan.signal != "iq":
        patch = patch - np.median(patch)
    checked_psf(patch, scan.shape)
    echo = detect(patch, scan.signal, scan.depth_axis)
    peak = np.unravel_index(echo.argmax(), echo.shape)
    reach = [min(at, n - 1 - at) for at, n in zip(peak, patch.shape, strict=True)]
    if reach[scan.depth_axis] < 2:
        raise InputError("The brightest echo is at the edge of the box. Centre it on the wire.")
    kernel = patch[tuple(slice(at - r, at + r + 1) for at, r in zip(peak, reach, strict=True))]
    for lags, r in zip(np.ix_(*(np.arange(-r, r + 1) for r in reach)), reach, strict=True):
        kernel = kernel * np.sin(np.pi / 2 * np.minimum(3 * (1 - np.abs(lags) / (r + 1)), 1)) ** 2
    kernel = kernel * np.conj(np.sign(patch[peak])) if scan.signal == "iq" else kernel
    return kernel / magnitude(kernel).max()
