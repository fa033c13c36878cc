import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

from napari_bayes_us import InputError
from napari_bayes_us import alpha_rayleigh as law

pytestmark = pytest.mark.filterwarnings("error")


def reference_logpdf(r, alpha):
    """The Hankel integral along a rotated ray, where it decays and no Mellin transform is used."""
    with mp.workdps(25 - int(np.log10(2 - alpha))):
        alpha, r = mp.mpf(alpha), mp.mpf(r)
        if r > 25:  # the tail series: convergent below α = 1, and sharp this far out above it
            terms = (
                (-1) ** (p - 1)
                * (2 / r) ** (alpha * p + 1)
                * mp.gamma(1 + alpha * p / 2) ** 2
                * mp.sinpi(alpha * p / 2)
                / mp.factorial(p)
                for p in range(1, 60)
            )
            return float(mp.log(mp.fsum(terms) / mp.pi))
        if alpha > 1.2:
            end = 140 ** (1 / alpha)
            points = mp.linspace(0, end, 4 + int(r * end / 8))
            value = mp.quad(lambda t: t * mp.exp(-(t**alpha)) * mp.j0(r * t), points)
            return float(mp.log(r * value))
        value = mp.quad(
            lambda t: -t * mp.exp(-((1j * t) ** alpha)).imag * mp.besselk(0, r * t),
            [0, *(10.0**k for k in range(-1, 6))],
        )
        return float(mp.log(2 * r * value / mp.pi))


@pytest.mark.parametrize(
    ("alpha", "ratios"),
    [
        (0.5, [1e-3, 2, 30, 1e3]),
        (4 / 3, [1e-3, 1.5, 1e3]),
        (1.9, [0.02, 5.5, 40]),
        (1.999, [7.3, 1e3]),
        (2 - 1e-7, [9.5, 1e3]),
        (2 - 1e-13, [12, 1e3]),
    ],
)
def test_density_matches_mpmath(alpha, ratios):
    expected = [reference_logpdf(ratio, alpha) - np.log(3) for ratio in ratios]
    assert law.logpdf(3 * np.array(ratios), alpha, scale=3) == pytest.approx(expected, abs=1e-6)


def test_closed_forms():
    r = np.geomspace(1e-20, 1e20, 999)
    assert law.pdf(r, 1) == pytest.approx(r / (r**2 + 1) ** 1.5, rel=1e-9, abs=0)
    assert law.sf(r, 1) == pytest.approx((r**2 + 1) ** -0.5, rel=1e-9, abs=0)
    assert law.cdf(r, 1) == pytest.approx(-np.expm1(-np.log1p(r**2) / 2), rel=1e-9, abs=0)
    rayleigh = stats.rayleigh(scale=np.sqrt(2))
    for method in ("logpdf", "cdf", "logsf"):
        expected = getattr(rayleigh, method)(r)
        assert getattr(law, method)(r, 2) == pytest.approx(expected, rel=1e-10, abs=0)
    assert law.stats(2, moments="mvsk") == pytest.approx(rayleigh.stats("mvsk"))


@pytest.mark.parametrize("alpha", [0.05, 0.11, 0.3, 0.77, 1.5, 1.99, 2 - 1e-12, 2])
def test_density_distribution_and_quantiles_agree(alpha):
    q = np.array([1e-200, 1e-12, 1e-3, 0.3, 0.5, 0.9])
    assert law.cdf(law.ppf(q, alpha), alpha) == pytest.approx(q, rel=1e-8, abs=0)
    assert law.sf(law.isf(q[1:], alpha), alpha) == pytest.approx(q[1:], rel=1e-8, abs=0)
    x = np.linspace(*np.log(law.ppf([1e-12, 0.9], alpha)), 20_001)
    mass = integrate.simpson(np.exp(x) * law.pdf(np.exp(x), alpha), x=x)
    assert mass == pytest.approx(0.9, rel=1e-7)
    extremes = [5e-324, 1e-200, 1e200, 1.7e308]
    assert np.isfinite(law.logpdf(extremes, alpha, scale=[[1e-6], [1e6]])).all()


def test_follows_scipys_conventions():
    assert law.pdf([-1, 0, np.inf], 1.5).tolist() == [0, 0, 0]
    assert law.logpdf([-1, 0, np.inf], 1.5).tolist() == [-np.inf] * 3
    assert np.isnan(law.logpdf([np.nan, 1, 1, 1], [1, 0, 2.1, 1], scale=[1, 1, 1, -1])).all()
    assert law.ppf([0, 1], 1.5).tolist() == [0, np.inf]
    assert law.logpdf([], 1.5).shape == (0,)
    assert isinstance(law.logpdf(1, alpha=1.5), float)
    alphas, r = [2, 0.7, 1.5, 0.7], np.array([[0.5], [4]])
    singly = [[law.logpdf(each, alpha) for alpha in alphas] for each in r[:, 0]]
    assert np.array_equal(law.logpdf(r, alphas), singly)
    frozen = pickle.loads(pickle.dumps(law(1.5, scale=2)))
    assert frozen.mean() == pytest.approx(frozen.expect(), rel=1e-5)
    assert frozen.var() == law.mean(0.9) == np.inf


@pytest.mark.parametrize("alpha", [0.5, 1.3, 1.95, 2])
def test_draws_follow_the_law_and_fit_recovers_it(alpha):
    draws = law.rvs(alpha, scale=2e-5, size=50_000, random_state=1)
    assert stats.kstest(draws, law(alpha, scale=2e-5).cdf).pvalue > 0.001
    assert law.fit(draws) == pytest.approx((alpha, 0, 2e-5), rel=0.025)


def test_fit_is_the_maximum_and_holds_fixed_parameters(phantoms):
    draws = phantoms.alpha_rayleigh(np.random.default_rng(0), 1.6, 7, 2000)
    general = stats.rv_continuous.fit(law, draws, floc=0)
    assert law.fit(draws, floc=0) == pytest.approx(general, rel=1e-3)
    assert law.fit(draws, fscale=7) == (pytest.approx(1.6, abs=0.06), 0, 7)
    assert law.fit(draws, falpha=2)[2] == pytest.approx(np.sqrt(np.mean(draws**2) / 4), rel=2e-3)
    assert law.fit(np.append(draws, 0)) == pytest.approx(general, rel=5e-3)


@pytest.mark.parametrize("data", [[], [0, 0], [1, -1], [1, np.nan]])
def test_fit_refuses_what_is_no_amplitude(data):
    with pytest.raises(InputError, match="amplitudes"):
        law.fit(data)
