"""What every kernel does at one site: find its neighbours, weigh them, draw its random number."""

import numpy as np

from napari_bayes_us.core.jit import inlined
from napari_bayes_us.potts.layout import COUPLING_UNIT
from napari_bayes_us.potts.narrow import add, multiply, shift_right, xor

Integer = int | np.integer
Word = np.uint64  # a byte for each of a site's neighbours
Steps = tuple[int, int, int]  # `Layout.steps`
Span = tuple[int, int]  # flat positions, from and to
Rows = tuple[np.ndarray, ...]  # `neighbour_rows`

BLOCK = 4096  # sites that share a random key; their scratch arrays fit the first-level cache
PLACES = np.arange(BLOCK, dtype=np.uint32) * np.uint32(0x9E3779B1)
EVERY_BYTE = np.uint64(0x0101010101010101)
HIGH_BITS = np.uint64(0x8080808080808080)


@inlined
def mix(key: Integer, counter: Integer) -> np.uint64:
    """A new 64-bit key from a key and a counter (the SplitMix64 finaliser)."""
    x = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inlined
def random_bits(block_key: np.uint64, place: np.uint32) -> np.int32:
    """31 random bits for one of a block's `PLACES`: the same whichever thread or chunk asks."""
    x = add(place, block_key)
    x = multiply(xor(x, shift_right(x, 16)), 0x21F0AAAD)
    x = xor(x, block_key >> np.uint64(32))
    x = multiply(xor(x, shift_right(x, 15)), 0x735A2D97)
    return np.int32(shift_right(xor(x, shift_right(x, 15)), 1))


@inlined
def first_site(flat: int, colour: int) -> int:
    """The first site of a colour at or after a flat position."""
    return (flat - colour + 1) >> 1


@inlined
def neighbour_rows(labels: np.ndarray, colour: int, start: int, steps: Steps) -> Rows:
    """Six views of the other colour, each aligned with this colour's sites from `start` on."""
    other, flat = labels[1 - colour], 2 * start + colour
    return (
        other[(flat - steps[0]) >> 1 :],
        other[(flat + steps[0]) >> 1 :],
        other[(flat - steps[1]) >> 1 :],
        other[(flat + steps[1]) >> 1 :],
        other[(flat - steps[2]) >> 1 :],
        other[(flat + steps[2]) >> 1 :],
    )


@inlined
def neighbourhood(rows: Rows, i: Integer) -> Word:
    """A site's six neighbouring labels, a byte each."""
    return (
        np.uint64(rows[0][i])
        | np.uint64(rows[1][i]) << np.uint64(8)
        | np.uint64(rows[2][i]) << np.uint64(16)
        | np.uint64(rows[3][i]) << np.uint64(24)
        | np.uint64(rows[4][i]) << np.uint64(32)
        | np.uint64(rows[5][i]) << np.uint64(40)
    )


@inlined
def byte_sum(word: Word) -> np.uint64:
    return (word * EVERY_BYTE) >> np.uint64(56)


@inlined
def agreement(neighbours: Word, label: Integer, couplings: Word) -> np.uint64:
    """The summed coupling to those neighbours that have `label`."""
    same = (HIGH_BITS - (neighbours ^ (np.uint64(label) * EVERY_BYTE))) & HIGH_BITS
    return byte_sum((same - (same >> np.uint64(7))) & couplings)


@inlined
def boosts(beta: float) -> np.ndarray:
    """exp(β · coupling) for every possible `agreement`."""
    return np.exp(beta / COUPLING_UNIT * np.arange(256))


@inlined
def own_agreement(own: np.ndarray, rows: Rows, couplings: Word, out: np.ndarray) -> None:
    """`agreement` of each site with its own label, vectorised for couplings that do not vary."""
    first, second = np.uint8(couplings), np.uint8(couplings >> np.uint64(16))
    third = np.uint8(couplings >> np.uint64(32))
    a, b, c, d, e, f = rows
    for i in range(len(own)):
        total = _pair(a[i], b[i], own[i], first)
        total = add(total, _pair(c[i], d[i], own[i], second))
        out[i] = add(total, _pair(e[i], f[i], own[i], third))


@inlined
def _pair(before: np.uint8, after: np.uint8, label: np.uint8, coupling: np.uint8) -> np.uint8:
    none = np.uint8(0)
    return add(coupling if before == label else none, coupling if after == label else none)
