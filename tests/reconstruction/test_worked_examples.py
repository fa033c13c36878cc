import algebra
import numpy as np
import pytest
from scipy import stats

import napari_bayes_us as bus
from napari_bayes_us.reconstruction.tuning import em_step

A = np.diag([1, 0.1])
Y = np.array([1, 0.2])


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_two_modes(solver):
    image = bus.reconstruct(
        Y, operator=A, prior="identity", noise_variance=0.01, prior_variance=1, solver=solver
    )
    mean = image.mean.ravel()
    assert mean == pytest.approx([1 / 1.01, 1])
    assert (image.residual**2).sum() + 0.01 * mean @ mean == pytest.approx(0.029900990, abs=1e-9)
    assert image.std.ravel() ** 2 == pytest.approx([1 / 101, 1 / 2], rel=1e-9 + 6 * image.std_error)


def test_maximum_likelihood_amplifies_the_weak_mode():
    image = bus.reconstruct(Y, operator=A, prior="flat", noise_variance=0.01)
    assert image.mean.ravel() == pytest.approx([1, 2])
    assert image.std.ravel() == pytest.approx([0.1, 1])


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_maximum_likelihood_is_least_squares(solver):
    rng = np.random.default_rng(0)
    a, y = rng.normal(size=(40, 6)), rng.normal(size=40)
    image = bus.reconstruct(y, operator=a, shape=(2, 3), prior="flat", solver=solver)
    fit, [squares], *_ = np.linalg.lstsq(a, y)
    assert image.mean == pytest.approx(fit.reshape(2, 3))
    assert image.noise_variance == pytest.approx(squares / 34)


def test_two_pixels():
    image = bus.reconstruct([[0.0, 2.0]], psf=[[1]], noise_variance=1, prior_variance=1)
    assert image.mean.ravel() == pytest.approx([2 / 3, 4 / 3])


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
@pytest.mark.parametrize("gap", [False, True])
def test_wiener_form_and_evidence(boundary, gap):
    rng, shape, kernel = np.random.default_rng(1), (7, 8), algebra.gaussian(0.7)
    c0, prior_spectrum = algebra.stationary(shape, boundary, 0.45)
    r, noise_spectrum = algebra.stationary(shape, boundary, -0.2)
    y, x0 = rng.normal(size=(2, *shape))
    y[2, 3] = np.nan if gap else 0
    image = bus.reconstruct(
        y, kernel, boundary=boundary, noise_variance=0.1, prior_variance=2, prior_mean=x0,
        prior_spectrum=prior_spectrum, noise_spectrum=noise_spectrum,
    )  # fmt: skip
    seen = np.isfinite(y.ravel())
    a, y, x0 = algebra.blur(kernel, shape, boundary)[seen], y.ravel()[seen], x0.ravel()
    marginal = 2 * a @ c0 @ a.T + 0.1 * r[np.ix_(seen, seen)]
    assert image.mean.ravel() == pytest.approx(
        x0 + 2 * c0 @ a.T @ np.linalg.solve(marginal, y - a @ x0)
    )
    assert image.log_evidence == pytest.approx(
        stats.multivariate_normal(a @ x0, marginal).logpdf(y)
    )


def test_em_is_the_textbook_update_never_lowers_the_evidence_and_ends_where_tuning_does():
    rng, shape, kernel = np.random.default_rng(2), (12, 13), algebra.gaussian(0.8)
    a, p = algebra.blur(kernel, shape, "reflect"), algebra.precision("markov", shape, "reflect")
    x = rng.multivariate_normal(np.zeros(len(p)), 3 * np.linalg.inv(p))
    y = a @ x + 0.2 * rng.normal(size=len(x))
    tuned = bus.reconstruct(y.reshape(shape), kernel, "markov", anchor=0.3)
    modes, noise, prior = tuned.details.solver.modes(), 5.0, 0.05

    covariance = np.linalg.inv(a.T @ a / noise + p / prior)
    mean = covariance @ a.T @ y / noise
    assert em_step(modes.moments(noise / prior), noise, prior) == pytest.approx(
        (
            (((y - a @ mean) ** 2).sum() + np.trace(a @ covariance @ a.T)) / len(y),
            (mean @ p @ mean + np.trace(p @ covariance)) / len(x),
        )
    )
    evidence = []
    for _ in range(3000):
        noise, prior = em_step(modes.moments(noise / prior), noise, prior)
        evidence.append(-modes.deviance(noise, prior))
    assert np.diff(evidence).min() > -1e-9
    assert (noise, prior) == pytest.approx((tuned.noise_variance, tuned.prior_variance), rel=1e-4)
