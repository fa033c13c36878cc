import tracemalloc

import algebra
import numpy as np
import pytest

import napari_bayes_us as bus

Y = np.random.default_rng(0).normal(size=(30, 32))
HOLED = np.where(np.eye(30, 32) > 0, np.nan, Y)
BLUR = algebra.gaussian(1)
KNOWN = {"noise_variance": 0.1, "prior_variance": 1}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"psf": np.zeros((3, 3))}, "zero"),
        ({"psf": [[1, np.nan]]}, "not finite"),
        ({"psf": np.ones((31, 3))}, "larger than the image"),
        ({"psf": np.ones(3)}, "dimensions"),
        ({"psf": "psf.npy"}, "array of numbers"),
        ({"psf": [[1j]]}, "complex"),
        ({"psf": BLUR, "frequency": 5}, "only one"),
        ({"frequency": 5}, "spacing"),
        ({"noise_variance": 0}, "positive"),
        ({"noise_variance": np.nan}, "positive"),
        ({"noise_variance": "big"}, "number"),
        ({"prior_variance": -1}, "positive"),
        ({"prior_variance": np.inf}, "finite"),
        ({"noise_variance": Y}, "positive"),
        ({"noise_variance": np.ones((2, 2))}, "shape"),
        ({"noise_spectrum": np.zeros((4, 4))}, "positive"),
        ({"noise_covariance": -np.eye(Y.size)}, "positive definite"),
        ({"prior_mean": HOLED}, "finite"),
        ({"prior": "smooth"}, "gradient"),
        ({"boundary": "wrap"}, "periodic"),
        ({"operator": np.eye(3)}, "rows"),
        ({"subsampling": (0, 1)}, "whole numbers"),
        ({"shape": (4, 4)}, "only with"),
        ({"domain": "log"}, "negative"),
        ({"missing": True}, "no usable voxels"),
        ({"memory": "lots"}, "2GB"),
        ({"noise_varience": 1}, "noise_variance"),
        ({"psf": np.eye(5), "max_iterations": 2, **KNOWN}, "did not converge"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(bus.InputError, match=message):
        bus.reconstruct(Y, **keywords)


@pytest.mark.parametrize("y", [Y, HOLED, HOLED[:9, :9]])
@pytest.mark.parametrize("psf", [[[1, -2, 1]], [[1, -1]]])
@pytest.mark.parametrize("prior", ["gradient", "laplacian", "flat"])
def test_a_shared_null_space_is_refused(y, psf, prior):
    with pytest.raises(bus.InputError, match="null space"):
        bus.reconstruct(y, psf, prior, **KNOWN)


def test_a_cine_frame_with_no_data_is_refused():
    y = np.stack([Y, Y * np.nan, Y])
    with pytest.raises(bus.InputError, match="null space"):
        bus.reconstruct(bus.Scan(y, time_axis=0), **KNOWN)


@pytest.mark.parametrize("y", [Y, HOLED, HOLED[:9, :9]])
@pytest.mark.parametrize("psf", [[[1]], [[0, 2, 0]]])
def test_inseparable_variances_are_refused(y, psf):
    with pytest.raises(bus.InputError, match="cannot separate"):
        bus.reconstruct(y, psf, "identity")
    image = bus.reconstruct(y, psf, "identity", noise_variance=0.25)
    assert image.prior_variance * np.sum(psf) ** 2 == pytest.approx(
        np.nanmean(y**2) - 0.25, rel=0.02
    )


def test_three_ways_to_mark_missing_voxels_agree():
    gaps = np.isnan(HOLED)
    image = bus.reconstruct(HOLED, BLUR, **KNOWN)
    for other in (
        bus.reconstruct(Y, BLUR, missing=gaps, **KNOWN),
        bus.reconstruct(bus.Scan(Y, valid=~gaps), BLUR, **KNOWN),
    ):
        assert other.mean == pytest.approx(image.mean)
    assert not image.residual[gaps].any()


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", ">f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(40, 30), (1, 50), (50, 1), (2, 30, 1), (1, 24, 30), (2, 2)])
def test_any_type_order_and_shape(dtype, shape):
    y = np.asfortranarray(np.random.default_rng(0).rayleigh(2, shape).round().astype(dtype))
    y.flags.writeable = False
    for psf in (np.ones((1,) * y.ndim), None)[: 1 if y.dtype.kind == "c" else 2]:
        image = bus.reconstruct(y, psf, "gradient")
        assert image.mean.dtype == np.result_type(y.dtype, np.float32)
        for part in (image.mean, image.std, image.residual, image.sample()[0]):
            assert part.shape == shape
            assert np.isfinite(part).all()
        assert "solver" in image.summary()


@pytest.mark.parametrize("value", [0.0, 7.0])
@pytest.mark.parametrize("psf", [None, BLUR, np.eye(3) / 3])
def test_a_constant_image_comes_back(value, psf):
    image = bus.reconstruct(np.full((30, 30), value, np.float32), psf)
    assert image.mean == pytest.approx(np.full((30, 30), value), abs=1e-2)
    assert np.isfinite(image.std).all()


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
def test_peak_memory_is_a_few_copies(boundary):
    y = np.random.default_rng(0).standard_normal((32, 128, 256), np.float32)
    tracemalloc.start()
    image = bus.reconstruct(y, algebra.gaussian(1, 3), boundary=boundary, workers=2)
    assert image.std.shape == y.shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * y.nbytes
