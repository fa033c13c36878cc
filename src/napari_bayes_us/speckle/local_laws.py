"""The posteriors of α, γ and Nakagami's m in a window around every voxel.

Each rests on a few window means, so no voxel needs a fit of its own. With z the log amplitude less
its mean in the window:

- α is read from the mean of max(z − `BRIGHT`, 0). Neither gain, a steady fall with depth nor the
  rounding of faint echoes changes that much. On the scale u on which its variance is 1 / n it is
  close to normal, so a flat prior on u (Jeffreys') gives a normal posterior, cut off at α = 2.
- γ follows from E[log R] = log 2γ + ψ(1)(1 − 1/α).
- m is the mode of its likelihood, and its deviation is Laplace's approximation.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from napari_bayes_us.speckle import laws
from napari_bayes_us.speckle.windows import Windows

QUANTITIES = ("alpha", "gamma", "nakagami_m")
BRIGHT = 0.5  # nepers; near the most informative threshold for α from 0.6 to 1.8
FEWEST_ECHOES = 5
LEAST_LOG_RATIO = 1e-3  # of arithmetic to geometric mean power; below it there is no speckle


@dataclass(frozen=True)
class _Lookup:
    """A function on a grid so fine that the nearest point will do; constant beyond its ends."""

    low: float
    high: float
    values: np.ndarray

    @classmethod
    def through(cls, x: np.ndarray, *ys: np.ndarray) -> Self:
        fine, order = np.linspace(x.min(), x.max(), 2**14), np.argsort(x)
        values = np.array([np.interp(fine, x[order], y[order]) for y in ys], np.float32)
        return cls(float(fine[0]), float(fine[-1]), values)

    def __call__(self, x: np.ndarray) -> list[np.ndarray]:
        last = self.values.shape[1] - 1
        place = (x - self.low) * (last / (self.high - self.low)) + 0.5
        index = place.clip(0, last).astype(np.intp)
        return [row.take(index) for row in self.values]


class _Tables(NamedTuple):
    steadied: _Lookup  # root of the mean excess -> u, which is 0 at α = 2 and rises as α falls
    cut_normal: _Lookup  # mean of a unit normal -> median and deviation of its positive part
    alpha: _Lookup  # u -> α, |dα/du|, log γ less the mean level, and that estimate's deviation
    leverage: _Lookup  # u -> how much log γ falls as the mean excess rises
    nakagami: _Lookup  # log of the log ratio -> m, and its deviation from one echo


@cache
def _tables() -> _Tables:
    table = laws.table("alpha-rayleigh")
    alpha, mean = table.shapes[::-1], table.means[::-1]
    mass = np.diff(table.cdf[::-1], axis=1)
    z = laws.FIRST + laws.STEP * (np.arange(mass.shape[1]) + 0.5) - mean[:, None]

    def expected(values: np.ndarray) -> np.ndarray:
        return (mass * values).sum(axis=1, keepdims=True)

    bright = np.maximum(z - BRIGHT, 0)
    share = expected(np.clip((z - BRIGHT) / laws.STEP + 0.5, 0, 1))
    influence = bright - expected(bright) - share * z
    excess, spread = expected(bright)[:, 0], np.sqrt(expected(influence**2))[:, 0]
    u = np.r_[0, np.cumsum(np.diff(excess) * (1 / spread[1:] + 1 / spread[:-1]) / 2)]
    slope = np.abs(np.gradient(alpha, u, edge_order=2))
    leverage = np.euler_gamma / alpha**2 * slope / spread
    gamma_spread = np.sqrt(expected((z - leverage[:, None] * influence) ** 2))[:, 0]
    root = np.sqrt(excess)
    at_no_excess = -2 * excess[0] / spread[0]  # as for a count, the spread goes with the root
    centre = np.linspace(-12, 6, 361)
    kept = special.ndtr(centre)  # scipy.stats has these, but takes longer to import than a map
    lift = np.exp(-(centre**2) / 2) / np.sqrt(2 * np.pi) / kept
    m = np.geomspace(0.02, 0.6 / LEAST_LOG_RATIO, 2000)
    m_spread = np.sqrt(m / (m * special.polygamma(1, m) - 1))
    return _Tables(
        _Lookup.through(np.r_[0, root], np.r_[at_no_excess, u]),
        _Lookup.through(
            centre, centre - special.ndtri(kept / 2), np.sqrt(1 - lift * (lift + centre))
        ),
        _Lookup.through(u, alpha, slope, -mean, gamma_spread),
        _Lookup.through(u, leverage),
        _Lookup.through(np.log(np.log(m) - special.digamma(m)), m, m_spread),
    )


@dataclass(frozen=True, eq=False)
class LocalLaws:
    """Of finite log amplitudes `levels`, which are within about 40 nepers of 0."""

    levels: np.ndarray
    windows: Windows

    @cached_property
    def _mean_level(self) -> np.ndarray:
        return self.windows.mean(self.levels)

    @cached_property
    def _power(self) -> np.ndarray:
        return np.exp(2 * self.levels) * self.windows.inside

    @cached_property
    def _mean_power(self) -> np.ndarray:
        return np.maximum(self.windows.mean(self._power), np.finfo(np.float32).tiny)

    @cached_property
    def _excess(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """z, its excess, and the window's share of voxels that have any."""
        z = self.levels - self._mean_level
        return z, np.maximum(z - BRIGHT, 0), self.windows.mean(z > BRIGHT)

    @cached_property
    def _u(self) -> np.ndarray:
        z, excess, share = self._excess
        # To first order, this centres the window's voxels on its own mean and not on theirs.
        mean_excess = self.windows.mean(excess) - share * self.windows.mean(z)
        return _tables().steadied(np.sqrt(np.maximum(mean_excess, 0)))[0]

    def influences(self) -> list[np.ndarray]:
        """What each voxel adds to the error of each of `QUANTITIES`, up to a factor."""
        z, excess, share = self._excess
        tail, (leverage,) = excess - share * z, _tables().leverage(self._u)
        tail -= self.windows.mean(tail)
        rest = (z - leverage * tail, self._power / self._mean_power - 2 * z)
        centred = [tail, *(each - self.windows.mean(each) for each in rest)]
        return [each * self.windows.inside for each in centred]

    def posteriors(self, voxels_per_echo: np.ndarray) -> list[np.ndarray]:
        """The value and then the deviation of each of `QUANTITIES`; NaN without enough speckle."""
        tables, u = _tables(), self._u
        errors = np.sqrt(voxels_per_echo).astype(np.float32)
        per_voxel = 1 / np.sqrt(self.windows.count)
        error = errors[0] * per_voxel
        median, deviation = tables.cut_normal(u / error)
        alpha, slope, offset, gamma_spread = tables.alpha(np.maximum(u, median * error))
        gamma = np.exp(self._mean_level + offset)
        log_ratio = np.log(self._mean_power) - 2 * self._mean_level
        m, m_spread = tables.nakagami(np.log(np.maximum(log_ratio, LEAST_LOG_RATIO)))
        found = [
            *(alpha, slope * deviation * error),
            *(gamma, gamma * gamma_spread * (errors[1] * per_voxel)),
            *(m, m_spread * (errors[2] * per_voxel)),
        ]
        too_few = self.windows.count < FEWEST_ECHOES * voxels_per_echo[1]
        unknown = too_few | (log_ratio < LEAST_LOG_RATIO)
        for each in found:
            each[unknown] = np.nan
        return found
