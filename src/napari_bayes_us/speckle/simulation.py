"""Simulated skin scans, from point scatterers with Pareto cross-sections."""

from numbers import Integral

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan

GEL, LESION, SUBCUTIS, DERMIS, EPIDERMIS = range(5)
# Indexed by tissue: brightness, and the exponent of the cross-sections' tail.
LEVEL_DB = np.array([-30, -13, -7, 0, 7], np.float32)
TAIL = np.array([4.0, 2.8, 2.2, 2.3, 2.3], np.float32)
NOISE_DB = -32

# Per axis: slice, depth, lateral.
SPACING_MM = (0.1, 0.015, 0.02)
PSF_SIGMA = (0.55, 1.7, 2.2)  # of the pulse's Gaussian envelope, in voxels
CARRIER = 0.25  # RF cycles per sample
DISPLAY_RANGE_DB = 50
BYTES_PER_VOXEL = 40


def simulate_skin(
    seed: int = 0,
    shape: tuple[int, ...] = (16, 200, 450),
    signal: str = "envelope",
    *,
    gel: bool = False,
    attenuation_db: float = 0,
) -> tuple[Scan, np.ndarray]:
    """Simulate a scan of a dark lesion in the dermis, above the subcutis.

    Each voxel holds a point scatterer with a Pareto cross-section and a random time of arrival.
    The probe's pulse sums them, which gives correlated speckle with heavy tails.

    Args:
        seed: Chooses the anatomy and the speckle. All signal kinds of one seed show the same echo.
        shape: (slices, depth, lateral), or (depth, lateral). The anatomy stretches to fill it;
            the spacing is always 0.1 × 0.015 × 0.02 mm.
        signal: "rf", "iq", "envelope" or "display" (8-bit, 50 dB).
        gel: Start in the coupling gel, above a thin bright epidermis.
        attenuation_db: The loss from the first row to the last.

    Returns:
        The scan, and its true uint8 labels by rising brightness: 1 lesion, 2 subcutis, 3 dermis.
        With `gel`, the gel is 0 and the epidermis 4.

    Raises:
        InputError: If the shape is not 2D or 3D, or does not fit in memory.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(seed=1, shape=(60, 80), signal="rf")
        >>> scan.spacing, int(truth.max())
        ((0.015, 0.02), 3)
    """
    shape = tuple(np.atleast_1d(shape).tolist())
    if len(shape) not in (2, 3) or not all(isinstance(n, Integral) and n > 0 for n in shape):
        raise InputError(f"shape must be two or three positive whole numbers, not {shape}.")
    margins = [int(3 * sigma) + 1 for sigma in PSF_SIGMA[-len(shape) :]]
    padded = np.prod(np.add(shape, 2.0 * np.array(margins)))
    require_memory(BYTES_PER_VOXEL * padded, remedy="Choose a smaller shape.")
    rng = np.random.default_rng(seed)
    truth = _anatomy(rng, shape, gel)
    # Tissue goes on beyond the faces, and its echoes reach in.
    tissue = np.pad(truth, [(m, m) for m in margins], mode="edge")
    echo = scatter(rng, (10 ** (LEVEL_DB / 20))[tissue], TAIL[tissue], PSF_SIGMA[-len(shape) :])
    echo = echo[tuple(slice(m, -m) for m in margins)]
    depth = np.linspace(0, 1, shape[-2], dtype=np.float32)[:, None]
    echo = echo * 10 ** (np.float32(-attenuation_db / 20) * depth)
    noise = rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
    echo += 10 ** (NOISE_DB / 20) * noise
    return Scan(_as_signal(echo, signal), signal, SPACING_MM[-len(shape) :]), truth


def scatter(
    rng: np.random.Generator, least: np.ndarray, tail: np.ndarray, psf_sigma: tuple[float, ...]
) -> np.ndarray:
    """The complex baseband echo of one scatterer per voxel, through a pulse of unit energy.

    Cross-sections are Pareto, from `least` upward with exponent `tail`. A scatterer's place
    within its voxel sets its phase.
    """
    section = least * np.exp(rng.standard_exponential(least.shape, np.float32) / tail)
    phase = np.float32(2 * np.pi) * rng.random(least.shape, np.float32)
    parts = [
        ndimage.gaussian_filter(section * wave(phase), psf_sigma, truncate=3)
        for wave in (np.cos, np.sin)
    ]
    gain = np.float32(np.sqrt(np.prod(2 * np.sqrt(np.pi) * np.array(psf_sigma))))
    return gain * (parts[0] + 1j * parts[1])


def _anatomy(rng: np.random.Generator, shape: tuple[int, ...], gel: bool) -> np.ndarray:
    """Wavy layers and a lobed lesion, in coordinates that run from 0 to 1 along each axis."""
    volume = (1,) * (3 - len(shape)) + shape
    z, y, x = np.ix_(*((np.arange(n, dtype=np.float32) + 0.5) / n for n in volume))
    phase = rng.uniform(0, 2 * np.pi, 6).tolist()
    cy, cx = rng.uniform((0.3, 0.42), (0.36, 0.58)).tolist()
    rz, ry, rx = rng.uniform((0.33, 0.17, 0.17), (0.4, 0.22, 0.25)).tolist()
    if gel:
        dome = np.exp(-(((x - cx) / rx) ** 2) - ((z - 0.5) / rz) ** 2)
        surface = 0.17 + 0.012 * np.sin(7 * x + 2 * z + phase[0]) - 0.04 * dome
        y = (y - surface) / (1 - surface)
    floor = 0.72 + 0.035 * np.sin(9 * x + 2 * z + phase[1]) + 0.015 * np.sin(23 * x + phase[2])
    truth = np.broadcast_to(np.where(y > floor, SUBCUTIS, DERMIS), volume).astype(np.uint8)
    dz, dy, dx = (z - 0.5) / rz, (y - cy) / ry, (x - cx) / rx
    lobes = 0.16 * np.sin(4 * dx + dz + phase[3]) * np.cos(2 * dy + phase[4])
    lobes += 0.1 * np.sin(7 * dx - 2 * dz + phase[5]) * dy
    truth[dz**2 + dy**2 + dx**2 < 1 + lobes] = LESION
    if gel:
        truth[y < 0.045] = EPIDERMIS
        truth[y < 0] = GEL
    return truth.reshape(shape)


def _as_signal(echo: np.ndarray, signal: str) -> np.ndarray:
    if signal == "iq":
        return echo
    if signal == "rf":
        carrier = np.exp(2j * np.pi * CARRIER * np.arange(echo.shape[-2]))[:, None]
        return (echo * carrier.astype(np.complex64)).real.copy()
    amplitude = np.abs(echo)
    if signal != "display":
        return amplitude
    level_db = 20 * np.log10(np.maximum(amplitude / np.quantile(amplitude, 0.999), 1e-9))
    return np.round(255 * np.clip(1 + level_db / DISPLAY_RANGE_DB, 0, 1)).astype(np.uint8)
