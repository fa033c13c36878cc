import numpy as np
from numba import njit

from napari_bayes_us.core.lanes import bits, cast, flat, gather, load, log, store, total, where


def test_the_logarithm_is_numpys():
    @njit
    def logs(values, out):
        for start in range(0, len(values), 8):
            store(flat(out), start, log(load(flat(values), start, 8)))

    rng, out = np.random.default_rng(0), np.empty(4000)
    values = np.exp(np.r_[rng.uniform(-700, 700, 2000), rng.normal(size=1999), 0])
    logs(values, out)
    np.testing.assert_allclose(out, np.log(values), 1e-15, 1e-13)


def test_lanes_wrap_and_compare_as_their_type_does():
    @njit
    def work(table, indices):
        found = gather(flat(table), 1, load(flat(indices), 0, 16), 2) * 3
        return bits(found > 127), total(cast(where(found > 127, found >> 1, 7), np.int64))

    rng = np.random.default_rng(0)
    table, indices = rng.integers(0, 256, 512, np.uint8), rng.integers(0, 256, 16, np.uint8)
    found = table[1::2][indices] * np.uint8(3)
    high = found > 127
    assert work(table, indices) == (high @ 2 ** np.arange(16), np.where(high, found >> 1, 7).sum())
