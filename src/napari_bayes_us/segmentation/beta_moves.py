"""Moves for β, the granularity of the Potts prior, under a uniform prior.

The prior's normalising constant is out of reach. The likelihood-free and exchange moves compare the
labels with a field simulated from them at the proposed β; as that takes a few sweeps rather than
infinitely many, they are approximate, like the pseudo-likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from napari_bayes_us.potts.lattice import Lattice, sweep_keys

# All in units of the noise in the simulated statistic, so that any size of lattice mixes alike.
TOLERANCE = 1.2
STEP = 2.0
FAR = 3.0


@dataclass(frozen=True)
class BetaMoves:
    """Moves of every chain's β, between `least` and `most`."""

    lattice: Lattice
    least: float
    most: float
    rng: np.random.Generator

    def fit(self, betas: np.ndarray, steps: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Newton steps up the pseudo-likelihood. Also returns the information about β."""
        for _ in range(steps):
            _, slope, information = self.lattice.conditionals(betas)
            information = np.maximum(information, 1.0)
            change = np.clip(slope / information, -0.3, 0.3)
            betas = np.clip(betas + change, self.least, self.most)
            if (np.abs(change) < 0.02).all():
                break
        return betas, information

    def approach(
        self, method: str, betas: np.ndarray, information: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """For burn-in: a Newton step to where `move` would settle, and whether that was far off.

        From afar the likelihood-free move accepts nothing, and the others take hundreds of steps.
        """
        if method == "pseudolikelihood":
            nearer = self.fit(betas)[0]
        else:
            step = np.clip(self._excess(betas) / (1.5 * information), -0.2, 0.2)
            nearer = np.clip(betas - step, self.least, self.most)
        return nearer, bool((np.abs(nearer - betas) * np.sqrt(information) > FAR).any())

    def move(self, method: str, betas: np.ndarray, information: np.ndarray) -> np.ndarray:
        """One Metropolis-Hastings move."""
        if method == "pseudolikelihood":
            return self._pseudolikelihood_move(betas)
        noise, span = np.sqrt(information), self.most - self.least
        proposed = betas + STEP / noise * self.rng.standard_normal(len(betas))
        proposed = self.most - np.abs((proposed - self.least) % (2 * span) - span)  # reflected
        excess = self._excess(proposed)
        if method == "abc":
            accepted = np.abs(excess) < TOLERANCE * noise
        else:
            accepted = (proposed - betas) * excess < self.rng.standard_exponential(len(betas))
        return np.where(accepted, proposed, betas)

    def _excess(self, betas: np.ndarray) -> np.ndarray:
        return self.lattice.simulate(betas, sweep_keys(self.rng, len(betas)))

    def _pseudolikelihood_move(self, betas: np.ndarray) -> np.ndarray:
        """The proposal is the normal law that a Newton step implies, cut to the prior's range."""

        def around(at: np.ndarray) -> tuple[np.ndarray, ...]:
            value, slope, information = self.lattice.conditionals(at)
            width = 1 / np.sqrt(np.maximum(information, 1.0))
            centre = np.clip(at + slope * width**2, self.least, self.most)
            low, high = (ndtr((end - centre) / width) for end in (self.least, self.most))
            return value, centre, width, low, high

        def log_density(x: np.ndarray, *normal: np.ndarray) -> np.ndarray:
            centre, width, low, high = normal
            return -0.5 * ((x - centre) / width) ** 2 - np.log(width * (high - low))

        now, *forward = around(betas)
        proposed = forward[0] + forward[1] * ndtri(self.rng.uniform(forward[2], forward[3]))
        then, *backward = around(proposed)
        gain = then - now + log_density(betas, *backward) - log_density(proposed, *forward)
        return np.where(gain > -self.rng.standard_exponential(len(betas)), proposed, betas)
