"""The signal comes from the values, and results do not depend on the type that holds them."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus
from napari_bayes_us.cli import main

TYPES = ("u1", "i2", "i4", "f4", "f8")


def simulated(signal, seed=0, shape=(120, 90)):
    return bus.simulate_skin(seed, shape, signal)[0].data


def digitised(rf, level=128):
    return np.clip(
        np.round(level + (level - 1) * rf / np.quantile(abs(rf), 0.999)), 0, 2 * level - 1
    )


def counts(signal, seed):
    values = simulated(signal, seed)
    if signal == "envelope":
        return np.round(values * 3000 / values.max())
    return digitised(values) if signal == "rf" else values


@pytest.mark.parametrize("seed", range(3))
def test_b_mode_is_a_display_image_in_any_unit(seed):
    grey = simulated("display", seed).astype(float)
    resampled = ndimage.shift(grey, 0.4, order=1, mode="nearest")
    forms = [grey, grey / 255, grey * 257, (grey - grey.mean()) / grey.std()]
    forms += [resampled, resampled / 255, resampled * 50 / 255 - 50, np.pad(resampled, 40)]
    assert [bus.Scan(form.astype("f4")).signal for form in forms] == ["display"] * len(forms)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("brightest", [1e-3, 1, 255, 4000])
def test_an_envelope_is_one_in_any_unit(seed, brightest):
    envelope = simulated("envelope", seed)
    for form in (envelope, ndimage.zoom(envelope, 3, order=1), np.pad(envelope, 40)):
        assert bus.Scan(form * brightest / form.max()).signal == "envelope"


@pytest.mark.parametrize("level", [128, 2048, 32768])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
def test_offset_rf_is_rf_along_its_own_axis(level, order):
    rf = digitised(simulated("rf", level, (4, 120, 60)), level).astype("u2").transpose(order)
    for scan in (bus.Scan(rf), bus.Scan(da.from_array(rf, chunks=50))):
        assert (scan.signal, scan.depth_axis) == ("rf", order.index(1))


def test_rectified_rf_is_not_rf():
    assert bus.Scan(abs(simulated("rf"))).signal == "envelope"


@pytest.mark.parametrize("level", [128, 32768])
def test_rf_loses_its_offset(level):
    rf = digitised(simulated("rf"), level)
    for use in (bus.envelope, lambda scan: bus.reconstruct(scan).mean):
        centred = use(rf - level)
        assert np.std(use(rf.astype("u2")) - centred) < 0.03 * centred.std()


@pytest.mark.parametrize("signal", ["display", "envelope", "rf"])
def test_results_do_not_depend_on_the_type(signal):
    values, results = counts(signal, seed=4), []
    for dtype in TYPES[signal == "envelope" :]:
        scan = bus.Scan(values.astype(dtype))
        assert scan.signal == signal
        labels = bus.segment(scan, iterations=12, workers=1).labels
        mask = bus.outline(scan, box=np.s_[10:70, 15:75]).mask
        sizes = [each.value for each in bus.measure(mask, scan=scan).values()]
        results.append((labels, mask, sizes, bus.reconstruct(scan).mean))
    for labels, mask, sizes, image in results[1:]:
        np.testing.assert_array_equal(labels, results[0][0])
        np.testing.assert_array_equal(mask, results[0][1])
        np.testing.assert_allclose(sizes, results[0][2], rtol=1e-4)
        np.testing.assert_allclose(image, results[0][3], atol=0.01 * image.std())


@pytest.mark.parametrize("suffix", [".npy", ".mha", ".nii.gz", ".tif"])
def test_8_bit_rf_from_another_program_is_rf(tmp_path, suffix):
    import SimpleITK as sitk

    rf, path = digitised(simulated("rf")).astype("u1").T, tmp_path / f"a{suffix}"
    np.save(path, rf) if suffix == ".npy" else sitk.WriteImage(sitk.GetImageFromArray(rf), path)
    scan = bus.read(path)
    assert (scan.signal, scan.shape[scan.depth_axis]) == ("rf", 120)


def test_real_scans_are_recognised(data):
    spine = bus.read(data / "scans/SpinePhantomFreehandReconstructed.mha").data.astype("f4")
    assert bus.Scan(ndimage.uniform_filter(spine, 2) / 255).signal == "display"
    for name in ("MouseLiverRF.mha", "EyeRoundOverChuck_5.0MHz_20V.mha"):
        scan = bus.read(data / "scans" / name)
        assert bus.Scan(digitised(scan.data.astype(float)).astype("u1")).signal == "rf"
        envelope = bus.envelope(scan)
        assert bus.Scan(envelope / envelope.max()).signal == "envelope"


def test_the_command_sharpens_8_bit_rf(tmp_path):
    np.save(tmp_path / "rf.npy", digitised(simulated("rf")).astype("u1"))
    main(["reconstruct", str(tmp_path / "rf.npy"), str(tmp_path / "sharp.nrrd"), "--quiet"])
    sharp = bus.read(tmp_path / "sharp.nrrd")
    assert sharp.signal == "rf" and abs(sharp.data.mean()) < 0.05 * sharp.data.std()
