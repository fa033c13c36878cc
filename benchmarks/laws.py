"""Accuracy and speed of `alpha_rayleigh`, `compare_laws` and `simulate_skin`."""

import sys
from pathlib import Path

import numpy as np
from common import print_table, run_sections, timed
from scipy import integrate, special, stats

import napari_bayes_us as bus
from napari_bayes_us.speckle import inversion

law = bus.alpha_rayleigh


def density_errors():
    """Against the tests' mpmath reference, which does not use the Mellin transform."""
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "speckle"))
    from test_distribution import reference_logpdf

    rng = np.random.default_rng(0)
    for alpha in (0.5, 0.8, 1.3, 1.7, 1.9, 1.99, 2 - 1e-6, 2 - 1e-12):
        ratios = [1e-3, 1e3, *10 ** rng.uniform(-3, 3, 4), *rng.uniform(3, 13, 3)]
        expected = [reference_logpdf(ratio, alpha) for ratio in ratios]
        yield f"{alpha:.13g}", float(abs(law.logpdf(ratios, alpha) - expected).max())


def fresh(method, points):
    """With the table for this α still to be made."""
    inversion.log_density.cache_clear()
    inversion.log_odds.cache_clear()
    return method(points, 1.95, scale=3)


def quadrature(r):
    return r * integrate.quad(lambda t: t * np.exp(-((3 * t) ** 1.95)) * special.j0(r * t), 0, 3)[0]


def scipy_fits(values):
    peers = (stats.rayleigh, stats.nakagami, stats.weibull_min, stats.gengamma)
    return [each.fit(values, floc=0) for each in peers]


def timings():
    r = law.rvs(1.95, scale=3, size=10**6, random_state=0)
    peer = 1000 * timed(lambda: [quadrature(each) for each in r[:1000]], 1)[0]
    ours = timed(lambda: fresh(law.pdf, r))[0]
    yield "pdf, a million points", ours, f"{peer / ours:.0f}× SciPy's quadrature"
    for name, points in (("logpdf", r), ("cdf", r), ("ppf", law.cdf(r, 1.95, scale=3))):
        seconds = timed(lambda name=name, points=points: fresh(getattr(law, name), points))[0]
        yield f"{name}, a million points", seconds, ""
    yield "rvs, a million points", timed(lambda: law.rvs(1.95, size=10**6))[0], ""
    yield "fit, a million points", timed(lambda: law.fit(r), 1)[0], ""
    image = r[: 300 * 300].reshape(300, 300)
    ours = timed(lambda: bus.compare_laws(image))[0]
    peer = timed(lambda: scipy_fits(image.ravel()), 1)[0]
    yield "compare_laws, 300×300", ours, f"{peer / ours:.0f}× SciPy's fits of four of the laws"
    seconds, (scan, truth) = timed(bus.simulate_skin)
    yield "compare_laws, 16×200×450", timed(lambda: bus.compare_laws(scan, truth, label=3))[0], ""
    yield "simulate_skin, 16×200×450", seconds, ""


def accuracy():
    print_table(["α", "Largest relative error of the density"], density_errors())


def speed():
    print_table(["Job", "Seconds", "Beside a peer"], timings())


if __name__ == "__main__":
    run_sections(accuracy, speed)
