"""Sums over a field's sites. All are integers, so they do not depend on how it is chunked."""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.potts.layout import COUPLING_UNIT
from napari_bayes_us.potts.narrow import add
from napari_bayes_us.potts.sites import (
    BLOCK,
    Integer,
    Span,
    Steps,
    Word,
    agreement,
    boosts,
    first_site,
    neighbour_rows,
    neighbourhood,
    own_agreement,
)

FIXED_POINT = 2.0**20


@compiled
def count_codes(labels: np.ndarray, codes: np.ndarray, histogram: np.ndarray) -> None:
    for i in range(len(labels)):
        histogram[labels[i], codes[i]] += 1


@compiled
def add_to_tally(tally: np.ndarray, labels: np.ndarray, first: int) -> None:
    """Count labels 1..K-1 of each chain, from site `first` on. The rest went to class K."""
    for colour in range(2):
        for start in range(0, tally.shape[2], BLOCK):
            for k in range(len(tally)):
                counts, label = tally[k, colour, start : start + BLOCK], np.uint8(k + 1)
                for chain in range(len(labels)):
                    own = labels[chain, colour, first + start :]
                    for i in range(len(counts)):
                        counts[i] = add(counts[i], own[i] == label)


@compiled
def disagreements(tally: np.ndarray, draws: int) -> int:
    """Summed over the sites: the chance that two of a site's tallied `draws` differ."""
    counts, total = tally.reshape(len(tally), -1), 0
    for i in range(counts.shape[1]):
        rest, alike = np.int64(draws), np.int64(0)
        for k in range(len(counts)):
            rest -= np.int64(counts[k, i])
            alike += np.int64(counts[k, i]) ** 2
        total += int(FIXED_POINT * (1 - (alike + rest**2) / draws**2))
    return total


@compiled
def like_coupling(
    labels: np.ndarray, edges: np.ndarray | None, steps: Steps, couplings: Word, owned: Span
) -> int:
    """The summed coupling between like neighbours. Each edge has one end of the second colour."""
    agree, total = np.empty(BLOCK, np.uint8), 0
    stop = first_site(owned[1], 1)
    for start in range(first_site(owned[0], 1), stop, BLOCK):
        own = labels[1, start : min(start + BLOCK, stop)]
        rows = neighbour_rows(labels, 1, start, steps)
        if edges is None:
            own_agreement(own, rows, couplings, agree)
        else:
            for i in range(len(own)):
                agree[i] = agreement(neighbourhood(rows, i), own[i], edges[1, start + i])
        partial = np.uint32(0)
        for i in range(len(own)):
            partial = add(partial, agree[i] if own[i] else np.uint8(0))
        total += int(partial)
    return total


@inlined
def _conditional(
    label: Integer, neighbours: Word, couplings: Word, weights: np.ndarray, boost: np.ndarray
) -> tuple[int, int, int]:
    total = mean = square = 0.0
    for k in range(len(weights)):
        agree = agreement(neighbours, k + 1, couplings)
        weight = weights[k] * boost[agree]
        total += weight
        mean += weight * agree
        square += weight * agree * agree
    mean, square = mean / total, square / total
    own = agreement(neighbours, label, couplings)
    return (
        round(FIXED_POINT * np.log(weights[label - 1] * boost[own] / total)),
        round(FIXED_POINT * (own - mean) / COUPLING_UNIT),
        round(FIXED_POINT * (square - mean * mean) / COUPLING_UNIT**2),
    )


@compiled
def conditionals(
    labels: np.ndarray, codes: np.ndarray, edges: np.ndarray | None, steps: Steps, couplings: Word,
    weights: np.ndarray, use_codes: bool, beta: float, owned: Span,
) -> np.ndarray:  # fmt: skip
    """Σ log P(label | neighbours, code) over free sites, with its slope and curvature in β.

    Without `use_codes` every site reads row 0 of `weights`; if that is flat, the sum is the log
    pseudo-likelihood.
    """
    boost = boosts(beta)
    value = slope = curvature = 0
    last, terms = (np.uint8(0), np.uint64(0), np.uint64(0), 0), (0, 0, 0)
    for colour in range(2):
        start, stop = first_site(owned[0], colour), first_site(owned[1], colour)
        own, code = labels[colour, start:stop], codes[colour, start:stop]
        rows = neighbour_rows(labels, colour, start, steps)
        for i in range(len(own)):
            if code[i] == len(weights):
                continue
            local = couplings if edges is None else edges[colour, start + i]
            site = (own[i], neighbourhood(rows, i), local, int(code[i]) * use_codes)
            if site != last:  # inside a region, site after site is the same
                last, terms = site, _conditional(own[i], site[1], local, weights[site[3]], boost)
            value += terms[0]
            slope += terms[1]
            curvature += terms[2]
    return np.array([value, slope, curvature])
