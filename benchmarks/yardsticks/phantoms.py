"""Phantoms with known truth, written apart from the product so that they can judge it.

Each returns (image, truth). Truth classes count from 1 in order of rising brightness.
Arrays are (slice, depth, lateral), or (depth, lateral) in 2D.
"""

import numpy as np
from scipy import ndimage

SKIN_SPACING_MM = (0.1, 0.015, 0.02)
SKIN_LESION = 1
Phantom = tuple[np.ndarray, np.ndarray]


def alpha_rayleigh(rng: np.random.Generator, alpha: float, gamma: float, n: int) -> np.ndarray:
    """Exact draws: a Rayleigh amplitude whose power is positive (alpha/2)-stable (Kanter 1975)."""
    half = alpha / 2
    angle, wait = rng.uniform(0, np.pi, n), rng.exponential(size=n)
    power = np.sin(half * angle) / np.sin(angle) ** (1 / half)
    power *= (np.sin((1 - half) * angle) / wait) ** ((1 - half) / half)
    return gamma * np.sqrt(power) * rng.rayleigh(np.sqrt(2), n)


def mixture(
    seed: int,
    shape: tuple[int, ...] = (256, 256),
    alpha: tuple[float, ...] = (1.99, 1.99, 1.8),
    gamma: tuple[float, ...] = (1, 5, 10),
    smoothness: float = 12,
) -> Phantom:
    """Smooth regions of equal size filled with independent alpha-Rayleigh draws."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), smoothness)
    truth = np.digitize(field, np.quantile(field, np.linspace(0, 1, len(alpha) + 1)[1:-1])) + 1
    image = np.empty(shape, np.float32)
    for label, law in enumerate(zip(alpha, gamma, strict=True), start=1):
        image[truth == label] = alpha_rayleigh(rng, *law, (truth == label).sum())
    return image, truth.astype(np.uint8)


def tails(seed: int, shape: tuple[int, ...] = (16, 200, 450)) -> Phantom:
    """Two tissues of about equal median brightness that differ in alpha."""
    return mixture(seed, shape, alpha=(1.95, 1.1), gamma=(1, 1))


def skin(
    seed: int,
    shape: tuple[int, int, int] = (16, 200, 450),
    levels_db: tuple[float, float, float] = (-10, -5, 0),
    psf_sigma: tuple[float, float, float] = (0.5, 1.5, 2.5),
    attenuation_db: float = 0,
) -> Phantom:
    """The envelope of a lobed lesion (1) in dermis (3) above subcutis (2).

    `psf_sigma`, in voxels, correlates the speckle as a probe does.
    `attenuation_db` is the loss from the first row to the last.
    """
    rng = np.random.default_rng(seed)
    z, y, x = np.meshgrid(*((np.arange(n) + 0.5) / n for n in shape), indexing="ij", sparse=True)
    centre = rng.uniform((0.45, 0.3, 0.4), (0.55, 0.38, 0.6))
    radius = rng.uniform((0.3, 0.14, 0.15), (0.4, 0.22, 0.26))
    phase = rng.uniform(0, 2 * np.pi, 3)
    reach = sum(((axis - c) / r) ** 2 for axis, c, r in zip((z, y, x), centre, radius, strict=True))
    truth = np.full(shape, 3, np.uint8)
    truth[np.broadcast_to(y > 0.72 + 0.05 * np.sin(11 * x + phase[0]), shape)] = 2
    truth[reach < 1 + 0.25 * np.sin(35 * x + phase[1]) * np.cos(18 * y + phase[2])] = SKIN_LESION
    amplitude = 10 ** ((np.array(levels_db)[truth - 1] - attenuation_db * y) / 20)
    margin = [int(4 * sigma) + 1 for sigma in psf_sigma]  # or the blur would brighten the faces
    amplitude = np.pad(amplitude, [(m, m) for m in margin], mode="edge")
    scatterers = amplitude * (
        rng.normal(size=amplitude.shape) + 1j * rng.normal(size=amplitude.shape)
    )
    echo = ndimage.gaussian_filter(scatterers, psf_sigma)[tuple(slice(m, -m) for m in margin)]
    return np.abs(echo).astype(np.float32), truth


def display(envelope: np.ndarray, range_db: float = 50) -> np.ndarray:
    """The 8-bit log-compressed picture that a scanner would show."""
    level_db = 20 * np.log10(envelope / np.quantile(envelope, 0.999))
    return np.round(255 * np.clip(1 + level_db / range_db, 0, 1)).astype(np.uint8)
