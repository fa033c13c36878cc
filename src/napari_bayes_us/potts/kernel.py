"""The Gibbs sweep.

A site takes class k with probability ∝ weights[code, k] · exp(β · coupling to neighbours of class
k). Few sites change in a sweep, so a vectorised screen first compares each site's random number
with an upper bound on its chance of changing. Only those that pass get the full update, which
reuses the random number. The screen therefore changes the speed and never the result.

The last code is frozen: its sites (outside or pinned) keep their label.
"""

import numpy as np

from napari_bayes_us.core.jit import compiled, inlined
from napari_bayes_us.potts.layout import COUPLING_UNIT
from napari_bayes_us.potts.narrow import add, multiply, shift_right, trailing_zeros
from napari_bayes_us.potts.sites import (
    BLOCK,
    PLACES,
    Integer,
    Span,
    Steps,
    Word,
    agreement,
    boosts,
    byte_sum,
    first_site,
    mix,
    neighbour_rows,
    neighbourhood,
    own_agreement,
    random_bits,
)

OCTAVE = 1 << 16  # the screen works with base-2 logarithms in this fixed point
NEVER = 1 << 29
_KEPT = np.array([0.0, 1.0])  # a look-up, because a branch here would be mispredicted
_BYTE_OF = np.array([0, *(256**k for k in range(8))], np.uint64)
SLACK = 320  # covers the screen's rounding


@inlined
def _log2_floor(value: float | np.int32) -> np.int32:
    """A lower bound on log2, within 0.09, read off a float's bits."""
    return add(shift_right(np.float32(value).view(np.int32), 7), -127 * OCTAVE)


@compiled
def holding_odds(weights: np.ndarray) -> np.ndarray:
    """For each (code, label), flattened: log odds of that label against all others together."""
    codes, classes = weights.shape
    odds = np.full((codes + 1) * (classes + 1), NEVER, np.int32)
    for code in range(codes):
        for label in range(classes):
            others = 0.0
            for k in range(classes):
                others += weights[code, k] if k != label else 0.0
            ratio = weights[code, label] / others
            odds[code * (classes + 1) + label + 1] = _log2_floor(ratio) if ratio > 1e-37 else -NEVER
    return odds


@inlined
def _list_flagged(flags: np.ndarray, count: int, listed: np.ndarray) -> np.int64:
    """Write the places of the set flags to `listed`, 64 flags at a time; return how many."""
    for i in range(count, (count + 63) & -64):
        flags[i] = 0
    words = flags.view(np.uint64)
    found = np.uint64(0)
    for group in range((count + 63) >> 6):
        bits = np.uint64(0)
        for j in range(8):
            word = words[np.uint64(8 * group + j)]
            bits |= (word * np.uint64(0x0102040810204080)) >> np.uint64(56) << np.uint64(8 * j)
        while True:  # several at a time, because a branch on each would be mispredicted
            for _ in range(4):
                listed[found] = np.uint64(64 * group) + trailing_zeros(bits)
                found += np.uint64(bits != 0)
                bits &= bits - np.uint64(1)
            if not bits:
                break
    return np.int64(found)


@inlined
def _agreements(neighbours: Word, couplings: Word) -> Word:
    """The `agreement` with each of the labels 1 to 8, a byte each."""
    packed = np.uint64(0)
    for n in range(6):
        place = np.uint64(8 * n)
        label = (neighbours >> place) & np.uint64(255)
        packed += ((couplings >> place) & np.uint64(255)) * _BYTE_OF[label]
    return packed


@inlined
def _draw(
    label: np.uint8, neighbours: Word, couplings: Word, weights: np.ndarray, code: Integer,
    boost: np.ndarray, bits: np.int32, running: np.ndarray, classes: Integer,
) -> np.uint64:  # fmt: skip
    """The full update. Small random numbers go to the other classes, the rest keep `label`."""
    classes = np.uint64(classes)
    others = total = 0.0
    packed = _agreements(neighbours, couplings) if 3 < classes <= 8 else np.uint64(0)
    for k in range(classes):
        candidate = k + np.uint64(1)
        if 3 < classes <= 8:
            agree = (packed >> (np.uint64(8) * k)) & np.uint64(255)
        else:
            agree = agreement(neighbours, candidate, couplings)
        weight = weights[np.uint64(code) * classes + k] * boost[agree]
        total += weight
        others += weight * _KEPT[np.uint64(candidate != label)]
        running[k] = others
    point = (bits + 0.5) * 2.0**-31 * total
    passed = np.uint64(0)
    for k in range(classes):
        passed += np.uint64(running[k] <= point)
    return np.uint64(label) if passed == classes else passed + np.uint64(1)


@compiled
def sweep(
    labels: np.ndarray, codes: np.ndarray, edges: np.ndarray | None, steps: Steps, couplings: Word,
    weights: np.ndarray, odds: np.ndarray, beta: float, key: np.uint64, origin: int,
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
        beta: The coupling strength.
        key: Names the random numbers.
        origin: The lattice-wide number of site 0, which picks its random numbers.
        spans: For each half sweep, the flat positions to update, from and to.
        owned: The flat positions whose changes go into `histogram`.
        histogram: (K + 1, code + 1) counts of label and code, kept up to date.
    """
    classes, table = weights.shape[1], weights.ravel()
    boost = boosts(beta)
    pull = np.int32(beta / COUPLING_UNIT / np.log(2.0) * OCTAVE)
    running = np.empty(weights.shape[1])
    agree, flags = np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.uint8)
    entry = np.empty(BLOCK, np.uint32)
    hold, listed = np.empty(BLOCK, np.int32), np.empty(BLOCK + 1, np.uint16)
    for half in range(len(spans)):
        colour = half & 1
        start, stop = first_site(spans[half, 0], colour), first_site(spans[half, 1], colour)
        while start < stop:
            block, place = divmod(origin + start, BLOCK)
            count = min(BLOCK - place, stop - start)
            block_key = mix(mix(key, half), block)
            own, code = labels[colour, start : start + count], codes[colour, start : start + count]
            rows = neighbour_rows(labels, colour, start, steps)

            places = PLACES[place:]
            for i in range(count):
                entry[i] = add(multiply(np.uint32(code[i]), classes + 1), own[i])
            for i in range(count):
                hold[i] = odds[entry[i]]
            if edges is None:
                own_agreement(own, rows, couplings, agree)
                against = np.int32(pull * np.int32(byte_sum(couplings)))
            else:
                against = np.int32(0)
                for i in range(count):
                    local = edges[colour, start + i]
                    agree[i] = agreement(neighbourhood(rows, i), own[i], local)
                    hold[i] -= pull * np.int32(byte_sum(local))
            # The chance of a change is below 2^-(hold + pull · (agreeing − other couplings)).
            bound = np.int32(31 * OCTAVE + SLACK + against)
            for i in range(count):
                chance = _log2_floor(random_bits(block_key, places[i]))
                held = add(hold[i], multiply(np.int32(agree[i]), 2 * pull))
                flags[i] = add(chance, held) < bound

            low, high = first_site(owned[0], colour) - start, first_site(owned[1], colour) - start
            for j in range(_list_flagged(flags, count, listed)):
                i = listed[j]
                local = couplings if edges is None else edges[colour, start + i]
                bits = random_bits(block_key, places[i])
                old, row, around = own[i], code[i], neighbourhood(rows, i)
                if classes == 2:  # a constant lets the compiler unroll the common cases
                    new = _draw(old, around, local, table, row, boost, bits, running, 2)
                elif classes == 3:
                    new = _draw(old, around, local, table, row, boost, bits, running, 3)
                else:
                    new = _draw(old, around, local, table, row, boost, bits, running, classes)
                own[i] = new
                if low <= i < high:
                    histogram[old, row] -= 1
                    histogram[new, row] += 1
            start += count
