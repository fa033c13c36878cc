"""The α-Rayleigh law as a scipy.stats distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

from napari_bayes_us.core.boxes import IN_CACHE, Shape, slabs, whole
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.speckle.inversion import LEAST_ALPHA, log_density, log_odds
from napari_bayes_us.speckle.laws import log_moment

FIT_BIN = 2e-3  # of log r; it moves the estimates by about its square


class AlphaRayleigh(stats.rv_continuous):
    """The envelope of a complex α-stable echo, with shape `alpha` and `scale` γ.

    The density is r ∫ λ exp(−(γλ)^α) J₀(rλ) dλ, for α from 0.05 to 2. At α = 2 it is the
    Rayleigh law with σ² = 2γ². A lower α has a heavier tail, which falls as r^(−α−1).
    All methods of `scipy.stats.rv_continuous` work.

    Examples:
        >>> import napari_bayes_us as bus
        >>> echoes = bus.alpha_rayleigh.rvs(1.5, scale=3, size=20_000, random_state=0)
        >>> alpha, _, gamma = bus.alpha_rayleigh.fit(echoes)
        >>> round(alpha, 1), round(gamma, 1)
        (1.5, 3.0)

    References:
        E. E. Kuruoglu and J. Zerubia, "Modeling SAR images with a generalization of the Rayleigh
        distribution", IEEE Trans. Image Process. 13(4), 527-533, 2004.
    """

    def logpdf(self, x: ArrayLike, *args: Any, **keywords: Any) -> np.ndarray:
        """The logarithm of the density, which is finite for every positive `x`."""
        (alpha,), loc, scale = self._parse_args(*args, **keywords)
        alpha, scale = np.asarray(alpha, float), np.asarray(scale, float)
        r = np.subtract(x, loc, dtype=float)
        valid = self._argcheck(alpha) & (scale > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_r = np.log(r)
            reduced = log_r - np.log(scale)  # r / scale could overflow
        usable = np.isfinite(reduced) & valid
        if usable.all():
            return (_each_alpha(_log_density, reduced, alpha) - log_r)[()]
        values = _each_alpha(_log_density, np.where(usable, reduced, 0), np.where(valid, alpha, 2))
        return np.where(usable, values - log_r, np.where(valid & ~np.isnan(r), -np.inf, np.nan))[()]

    def fit(
        self, data: ArrayLike | stats.CensoredData, *args: Any, **keywords: Any
    ) -> tuple[float, float, float]:
        """The maximum-likelihood `(alpha, loc, scale)`. `loc` is 0 unless `floc` is given.

        `falpha` and `fscale` hold a parameter fixed. Exact zeros count as very small echoes.
        """
        keywords.setdefault("floc", 0)
        if isinstance(data, stats.CensoredData) or keywords.get("method", "mle").lower() != "mle":
            return super().fit(data, *args, **keywords)
        alphas = [keywords.pop(name) for name in ("f0", "falpha", "fix_alpha") if name in keywords]
        if unknown := keywords.keys() - {"floc", "fscale", "loc", "scale", "method", "optimizer"}:
            raise TypeError(f"Unknown arguments: {', '.join(sorted(unknown))}.")
        r = np.subtract(data, keywords["floc"], dtype=float).ravel()
        if not (np.isfinite(r).all() and (r >= 0).all() and r.any()):
            raise InputError("fit needs finite amplitudes: none negative, and not all zero.")
        log_r = np.log(np.maximum(r, r[r > 0].min() / 2))
        least = log_r.min()
        counts = np.bincount(np.rint((log_r - least) / FIT_BIN).astype(np.intp))
        bins = np.flatnonzero(counts)
        x, weights, mean = least + FIT_BIN * bins, counts[bins] / r.size, log_r.mean()

        def profile(alpha: float) -> tuple[float, float]:
            """The least cost at this α, and the log γ that has it."""
            density = log_density(alpha)
            if "fscale" in keywords:
                log_scale = np.log(keywords["fscale"])
            else:
                start = mean - np.log(2) + np.euler_gamma * (1 - 1 / alpha)
                shift = optimize.brent(
                    lambda by: -weights @ density(x - start - by), brack=(-0.1, 0.1), tol=1e-6
                )
                log_scale = start + shift
            return -weights @ density(x - log_scale), log_scale

        if not alphas:
            found = optimize.minimize_scalar(lambda a: profile(a)[0], bounds=(LEAST_ALPHA, 2))
            alphas = [found.x if found.fun < profile(2)[0] else 2]
        alpha = float(alphas[0])
        if not self._argcheck(alpha):
            raise InputError(f"alpha must be from {LEAST_ALPHA} to 2, not {alpha}.")
        scale = keywords.get("fscale") or np.exp(profile(alpha)[1])
        return alpha, float(keywords["floc"]), float(scale)

    def _argcheck(self, alpha: float | np.ndarray) -> bool | np.ndarray:
        return (alpha >= LEAST_ALPHA) & (alpha <= 2)

    def _fitstart(
        self, data: ArrayLike | stats.CensoredData, args: object = None
    ) -> tuple[float, float, float]:
        values = data._uncensor() if isinstance(data, stats.CensoredData) else data
        return 1.5, 0, float(np.median(np.asarray(values))) / 1.7

    def _logpdf(self, r: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return self.logpdf(r, alpha)

    def _pdf(self, r: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return np.exp(self.logpdf(r, alpha))

    def _cdf(self, r: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return special.expit(_each_alpha(_log_odds, r, alpha))

    def _sf(self, r: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return special.expit(-_each_alpha(_log_odds, r, alpha))

    def _logcdf(self, r: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return special.log_expit(_each_alpha(_log_odds, r, alpha))

    def _logsf(self, r: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return special.log_expit(-_each_alpha(_log_odds, r, alpha))

    def _ppf(self, q: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return _each_alpha(_quantile, special.logit(q), alpha)

    def _isf(self, q: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return _each_alpha(_quantile, -special.logit(q), alpha)

    def _munp(self, order: int, alpha: np.ndarray) -> np.ndarray:
        rayleigh = 2.0**order * special.gamma(1 + order / 2)
        finite = order < alpha  # as only the first moment of a heavy tail can be
        heavy = np.exp(log_moment(np.ones(()), np.where(finite, alpha, 2)).real)
        return np.where(alpha == 2, rayleigh, np.where(finite, heavy, np.inf))

    def _stats(self, alpha: np.ndarray) -> tuple[np.ndarray, ...]:
        variance, skew, kurtosis = stats.rayleigh.stats(scale=np.sqrt(2), moments="vsk")
        higher = ((variance, np.inf), (skew, np.nan), (kurtosis, np.nan))
        return self._munp(1, alpha), *(np.where(alpha == 2, *pair) for pair in higher)

    def _rvs(self, alpha: np.ndarray, size: Shape, random_state: np.random.Generator) -> np.ndarray:
        """A Rayleigh amplitude whose power is positive (α/2)-stable, by Kanter's formula."""
        index = alpha / 2
        angle = np.pi * (1 - random_state.uniform(size=size))
        wait = random_state.standard_exponential(size)
        log_power = np.log(np.sin(index * angle)) - np.log(np.sin(angle)) / index
        log_power += special.xlogy(1 / index - 1, np.sin((1 - index) * angle) / wait)
        return 2 * np.exp(log_power / 2) * np.sqrt(random_state.standard_exponential(size))


def _each_alpha(
    function: Callable[[float, np.ndarray], np.ndarray], x: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    """`function(α, x)` over broadcast arrays. Each distinct α costs one table."""
    one = np.size(alpha) > 0 and np.min(alpha) == np.max(alpha)
    x, alpha = np.broadcast_arrays(x, alpha)
    points, result = x.ravel(), np.empty(x.size)
    groups: list[Any] = [part for (part,) in slabs(whole([x.size]), 0, IN_CACHE)]
    if x.size and not one:
        order = np.argsort(alpha, axis=None)
        groups = np.split(order, np.flatnonzero(np.diff(alpha.flat[order])) + 1)
    for group in groups:
        first = group.start if one else group[0]
        result[group] = function(float(alpha.flat[first]), points[group])
    return result.reshape(x.shape)


def _log_density(alpha: float, x: np.ndarray) -> np.ndarray:
    return log_density(alpha)(x)


def _log_odds(alpha: float, r: np.ndarray) -> np.ndarray:
    if alpha < 2:
        return log_odds(alpha)(np.log(r))
    with np.errstate(over="ignore", divide="ignore"):
        power = r**2 / 4
        return power + np.where(r < 1e-9, 2 * np.log(r / 2), np.log(-np.expm1(-power)))


def _quantile(alpha: float, odds: np.ndarray) -> np.ndarray:
    if alpha == 2:
        return 2 * np.sqrt(-special.log_expit(-odds))
    with np.errstate(over="ignore"):
        return np.exp(log_odds(alpha).inverse(odds))


alpha_rayleigh = AlphaRayleigh(a=0.0, name="alpha_rayleigh", shapes="alpha")
