import dask.array as da
import numpy as np
import pytest
from scipy import stats

import napari_bayes_us as bus
from napari_bayes_us.speckle import comparison
from napari_bayes_us.speckle.comparison_plot import draw_laws

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SHAPE = (200, 250)
LAWS = {
    "alpha-rayleigh": (bus.alpha_rayleigh(1.6, scale=3), {"alpha": 1.6, "gamma": 3}),
    "rayleigh": (stats.rayleigh(scale=2), {"sigma": 2}),
    "nakagami": (stats.nakagami(2.5, scale=4), {"m": 2.5, "omega": 16}),
    "weibull": (stats.weibull_min(1.3, scale=5), {"c": 1.3, "scale": 5}),
    "generalised-gamma": (stats.gengamma(0.5, 4.5, scale=2), {"a": 0.5, "c": 4.5, "scale": 2}),
}


def draws(name):
    return LAWS[name][0].rvs(SHAPE, random_state=0)


@pytest.mark.parametrize("name", LAWS)
def test_the_true_law_wins_with_its_parameters(name):
    image = draws(name)
    laws = bus.compare_laws(image)
    assert laws.best is laws[0] is laws[name]
    assert {fit.law for fit in laws} == {*LAWS, "homodyned-k"}
    assert laws.best.parameters == pytest.approx(LAWS[name][1], rel=0.04)
    assert laws.best.distance < 0.006


def test_fits_agree_with_scipy_for_a_wrong_law():
    image = draws("generalised-gamma")
    laws = bus.compare_laws(image)
    c, _, scale = stats.weibull_min.fit(image.ravel(), floc=0)
    assert laws["weibull"].parameters == pytest.approx({"c": c, "scale": scale}, rel=2e-3)
    theirs = stats.kstest(image.ravel(), stats.weibull_min(c, scale=scale).cdf).statistic
    assert laws["weibull"].distance == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_amplitude_only_scales_gamma(factor):
    image = draws("alpha-rayleigh")
    plain, scaled = (bus.compare_laws(image * by).best.parameters for by in (1, factor))
    assert scaled == pytest.approx({**plain, "gamma": factor * plain["gamma"]}, rel=1e-3)


def test_coarse_counts_zeros_and_clipped_grey_do_not_bias_it(phantoms):
    image = draws("alpha-rayleigh")
    counts = np.round(image / 2).astype(np.int32)
    assert (counts == 0).any()
    fit = bus.compare_laws(counts).best
    assert fit.parameters == pytest.approx({"alpha": 1.6, "gamma": 1.5}, rel=0.02)
    grey = phantoms.display(image, range_db=40)
    assert (grey == 0).mean() > 0.05
    shown = bus.compare_laws(grey, dynamic_range=40).best
    assert shown.parameters["alpha"] == pytest.approx(1.6, abs=0.03)


def test_correlated_rayleigh_speckle_is_not_overfitted(phantoms):
    flat = (phantoms.skin(seed, (4, 100, 150), (0, 0, 0))[0] for seed in range(10))
    assert sum(bus.compare_laws(image).best.law == "rayleigh" for image in flat) >= 9


def test_every_form_of_region_and_a_large_lazy_scan(monkeypatch):
    image = np.hstack([draws("nakagami"), draws("weibull")])
    labels = np.repeat([[1, 2]], 250, 1).repeat(200, 0)
    expected = bus.compare_laws(image, labels, label=2).table()
    lesion = bus.Lesion(bus.Scan(image), labels == 2, labels / 2)
    for region in (labels == 2, np.s_[:, 250:], lesion):
        assert bus.compare_laws(image, region).table() == expected
    monkeypatch.setattr(comparison, "MOST_VOXELS", 20_000)
    for region in (da.from_array(labels == 2, 64), np.s_[:, 250:]):
        sampled = bus.compare_laws(da.from_array(image, 64), region)
        assert sampled.best.law == expected[0]["law"] == "weibull"
        assert 10_000 < sampled.histogram.counts.sum() <= 20_000


def test_the_plot_shows_true_densities():
    law = LAWS["alpha-rayleigh"][0]
    body, tail = draw_laws(bus.compare_laws(draws("alpha-rayleigh"))).axes
    assert (len(body.lines), len(tail.lines), tail.get_yscale()) == (6, 6, "log")
    amplitude, density = tail.lines[0].get_data()
    assert density[2:] == pytest.approx(law.pdf(amplitude[2:]), rel=0.15)


@pytest.mark.parametrize(
    ("scan", "keywords", "message"),
    [
        (np.ones(SHAPE), {}, "constant"),
        (np.zeros(SHAPE), {}, "constant"),
        (np.full(SHAPE, np.nan), {}, "0 usable"),
        (draws("rayleigh") - 1, {}, "negative"),
        (draws("rayleigh"), {"region": np.zeros(SHAPE)}, "0 usable"),
        (draws("rayleigh"), {"region": np.ones((3, 3))}, "shape"),
        (draws("rayleigh"), {"label": 1}, "region"),
    ],
)
def test_bad_input(scan, keywords, message):
    with pytest.raises(bus.InputError, match=message):
        bus.compare_laws(scan, **keywords)
