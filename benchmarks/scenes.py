"""Speckled scenes that the shared phantoms lack. Each returns (envelope, truth).

Truth counts from 1 by rising brightness. Speckle is filtered in the frequency domain with a
raised-cosine passband, so its autocorrelation is not the Gaussian that the product assumes.
"""

import numpy as np
from scipy import fft

SHAPE = (16, 200, 400)
WIDTHS = (1.0, 3.5, 6.0)  # of a speckle grain, in voxels


def speckle(rng, truth, levels_db, gain_db=0.0, widths=WIDTHS):
    amplitude = 10 ** ((np.array(levels_db)[truth - 1] + gain_db) / 20)
    widths = widths[-truth.ndim :]
    margins = [int(3 * width) if width > 1 else 0 for width in widths]
    amplitude = np.pad(amplitude, [(m, m) for m in margins], mode="edge").astype(np.float32)
    echo = amplitude * rng.standard_normal((*amplitude.shape, 2), np.float32).view("c8")[..., 0]
    for axis, width in enumerate(widths):
        if width > 1:
            frequency = np.minimum(np.abs(fft.fftfreq(echo.shape[axis])) * width / 0.9, 1)
            passband = np.cos(np.pi / 2 * frequency).astype(np.float32) ** 2
            passband = passband.reshape(-1, *[1] * (echo.ndim - 1 - axis))
            echo = fft.ifft(fft.fft(echo, axis=axis) * passband, axis=axis)
    return np.abs(echo[tuple(slice(m, m + n) for m, n in zip(margins, truth.shape, strict=True))])


def _anatomy(seed, shape, radii=(0.35, 0.17, 0.2)):
    """Depth from 0 to 1, the same measured from an undulating surface, and an ellipsoid."""
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(*((np.arange(n) + 0.5) / n for n in shape), indexing="ij", sparse=True)
    centre = rng.uniform((0.45, 0.36, 0.35), (0.55, 0.44, 0.65))[-len(shape) :]
    parts = zip(axes, centre, radii[-len(shape) :], strict=True)
    ball = sum(((axis - c) / r) ** 2 for axis, c, r in parts) < 1
    below = axes[-2] + 0.025 * np.sin(rng.uniform(5, 9) * axes[-1] + rng.uniform(0, 6))
    return rng, axes[-2], np.broadcast_to(below, shape), ball


def bright_lesion(seed, shape=SHAPE):
    rng, _, below, ball = _anatomy(seed, shape)
    truth = np.where(ball, 3, np.where(below > 0.75, 1, 2)).astype(np.uint8)
    return speckle(rng, truth, (-12, -7, 0)), truth


def small_lesion(seed, shape=SHAPE):
    """1% of the volume."""
    rng, _, below, ball = _anatomy(seed, shape, (0.25, 0.1, 0.095))
    truth = np.where(ball, 1, np.where(below > 0.7, 2, 3)).astype(np.uint8)
    return speckle(rng, truth, (-10, -5, 0)), truth


def thin_epidermis(seed, shape=SHAPE):
    """Gel (1), a bright entry echo six voxels thick (3), and dermis (2)."""
    rng, _, below, _ = _anatomy(seed, shape)
    truth = np.where(below < 0.2, 1, np.where(below < 0.2 + 6 / shape[-2], 3, 2)).astype(np.uint8)
    return speckle(rng, truth, (-25, -8, 0)), truth


def curved_gain(seed, shape=SHAPE):
    """Brightest at a focus two fifths of the way down, and 13 dB dimmer at the far end."""
    rng, depth, below, ball = _anatomy(seed, shape)
    truth = np.where(ball, 1, np.where(below > 0.75, 2, 3)).astype(np.uint8)
    return speckle(rng, truth, (-10, -5, 0), 9 * np.cos(3.4 * (depth - 0.4))), truth


def no_lesion(seed, shape=SHAPE):
    """Subcutis (2) under dermis (3); class 1 is absent."""
    rng, _, below, _ = _anatomy(seed, shape)
    truth = np.where(below > 0.7, 2, 3).astype(np.uint8)
    return speckle(rng, truth, (-10, -5, 0)), truth


def tissues(seed, classes, shape=SHAPE):
    """A lesion among `classes - 1` layers, 5 dB apart in a random order."""
    rng, _, below, ball = _anatomy(seed, shape)
    layers = rng.permutation(np.arange(2, classes + 1))
    truth = layers[np.digitize(below, (0.72, 0.14)[: classes - 2][::-1])]
    truth = np.where(ball, 1, truth).astype(np.uint8)
    return speckle(rng, truth, 5.0 * np.arange(classes)), truth
