"""The blur of an RF or IQ scan, estimated from its own speckle.

Random scatterers have a flat spectrum, so the speckle's spectrum is the PSF's. Its phase is lost,
and is taken as zero, which moves no echo.
"""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.reconstruction.calibration import DECONVOLUTION
from napari_bayes_us.reconstruction.psf import magnitude
from napari_bayes_us.speckle.lines import sample_lines

FEWEST_SAMPLES = 16  # along an axis, to judge its spectrum
FREQUENCIES = fft.fftfreq(512)


def _centre(frequencies: np.ndarray, spectrum: np.ndarray) -> float:
    """The frequency of an RF pulse, which a peak at zero does not mislead. It is never 0."""
    return abs(frequencies.flat[(spectrum * np.abs(frequencies)).argmax()]) + 1e-9


def drift(frequencies: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """1 below the band of an RF pulse, where only a line's wandering offset lies, and 0 in it."""
    return np.exp(-((frequencies / (DECONVOLUTION.drift * _centre(frequencies, spectrum))) ** 4))


def unmirrored(frequencies: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """1 in the band of an RF pulse, falling smoothly to 0 at zero and at half the sampling rate.

    There the band meets its mirror image, so an echo's spectrum depends on its phase, which no
    PSF describes. Whatever is raised there gives a bright echo's envelope a tail of 1 / distance.
    """
    width = DECONVOLUTION.mirrored * _centre(frequencies, spectrum)
    low, high = np.abs(frequencies) / width, (0.5 - np.abs(frequencies)) / width
    return np.expm1(-(low**2)) * np.expm1(-(high**2))


def speckle_psf(scan: Scan) -> tuple[np.ndarray, float]:
    """A separable PSF of peak gain 1, symmetric along each axis, and its carrier.

    For IQ the PSF is at baseband, and the carrier is in cycles per sample. For RF it is 0.
    """
    flat, plateau = DECONVOLUTION.flat, DECONVOLUTION.plateau
    spectra = [_spectrum(lines) for lines in sample_lines(scan.data, scan.valid)]
    axial = spectra[scan.depth_axis]
    if axial is None:
        raise InputError(
            f"The blur cannot be estimated: the scan needs echoes along at least {FEWEST_SAMPLES} "
            "samples of depth. Check depth_axis, or give a psf or the probe's frequency."
        )
    floor = float(np.quantile(axial, 0.05))
    if floor > flat * np.quantile(axial, 0.98):
        raise InputError(
            "The scan's spectrum is flat along depth, so it shows no blur to undo. Check signal "
            "and depth_axis, or give a psf."
        )
    # Where noise makes a plateau, all of it must go, or it would be sharpened as if it were echo.
    floor = plateau * float(np.median(axial[axial <= 2 * floor]))
    floor = min(floor, flat * float(axial.max()))
    shift = 0
    if scan.signal == "iq":
        turns = np.angle(axial**2 @ np.exp(2j * np.pi * FREQUENCIES)) / (2 * np.pi)
        shift = round(turns * len(axial))
    profiles = []
    for axis, (power, n) in enumerate(zip(spectra, scan.shape, strict=True)):
        if axis == scan.depth_axis:
            power = np.roll(axial - floor, -shift)
            if scan.signal == "rf":
                power *= 1 - drift(FREQUENCIES, power)
            profiles.append(_profile(power, n, lobes=2 if scan.signal == "rf" else 1))
        elif power is None or axis == scan.time_axis or power.min() > flat * power.max():
            profiles.append(np.ones(1))
        else:
            level = min(floor, plateau * float(np.quantile(power, 0.25)), flat * power.max())
            profiles.append(_profile(power - level, n))
    return reduce(np.multiply.outer, profiles), shift / len(axial)


def _spectrum(lines: np.ndarray) -> np.ndarray | None:
    """The typical power spectrum of overlapping pieces of the lines, with a mean of 1."""
    if lines.shape[1] < FEWEST_SAMPLES:
        return None
    length = min(lines.shape[1], max(32, min(256, lines.shape[1] // 2)))
    pieces = sliding_window_view(lines, length, axis=1)[:, :: length // 2].reshape(-1, length)
    pieces = np.nan_to_num(pieces[:: 1 + len(pieces) // 1500])
    if not pieces.any():
        return None
    taper = np.hanning(length + 2)[1:-1].astype(np.float32)
    power = np.abs(fft.fft(pieces / np.abs(pieces).max() * taper, len(FREQUENCIES))) ** 2
    # In a mean of logs, gain and a few odd pieces have no say. Echo-free noise counts less.
    energy = power.mean(axis=1)
    weights = energy / (energy + np.median(energy[energy > 0]))
    spectrum = np.exp(np.average(np.log(power + 1e-12 * energy.max()), axis=0, weights=weights))
    return spectrum.astype(np.float64) / spectrum.mean()


def _profile(power: np.ndarray, longest: int, lobes: int = 1) -> np.ndarray:
    """A short symmetric kernel with about this power spectrum."""
    # Of two mirrored frequencies the stronger counts, so that neither is amplified too much.
    amplitude = np.sqrt(np.maximum(power, np.roll(power[::-1], 1)).clip(0))
    duration = lobes * amplitude.max() / amplitude.mean()
    reach = min(int(4 * duration), (min(longest, len(power)) - 1) // 2)
    lags = np.arange(-reach, reach + 1)
    # This window's own spectrum is never negative, and so neither is the kernel's.
    place = np.abs(lags) / (reach + 1)
    bohman = (1 - place) * np.cos(np.pi * place) + np.sin(np.pi * place) / np.pi
    kernel = fft.ifft(amplitude).real[np.abs(lags)] * bohman
    return kernel / magnitude(kernel).max()
