"""The homodyned-K law: a constant echo plus a diffuse one whose power is a gamma variate.

The diffuse echo is isotropic, and the chance P(ρ) that it is shorter than ρ has a closed form. The
amplitude is below r when that echo falls in a circle of radius r around minus the constant one, ε.
By Green's theorem this is a smooth integral round the circle, of which 24 nodes suffice:

    F(r) = 1/π ∫ P(ρ) (r² − rε cos φ) / ρ² dφ from 0 to π, with ρ² = r² + ε² − 2rε cos φ.
"""

import numpy as np
from scipy import special

# The lowest, starting and highest value of: 1/μ, the log of the root mean power, and the constant
# echo's share of that power.
RANGES = np.array([(0.01, 0.3, 5), (-np.inf, 0, np.inf), (0, 0.3, 0.98)]).T
_NODES, _WEIGHTS = special.roots_sh_legendre(24)
_ANGLES, _WEIGHTS = np.pi * _NODES**2, 2 * _NODES * _WEIGHTS  # crowded where ρ can be small
_LOG_SQUARES = np.linspace(-20, 12, 513)  # of ρ, over the diffuse power


def report(inverse_mu: np.ndarray, location: np.ndarray, share: np.ndarray) -> dict:
    return {"mu": 1 / inverse_mu, "k": np.sqrt(share / (1 - share)), "omega": np.exp(2 * location)}


def cdf(point: np.ndarray, log_amplitude: np.ndarray) -> np.ndarray:
    """At a `point` like a row of `RANGES`."""
    inverse_mu, location, share = point
    constant = np.sqrt(max(share, 0) / (1 - share))
    r = np.exp(np.clip(log_amplitude - location, -100, 100))[..., None] / np.sqrt(1 - share)
    square = (r - constant) ** 2 + 4 * r * constant * np.sin(_ANGLES / 2) ** 2
    kernel = _WEIGHTS * r * (r - constant * np.cos(_ANGLES)) / square
    hazard = _cumulative_hazard(1 / inverse_mu, np.log(square))
    # Far out, the complement is summed, so that the tail keeps its relative accuracy.
    below, above = (kernel * -np.expm1(-hazard)).sum(-1), (kernel * np.exp(-hazard)).sum(-1)
    return np.where(r[..., 0] > 2 * constant + 1, 1 - above, below).clip(0, 1)


def _cumulative_hazard(mu: float, log_square: np.ndarray) -> np.ndarray:
    """−log(1 − P) of the K law with unit power. Its logarithm is nearly linear in log ρ."""
    x = 2 * np.sqrt(mu) * np.exp(_LOG_SQUARES / 2)
    hazard = x + special.gammaln(mu) - np.log(2) - mu * np.log(x / 2) - np.log(special.kve(mu, x))
    known = hazard > 1e-9  # below, the Bessel function overflows or rounding takes over
    grid, logs = _LOG_SQUARES[known], np.log(hazard[known])
    beyond = min(mu, 1) * np.minimum(log_square - grid[0], 0)
    return np.exp(np.interp(log_square, grid, logs) + beyond)
