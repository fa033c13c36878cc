import numpy as np
import pytest

from napari_bayes_us.core.boxes import sides, slabs, within


@pytest.mark.parametrize("seed", range(10))
def test_slabs_cover_a_box_once_within_their_size(seed):
    rng = np.random.default_rng(seed)
    box = tuple(slice(low, low + length) for low, length in rng.integers(1, 12, (3, 2)))
    axis, size, multiple = rng.integers(3), rng.integers(1, 600), rng.integers(1, 4)
    visits = np.zeros(sides(box), int)
    for slab in slabs(box, axis, size, multiple):
        part = visits[within(slab, box)]
        part += 1
        assert part.size <= size or part.shape[axis] <= multiple
        assert (slab[axis].start - box[axis].start) % multiple == 0
    assert (visits == 1).all()
