"""Correlated speckle whose laws are known exactly, made without the package."""

import numpy as np
from scipy import ndimage


def _blurred(field, sigma):
    return ndimage.gaussian_filter(field, sigma, mode="wrap")


def _psf(shape, sigma):
    point = np.zeros(shape)
    point[(0,) * len(shape)] = 1
    return _blurred(point, sigma)


def _complex_normal(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def stable(seed, shape, sigma, alpha):
    """An α-Rayleigh envelope with γ = 1: sums of α-stable scatterers are α-stable."""
    rng, half = np.random.default_rng(seed), alpha / 2
    angle, wait = rng.uniform(0, np.pi, shape), rng.exponential(size=shape)
    power = np.sin(half * angle) / np.sin(angle) ** (1 / half)
    power *= (np.sin((1 - half) * angle) / wait) ** ((1 - half) / half)
    echo = _blurred(np.sqrt(2 * power) * _complex_normal(rng, shape), sigma)
    return np.abs(echo) / (_psf(shape, sigma) ** alpha).sum() ** (1 / alpha)


def reshaped(seed, shape, sigma, alpha):
    """The same law by another route: Rayleigh speckle whose ranks get α-Rayleigh values."""
    speckle, values = stable(seed, shape, sigma, 2), stable(seed + 1, shape, 0, alpha)
    speckle.flat[speckle.argsort(axis=None)] = np.sort(values, axis=None)
    return speckle


def nakagami(seed, shape, sigma, m):
    """A Nakagami envelope, for 2m a whole number: the length of 2m normal fields."""
    rng = np.random.default_rng(seed)
    return np.sqrt(sum(_blurred(rng.normal(size=shape), sigma) ** 2 for _ in range(round(2 * m))))


def coverage(found, truth):
    """The share of a map's 90% intervals that hold the truth."""
    return float(np.mean(np.abs(found.values - truth) <= 1.645 * found.std))
