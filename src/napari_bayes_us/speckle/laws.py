"""Amplitude laws as tables of the distribution of log amplitude.

Each law is known by its moments E[Rˢ], which along the imaginary axis are the Fourier transform of
the density of log R. One inverse FFT per value of the shape parameter gives that density on a grid.

The mean power of a cell that holds L independent speckles ("looks") has the same texture but
Gamma(L) speckle in place of exponential. The parameters keep the meaning they have for one voxel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import expit, gammaln, loggamma

STEP = 1 / 32  # of the grid of standardised log amplitude
POINTS = 4096
FIRST = -POINTS // 2 * STEP
STRAY = 1e-7  # weight of a broad component, so that far from every class the nearest one wins


def log_moment(s: np.ndarray, alpha: float | np.ndarray, looks: float = 1) -> np.ndarray:
    """log E[Rˢ] of the α-Rayleigh law with γ = 1, for -2·looks < Re s < α."""
    texture = loggamma(1 - s / alpha) - loggamma(1 - s / 2)
    return s * np.log(2) + texture + _gamma_log_moment(s / 2, looks)


def _gamma_log_moment(s: np.ndarray, shape: float) -> np.ndarray:
    """log E[Gˢ] of a gamma variate with mean 1."""
    return loggamma(shape + s) - loggamma(shape) - s * np.log(shape)


def _power_log_moment(s: np.ndarray, log_shape: float, looks: float) -> np.ndarray:
    return _gamma_log_moment(s, np.exp(log_shape) * looks)


def _k_or_rice_log_moment(s: np.ndarray, shape: float, looks: float) -> np.ndarray:
    """Of power with mean 1: the K law below a shape of 0, and Rice's above. Both are homodyned-K.

    A table has room for one shape, whereas that law has two: `homodyned.py` has all of it.
    """
    if shape < 1e-6:
        return _gamma_log_moment(s, looks) + _gamma_log_moment(s, 1 / np.expm1(max(-shape, 1e-6)))
    # Rice's power is Gamma(looks + j), with j a Poisson count.
    rate = looks * np.expm1(shape)
    j = np.arange(max(0, int(rate - 9 * rate**0.5)), rate + 9 * rate**0.5 + 15)[:, None]
    chances = np.exp(j * np.log(rate) - rate - gammaln(j + 1))
    rising = np.cumprod(np.vstack([np.ones_like(s), 1 + s / (looks + j[:-1])]), axis=0)
    first = loggamma(looks + j[0] + s) - loggamma(looks + j[0])
    return first + np.log((chances * rising).sum(axis=0)) - s * np.log(looks + rate)


@dataclass(frozen=True)
class Law:
    """A family in which (log R - location) · stretch has a law set by one shape parameter.

    Attributes:
        moment: log E[exp(s · that variable)], given s, the shape and the looks.
        shapes: The lowest, the starting and the highest shape. The prior is uniform.
        stretches: The same for the stretch.
        report: Maps shape, location and stretch to the parameters that users know.
    """

    moment: Callable[[np.ndarray, float, float], np.ndarray]
    shapes: tuple[float, float, float]
    stretches: tuple[float, float, float]
    report: Callable[..., dict[str, np.ndarray]]

    @property
    def bounds(self) -> np.ndarray:
        """(low or high, parameter) for shape, location and stretch."""
        return np.array([self.shapes[::2], (-np.inf, np.inf), self.stretches[::2]]).T.copy()


def _alpha_rayleigh(shape: np.ndarray, location: np.ndarray, _: np.ndarray) -> dict:
    return {"alpha": shape, "gamma": np.exp(location)}


def _rayleigh(_: np.ndarray, location: np.ndarray, __: np.ndarray) -> dict:
    return {"sigma": np.exp(location) / np.sqrt(2)}


def _nakagami(shape: np.ndarray, location: np.ndarray, _: np.ndarray) -> dict:
    return {"m": np.exp(shape), "omega": np.exp(2 * location)}


def _weibull(_: np.ndarray, location: np.ndarray, stretch: np.ndarray) -> dict:
    return {"c": stretch, "scale": np.exp(location)}


def _generalised_gamma(shape: np.ndarray, location: np.ndarray, stretch: np.ndarray) -> dict:
    return {"a": np.exp(shape), "c": stretch, "scale": np.exp(location - shape / stretch)}


def _k_or_rice(shape: np.ndarray, location: np.ndarray, _: np.ndarray) -> dict:
    inverse_mu, k_squared = np.expm1(np.maximum(-shape, 0)), np.expm1(np.maximum(shape, 0))
    return {"inverse_mu": inverse_mu, "k": np.sqrt(k_squared), "omega": np.exp(2 * location)}


_ANY_SHAPE, _ANY_POWER = (np.log(0.2), 0, np.log(12)), (0.3, 2, 12)
LAWS = {
    "alpha-rayleigh": Law(log_moment, (0.3, 1.9, 2), (1, 1, 1), _alpha_rayleigh),
    "rayleigh": Law(_power_log_moment, (0, 0, 0), (2, 2, 2), _rayleigh),
    "nakagami": Law(_power_log_moment, _ANY_SHAPE, (2, 2, 2), _nakagami),
    "weibull": Law(_power_log_moment, (0, 0, 0), _ANY_POWER, _weibull),
    "generalised-gamma": Law(_power_log_moment, _ANY_SHAPE, _ANY_POWER, _generalised_gamma),
    "homodyned-k": Law(_k_or_rice_log_moment, (-1.8, 0, 2.45), (2, 2, 2), _k_or_rice),
}


@dataclass(frozen=True, eq=False)
class Table:
    """`cdf[row, point]` of a law's standardised variable, for evenly spaced `shapes`.

    Interpolating between rows mixes two laws, so the result is always a distribution.
    """

    shapes: np.ndarray
    cdf: np.ndarray
    means: np.ndarray

    def mean_log(self, parameters: np.ndarray) -> np.ndarray:
        """E[log R] for (..., 3) arrays of shape, location and stretch."""
        shape, location, stretch = np.moveaxis(parameters, -1, 0)
        return location + np.interp(shape, self.shapes, self.means) / stretch


@lru_cache(maxsize=8)
def table(name: str, looks: float = 1) -> Table:
    law = LAWS[name]
    low, _, high = law.shapes
    shapes = np.linspace(low, high, 86) if high > low else np.array([low, low + 1])
    grid = FIRST + STEP * np.arange(POINTS)
    frequency = 2 * np.pi * fft.rfftfreq(POINTS, STEP)
    # Masses between grid points, sharpened to undo the blur of linear interpolation.
    window = np.exp(-1j * frequency * (FIRST - STEP / 2)) / np.sinc(frequency * STEP / (2 * np.pi))
    cdf, means = np.empty((len(shapes), POINTS)), np.empty(len(shapes))
    for row, shape in enumerate(shapes):
        # Most frequencies carry nothing, and the gamma function is dear.
        used = 32 * np.count_nonzero(law.moment(1j * frequency[::32], shape, looks).real > -37)
        spectrum = np.exp(law.moment(1j * frequency[:used], shape, looks)) * window[:used]
        mass = fft.irfft(spectrum.conj(), POINTS)
        mass[mass < 1e-15] = 0
        means[row] = np.sum(mass * (grid - STEP / 2))
        np.cumsum(mass * ((1 - STRAY) / mass.sum()), out=cdf[row])
    cdf += STRAY * expit(grid)
    return Table(shapes, cdf, means)
