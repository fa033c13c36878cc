import algebra
import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus
from napari_bayes_us.reconstruction import blocks, tiles

BLUR = algebra.gaussian(1.2)


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    x = algebra.smooth_draw(rng, (300, 410)) * np.linspace(0.5, 2, 410)
    return (ndimage.convolve(x, BLUR) + 0.3 * rng.normal(size=x.shape)).astype(np.float32)


def assert_seamless(tiled, whole):
    assert tiled.mean.npartitions > 2
    mean = tiled.mean.compute()
    assert mean.dtype == whole.mean.dtype
    assert algebra.relative(mean, whole.mean) < 3e-4
    assert np.abs(mean - whole.mean).max() < 1e-3 * np.abs(whole.mean).max()


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
def test_self_tuned_tiles_match_the_whole(noisy, boundary):
    whole = bus.reconstruct(noisy, BLUR, boundary=boundary)
    tiled = bus.reconstruct(da.from_array(noisy, 100), BLUR, boundary=boundary, memory="1.5MB")
    assert_seamless(tiled, whole)
    assert tiled.solver == whole.solver
    assert tiled.noise_variance == pytest.approx(whole.noise_variance, rel=2e-3)
    assert tiled.std.compute() == pytest.approx(whole.std, rel=5e-3)
    assert algebra.relative(tiled.residual.compute(), whole.residual) < 1e-3
    assert tiled.resolution == pytest.approx(whole.resolution, rel=1e-2)
    scores = (tiled.sample(2).compute() - whole.mean) / whole.std
    assert scores.std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("psf", [BLUR, np.eye(3) / 3, {50: BLUR, 250: algebra.gaussian(0.7)}])
def test_gaps_and_any_blur_tile(noisy, psf):
    y = noisy.copy()
    y[::7], y[140:146, 200:206] = np.nan, np.nan
    keywords = {"noise_variance": 0.1, "prior_variance": 1, "prior_mean": np.roll(noisy, 1)}
    tiled = bus.reconstruct(y, psf, memory="6MB", **keywords)
    assert_seamless(tiled, bus.reconstruct(y, psf, **keywords))


@pytest.mark.parametrize("signal", ["envelope", "display", "rf", "iq"])
def test_defaults_tile(signal):
    scan, _ = bus.simulate_skin(shape=(400, 900), signal=signal)
    lazy = bus.Scan(da.from_array(scan.data, 256), signal, scan.spacing)
    memory = "14MB" if signal == "iq" else "7MB"
    assert_seamless(bus.reconstruct(lazy, memory=memory), bus.reconstruct(scan))


def test_a_large_scan_is_tuned_on_the_same_blocks_whole_or_tiled(noisy, monkeypatch):
    monkeypatch.setattr(tiles, "MOST_TUNED", 100_000)
    monkeypatch.setattr(tiles, "TUNED_BLOCK_VOXELS", 5_000)
    whole = bus.reconstruct(noisy, BLUR)
    assert whole.noise_variance == pytest.approx(0.09, rel=0.05)
    assert_seamless(bus.reconstruct(noisy, BLUR, memory="1.5MB"), whole)


def test_data_in_one_corner_are_found(noisy, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 1600)
    valid = np.zeros(noisy.shape, bool)
    valid[-30:, -30:] = True
    image = bus.reconstruct(bus.Scan(np.exp(noisy / 5), valid=valid))
    assert np.array_equal(image.mean > 0, valid)


def test_zarr_in_gives_lazy_results_that_stream_to_zarr(noisy, tmp_path):
    import zarr

    stored = zarr.create_array(tmp_path / "in.zarr", data=noisy, chunks=(64, 64))
    assert isinstance(bus.reconstruct(stored, BLUR).std, da.Array)
    image = bus.reconstruct(stored, BLUR, memory="2MB")
    bus.write(tmp_path / "out.ome.zarr", image)
    assert np.allclose(bus.read(tmp_path / "out.ome.zarr").data, image.mean)


def test_a_huge_volume_is_not_computed_and_a_hopeless_budget_is_refused():
    huge = da.random.default_rng(0).standard_normal((2048,) * 3, chunks=128, dtype=np.float32)
    keywords = {"psf": algebra.gaussian(1, 3), "noise_variance": 0.1, "prior_variance": 1}
    assert bus.reconstruct(huge, memory="1GB", **keywords).mean.shape == huge.shape
    with pytest.raises(bus.InputError, match=r"needs at least .* MB of memory"):
        bus.reconstruct(huge, memory="1MB", **keywords)


def test_a_cluster_gives_the_same_image(noisy, tmp_path):
    distributed = pytest.importorskip("distributed")
    from napari_bayes_us.cli import main

    whole = bus.reconstruct(noisy, BLUR)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        with distributed.Client(cluster):
            on_workers = da.from_array(noisy, 100).persist()
            assert_seamless(bus.reconstruct(on_workers, BLUR, memory="1.5MB"), whole)
        np.save(tmp_path / "in.npy", noisy)
        np.save(tmp_path / "psf.npy", BLUR)
        paths = [str(tmp_path / name) for name in ("in.npy", "out.nrrd", "psf.npy")]
        flags = ["--signal", "envelope", "--scheduler", cluster.scheduler_address]
        assert main(["reconstruct", *paths[:2], "--psf", paths[2], *flags]) == 0
    assert algebra.relative(bus.read(paths[1]).data, whole.mean) < 1e-3
