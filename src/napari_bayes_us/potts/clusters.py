"""The Swendsen-Wang move, which relabels whole patches where a sweep can only nibble at them.

Like neighbours are bonded with probability 1 - exp(-β · coupling). Given the bonds the prior has no
more say, so each cluster draws a class from the product of its sites' weights.
"""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.potts.layout import COUPLING_UNIT
from napari_bayes_us.potts.sites import Integer, Steps, Word, mix


@inlined
def _uniform(key: np.uint64, counter: Integer) -> float:
    return ((mix(key, counter) >> np.uint64(11)) + 0.5) * 2.0**-53


@inlined
def _root(parents: np.ndarray, site: Integer) -> np.int64:
    while parents[site] != site:
        parents[site] = parents[parents[site]]
        site = parents[site]
    return np.int64(site)


@compiled
def _roots(
    labels: np.ndarray, steps: Steps, couplings: Word, beta: float, key: np.uint64
) -> np.ndarray:
    """Draw the bonds, and give each flat position the first one of its cluster."""
    parents = np.arange(labels.size)
    for axis in range(3):
        strength = (couplings >> np.uint64(16 * axis)) & np.uint64(255)
        unbonded, step = np.exp(-beta * strength / COUPLING_UNIT), steps[axis]
        for site in range(step, labels.size if strength else 0):
            label, other = labels[site & 1, site >> 1], site - step
            like = label != 0 and labels[other & 1, other >> 1] == label
            if like and _uniform(key, 3 * site + axis) > unbonded:
                one, two = _root(parents, site), _root(parents, other)
                parents[max(one, two)] = min(one, two)
    for later in range(labels.size):
        parents[later] = parents[parents[later]]
    return parents


@compiled
def flip_clusters(
    labels: np.ndarray, codes: np.ndarray, steps: Steps, couplings: Word, log_weights: np.ndarray,
    beta: float, key: np.uint64, histogram: np.ndarray,
) -> None:  # fmt: skip
    """One move of a whole lattice, in place, with arguments as for `kernel.sweep`.

    A cluster that holds a frozen site keeps its label.
    """
    frozen, classes = log_weights.shape
    roots, sites = _roots(labels, steps, couplings, beta, key), labels.size
    sums, held = np.zeros((sites, classes)), np.zeros(sites, np.bool_)
    for site in range(sites):
        root, code = roots[site], codes[site & 1, site >> 1]
        if code == frozen:
            held[root] = True
        else:
            for k in range(classes):
                sums[root, k] += log_weights[code, k]
    for site in range(sites):
        root, code = roots[site], codes[site & 1, site >> 1]
        if not held[root]:
            histogram[labels[site & 1, site >> 1], code] -= 1
            if root == site:  # the largest sum after Gumbel noise is a draw
                for k in range(classes):
                    sums[root, k] -= np.log(-np.log(_uniform(key, 3 * sites + site * classes + k)))
                labels[site & 1, site >> 1] = 1 + np.argmax(sums[root])
            labels[site & 1, site >> 1] = labels[root & 1, root >> 1]
            histogram[labels[site & 1, site >> 1], code] += 1
