import numpy as np
import pytest
from numba import njit
from scipy import stats

from napari_bayes_us.core.lanes import flat, store
from napari_bayes_us.potts.layout import SITES
from napari_bayes_us.potts.sites import BLOCK, mix, random_bits

COUNT = 1 << 20


@njit
def uniforms(key, half, first):
    out, i = np.empty(COUNT + SITES, np.int32), 0
    while i < COUNT:
        block, place = divmod(first + i, BLOCK)
        store(flat(out), i, random_bits(mix(mix(key, half), block), place))
        i += min(SITES, BLOCK - place)
    return out[:COUNT] / 2**31


def unrelated(a, b):
    """No correlation, also among the small numbers that decide whether a label changes."""
    pairs = [(a, b), (a < 0.02, b < 0.02)]
    return all(abs(np.corrcoef(x, y)[0, 1]) < 4.5 / np.sqrt(len(x)) for x, y in pairs)


@pytest.mark.parametrize("first", [0, 2**32 - 1000, 2**40])
def test_uniform_and_unrelated_between_neighbours_and_sweeps(first):
    numbers = uniforms(np.uint64(7), 0, first)
    assert stats.kstest(numbers, "uniform").pvalue > 1e-3
    for lag in (1, 2, 101, 256, BLOCK, 45_325):
        assert unrelated(numbers[lag:], numbers[:-lag])
    assert unrelated(numbers, uniforms(np.uint64(7), 1, first))
    assert unrelated(numbers, uniforms(np.uint64(8), 0, first))
    assert unrelated(numbers, uniforms(np.uint64(7), 0, first + 2**32))
