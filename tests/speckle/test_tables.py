import numpy as np
import pytest
from scipy import stats

from napari_bayes_us.speckle import laws

GRID = laws.FIRST + laws.STEP * np.arange(laws.POINTS)


def cdf(name, shape, looks=1):
    table = laws.table(name, looks)
    return table.cdf[np.argmin(np.abs(table.shapes - shape))]


def test_alpha_rayleigh_rows_match_the_closed_forms():
    r = np.exp(GRID)
    np.testing.assert_allclose(cdf("alpha-rayleigh", 2), 1 - np.exp(-(r**2) / 4), atol=2e-4)
    np.testing.assert_allclose(cdf("alpha-rayleigh", 1), 1 - 1 / np.sqrt(1 + r**2), atol=2e-4)


def test_pooled_law_is_that_of_mean_power_under_one_texture():
    rng = np.random.default_rng(0)
    texture = 1 / rng.chisquare(1, 50_000)  # α = 1 is a Student law with one degree of freedom
    level = 0.5 * np.log(texture * rng.chisquare(8, 50_000) / 4)
    pooled = cdf("alpha-rayleigh", 1, looks=4)
    assert stats.kstest(level, lambda x: np.interp(x, GRID, pooled)).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rayleigh", lambda sigma: stats.rayleigh(scale=sigma)),
        ("nakagami", lambda m, omega: stats.nakagami(m, scale=np.sqrt(omega))),
        ("weibull", lambda c, scale: stats.weibull_min(c, scale=scale)),
        ("generalised-gamma", lambda a, c, scale: stats.gengamma(a, c, scale=scale)),
    ],
)
def test_other_laws_report_scipys_parameters(name, reference):
    law, table = laws.LAWS[name], laws.table(name)
    row, stretch = 50 if len(table.shapes) > 2 else 0, min(law.stretches[2], 2.7)
    known = reference(**law.report(table.shapes[row], 0.4, stretch))
    np.testing.assert_allclose(table.cdf[row], known.cdf(np.exp(0.4 + GRID / stretch)), atol=3e-4)
