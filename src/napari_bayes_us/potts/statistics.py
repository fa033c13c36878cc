"""Sums over a field's sites. All are integers, so they do not depend on how it is chunked."""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.core.lanes import (
    Lanes,
    cast,
    flat,
    gather,
    load,
    log,
    repeated,
    scratch,
    store,
    total,
    view,
    where,
)
from napari_bayes_us.potts.layout import COUPLING_UNIT, SITES
from napari_bayes_us.potts.sites import (
    AROUND,
    LANE,
    WEIGHED,
    Span,
    Steps,
    Word,
    colour_span,
    neighbour_offsets,
    odds_of,
    own_agreement,
    set_pulls,
)

FIXED_POINT = 2.0**20


@compiled
def count_codes(labels: np.ndarray, codes: np.ndarray, histogram: np.ndarray) -> None:
    for i in range(len(labels)):
        histogram[labels[i], codes[i]] += 1


@compiled
def add_to_tally(tally: np.ndarray, labels: np.ndarray, first: int) -> None:
    """Count labels 1..K-1 of each chain, from site `first` on. The rest went to class K."""
    (classes, _, sites), (chains, _, size) = tally.shape, labels.shape
    counts, label_at, whole = flat(tally), flat(labels), sites - sites % SITES
    for colour in range(2):
        for start in range(0, whole, SITES):
            for k in range(classes):
                at = (2 * k + colour) * sites + start
                sums = load(counts, at, SITES)
                for chain in range(chains):
                    own = load(label_at, (2 * chain + colour) * size + first + start, SITES)
                    sums = where(own == k + 1, sums + 1, sums)
                store(counts, at, sums)
        for site in range(whole, sites):
            for chain in range(chains):
                k = label_at[(2 * chain + colour) * size + first + site] - 1
                if 0 <= k < classes:
                    counts[(2 * k + colour) * sites + site] += 1


@compiled
def disagreements(tally: np.ndarray, draws: int) -> int:
    """Summed over the sites: the chance that two of a site's tallied `draws` differ."""
    counts, sites, differing = flat(tally), 2 * tally.shape[2], 0
    for site in range(sites):
        rest, alike = np.int64(draws), np.int64(0)
        for k in range(len(tally)):
            count = np.int64(counts[k * sites + site])
            rest, alike = rest - count, alike + count * count
        differing += int(FIXED_POINT * (1 - (alike + rest * rest) / (draws * draws)))
    return differing


@compiled
def like_coupling(
    labels: np.ndarray, edges: np.ndarray | None, steps: Steps, couplings: Word, owned: Span
) -> int:
    """The summed coupling between like neighbours. Each edge has one end of the second colour."""
    start, stop = colour_span(labels.shape[1], 1, owned)
    offsets, sums = neighbour_offsets(labels.shape[1], 1, steps), repeated(0, SITES)
    for place in range(start, stop, SITES):
        local = repeated(couplings, SITES) if edges is None else load(flat(edges), place, SITES)
        like = own_agreement(flat(labels), place, offsets, local)[0]
        like = where(load(flat(labels), place, SITES) != 0, like, 0)
        sums += cast(where(load(flat(LANE), 0, SITES) < stop - place, like, 0), np.int64)
    return total(sums)


@inlined
def _fixed(terms: Lanes, counted: Lanes) -> Lanes:
    """Adding 1.5 · 2⁵² rounds a float, and leaves the integer in its low bits."""
    return where(counted, view(terms * FIXED_POINT + 1.5 * 2.0**52, np.int64) - (0x4338 << 48), 0)


@compiled
def conditionals(
    labels: np.ndarray, codes: np.ndarray, edges: np.ndarray | None, steps: Steps, couplings: Word,
    weights: np.ndarray, use_codes: bool, boosts: np.ndarray, owned: Span,
) -> tuple[int, int, int]:  # fmt: skip
    """Σ log P(label | neighbours, code) over free sites, with its slope and curvature in β.

    Without `use_codes` the sum is the log pseudo-likelihood.
    """
    label_at, code_at, size = flat(labels), flat(codes), labels.shape[1]
    frozen, classes, pulls = len(weights), weights.shape[1], scratch(np.float64, AROUND)
    around, words = scratch(np.uint8, AROUND), repeated(couplings, WEIGHED)
    set_pulls(pulls, words, boosts)
    value = slope = curvature = repeated(0, WEIGHED)
    sites = load(flat(LANE), 0, WEIGHED)
    for colour in range(2):
        start, stop = colour_span(size, colour, owned)
        offsets = neighbour_offsets(size, colour, steps)
        for place in range(start, stop, WEIGHED):
            own, code = load(label_at, place, WEIGHED), load(code_at, place, WEIGHED)
            free = (code != frozen) & (cast(sites, np.int64) < stop - place)
            for n in range(6):
                store(around, n * WEIGHED, load(label_at, place + offsets[n], WEIGHED))
            if edges is not None:
                words = load(flat(edges), place, WEIGHED)
                set_pulls(pulls, words, boosts)
            every = mean = square = own_odds = own_agree = repeated(0.0, WEIGHED)
            for label in range(1, classes + 1):
                odds = repeated(1.0, WEIGHED)
                if use_codes:
                    odds = gather(flat(weights), label - 1, where(free, code, 0), classes)
                odds = odds_of(label, odds, around, pulls)
                agreement = repeated(np.uint8(0), WEIGHED)
                for n in range(6):
                    like = load(around, n * WEIGHED, WEIGHED) == label
                    agreement += where(like, cast(words >> 8 * n, np.uint8), 0)
                agree = cast(cast(agreement, np.int32), np.float64) * (1 / COUPLING_UNIT)
                every += odds
                mean += odds * agree
                square += odds * agree * agree
                own_odds = where(own == label, odds, own_odds)
                own_agree = where(own == label, agree, own_agree)
            share = repeated(1.0, WEIGHED) / every
            mean *= share
            value += _fixed(log(own_odds * share), free)
            slope += _fixed(own_agree - mean, free)
            curvature += _fixed(square * share - mean * mean, free)
    return total(value), total(slope), total(curvature)
