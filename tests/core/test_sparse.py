import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.core.sparse import Sparse, exact_bounds

SHAPE = (70, 200, 140)


def any_index(rng):
    def one(size):
        if rng.random() < 0.3:
            return int(rng.integers(-size, size))
        step = rng.choice([1, 1, 1, 3, -2])
        return slice(*np.sort(rng.integers(size + 9, size=2))[:: np.sign(step)], step)

    return tuple(map(one, SHAPE[: rng.integers(1, 4)]))


def specks(rng):
    mask = np.zeros(SHAPE, bool)
    for corner in rng.integers(SHAPE, size=(4, 3)):
        mask[tuple(map(slice, corner, corner + rng.integers(1, 30, 3)))] = True
    return mask


def test_it_reads_and_writes_as_numpy_does_and_leaves_its_copies_alone():
    rng, dense, sparse = np.random.default_rng(0), np.zeros(SHAPE, "u1"), Sparse(SHAPE, "u1")
    for _ in range(40):
        copy, before = sparse.copy(), dense.copy()
        at, other = any_index(rng), any_index(rng)
        dense[at] = sparse[at] = rng.integers(3, size=dense[at].shape if rng.random() < 0.5 else ())
        assert np.array_equal(sparse[other], dense[other]) and np.array_equal(sparse, dense)
        assert np.array_equal(copy, before)
        assert bool(copy.differences(sparse)) == (before != dense).any()
    sparse[()] = 0
    assert not sparse.any()
    with pytest.raises(IndexError):
        sparse[70]


@pytest.mark.parametrize("seed", range(4))
def test_sets_of_voxels_agree_with_masks(seed):
    rng = np.random.default_rng(seed)
    a, shared = specks(rng), np.random.default_rng(9).random(SHAPE) < 0.5
    b = specks(rng) | (a & shared)
    first, second = Sparse.of(a), Sparse.of(da.from_array(b, 50))
    assert np.array_equal([first | second, first & second, first - second], [a | b, a & b, a & ~b])
    assert exact_bounds(first.lazy()) == bounds(a) and first.count() == a.sum()
    assert first.under(shared).sum() == shared[a].sum() and (first.lazy() == a).all()
    pieces = [ndimage.label(part, np.ones((3,) * 3))[1] for _, part in first.islands(2)]
    assert sum(pieces) == ndimage.label(a, np.ones((3,) * 3))[1]
