"""Convergence: rank-normalised split R-hat and bulk effective sample size."""

from typing import NamedTuple

import numpy as np

LARGEST_RHAT = 1.05
DRIFTING_RHAT = 1.2
FEWEST_DRAWS = 100
FEWEST_BETA_DRAWS = 50
SHORTEST = 8  # draws per chain for either figure to be defined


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
