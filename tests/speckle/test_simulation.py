import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import napari_bayes_us as bus
from napari_bayes_us.speckle.simulation import scatter

SMALL = (120, 160)


@pytest.mark.parametrize("shape", [SMALL, (6, 80, 100)])
def test_truth_rises_in_brightness(shape):
    scan, truth = bus.simulate_skin(1, shape, gel=True)
    assert scan.shape == truth.shape == shape
    assert len(scan.spacing) == len(shape)
    levels = [np.median(scan.data[truth == label]) for label in range(5)]
    assert levels == sorted(levels)
    assert (truth[..., 0, :] == 0).all()
    assert set(np.unique(bus.simulate_skin(1, shape)[1])) == {1, 2, 3}


def test_seed_decides_the_scan():
    first, again, other = (bus.simulate_skin(seed, SMALL)[0].data for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_signal_kinds_show_one_echo():
    scans = {kind: bus.simulate_skin(2, SMALL, kind)[0] for kind in ("rf", "iq", "display")}
    envelope = bus.simulate_skin(2, SMALL)[0].data
    assert np.allclose(bus.envelope(scans["iq"]), envelope)
    assert np.median(abs(bus.envelope(scans["rf"]) / envelope - 1)) < 0.05
    grey = scans["display"].data
    shown = (grey > 0) & (grey < 255)
    slope = np.polyfit(20 * np.log10(envelope[shown]), grey[shown], 1)[0]
    assert slope == pytest.approx(255 / 50, rel=0.01)


def test_attenuation_dims_the_last_row():
    plain, dimmed = (bus.simulate_skin(0, SMALL, attenuation_db=db)[0].data for db in (0, 6))
    assert np.median(dimmed[0] / plain[0]) == pytest.approx(1)
    assert np.median(dimmed[-1] / plain[-1]) == pytest.approx(0.5, abs=0.02)


def test_scatterers_sum_to_the_stable_limit():
    """With Pareto exponent 1 the envelope has distribution 1 − γ/√(r² + γ²), and γ = Σ|pulse|."""
    ones = np.ones((1200, 1200), np.float32)
    echo = abs(scatter(np.random.default_rng(0), ones, ones, (2, 2)))
    pulse_sum = np.sqrt(4 * np.pi * 2 * 2)
    mean_abs_cosine = 2 / np.pi
    gamma = np.pi * pulse_sum * mean_abs_cosine / (2 * special.gamma(1))
    for ratio in (0.5, 1, 5):
        expected = 1 - 1 / np.hypot(1, ratio)
        assert (echo < ratio * gamma).mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("bad", [{"shape": (5,)}, {"shape": (0, 5)}, {"signal": "b"}])
def test_bad_input(bad):
    with pytest.raises(bus.InputError, match=next(iter(bad))):
        bus.simulate_skin(**{"shape": SMALL} | bad)


def test_a_huge_shape_is_refused_before_allocating():
    with pytest.raises(bus.InputError, match="memory"):
        bus.simulate_skin(shape=(10**5,) * 3)


def test_needs_no_slow_import():
    code = (
        "import sys, napari_bayes_us as bus; bus.simulate_skin(shape=(9, 9));"
        "assert not {'numba', 'scipy.stats', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
