import numpy as np
import pytest
from enumeration import enumerate_potts, exact_marginals
from potts_field import marginals, states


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


def test_whole_samples_have_the_joint_law_and_add_up_to_the_marginals():
    log_odds = np.random.default_rng(0).normal(size=(2, 2, 2))
    start, coupling = np.ones((2, 2), np.uint8), [np.array([[2, 0.25], [0, 0]]), 1]
    samples = []
    for state in states(log_odds, 0.7, start, coupling=coupling, sweeps=6000, burn_in=10):
        samples += [state.labels()] * (state.kept > 0)
    fields, probability, _ = enumerate_potts(log_odds, 0.7, start, None, coupling)
    seen = [(samples == field).all(axis=(1, 2)).mean() for field in fields]
    np.testing.assert_allclose(seen, probability, atol=0.025)
    np.testing.assert_allclose(state.marginals()[1], np.equal(samples, 2).mean(axis=0), rtol=1e-6)


def test_infinite_odds_are_certainty():
    log_odds = np.array([[[np.inf, -np.inf, 0]], [[0, 0, -np.inf]]])
    found = marginals(log_odds, 2, np.full((1, 3), 2), sweeps=20, burn_in=0)
    np.testing.assert_array_equal(found[0], [[1, 0, 1]])
