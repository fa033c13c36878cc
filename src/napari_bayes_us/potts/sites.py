"""What every kernel does at a site: find its neighbours, weigh them, draw its random number.

A site's *place* is its index in the flattened (colour, site) arrays of a chain.
"""

from functools import lru_cache

import numpy as np

from napari_bayes_us.core.jit import inlined
from napari_bayes_us.core.lanes import (
    Lanes,
    Pointer,
    cast,
    flat,
    gather,
    load,
    repeated,
    store,
    view,
    where,
)
from napari_bayes_us.potts.layout import COUPLING_UNIT, LARGEST_COUPLING, SITES

Integer = int | np.integer
Word = int | np.int64  # a byte for each of a site's neighbours
Steps = tuple[int, int, int]  # `Layout.steps`
Span = tuple[int, int]  # flat positions, from and to
Offsets = tuple[int, ...]  # from a site's place to those of its six neighbours

BLOCK = 4096  # sites that share a random key; their scratch arrays fit the first-level cache
WEIGHED = 8  # sites whose classes are weighed at once
AROUND = 6 * WEIGHED
_COUPLINGS = np.arange(LARGEST_COUPLING + 1) / COUPLING_UNIT
LANE = np.arange(SITES, dtype=np.uint32)


@inlined
def mix(key: Integer, counter: Integer) -> np.uint64:
    """A new 64-bit key from a key and a counter (the SplitMix64 finaliser)."""
    x = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inlined
def random_bits(block_key: np.uint64, first: int) -> Lanes:
    """31 bits each for a block's `SITES` from `first` on, whichever thread or chunk asks."""
    x = load(flat(LANE), 0, SITES) * 0x9E3779B1 + (np.int64(block_key) + first * 0x9E3779B1)
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) ^ (block_key >> np.uint64(32))
    x = (x ^ (x >> 15)) * 0x735A2D97
    return view((x ^ (x >> 15)) >> 1, np.int32)


@inlined
def colour_span(size: int, colour: int, span: Span) -> Span:
    """The places of a colour's sites among some flat positions. A colour has `size` sites."""
    before = 2 * colour * size - colour + 1
    return (before + span[0]) >> 1, (before + span[1]) >> 1


@inlined
def neighbour_offsets(size: int, colour: int, steps: Steps) -> Offsets:
    other, (a, b, c) = (1 - 2 * colour) * size + colour, steps
    a, b, c = a >> 1, b >> 1, c >> 1  # all steps are odd
    return other - a - 1, other + a, other - b - 1, other + b, other - c - 1, other + c


@inlined
def own_agreement(
    labels: Pointer, place: int, offsets: Offsets, couplings: Lanes
) -> tuple[Lanes, Lanes]:
    """For `SITES` in a row: the summed coupling to their like neighbours, and to all six."""
    own = load(labels, place, SITES)
    like = every = repeated(np.uint8(0), SITES)
    for n in range(6):
        coupling = cast(couplings >> 8 * n, np.uint8)
        like += where(load(labels, place + offsets[n], SITES) == own, coupling, 0)
        every += coupling
    return like, every


@lru_cache(32)
def boosts_at(beta: float) -> np.ndarray:
    """exp(β · coupling) for each coupling that an edge can have."""
    return np.exp(beta * _COUPLINGS)


@inlined
def set_pulls(pulls: Pointer, couplings: Lanes, boosts: np.ndarray) -> None:
    """For each neighbour of `WEIGHED` sites: by what factor it raises the odds of its label."""
    for n in range(6):
        store(pulls, n * WEIGHED, gather(flat(boosts), 0, couplings >> 8 * n & 255, 1))


@inlined
def odds_of(label: int, odds: Lanes, around: Pointer, pulls: Pointer) -> Lanes:
    """From its own `odds` at some sites, and the labels `around` them with their `pulls`."""
    for n in range(6):
        like = load(around, n * WEIGHED, WEIGHED) == label
        odds = where(like, odds * load(pulls, n * WEIGHED, WEIGHED), odds)
    return odds
