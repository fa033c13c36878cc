"""An estimate of the log evidence of a labelling, to rank starts, chains and numbers of classes.

On single voxels it is Chib's identity, p(y) = p(y | z) p(z) / p(z | y), with the posterior of the
labels replaced by the product of its conditionals and the prior's normalising constant by its Bethe
approximation. That would reward labels that follow correlated speckle, so on larger cells it is the
joint density, at a fixed price for each face of a boundary.
"""

import numpy as np

from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.segmentation.options import LARGEST_BETA
from napari_bayes_us.segmentation.survey import Survey, firmness

NEGLIGIBLE = 1e-3  # a class with a smaller share of the cells counts as unused
FACE = 0.7  # nats for a face between unlike cells
BETAS = np.linspace(0, LARGEST_BETA, 201)[:, None]


def face_price(survey: Survey) -> float:
    """`FACE` as a value of β."""
    return FACE / firmness(survey.grid)


def log_evidence(
    lattice: Lattice, survey: Survey, betas: np.ndarray, weights: np.ndarray,
    log_likelihood: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """For each chain, up to a constant that is the same for every labelling of these cells."""
    sizes = lattice.histogram.sum(axis=2)
    sites, shape = sizes[0].sum(), np.array(survey.grid.shape)
    like, every = lattice.like_coupling(), lattice.total_coupling
    used = np.count_nonzero(sizes > NEGLIGIBLE * sites, axis=1)
    occam = 1.5 * used * np.log(sites)
    if survey.grid.volume > 1:
        return log_likelihood - face_price(survey) * (every - like) - occam
    strengths = np.array(survey.couplings) * (shape > 1)
    edges = strengths * (1 - 1 / shape)
    edges = every * edges / max(edges.sum(), 1e-9) / np.maximum(strengths, 1e-9)  # per axis

    others = used - 1
    disordered = sites * np.log(used) + sum(
        count * np.log((np.exp(BETAS * strength) + others) / used)
        for count, strength in zip(edges, strengths, strict=True)
    )
    ordered = BETAS * every + sites * np.log1p(others * np.exp(-2 * BETAS * strengths.sum()))
    log_prior = (BETAS * like - np.maximum(disordered, ordered)).max(axis=0)
    return log_likelihood + log_prior - lattice.conditionals(betas, weights)[0] - occam
