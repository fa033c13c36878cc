"""The Swendsen-Wang move, which relabels whole patches where a sweep can only nibble at them.

Like neighbours are bonded with probability 1 - exp(-β · coupling). Given the bonds the prior has no
more say, so each cluster draws a class from the product of its sites' weights.
"""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.core.lanes import Pointer, flat
from napari_bayes_us.potts.sites import Integer, Steps, Word, boosts_at, mix


@inlined
def _uniform(key: np.uint64, counter: Integer) -> float:
    return ((mix(key, counter) >> np.uint64(11)) + 0.5) * 2.0**-53


@inlined
def _place(site: int, size: int) -> int:
    return (site & 1) * size + (site >> 1)


@inlined
def _root(parents: Pointer, site: int) -> int:
    while parents[site] != site:
        parents[site] = parents[parents[site]]
        site = parents[site]
    return site


def flip_clusters(
    labels: np.ndarray, codes: np.ndarray, steps: Steps, couplings: Word, log_weights: np.ndarray,
    beta: float, key: np.uint64, histogram: np.ndarray,
) -> None:  # fmt: skip
    """One move of a whole lattice, in place, with arguments as for `kernel.sweep`.

    A cluster that holds a frozen site keeps its label.
    """
    room = np.arange(labels.size), np.zeros((labels.size, log_weights.shape[1]))
    _flip(labels, codes, steps, couplings, log_weights, boosts_at(-beta), key, histogram, *room)


@compiled
def _flip(
    labels: np.ndarray, codes: np.ndarray, steps: Steps, couplings: Word, log_weights: np.ndarray,
    unbonded: np.ndarray, key: np.uint64, histogram: np.ndarray, parents: np.ndarray,
    sums: np.ndarray,
) -> None:  # fmt: skip
    """Sites are flat positions here. A cluster's root is its first, and holds its `sums`."""
    (frozen, classes), sites, size = log_weights.shape, labels.size, labels.shape[1]
    label_at, code_at, roots, fits = flat(labels), flat(codes), flat(parents), flat(sums)
    for axis in range(3):
        chance = flat(unbonded)[couplings >> 16 * axis & 255]
        for site in range(steps[axis], sites if chance < 1 else 0):
            other = site - steps[axis]
            label = label_at[_place(site, size)]
            like = label != 0 and label_at[_place(other, size)] == label
            if like and _uniform(key, 3 * site + axis) > chance:
                one, two = _root(roots, site), _root(roots, other)
                roots[one] = roots[two] = one if one < two else two
    for site in range(sites):
        root, code = roots[roots[site]], np.int64(code_at[_place(site, size)])
        roots[site] = root
        for k in range(classes):
            fit = np.nan if code == frozen else flat(log_weights)[code * classes + k]
            fits[root * classes + k] += fit
    for site in range(sites):
        root, place = roots[site], _place(site, size)
        if np.isnan(fits[root * classes]):
            continue
        new, best = np.int64(label_at[_place(root, size)]), -np.inf
        for k in range(classes if root == site else 0):  # the best after Gumbel noise is a draw
            noise = np.log(-np.log(_uniform(key, 3 * sites + site * classes + k)))
            if fits[root * classes + k] - noise > best:
                new, best = np.int64(k + 1), fits[root * classes + k] - noise
        flat(histogram)[label_at[place] * (frozen + 1) + code_at[place]] -= 1
        flat(histogram)[new * (frozen + 1) + code_at[place]] += 1
        label_at[place] = new
