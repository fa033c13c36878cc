"""The voxel-by-voxel model, against known parameters and independent calculations."""

import numpy as np
import pytest
from scipy import ndimage, stats

import napari_bayes_us as bus

ALPHA, GAMMA = np.array([1.99, 1.99, 1.8]), np.array([1, 5, 10])
PLAIN = {"speckle": "independent"}


def test_the_published_table(phantoms):
    results, right = [], []
    for seed in range(3):
        image, truth = phantoms.mixture(seed)
        results.append(bus.segment(image, 3, seed=seed, **PLAIN))
        right.append(np.mean(results[-1].labels == truth))
    alpha, gamma = (
        np.array([r.draws[n].mean((0, 1)) for r in results]) for n in ("alpha", "gamma")
    )
    np.testing.assert_allclose(alpha.mean(axis=0), ALPHA, atol=0.03)
    np.testing.assert_allclose(gamma.mean(axis=0), GAMMA, rtol=0.02)
    assert np.mean(right) >= 0.985
    assert all(result.converged for result in results)
    for name, published in (("alpha", [0.002, 0.003, 0.006]), ("gamma", [0.003, 0.025, 0.036])):
        assert (np.abs(np.log(results[0].draws[name].std((0, 1)) / published)) < np.log(4)).all()


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_parameter_posterior_matches_quadrature(whole_numbers):
    """With every label pinned, α and γ have a posterior that a grid can integrate, unbinned."""
    rng = np.random.default_rng(1)
    marks = np.repeat([1, 2], 3000).reshape(60, 100)
    image = bus.alpha_rayleigh.rvs(1.4, scale=4, size=marks.shape, random_state=rng) * marks**3
    image = np.round(image).astype(np.int32) if whole_numbers else image
    result = bus.segment(image, 2, scribbles=marks, beta=1, iterations=1200, burn_in=200, **PLAIN)

    values, counts = np.unique(image[marks == 1], return_counts=True)
    alphas, gammas = np.linspace(1.28, 1.52, 25), np.linspace(3.7, 4.3, 31)

    def log_likelihood(alpha):
        law = bus.alpha_rayleigh(alpha, scale=gammas[:, None])
        if whole_numbers:
            return np.log(law.cdf(values + 0.5) - law.cdf(np.maximum(values - 0.5, 0))) @ counts
        return law.logpdf(values) @ counts

    grid = np.array([log_likelihood(alpha) for alpha in alphas]) - 2 * np.log(gammas)
    weights = np.exp(grid - grid.max())
    for name, points, axis in (("alpha", alphas, 1), ("gamma", gammas, 0)):
        exact = stats.rv_discrete(values=(range(len(points)), weights.sum(axis) / weights.sum()))
        step, draws = points[1] - points[0], result.draws[name][..., 0]
        assert abs(draws.mean() - (points[0] + step * exact.mean())) < 0.2 * draws.std()
        assert draws.std() == pytest.approx(step * exact.std(), rel=0.12)


def potts_field(shape, beta, rng, sweeps=150):
    """A plain checkerboard sampler that shares nothing with the product."""
    labels, colour = rng.integers(0, 3, shape), np.indices(shape).sum(axis=0) % 2
    cross = ndimage.generate_binary_structure(len(shape), 1).astype(np.float32)
    cross[(1,) * len(shape)] = 0
    for half in range(2 * sweeps):
        like = [
            ndimage.correlate(np.float32(labels == k), cross, mode="constant") for k in range(3)
        ]
        odds = np.cumsum(np.exp(beta * np.array(like)), axis=0)
        drawn = (odds < rng.random(shape) * odds[-1]).sum(axis=0)
        labels = np.where(colour == half % 2, drawn, labels)
    return labels


@pytest.mark.parametrize(
    ("shape", "beta", "method", "offset"),
    [
        ((128, 128), 0.8, "abc", -0.2),
        ((128, 128), 1.1, "abc", 0.2),
        ((128, 128), 0.8, "exchange", 0.2),
        ((128, 128), 0.8, "pseudolikelihood", -0.2),
        ((26, 26, 26), 0.45, "abc", None),
    ],
)
def test_beta_is_found_from_afar(phantoms, shape, beta, method, offset):
    rng = np.random.default_rng(2)
    labels, image = potts_field(shape, beta, rng), np.empty(shape)
    for k in range(3):
        image[labels == k] = phantoms.alpha_rayleigh(rng, ALPHA[k], GAMMA[k], (labels == k).sum())
    start = None if offset is None else beta + offset
    result = bus.segment(image, beta_method=method, beta_start=start, **PLAIN)
    assert result.draws["beta"].mean() == pytest.approx(beta, abs=0.05)
    assert result.ess["beta"] >= 50


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_only_scale_gamma(phantoms, scale):
    image, _ = phantoms.mixture(0, (96, 96), smoothness=8)
    plain, scaled = (bus.segment(image * s, beta=1.2, iterations=300, **PLAIN) for s in (1, scale))
    assert np.mean(plain.labels == scaled.labels) > 0.99
    ratio = scaled.draws["gamma"].mean((0, 1)) / plain.draws["gamma"].mean((0, 1))
    np.testing.assert_allclose(ratio, scale, rtol=0.01)


@pytest.mark.parametrize(
    ("law", "family", "name", "value"),
    [
        ("rayleigh", stats.rayleigh(), "sigma", 1),
        ("nakagami", stats.nakagami(2.5), "m", 2.5),
        ("weibull", stats.weibull_min(1.4), "c", 1.4),
        ("generalised-gamma", stats.gengamma(2, 1.5), "c", 1.5),
    ],
)
def test_each_law_can_be_the_likelihood(law, family, name, value):
    truth = np.ones((150, 150), int)
    truth[:, 70:] = 2
    image = family.rvs(truth.shape, random_state=3) * truth**2
    result = bus.segment(image, 2, law=law, beta=1.5, iterations=200, **PLAIN)
    assert np.mean(result.labels == truth) > 0.995
    assert result.draws[name][..., 0].mean() == pytest.approx(value, rel=0.12)
