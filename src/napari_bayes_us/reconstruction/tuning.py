"""The noise and prior variances that maximise the evidence: EM, and a shortcut to its limit.

This is empirical Bayes: the posterior takes the estimates as known, and leaves out their error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import exp, log
from typing import NamedTuple, Self

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.reconstruction.conjugate import ConvergenceError

TINY = 1e-300


class Variances(NamedTuple):
    """σ² and τ², each None while it has yet to be estimated."""

    noise: float | None = None
    prior: float | None = None

    @property
    def weight(self) -> float:
        """λ = σ² / τ², once they are known."""
        return (self.noise or 1.0) / (self.prior or 1.0)


class Moments(NamedTuple):
    """The E step at one weight λ. With the mean μ and d = tr(R⁻¹ A C Aᴴ) / σ²:

    Attributes:
        misfit: (y − A μ)ᴴ R⁻¹ (y − A μ).
        penalty: μᴴ P μ.
        fitted: d, less the prior's free directions.
        free: The number of those directions.
        slack: The number of observations, less d.
        unseen: The number of unknowns, less d.
    """

    misfit: float
    penalty: float
    fitted: float
    free: float
    slack: float
    unseen: float

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))


def em_step(at: Moments, noise: float, prior: float) -> tuple[float, float]:
    """The next σ² and τ²: each an expected square, which is the square at the mean plus a trace."""
    trace = at.fitted + at.free
    return (
        (at.misfit + noise * trace) / (trace + at.slack),
        (at.penalty + prior * at.unseen) / (at.fitted + at.unseen),
    )


def _limits(at: Moments, given: Variances) -> tuple[float, float]:
    """The variances that `em_step` would leave unchanged, if the moments stayed as they are."""
    noise = given.noise or max(at.misfit / max(at.slack, TINY), TINY)
    return noise, given.prior or max(at.penalty / max(at.fitted, TINY), TINY)


def inseparable() -> InputError:
    return InputError(
        "The data cannot separate the noise variance from the prior variance: under this blur "
        "and prior, image and noise have the same spectrum. Give noise_variance or "
        "prior_variance, or choose another prior."
    )


def tune(
    moments: Callable[[float], Moments],
    given: Variances,
    start: float,
    bounds: tuple[float, float],
    tolerance: float,
) -> tuple[float, float]:
    """σ² and τ² at EM's fixed point, found as a root in log λ in a handful of E steps.

    The evidence rises with λ where the variances implied at λ ask for a larger one. Where it
    rises all the way to one of the `bounds`, that bound is the answer.
    """
    lowest, highest = map(log, bounds)
    here, step = min(max(log(start), lowest), highest), 0.0
    below, above = -np.inf, np.inf
    last: tuple[float, float] | None = None
    for _ in range(100):
        weight = exp(here)
        at = moments(weight)
        noise, prior = _limits(at, given)
        pull = log(noise) - log(prior) - here
        below, above = (here, above) if pull > 0 else (below, here)
        slope = (pull - last[1]) / (here - last[0]) if last else -0.5
        reach = max(2.0, 2 * abs(step))
        step = float(np.clip(-pull / slope if slope < 0 else np.sign(pull) * reach, -reach, reach))
        if not below <= here + step <= above:
            step = (below + above) / 2 - here
        step = min(max(step, lowest - here), highest - here)
        if abs(step) < tolerance:
            break
        last, here = (here, pull), here + step
    else:
        raise ConvergenceError(
            "The search for the variances did not converge. Give noise_variance and prior_variance."
        )
    if given.prior:
        noise = given.prior * weight
    elif not given.noise:
        noise = max((at.misfit + weight * at.penalty) / (at.slack + at.fitted), 1e-200)
    noise, prior = em_step(at, noise, noise / weight)
    return given.noise or noise, given.prior or prior


@dataclass(frozen=True)
class Modes:
    """Whitened data in a basis where mode k is independent with variance σ² + τ² gain_k.

    Modes of nearly equal gain are pooled, so a step of the search costs nothing.

    Attributes:
        gain: |h|² / (noise spectrum × prior precision), for the modes that the prior constrains.
        count: How many modes share each gain.
        power: Their summed squared magnitude.
        free: How many modes the prior leaves free. They say nothing of either variance.
        unknowns: The size of the image.
    """

    gain: np.ndarray
    count: np.ndarray
    power: np.ndarray
    free: float
    unknowns: float

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        arrays = zip(*((part.gain, part.count, part.power) for part in parts), strict=True)
        gain, count, power = map(np.concatenate, arrays)
        return cls(gain, count, power, sum(p.free for p in parts), sum(p.unknowns for p in parts))

    @classmethod
    def pooled(cls, gain: np.ndarray, count: np.ndarray, power: np.ndarray) -> Self:
        """Pool flat arrays into bins under 1% wide. Infinite gain marks a free mode."""
        with np.errstate(over="ignore"):
            bins = gain.astype(np.float32, copy=False).view(np.int32) >> 16  # a cheap logarithm
        total = np.bincount(bins, count)
        used = np.flatnonzero(total)
        gains, powers = (np.bincount(bins, count * values)[used] for values in (gain, power))
        return cls.of(gains / total[used], total[used], powers, total.sum())

    @classmethod
    def of(cls, gain: np.ndarray, count: np.ndarray, power: np.ndarray, unknowns: float) -> Self:
        held = np.isfinite(gain)
        return cls(gain[held], count[held], power[held], float(count[~held].sum()), unknowns)

    def moments(self, weight: float) -> Moments:
        left = weight / (weight + self.gain)
        kept = self.gain / (weight + self.gain)
        fitted = float(self.count @ kept)
        return Moments(
            misfit=float(self.power @ left**2),
            penalty=float(self.power @ (left * kept)) / weight,
            fitted=fitted,
            free=self.free,
            slack=float(self.count @ left),
            unseen=self.unknowns - self.free - fitted,
        )

    def deviance(self, noise: float, prior: float) -> float:
        """Σ log(variance) + power / variance: the evidence falls as this rises."""
        variance = noise + prior * self.gain
        return float(self.count @ np.log(variance) + (self.power / variance).sum())

    def misfit_at_cutoff(self, noise: float, prior: float) -> float:
        """How far the power near the filter's cut-off is from the model's, in standard errors."""
        variance = noise + prior * self.gain
        weights = noise / variance * (1 - noise / variance)
        spread = np.sqrt(2 * self.count @ weights**2)
        return float(weights @ (self.power / variance - self.count) / (spread + TINY))

    def least_risk(self, noise: float, prior: float) -> float:
        """The τ² near `prior` with the least unbiased estimate of the error in A x (Mallows)."""
        priors = prior * np.geomspace(1 / 256, 4, 121)
        moments = (self.moments(noise / each) for each in priors)
        return float(priors[np.argmin([at.misfit + 2 * noise * at.fitted for at in moments])])

    def tuned(self, given: Variances) -> tuple[float, float]:
        """σ² and τ² at the highest peak of the evidence."""
        seen = self.gain[self.gain > 0]
        if not seen.size or (given == (None, None) and np.ptp(self.gain) <= 1e-5 * seen.max()):
            raise inseparable()
        bounds = max(seen.min(), 1e-24 * seen.max()) * 1e-4, seen.max() * 1e4
        if given.noise and self.power.any():  # a known noise may lie far below the data
            bounds = min(bounds[0], given.noise * seen.min() / self.power.sum()), bounds[1]
        if given.prior:
            bounds = bounds[0], max(bounds[1], self.power.sum() / given.prior)

        def deviance(weight: float) -> float:
            best = (self.power * weight / (weight + self.gain)).sum() / self.count.sum()
            noise = given.noise or (given.prior * weight if given.prior else max(best, 1e-200))
            return self.deviance(noise, noise / weight)

        start = min(np.geomspace(*bounds, 60), key=deviance)
        return tune(self.moments, given, start, bounds, 1e-8)
