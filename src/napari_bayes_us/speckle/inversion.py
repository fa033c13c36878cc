"""The α-Rayleigh law of x = log(r/γ) to full relative accuracy, from its Mellin transform.

One inverse FFT along the line Re s = c gives the density on a whole grid, with a rounding error
that falls as exp(−cx). Each point takes the line that errs least there. The outermost lines lie
beyond the transform's first poles, whose residues are the leading terms of the two tails.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np
from scipy import fft, special

from napari_bayes_us.speckle.laws import log_moment

Function: TypeAlias = Callable[[np.ndarray], np.ndarray]
LEAST_ALPHA = 0.05
# In units of 1/α: the grid's half-width, beyond which the leading terms are exact to 1e-13,
# and the period of the FFT.
REACH, PERIOD = 30, 128
FREQUENCIES = 768  # the transform is below 1e-20 of its peak from here on
NEARLY_RAYLEIGH = 2 - 1e-8
LARGEST = np.finfo(float).max


@dataclass(frozen=True)
class Curve:
    """Cubic pieces on an even grid, continued by straight lines."""

    grid: np.ndarray
    values: np.ndarray
    slopes: tuple[float, float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        grid, values = self.grid, self.values
        inside = np.clip(x, grid[1], grid[-3])
        place = (inside - grid[1]) * ((len(grid) - 1) / (grid[-1] - grid[0]))
        index = place.astype(np.intp)
        place -= index
        before, here, after = values[:-3], values[1:-2], values[2:-1]
        cubic, square = np.diff(values, 3) / 6, (before + after) / 2 - here
        result = cubic[index]
        for coefficient in (square, after - here - square - cubic, here):
            result *= place
            result += coefficient[index]
        beyond = np.flatnonzero(x != inside)
        overshoot = x[beyond] - inside[beyond]
        result[beyond] += overshoot * np.where(overshoot < 0, *self.slopes)
        return result

    @cached_property
    def inverse(self) -> "Curve":
        """Of a rising curve, by Newton's method."""
        y = np.linspace(self.values[0], self.values[-1], 2**15)
        x = np.interp(y, self.values, self.grid)
        slope = np.interp(x, self.grid, np.gradient(self.values, self.grid))
        for _ in range(3):
            x -= (self(x) - y) / slope
        return Curve(y, x, (1 / self.slopes[0], 1 / self.slopes[1]))


@lru_cache(maxsize=16)
def log_density(alpha: float) -> Function:
    """The logarithm of the density of x, as a function of a 1D array."""
    if alpha == 2:
        return _rayleigh_log_density
    x, density, _ = _invert(alpha, cumulative=False)
    if alpha > NEARLY_RAYLEIGH:
        density = _towards_rayleigh(alpha, density, np.exp(_rayleigh_log_density(x)))
    return Curve(x, np.log(density), (2, -alpha))


@lru_cache(maxsize=16)
def log_odds(alpha: float) -> Curve:
    """log(cdf / sf) at x, for α below 2. It keeps both tails accurate."""
    x, tail, lower = _invert(alpha, cumulative=True)
    if alpha > NEARLY_RAYLEIGH:
        power = np.exp(2 * x) / 4
        tail = _towards_rayleigh(alpha, tail, np.where(lower, -np.expm1(-power), np.exp(-power)))
    return Curve(x, np.where(lower, 1, -1) * special.logit(tail), (2, alpha))


def _rayleigh_log_density(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.maximum(2 * x - np.log(2) - np.exp(2 * x) / 4, -LARGEST)


def _towards_rayleigh(alpha: float, nearly: np.ndarray, rayleigh: np.ndarray) -> np.ndarray:
    """So close to 2, the heavy tail is below the FFT's rounding, but linear in α."""
    return rayleigh + (nearly - rayleigh) * ((2 - alpha) / (2 - NEARLY_RAYLEIGH))


def _invert(alpha: float, cumulative: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid; the density on it, or a tail's probability; and where that is the lower tail."""
    alpha = min(alpha, NEARLY_RAYLEIGH)
    size = 2**16 if alpha > 1.9 else 2**14  # near 2 there is a sharp knee where the tail begins
    step = PERIOD / alpha / size
    index = np.arange(-REACH * size // PERIOD, REACH * size // PERIOD)
    index = index[step * index > -300]  # r² must not underflow
    x = step * index
    lines = np.array([-3, -1, alpha / 2, 1.5 * alpha])
    s = lines[:, None] + 2j * np.pi * alpha / PERIOD * np.arange(FREQUENCIES)
    with np.errstate(invalid="ignore"):  # 1/Γ is 0 at a pole of Γ
        transform = np.nan_to_num(np.exp(log_moment(s, alpha)))
    if cumulative:
        transform *= np.sign(lines)[:, None] / s
    log_error = np.log(abs(transform).sum(1))[:, None] - lines[:, None] * x
    best = log_error.argmin(0)
    values = fft.irfft(transform.conj(), size)[best, index] / step * np.exp(-lines[best] * x)
    lower = special.gamma(1 + 2 / alpha) / 4
    upper = 2**alpha * special.gamma(1 + alpha / 2) * special.rgamma(1 - alpha / 2)
    for line, pole, tail in ((0, -2, lower), (3, alpha, upper)):
        residue = tail if cumulative else tail * abs(pole)
        values[best == line] += residue * np.exp(-pole * x[best == line])
    return x, values, lines[best] < 0
