import algebra
import numpy as np
import pytest
from scipy import ndimage, optimize, stats

import napari_bayes_us as bus

LOPSIDED = np.array([[0, 1, 0, 0], [1, 4, 2, 1], [0, 2, 3, 1]]) / 15


@pytest.mark.parametrize(
    ("kernel", "boundary", "missing", "solver"),
    [
        (algebra.gaussian(1.2), "reflect", 0, "dct"),
        (LOPSIDED, "periodic", 0, "fft"),
        (LOPSIDED, "reflect", 0, "cg"),
        (algebra.gaussian(1.2), "reflect", 0.4, "cg"),
        (algebra.gaussian(0.8, 3), "reflect", 0, "dct"),
    ],
)
def test_draws_from_the_model_are_covered(kernel, boundary, missing, solver):
    rng = np.random.default_rng(0)
    shape = (160, 180) if kernel.ndim == 2 else (30, 32, 35)
    x = 2 * algebra.smooth_draw(rng, shape, boundary) + 50
    y = ndimage.convolve(x, kernel, mode=algebra.MODES[boundary]) + 0.5 * rng.normal(size=shape)
    y[rng.random(shape) < missing] = np.nan
    image = bus.reconstruct(y.astype(np.float32), kernel, boundary=boundary)
    assert image.solver == solver
    assert image.details.model.prior_factor == 1
    assert image.mean.dtype == image.std.dtype == np.float32
    assert image.noise_variance == pytest.approx(0.25, rel=0.05)
    assert image.prior_variance == pytest.approx(4, rel=0.1)
    assert 0.88 < np.mean(np.abs(image.mean - x) < 1.645 * image.std) < 0.92


def test_complex_draws_are_covered():
    rng, kernel = np.random.default_rng(1), algebra.gaussian(1)
    x = algebra.normal(rng, (128, 128), True)
    y = ndimage.convolve(x, kernel) + 0.05 * algebra.normal(rng, x.shape, True)
    image = bus.reconstruct(y, kernel)
    assert image.prior == "identity"
    assert image.noise_variance == pytest.approx(0.0025, rel=0.05)
    assert 0.88 < np.mean(np.abs(image.mean - x) < np.sqrt(np.log(10)) * image.std) < 0.92


@pytest.mark.parametrize("given", [{}, {"noise_variance": 0.2}, {"prior_variance": 3.0}])
@pytest.mark.parametrize(("solver", "tolerance"), [("auto", 1e-3), ("cg", 0.1)])
def test_variances_maximise_the_dense_evidence(given, solver, tolerance):
    rng, shape = np.random.default_rng(2), (15, 16)
    a = algebra.blur(LOPSIDED, shape, "reflect")
    signal = a @ np.linalg.inv(algebra.precision("markov", shape, "reflect")) @ a.T
    y = rng.multivariate_normal(np.zeros(len(a)), 2 * signal + 0.1 * np.eye(len(a)))
    gains, vectors = np.linalg.eigh(signal)

    def variances(logs):
        return dict(zip(["noise_variance", "prior_variance"], np.exp(logs), strict=True)) | given

    def cost(logs):
        noise, prior = variances(logs).values()
        return -stats.norm.logpdf(y @ vectors, scale=np.sqrt(noise + prior * gains)).sum()

    best = variances(optimize.minimize(cost, [0, 0]).x)
    image = bus.reconstruct(
        y.reshape(shape), LOPSIDED, "markov", anchor=0.3, solver=solver, **given
    )
    assert {name: getattr(image, name) for name in best} == pytest.approx(best, rel=tolerance)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("gaps", [False, True])
def test_units_do_not_matter(scale, gaps):
    rng, kernel = np.random.default_rng(3), algebra.gaussian(1)
    y = ndimage.convolve(algebra.smooth_draw(rng, (40, 50)), kernel) + rng.normal(0, 0.2, (40, 50))
    y[3, 4] = np.nan if gaps else 0
    plain, scaled = (bus.reconstruct((y * k).astype(np.float32), kernel) for k in (1, scale))
    assert algebra.relative(scaled.mean / scale, plain.mean) < 1e-3
    assert algebra.relative(scaled.std / scale, plain.std) < 1e-2


def test_noise_is_not_taken_for_detail_where_there_is_no_blur():
    from skimage import data

    x = data.camera()[100:356, 100:356] / 255
    image = bus.reconstruct(x + np.random.default_rng(5).normal(0, 0.05, x.shape), [[1]])
    assert image.noise_variance**0.5 == pytest.approx(0.05, rel=0.1)
    assert np.std(image.mean - x) < 0.035


def test_self_tuning_is_near_the_best_weight_and_beats_scikit_image():
    from skimage import data, metrics, restoration

    x, kernel = data.brick()[:200, :200] / 255, algebra.gaussian(1.5)
    y = ndimage.convolve(x, kernel, mode="wrap") + np.random.default_rng(4).normal(0, 0.02, x.shape)

    def score(**given):
        return metrics.peak_signal_noise_ratio(
            x, bus.reconstruct(y, kernel, None, "periodic", **given).mean
        )

    best = max(
        score(noise_variance=weight, prior_variance=1) for weight in np.geomspace(1e-3, 1, 13)
    )
    peer = metrics.peak_signal_noise_ratio(x, restoration.unsupervised_wiener(y, kernel, rng=0)[0])
    assert score() > max(best - 0.5, peer, score(tuning="evidence"))
