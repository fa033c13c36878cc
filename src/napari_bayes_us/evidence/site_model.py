"""What differs between labelling single voxels and labelling cells of one speckle grain."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.evidence.echoes import Echoes
from napari_bayes_us.evidence.grid import Grid
from napari_bayes_us.potts import LARGEST_BETA
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.potts.layout import COUPLING_UNIT, whole_coupling

NEGLIGIBLE = 1e-3  # a class with a smaller share of the sites counts as unused
Counts = Callable[[Box], np.ndarray]  # (K, ...): how often each class was drawn in a box of sites


@dataclass(frozen=True)
class SiteModel(ABC):
    """The sites of a `grid`. What is not abstract here is right for sites that are independent."""

    grid: Grid
    spacing: tuple[float | None, ...] | None  # of the voxels; None to couple all axes alike

    infers_beta: ClassVar[bool]  # whether β is a finding, which has to converge as well
    finer_blurs: ClassVar[tuple[float, ...]] = ()  # in sites: more scales at which to seek a start
    smallest_region: ClassVar[int] = 0  # in sites: a class of smaller patches is no tissue
    margin: ClassVar[int] = 0  # in sites: how far beyond a box `weights` reads

    @property
    def blur(self) -> float:
        """In sites: the deviation of the Gaussian that spreads a site's counts over voxels."""
        return 0.0

    @property
    def mean_coupling(self) -> float:
        return 1.0

    @property
    def beta_range(self) -> tuple[float, float]:
        """The ends of β's uniform prior."""
        return 0.0, LARGEST_BETA

    @cached_property
    def couplings(self) -> tuple[float, ...]:
        """Multiples of β per axis. A boundary costs by its area, so as 1 / a site's length."""
        grid, couplings = self.grid, np.ones(len(self.grid.cell))
        steps = {a: step for a, step in enumerate(self.spacing or ()) if step and grid.shape[a] > 1}
        if steps:
            closeness = np.array([1 / step / grid.cell[axis] for axis, step in steps.items()])
            couplings[list(steps)] = np.maximum(closeness / closeness.mean(), 1 / COUPLING_UNIT)
        return tuple(whole_coupling(self.mean_coupling * couplings) / COUPLING_UNIT)

    def score(
        self, lattice: Lattice, betas: np.ndarray, weights: np.ndarray, log_likelihood: np.ndarray
    ) -> np.ndarray:
        """Roughly each chain's log evidence, up to a constant, to rank labellings of these sites.

        Each class in use pays the Bayesian information criterion's price for three parameters.
        """
        sites = lattice.sizes[0].sum()
        used = np.count_nonzero(lattice.sizes > NEGLIGIBLE * sites, axis=1)
        fit = self._log_evidence(lattice, betas, weights, log_likelihood, used)
        return fit - 1.5 * used * np.log(sites)

    @abstractmethod
    def _log_evidence(
        self, lattice: Lattice, betas: np.ndarray, weights: np.ndarray, log_likelihood: np.ndarray,
        used: np.ndarray,
    ) -> np.ndarray: ...  # fmt: skip

    def shares(self, log_likelihoods: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each site's part in `score`, from its log likelihood under its label."""
        return log_likelihoods

    def cool(self, lattice: Lattice, weights: np.ndarray, rng: np.random.Generator) -> bool:
        """Remove the chance flips that would blur `score`. Returns whether labels were moved."""
        return False

    def bin_edges(self, echoes: Echoes, edges: np.ndarray) -> np.ndarray:
        """Where the contents of bins of level with these `edges` truly end."""
        return edges

    def tempering(self, levels: np.ndarray, labels: np.ndarray) -> float:
        """The power of a site's likelihood, from a sample's levels (or NaN) and rough labels."""
        return 1.0

    def weights(self, counts: Counts, sites: Box, levels: np.ndarray) -> np.ndarray:
        """What each class of these mean `levels` weighs at some sites, for upsampling."""
        return counts(sites)

    def sharpened(self, weights: np.ndarray) -> np.ndarray:
        """Upsampled `weights` in proportion to probabilities. It may change them in place."""
        return weights
