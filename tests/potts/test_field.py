import numpy as np
import pytest
from enumeration import enumerate_potts, exact_marginals

from napari_bayes_us.potts.field import marginals


@pytest.mark.parametrize(
    ("shape", "classes"), [((3, 3), 3), ((2, 2, 3), 2), ((1, 7), 4), ((3, 1, 2), 5), ((4, 1), 16)]
)
def test_per_site_odds_and_per_edge_coupling_match_enumeration(shape, classes):
    rng = np.random.default_rng(classes)
    log_odds = rng.normal(size=(classes, *shape))
    coupling = [rng.integers(0, 30, shape) / 16 for _ in shape]
    start = rng.integers(1, classes + 1, shape).astype(np.uint8)
    pinned = np.zeros(shape, bool)
    start.flat[1], pinned.flat[-1] = 0, True
    fields, probability, _ = enumerate_potts(log_odds, 0.8, start, pinned, coupling)
    sampled = marginals(
        log_odds, 0.8, start, pinned=pinned, coupling=coupling, sweeps=20_000, burn_in=50
    )
    np.testing.assert_allclose(sampled, exact_marginals(fields, probability, classes), atol=0.02)
