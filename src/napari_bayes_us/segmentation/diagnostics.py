"""Convergence: R-hat and effective draws, or the Monte Carlo error of independent runs."""

from typing import NamedTuple

import numpy as np

LARGEST_RHAT = 1.05
DRIFTING_RHAT = 1.2
FEWEST_DRAWS = 100
FEWEST_BETA_DRAWS = 50
SHORTEST = 8  # draws per chain for either figure to be defined
FEWEST_RUNS = 12
PROBABILITY_ERROR = 0.04  # root mean square over the tissue
SHARE_OF_DEVIATION, SHARE_OF_VALUE = 0.2, 0.005  # an error under either one does not matter
SMALLEST_JUDGED = 0.002  # a class with less of the tissue only wanders over its prior


class Diagnostics(NamedTuple):
    """The worst figure over the classes for each parameter; NaN where it is undefined."""

    rhat: dict[str, float]
    ess: dict[str, float]

    def converged(self, with_beta: bool) -> bool:
        laws = [name for name in self.rhat if name != "beta"]
        settled = all(self.rhat[n] < LARGEST_RHAT and self.ess[n] >= FEWEST_DRAWS for n in laws)
        return settled and not (with_beta and self.ess["beta"] < FEWEST_BETA_DRAWS)

    def drifting(self) -> bool:
        return any(value > DRIFTING_RHAT for name, value in self.rhat.items() if name != "beta")


def rounds_agree(sizes: np.ndarray, laws: list[np.ndarray], doubt: float, length: int) -> bool:
    """Judge (chain, draw, K) draws, of which each `length` of a chain are an independent run.

    `doubt` is the chance that two draws of a site differ. Half of it bounds the variance of a
    run's probability for any class, however slowly the run mixes.
    """
    runs, classes = sizes[..., 0].size // length, sizes.shape[2]
    if runs < FEWEST_RUNS or doubt / 2 / runs > PROBABILITY_ERROR**2:
        return False
    judged = np.median(sizes, axis=(0, 1)) > SMALLEST_JUDGED * sizes[0, 0].sum()
    for draws in (sizes, *laws):
        draws = draws.reshape(runs, length, classes)[..., judged]
        error = draws.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(runs)
        deviation, value = draws.std(axis=(0, 1)), np.abs(draws.mean(axis=(0, 1)))
        if (error > np.maximum(SHARE_OF_DEVIATION * deviation, SHARE_OF_VALUE * value)).any():
            return False
    return True


def diagnose(draws: dict[str, np.ndarray], occupied: np.ndarray) -> Diagnostics:
    """Judge `draws` of shape (chain, draw, ...). Empty classes only wander over their prior."""
    from arviz_stats.base import array_stats

    rhat, ess = dict.fromkeys(draws, np.nan), dict.fromkeys(draws, np.nan)
    for name, values in draws.items():
        series = values[None] if values.ndim == 2 else np.moveaxis(values, 2, 0)[occupied]
        length = series.shape[2]
        if length < SHORTEST:
            continue
        if values.ndim == 3:  # such as the size of a class that the evidence leaves no doubt about
            series = series[np.ptp(series, axis=(1, 2)) > 0]
        if not len(series):
            rhat[name], ess[name] = 1.0, float(len(values) * length)
        if not np.ptp(series, axis=2).any():
            continue
        # One chain is judged by its two halves.
        pair = series[..., length % 2 :].reshape(len(series), 2, -1) if len(values) == 1 else series
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat[name] = float(np.max(array_stats.rhat(pair, chain_axis=1, draw_axis=2)))
            ess[name] = float(np.min(array_stats.ess(series, chain_axis=1, draw_axis=2)))
    return Diagnostics(rhat, ess)
