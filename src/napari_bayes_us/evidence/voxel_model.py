"""The published model: every voxel is a site, and separate evidence. No constant is fitted."""

import numpy as np

from napari_bayes_us.evidence.echoes import Echoes
from napari_bayes_us.evidence.site_model import SiteModel
from napari_bayes_us.potts import LARGEST_BETA
from napari_bayes_us.potts.lattice import Lattice

BETAS = np.linspace(0, LARGEST_BETA, 201)[:, None]


class VoxelModel(SiteModel):
    """Its probabilities are posterior frequencies, with no correction."""

    infers_beta = True
    finer_blurs = (0.55,)  # the tissues may be mixed as finely as single voxels

    def bin_edges(self, echoes: Echoes, edges: np.ndarray) -> np.ndarray:
        """Halfway between the whole numbers that the voxels can take."""
        if not echoes.whole_numbers:
            return edges
        if (grey := echoes.grey) is not None:
            return (np.ceil(edges / grey.nepers_per_grey) - 0.5) * grey.nepers_per_grey
        return np.log((np.ceil(np.exp(edges) * echoes.unit) - 0.5) / echoes.unit)

    def _log_evidence(
        self, lattice: Lattice, betas: np.ndarray, weights: np.ndarray, log_likelihood: np.ndarray,
        used: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """Chib's identity, p(y) = p(y | z) p(z) / p(z | y), with two approximations.

        The labels' posterior is the product of its conditionals, and the prior's normalising
        constant is Bethe's.
        """
        sites, shape = lattice.sizes[0].sum(), np.array(self.grid.shape)
        like, every = lattice.like_coupling(), lattice.total_coupling
        strengths = np.array(self.couplings) * (shape > 1)
        edges = strengths * (1 - 1 / shape)
        edges = every * edges / max(edges.sum(), 1e-9) / np.maximum(strengths, 1e-9)  # per axis

        others = used - 1
        disordered = sites * np.log(used) + sum(
            count * np.log((np.exp(BETAS * strength) + others) / used)
            for count, strength in zip(edges, strengths, strict=True)
        )
        ordered = BETAS * every + sites * np.log1p(others * np.exp(-2 * BETAS * strengths.sum()))
        log_prior = (BETAS * like - np.maximum(disordered, ordered)).max(axis=0)
        return log_likelihood + log_prior - lattice.conditionals(betas, weights)[0]
