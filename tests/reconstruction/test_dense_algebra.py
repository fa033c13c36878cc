"""Every acquisition, noise, prior and boundary against dense matrices."""

from itertools import product

import algebra
import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

import napari_bayes_us as bus
from napari_bayes_us.reconstruction import model, operators
from napari_bayes_us.reconstruction.basis import Basis

ACQUISITIONS = ["identity", "symmetric", "asymmetric", "even", "gaps", "blurred gaps", "subsampled",
                "depth", "matrix", "blurred operator"]  # fmt: skip
NOISES = ["white", "per voxel", "spectrum", "covariance"]
PRIORS = ["identity", "gradient", "laplacian", "markov", "spectrum"]


def acquisition(name, rng, shape, boundary, complex_):
    """Keywords for `reconstruct`, the matrix, and the shape of the data."""
    ndim, size = len(shape), np.prod(shape)
    kernel = algebra.normal(rng, (2, 4, 3)[:ndim] if name == "even" else (3,) * ndim, complex_) + 1
    if name in ("identity", "gaps"):
        kernel = np.ones((1,) * ndim)
    elif name in ("symmetric", "blurred gaps"):
        for axis in range(ndim):
            kernel = kernel + np.flip(kernel, axis)
    kernel /= np.abs(kernel).sum()
    a = algebra.blur(kernel, shape, boundary)
    if name == "subsampled":
        kept = np.arange(size).reshape(shape)[..., ::2]
        factors = (*[1] * (ndim - 1), 2)
        return {"psf": kernel, "subsampling": factors, "shape": shape}, a[kept.ravel()], kept.shape
    if name == "depth":
        other = algebra.gaussian(0.5, ndim)
        share = np.interp(np.indices(shape)[-2], [1, 3], [1, 0]).reshape(-1, 1)
        a = share * a + (1 - share) * algebra.blur(other, shape, boundary)
        return {"psf": {1: kernel, 3: other}}, a, shape
    if name in ("matrix", "blurred operator"):
        data_shape = (*shape[:-1], 4)
        m = algebra.normal(rng, (np.prod(data_shape), size), complex_)
        if name == "matrix":
            return {"operator": m, "shape": shape}, m, data_shape
        return {"operator": aslinearoperator(m), "psf": kernel, "shape": shape}, m @ a, data_shape
    return {"psf": kernel}, a, shape


def case(rng, shape, name, noise, prior, boundary, complex_):
    keywords, a, data_shape = acquisition(name, rng, shape, boundary, complex_)
    y = algebra.normal(rng, data_shape, complex_)
    if "gaps" in name:
        y[rng.random(shape) < 0.3] = y[1] = np.nan
    r, keywords["noise_variance"] = 0.05 * np.eye(y.size), 0.05
    if noise == "per voxel":
        keywords["noise_variance"] = rng.uniform(0.01, 0.3, data_shape)
        r = np.diag(keywords["noise_variance"].ravel())
    elif noise == "spectrum":
        r, keywords["noise_spectrum"] = algebra.stationary(data_shape, boundary, 0.3)
        r = 0.05 * r
    elif noise == "covariance":
        root = algebra.normal(rng, (y.size, 2 * y.size), complex_)
        keywords["noise_covariance"] = root @ root.conj().T / y.size
        r = 0.05 * keywords["noise_covariance"]
    spacing = (0.5, 1.3, 2.0)[: len(shape)]
    if "operator" in keywords:
        spacing = None
    if prior == "spectrum":
        c0, keywords["prior_spectrum"] = algebra.stationary(shape, boundary, 0.4)
        p = np.linalg.inv(c0)
    else:
        fine = spacing and np.divide(spacing, keywords.get("subsampling", 1)).tolist()
        p, keywords["prior"] = algebra.precision(prior, shape, boundary, fine), prior
    x0 = algebra.normal(rng, shape, complex_)
    keywords |= {"boundary": boundary, "prior_variance": 0.7, "prior_mean": x0, "anchor": 0.3}
    return bus.Scan(y, spacing=spacing), keywords, algebra.posterior(y, a, r, p / 0.7, x0)


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("name", ACQUISITIONS)
def test_every_combination(name, noise, boundary, monkeypatch):
    rng = np.random.default_rng(0)
    for index, (prior, complex_) in enumerate(product(PRIORS, [False, True])):
        shape = (3, 4, 5) if index % 3 == 0 else (5, 6)
        scan, keywords, (mean, std) = case(rng, shape, name, noise, prior, boundary, complex_)
        image = bus.reconstruct(scan, **keywords)
        assert algebra.relative(image.mean, mean) < 1e-8
        assert algebra.relative(image.std, std) < 1e-8
        with monkeypatch.context() as patch:  # as if the problem were large
            patch.setattr(model, "MOST_DENSE", 0)
            image = bus.reconstruct(scan, **keywords)
        assert image.solver != "dense"
        assert algebra.relative(image.mean, mean) < 1e-7


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize(
    ("name", "noise"),
    [
        ("asymmetric", "white"),
        ("blurred gaps", "spectrum"),
        ("symmetric", "per voxel"),
        ("matrix", "white"),
    ],
)
def test_estimated_deviations_are_as_close_as_they_claim(name, noise, complex_, monkeypatch):
    monkeypatch.setattr(model, "MOST_DENSE", 0)
    rng = np.random.default_rng(3)
    scan, keywords, (_, std) = case(rng, (20, 22), name, noise, "gradient", "reflect", complex_)
    image = bus.reconstruct(scan, **keywords)
    error = np.sqrt(np.mean((image.std.ravel() / std - 1) ** 2))
    assert 0 < image.std_error <= 0.06
    assert error == pytest.approx(image.std_error, rel=0.6)


@pytest.mark.parametrize("name", ["symmetric", "even", "blurred gaps"])
@pytest.mark.parametrize("dense", [0, 600])
def test_samples_have_the_posterior_moments(name, dense, monkeypatch):
    monkeypatch.setattr(model, "MOST_DENSE", dense)
    rng = np.random.default_rng(4)
    scan, keywords, (mean, std) = case(rng, (5, 6), name, "spectrum", "gradient", "reflect", False)
    scores = (bus.reconstruct(scan, **keywords).sample(300).reshape(300, -1) - mean) / std
    assert np.abs(scores.mean(0)).max() < 0.25
    assert scores.std() == pytest.approx(1, abs=0.06)


def test_frames_of_a_cine_loop_are_not_smoothed_together():
    y = np.random.default_rng(5).normal(size=(3, 5, 6))
    scan = bus.Scan(y, spacing=(None, 0.5, 2.0))
    image = bus.reconstruct(scan, np.ones((1, 1, 1)), noise_variance=1, prior_variance=1)
    p = algebra.precision("gradient", y.shape, "reflect", scan.spacing)
    assert algebra.relative(image.mean, np.linalg.solve(np.eye(y.size) + p, y.ravel())) < 1e-10


@pytest.mark.parametrize("seed", range(24))
def test_adjoints(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 9, rng.integers(2, 4)).tolist())
    complex_, boundary = seed % 2, ("reflect", "periodic")[seed // 2 % 2]
    basis = Basis(shape, np.dtype("c16" if complex_ else "f8"), boundary, 1)
    first, second = (algebra.normal(rng, rng.integers(1, np.add(shape, 1)), complex_) for _ in "ab")
    blur, x = operators.Blur(first, basis), algebra.normal(rng, shape, complex_)
    assert (
        algebra.relative(blur.forward(x), algebra.blur(first, shape, boundary) @ x.ravel()) < 1e-12
    )
    for operator in (
        operators.Identity(),
        blur,
        operators.DepthBlur({0: first, 2: second, 5: first}, basis, 0),
        operators.Matrix(algebra.normal(rng, (6, x.size), complex_), blur, basis, (2, 3)),
    ):
        y = algebra.normal(rng, operator.forward(x).shape, complex_)
        assert np.vdot(y, operator.forward(x)) == pytest.approx(np.vdot(operator.adjoint(y), x))
