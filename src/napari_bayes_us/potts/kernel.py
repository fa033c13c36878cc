"""The Gibbs sweep.

A site takes class k with probability ∝ weights[code, k] · exp(β · coupling to neighbours of class
k). Few sites change in a sweep, so a screen first compares each site's random number with an upper
bound on its chance of changing. Only those that pass get the full update, which reuses the random
number. The screen therefore changes the speed and never the result.

The last code is frozen: its sites (outside or pinned) keep their label.
"""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.core.lanes import (
    Lanes,
    Pointer,
    bits,
    cast,
    flat,
    gather,
    load,
    repeated,
    scratch,
    store,
    total,
    view,
    where,
)
from napari_bayes_us.potts.layout import SITES
from napari_bayes_us.potts.sites import (
    AROUND,
    BLOCK,
    WEIGHED,
    Span,
    Steps,
    Word,
    colour_span,
    mix,
    neighbour_offsets,
    odds_of,
    own_agreement,
    random_bits,
    set_pulls,
)

# The screen reads base-2 logarithms off the bits of floats: in this fixed point, raised by 127,
# and too low by 0.09 at most.
OCTAVE = 1 << 16
NEVER = 1 << 29
SLACK = 320  # covers the screen's rounding
BOUND = (2 * 127 + 31) * OCTAVE + SLACK
_RUNNING = 16 * WEIGHED  # for the most classes that there can be
_ROOM = BLOCK + SITES
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_SET_BITS, _BIT_COUNTS = np.argsort(-_BITS, kind="stable").astype("u2"), _BITS.sum(1).astype("u1")


def holding_odds(weights: np.ndarray) -> np.ndarray:
    """For each (code, label): log odds of that label against all others together."""
    odds = np.empty((len(weights) + 1, weights.shape[1] + 1), np.int32)
    _holding_odds(weights, odds)
    return odds


@compiled
def _holding_odds(weights: np.ndarray, odds: np.ndarray) -> None:
    (codes, classes), table, out = weights.shape, flat(weights), flat(odds)
    for label in range(classes + 1):
        out[codes * (classes + 1) + label] = NEVER
    for code in range(codes):
        out[code * (classes + 1)] = NEVER
        for label in range(classes):
            others = 0.0
            for k in range(classes):
                others += table[code * classes + k] if k != label else 0.0
            ratio = table[code * classes + label] / others
            log = total(view(repeated(np.float32(ratio), 1), np.int32)) >> 7
            out[code * (classes + 1) + label + 1] = log if ratio > 1e-37 else -NEVER


@inlined
def _list_set(flags: np.uint64, first: int, listed: Pointer, found: np.int64) -> np.int64:
    """Append `first` plus the number of each set bit to the `found` that are `listed`."""
    for byte in range(8):  # by table, because a branch on each bit would be mispredicted
        pattern = np.int64(flags >> np.uint64(8 * byte)) & 255
        store(listed, found, load(flat(_SET_BITS), 8 * pattern, 8) + (first + 8 * byte))
        found += flat(_BIT_COUNTS)[pattern]
    return found


@inlined
def _draw(
    own: Lanes, weights: Pointer, rows: Lanes, classes: int, around: Pointer, pulls: Pointer,
    numbers: Lanes,
) -> Lanes:  # fmt: skip
    """The full update. Small random numbers go to the other classes, the rest keep their `own`."""
    running = scratch(np.float64, _RUNNING)
    others = every = repeated(0.0, WEIGHED)
    for k in range(classes):
        odds = odds_of(k + 1, gather(weights, k, rows, classes), around, pulls)
        others, every = where(own != k + 1, others + odds, others), every + odds
        store(running, k * WEIGHED, others)
    point = (cast(numbers, np.float64) + 0.5) * 2.0**-31 * every
    new = repeated(np.uint8(1), WEIGHED)
    for k in range(classes):
        new = where(load(running, k * WEIGHED, WEIGHED) > point, new, new + 1)
    return where(new > classes, own, new)


@compiled
def sweep(
    labels: np.ndarray, codes: np.ndarray, edges: np.ndarray | None, steps: Steps, couplings: Word,
    weights: np.ndarray, odds: np.ndarray, boosts: np.ndarray, key: np.uint64, origin: int,
    spans: np.ndarray, owned: Span, histogram: np.ndarray,
) -> None:  # fmt: skip
    """Update the colours in turn, in place.

    Args:
        labels: uint8 (colour, site); 1..K, or 0 outside.
        codes: Each site's row of `weights`.
        edges: Packed couplings per site, or None to use `couplings` everywhere.
        steps: `Layout.steps`.
        couplings: Packed couplings.
        weights: (code, K) likelihoods, times any prior.
        odds: `holding_odds(weights)`.
        boosts: `boosts_at(β)`.
        key: Names the random numbers.
        origin: The lattice-wide number of site 0, which picks its random numbers.
        spans: For each half sweep, the flat positions to update, from and to.
        owned: The flat positions whose changes go into `histogram`.
        histogram: (K + 1, code + 1) counts of label and code, kept up to date.
    """
    size, classes, width = labels.shape[1], weights.shape[1], histogram.shape[1]
    label_at, code_at, table = flat(labels), flat(codes), flat(weights)
    holds, counts = flat(odds), flat(histogram)
    numbers, hold = scratch(np.int32, _ROOM), scratch(np.int32, _ROOM)
    entry, drawn_labels = scratch(np.uint32, _ROOM), scratch(np.uint8, _ROOM)
    listed, pulls = scratch(np.uint16, _ROOM), scratch(np.float64, AROUND)
    left, joined = scratch(np.int32, _ROOM), scratch(np.int32, _ROOM)  # places in `histogram`
    around = scratch(np.uint8, AROUND)
    set_pulls(pulls, repeated(couplings, WEIGHED), boosts)
    pull = np.int32(np.log(flat(boosts)[1]) / np.log(2.0) * OCTAVE)
    for half in range(len(spans)):
        colour = half & 1
        start, stop = colour_span(size, colour, (flat(spans)[2 * half], flat(spans)[2 * half + 1]))
        low, high = colour_span(size, colour, owned)
        offsets = neighbour_offsets(size, colour, steps)
        while start < stop:
            number = origin + start - colour * size
            block_key, skipped = mix(mix(key, half), number // BLOCK), number % BLOCK
            count = BLOCK - skipped if BLOCK - skipped < stop - start else stop - start

            # The screen.
            for i in range(0, count, SITES):
                row = cast(load(code_at, start + i, SITES), np.uint32) * (classes + 1)
                store(entry, i, row + cast(load(label_at, start + i, SITES), np.uint32))
            for i in range(0, count, WEIGHED):
                store(hold, i, gather(holds, 0, load(entry, i, WEIGHED), 1))
            found = np.int64(0)
            for i in range(0, count, SITES):
                if edges is None:
                    local = repeated(couplings, SITES)
                else:
                    local = load(flat(edges), start + i, SITES)
                like, every = own_agreement(label_at, start + i, offsets, local)
                # The chance of a change is below 2^-(hold + pull · (like − unlike couplings)).
                lead = cast(like, np.int32) * 2 - cast(every, np.int32)
                held = load(hold, i, SITES) + lead * pull
                drawn = random_bits(block_key, skipped + i)
                store(numbers, i, drawn)
                flags = bits((view(cast(drawn, np.float32), np.int32) >> 7) + held < BOUND)
                found = _list_set(flags, i, listed, found)

            # The full update. Sites of one colour do not see each other, so any can go together.
            while found and listed[found - 1] >= count:  # the last lanes may have overshot
                found -= 1
            if found:  # spare lanes repeat a site that is sure to have weights
                store(listed, found, repeated(listed[0], WEIGHED))
            for j in range(0, found, WEIGHED):
                sites = load(listed, j, WEIGHED)
                for n in range(6):
                    store(around, n * WEIGHED, gather(label_at, start + offsets[n], sites, 1))
                own = gather(label_at, start, sites, 1)
                rows = gather(code_at, start, sites, 1)
                if edges is not None:
                    set_pulls(pulls, gather(flat(edges), start, sites, 1), boosts)
                new = _draw(own, table, rows, classes, around, pulls, gather(numbers, 0, sites, 1))
                store(drawn_labels, j, new)
                store(left, j, cast(own, np.int32) * width + cast(rows, np.int32))
                store(joined, j, cast(new, np.int32) * width + cast(rows, np.int32))
            for j in range(found):
                place = start + listed[j]
                label_at[place] = drawn_labels[j]
                if low <= place < high:
                    counts[left[j]] -= 1
                    counts[joined[j]] += 1
            start += count
