import dask.array as da
import numpy as np
import pytest
import speckles
from scipy import ndimage, stats

import napari_bayes_us as bus
from napari_bayes_us.speckle.windows import window_sum

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SIGMA = (1, 1.5)


def envelope(values, **settings):
    return bus.Scan(values, "envelope", **settings)


def test_window_sums_match_scipy_and_forget_a_very_bright_echo():
    values = np.random.default_rng(0).random((5, 30, 40))
    for sides in ((1, 3, 7), (9, 13, 31)):
        expected = ndimage.correlate(values, np.ones(sides), mode="constant")
        np.testing.assert_allclose(window_sum(values, sides), expected, rtol=1e-5)
    assert window_sum(np.r_[1e30, np.ones(20)], (5,))[10] == 5


@pytest.mark.parametrize(
    ("alpha", "shape", "sigma"),
    [(1.8, (700, 700), SIGMA), (1.3, (700, 700), SIGMA), (1.6, (24, 130, 130), (0.5, 1, 1))],
)
def test_intervals_cover_alpha_and_gamma_on_correlated_speckle(alpha, shape, sigma):
    found = bus.maps(envelope(40 * speckles.stable(0, shape, sigma, alpha)))
    assert 0.85 <= speckles.coverage(found["alpha"], alpha) <= 0.95
    assert 0.85 <= speckles.coverage(found["gamma"], 40) <= 0.95


@pytest.mark.parametrize("m", [0.5, 1, 2])
def test_intervals_cover_m_on_correlated_speckle(m):
    found = bus.maps(envelope(speckles.nakagami(0, (600, 600), SIGMA, m)))["nakagami_m"]
    assert 0.85 <= speckles.coverage(found, m) <= 0.95


def test_m_is_scipys_fit_of_the_window_which_is_given_in_mm():
    image = speckles.nakagami(1, (90, 90), 0, 1.5)
    found = bus.maps(envelope(image, spacing=(0.1, 0.2)), window=4.3)
    assert found.window == (43, 21)
    m = stats.nakagami.fit(image[19:62, 40:61].ravel(), floc=0)[0]
    assert found["nakagami_m"].values[40, 50] == pytest.approx(m, rel=2e-3)


def test_alpha_separates_tissues_that_brightness_cannot(phantoms):
    image, truth = phantoms.tails(0, (200, 300))
    found = bus.maps(envelope(image))
    assert np.mean((found["alpha"].values < 1.52) == (truth == 2)) > 0.9
    assert 0.35 < np.mean((found["gamma"].values > 1) == (truth == 2)) < 0.65


def test_windows_stop_at_the_borders_of_labels():
    image, labels = speckles.stable(0, (120, 120), 0, 2), np.zeros((120, 120), np.uint8)
    labels[:, 60:] = 7
    image[:, 60:] *= 30
    edge = np.s_[:, 57:60]
    assert np.median(bus.maps(envelope(image))["alpha"].values[edge]) < 1.7
    found = bus.maps(envelope(image), labels)
    assert np.median(found["alpha"].values[edge]) > 1.85
    assert np.median(found["gamma"].values[edge]) == pytest.approx(1, abs=0.1)
    assert found["gamma"].std[edge].mean() > 1.15 * found["gamma"].std[:, 20:40].mean()


def test_labels_of_any_shape_leave_the_correlation_allowed_for():
    scan = envelope(speckles.nakagami(0, (400, 400), SIGMA, 1))
    labels = np.hypot(*np.ogrid[-200:200, -200:200]) < 150
    within, free = (bus.maps(scan, each)["nakagami_m"].std for each in (labels, None))
    assert np.median(within) == pytest.approx(np.median(free), rel=0.1)


def test_tiles_threads_and_lazy_input_change_nothing():
    scan, truth = bus.simulate_skin(0, (6, 150, 200), "iq")
    whole, steps = bus.maps(scan, truth, window=0.3, workers=1), []
    lazy = bus.Scan(da.from_array(scan.data, 100), "iq", scan.spacing)
    tiled = bus.maps(lazy, truth, window=0.3, memory="8MB", progress=steps.append)
    assert len(steps) > 4
    for name, each in whole.items():
        assert isinstance(tiled[name].values, da.Array)
        np.testing.assert_array_equal(tiled[name].values, each.values)
        np.testing.assert_array_equal(tiled[name].std, each.std)


def test_units_rounding_and_a_fall_with_depth_leave_alpha_alone():
    image = speckles.stable(0, (150, 150), 0, 1.6)
    plain = bus.maps(envelope(image))
    falling = image * 10 ** np.linspace(0, -3, 150)[:, None]
    for changed in (image * 1e-25, image * 1e25, np.round(4 * image).astype(np.int32), falling):
        alpha = bus.maps(envelope(changed), window=15)["alpha"].values
        assert alpha.mean() == pytest.approx(plain["alpha"].values.mean(), abs=0.025)


def test_a_loop_is_mapped_frame_by_frame_and_gaps_stay_unknown():
    frames = np.stack([speckles.stable(0, (80, 80), 0, 2) * gain for gain in (1, 100)])
    frames[:, :10], frames[:, -10:] = np.nan, 0
    found = bus.maps(envelope(frames, time_axis=0))
    gamma = found["gamma"].values
    assert found.window[0] == 1
    assert np.isnan(gamma[:, [0, -1]]).all() and np.isfinite(gamma[:, 10:-10]).all()
    np.testing.assert_allclose(gamma[1], 100 * gamma[0], rtol=1e-3)


def test_a_display_image_is_read_through_its_range_and_says_so(phantoms):
    grey = phantoms.display(speckles.stable(0, (150, 150), 0, 1.7), 60)
    found = bus.maps(bus.Scan(grey, "display"), dynamic_range=60)
    assert np.nanmedian(found["alpha"].values) == pytest.approx(1.7, abs=0.05)
    assert "describe the picture" in found.summary()


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        (np.ones((50, 50)), {}, "no speckle"),
        (np.zeros((50, 50)), {}, "no speckle"),
        (np.full((50, 50), np.nan), {}, "no speckle"),
        (speckles.stable(0, (50, 50), 0, 2) - 1, {}, "negative"),
        (speckles.stable(0, (50, 50), 0, 2), {"window": 1}, "Widen"),
        (speckles.stable(0, (50, 50), 0, 2), {"window": -1}, "window"),
        (speckles.stable(0, (50, 50), 0, 2), {"memory": "1kB"}, "memory"),
        (speckles.stable(0, (50, 50), 0, 2), {"labels": np.ones((3, 3))}, "shape"),
    ],
)
def test_bad_input(values, keywords, message):
    with pytest.raises(bus.InputError, match=message):
        bus.maps(envelope(values), **keywords)


def test_liver_is_nearly_rayleigh_and_its_skin_is_not(data):
    alpha = bus.maps(bus.read(data / "scans" / "MouseLiverRF.mha"))["alpha"].values
    assert np.median(alpha[:, 20:-20, 300:]) > 1.9 > 1.8 > np.median(alpha[..., :80])
