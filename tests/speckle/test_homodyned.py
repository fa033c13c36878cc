import mpmath
import numpy as np
import pytest
from scipy import stats

import napari_bayes_us as bus
from napari_bayes_us.speckle import homodyned, laws

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def draws(mu, k, shape, looks=1):
    """With a mean power of 1."""
    rng = np.random.default_rng(0)
    diffuse = rng.normal(size=(looks, *shape)) + 1j * rng.normal(size=(looks, *shape))
    echo = k + np.sqrt(rng.gamma(mu, 1 / mu, shape) / 2) * diffuse
    return np.sqrt(np.mean(np.abs(echo) ** 2, axis=0) / (1 + k**2))


@pytest.mark.parametrize(("mu", "k"), [(1.5, 0), (2, 1.2), (6, 0.5), (90, 3)])
def test_the_distribution_function_is_its_hankel_integral(mu, k):
    def exact(r):
        r *= np.sqrt(1 + k**2)

        def term(u):
            return mpmath.fp.j1(r * u) * mpmath.fp.j0(k * u) * (1 + u**2 / (4 * mu)) ** -mu

        return r * mpmath.fp.quad(term, np.linspace(0, 60 if mu < 3 else 20, 13).tolist())

    amplitudes = np.array([0.2, 0.9, 2.0])
    found = homodyned.cdf(np.array([1 / mu, 0, k**2 / (1 + k**2)]), np.log(amplitudes))
    np.testing.assert_allclose(found, [exact(r) for r in amplitudes], atol=2e-4)


def test_it_holds_for_few_scatterers_where_the_density_has_a_peak():
    point = np.array([1 / 0.3, 0, 0.5])
    test = stats.kstest(draws(0.3, 1, (5000,)), lambda r: homodyned.cdf(point, np.log(r)))
    assert test.pvalue > 0.01


@pytest.mark.parametrize(("mu", "k"), [(0.8, 0.7), (3, 2)])
def test_it_wins_on_its_own_echoes_with_their_parameters(mu, k):
    best = bus.compare_laws(7 * draws(mu, k, (250, 250))).best
    assert best.law == "homodyned-k"
    assert best.parameters == pytest.approx({"mu": mu, "k": k, "omega": 49}, rel=0.1)


@pytest.mark.parametrize(("row", "looks"), [(10, 1), (70, 1), (70, 3)])
def test_the_samplers_table_has_the_k_and_rice_laws(row, looks):
    table = laws.table("homodyned-k", looks)
    known = laws.LAWS["homodyned-k"].report(table.shapes[row], 0, 2)
    sample = draws(1 / max(known["inverse_mu"], 1e-9), known["k"], (20_000,), looks)
    grid = laws.FIRST + laws.STEP * np.arange(laws.POINTS)
    test = stats.kstest(2 * np.log(sample), lambda x: np.interp(x, grid, table.cdf[row]))
    assert test.pvalue > 0.01
