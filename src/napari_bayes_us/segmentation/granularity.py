"""Moves for β, the granularity of the Potts prior, under a uniform prior from 0 to 2.

The prior's normalising constant is out of reach. The likelihood-free and exchange moves compare the
labels with a field simulated from them at the proposed β; as that takes a few sweeps rather than
infinitely many, they are approximate, like the pseudo-likelihood.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.segmentation.options import LARGEST_BETA

# All in units of the noise in the simulated statistic, so that any size of lattice mixes alike.
TOLERANCE = 1.2
STEP = 2.0
FAR = 3.0


def sweep_keys(rng: np.random.Generator, chains: int) -> np.ndarray:
    return rng.bit_generator.random_raw(chains)


def fit_pseudolikelihood(
    lattice: Lattice, betas: np.ndarray, steps: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Newton steps towards each chain's best β. Also returns the information about β."""
    for _ in range(steps):
        _, slope, information = lattice.conditionals(betas)
        information = np.maximum(information, 1.0)
        change = np.clip(slope / information, -0.3, 0.3)
        betas = np.clip(betas + change, 0, LARGEST_BETA)
        if (np.abs(change) < 0.02).all():
            break
    return betas, information


def approach(
    method: str, lattice: Lattice, betas: np.ndarray, information: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, bool]:  # fmt: skip
    """For burn-in: a Newton step to where `move` would settle, and whether any chain was far off.

    From afar the likelihood-free move accepts nothing, and the others take hundreds of steps.
    """
    if method == "pseudolikelihood":
        nearer = fit_pseudolikelihood(lattice, betas)[0]
    else:
        excess = lattice.simulate(betas, sweep_keys(rng, len(betas)))
        nearer = np.clip(betas - np.clip(excess / (1.5 * information), -0.2, 0.2), 0, LARGEST_BETA)
    return nearer, bool((np.abs(nearer - betas) * np.sqrt(information) > FAR).any())


def move(
    method: str, lattice: Lattice, betas: np.ndarray, information: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:  # fmt: skip
    """One Metropolis-Hastings move of every chain's β."""
    if method == "pseudolikelihood":
        return _pseudolikelihood_move(lattice, betas, rng)
    noise = np.sqrt(information)
    proposed = betas + STEP / noise * rng.standard_normal(len(betas))
    proposed = LARGEST_BETA - np.abs(proposed % (2 * LARGEST_BETA) - LARGEST_BETA)
    excess = lattice.simulate(proposed, sweep_keys(rng, len(betas)))
    if method == "abc":
        accepted = np.abs(excess) < TOLERANCE * noise
    else:
        accepted = (proposed - betas) * excess < rng.standard_exponential(len(betas))
    return np.where(accepted, proposed, betas)


def _pseudolikelihood_move(
    lattice: Lattice, betas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The proposal is the normal law that a Newton step implies, cut to the prior's range."""

    def around(at: np.ndarray) -> tuple[np.ndarray, ...]:
        value, slope, information = lattice.conditionals(at)
        width = 1 / np.sqrt(np.maximum(information, 1.0))
        centre = np.clip(at + slope * width**2, 0, LARGEST_BETA)
        return value, centre, width, ndtr(-centre / width), ndtr((LARGEST_BETA - centre) / width)

    def log_density(x: np.ndarray, *normal: np.ndarray) -> np.ndarray:
        centre, width, low, high = normal
        return -0.5 * ((x - centre) / width) ** 2 - np.log(width * (high - low))

    now, *forward = around(betas)
    proposed = forward[0] + forward[1] * ndtri(rng.uniform(forward[2], forward[3]))
    then, *backward = around(proposed)
    gain = then - now + log_density(betas, *backward) - log_density(proposed, *forward)
    return np.where(gain > -rng.standard_exponential(len(betas)), proposed, betas)
