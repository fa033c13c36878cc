from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest

import napari_bayes_us as bus


def errors(measured, truth):
    """Of the found surface, in rows."""
    lines = np.delete(measured.surface, -2, 1).astype(int)
    return measured.surface[:, -2] - ((truth > 0).argmax(-2) - 0.5)[tuple(lines.T)]


@pytest.mark.parametrize("signal", ["envelope", "display", "rf"])
@pytest.mark.parametrize("shape", [(200, 300), (10, 120, 160)])
def test_finds_the_skin_under_gel(signal, shape):
    scan, truth = bus.simulate_skin(5, shape, signal, gel=True, attenuation_db=8)
    measured = bus.measure(truth, 1, scan)
    assert measured.surface_source == "found"
    assert abs(errors(measured, truth)).mean() < 1
    exact = bus.measure(truth, 1, scan, surface=(truth > 0).argmax(-2))
    for name in ("top_depth", "deepest_depth"):
        assert measured[name].value == pytest.approx(exact[name].value, abs=2 * 0.015)
    assert bus.measure(truth, 1, scan, surface=measured.surface).quantities == measured.quantities


def test_the_beam_may_run_along_any_axis():
    scan, truth = bus.simulate_skin(0, (6, 100, 120), gel=True)
    turned = bus.Scan(scan.data.swapaxes(1, 2), spacing=(0.1, 0.02, 0.015), depth_axis=2)
    upright, measured = bus.measure(truth, 1, scan), bus.measure(truth.swapaxes(1, 2), 1, turned)
    assert measured["deepest_depth"] == upright["deepest_depth"]


def test_a_lesion_as_dark_as_gel_does_not_pull_the_surface_down():
    amplitude, lesion = np.ones((150, 200)), np.zeros((150, 200), bool)
    lesion[30:80, 60:130] = True
    amplitude[:30] = amplitude[lesion] = 0.03
    scan = amplitude * np.random.default_rng(0).rayleigh(size=lesion.shape)
    measured = bus.measure(lesion, scan=scan)
    assert measured["top_depth"].value == pytest.approx(0, abs=1)
    assert measured["deepest_depth"].value == pytest.approx(50, abs=1.5)


def test_without_gel_depths_are_from_the_top_of_the_valid_area(phantoms):
    image, truth = phantoms.skin(0, (8, 120, 160), levels_db=(-25, -5, 0))
    top = np.flatnonzero((truth == 1).any((0, 2)))[0]
    measured = bus.measure(truth, 1, image)
    assert (measured.surface_source, measured["top_depth"].value) == ("top", top)
    valid = np.ones(image.shape, bool)
    valid[:, :5] = False
    below = bus.measure(truth, 1, replace(bus.Scan(image), valid=valid))
    assert below["top_depth"].value == pytest.approx(top - 5, abs=1)


def test_points_are_joined_within_and_between_slices():
    labels = np.zeros((5, 40, 21), bool)
    labels[2, 30, 10] = True
    points = [[0, 3.5, 0], [0, 7.5, 20], [4, 13.5, 3]]
    assert bus.measure(labels, surface=points)["top_depth"].value == 29.5 - (5.5 + 13.5) / 2


def test_real_skin_below_ring_down_and_bubbles(data):
    image = iio.imread(data / "scans/native_res_skin.png", mode="L")
    mask = np.zeros(image.shape, bool)
    mask[300:330, 100:150] = True
    rows = bus.measure(mask, scan=image).surface[:, 0]
    assert 212 < rows[0] < 228
    assert 265 < rows[-1] < 295
    assert (np.diff(rows) > -4).all()


def test_dark_fat_is_not_taken_for_gel(data):
    for path in sorted((data / "breast").glob("case???.png"))[::3]:
        mask = iio.imread(path.with_stem(f"{path.stem}_tumor")) > 0
        assert bus.measure(mask, scan=iio.imread(path)).surface_source != "found", path.name
