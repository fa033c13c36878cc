"""Exact Potts posteriors of tiny lattices, by listing every labelling."""

import itertools

import numpy as np


def enumerate_potts(log_odds, beta, start, pinned=None, coupling=None):
    """Every labelling, its probability, and its summed coupling between like neighbours."""
    free = start > 0 if pinned is None else (start > 0) & ~pinned
    choices = np.array(list(itertools.product(range(1, len(log_odds) + 1), repeat=free.sum())))
    fields = np.repeat(start[None], len(choices), axis=0)
    fields[:, free] = choices
    like = like_coupling(fields, coupling)
    energy = beta * like + log_odds[:, free][choices - 1, np.arange(free.sum())].sum(axis=1)
    weight = np.exp(energy - energy.max())
    return fields, weight / weight.sum(), like


def like_coupling(fields, coupling=None):
    total = np.zeros(len(fields))
    for axis in range(1, fields.ndim):
        strength = np.broadcast_to(1 if coupling is None else coupling[axis - 1], fields.shape)
        along, strength = np.moveaxis(fields, axis, -1), np.moveaxis(strength, axis, -1)
        same = (along[..., 1:] == along[..., :-1]) & (along[..., 1:] > 0)
        total += (same * strength[..., :-1]).reshape(len(fields), -1).sum(axis=1)
    return total


def exact_marginals(fields, probability, classes):
    return np.stack([np.tensordot(probability, fields == k + 1, 1) for k in range(classes)])
