"""Coverage and speed of `maps`. `python benchmarks/maps.py pictures` redraws the manual's."""

import sys
import time
from pathlib import Path

import numpy as np
import speckles
from common import DATA, print_table, run_sections, yardstick
from scipy import stats

import napari_bayes_us as bus
from napari_bayes_us.measuring.maps_plot import draw_maps

GRIDS = {"2D": ((600, 600), (1.5, 2.5)), "3D": ((16, 160, 240), (0.5, 1.5, 2.5))}
SEEDS = (10, 20, 30)


def cpu_seconds(function, repeats=3):
    """The least processor time of several calls, summed over this process's threads."""
    spans = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        spans.append(time.process_time() - start)
    return min(spans)


def _covered(make, parameter, truths):
    cells = []
    for shape, sigma in GRIDS.values():
        runs = [bus.maps(bus.Scan(make(s, shape, sigma, parameter), "envelope")) for s in SEEDS]
        shares = (
            f"{np.mean([speckles.coverage(run[name], truth) for run in runs]):.0%}"
            for name, truth in truths.items()
        )
        cells.append(", ".join(shares))
    return cells


def _coverages():
    for alpha in (2, 1.9, 1.5, 1.1):
        truths = {"alpha": alpha, "gamma": 1}
        yield f"Stable scatterers, α = {alpha}", "α, γ", *_covered(speckles.stable, alpha, truths)
    truths = {"alpha": 1.5, "gamma": 1}
    yield "Rayleigh ranks, α = 1.5", "α, γ", *_covered(speckles.reshaped, 1.5, truths)
    for m in (0.5, 1, 2):
        yield f"Nakagami, m = {m}", "m", *_covered(speckles.nakagami, m, {"nakagami_m": m})


def coverage():
    print_table(["Speckle", "Of", *GRIDS], _coverages())


def two_tissues():
    """One measure of the correlation serves the whole scan, though it differs between tissues."""
    (shape, sigma), alphas = GRIDS["2D"], (1.95, 1.3)
    halves = [speckles.stable(10, shape, sigma, alpha) for alpha in alphas]
    labels = np.repeat([1, 2], shape[0])[:, None] * np.ones(shape[1], int)
    found = bus.maps(bus.Scan(np.vstack(halves), "envelope"), labels)["alpha"]
    held = abs(found.values - np.take(alphas, labels - 1)) <= 1.645 * found.std
    rows = ((a, f"{held[labels == n].mean():.0%}") for n, a in enumerate(alphas, 1))
    print_table(["α of one half", "Coverage"], rows)


def separation():
    image, truth = yardstick("phantoms").tails(0)
    found = bus.maps(bus.Scan(image, "envelope"))

    def best(values):
        cuts = np.quantile(values, np.linspace(0.05, 0.95, 19))
        right = np.array([np.mean((values < cut) == (truth == 2)) for cut in cuts])
        return f"{np.maximum(right, 1 - right).max():.1%}"

    rows = [(each.title, best(each.values)) for each in found.values()]
    print_table(["Best threshold on", "Voxels right"], [*rows, ("amplitude", best(image))])


def speed():
    scan, truth = bus.simulate_skin()
    window = bus.maps(scan).window
    rng = np.random.default_rng(0)
    corners = rng.integers(0, np.subtract(scan.shape, window) + 1, (5, 3))
    samples = [scan.data[tuple(map(slice, at, at + window))].ravel() for at in corners]
    one_fit = cpu_seconds(lambda: [stats.nakagami.fit(x, floc=0) for x in samples], 1) / 5
    rows = []
    for name, labels in (("16×200×450", None), ("The same, within three labels", truth)):
        ours = cpu_seconds(lambda labels=labels: bus.maps(scan, labels))
        tiled = one_fit * scan.data.size / np.prod(window)
        rows.append(
            (name, ours, f"{one_fit * scan.data.size / ours:,.0f}×", f"{tiled / ours:.1f}×")
        )
    print_table(["Scan", "CPU seconds", "SciPy at every voxel", "SciPy without overlap"], rows)


def pictures():
    files = {"liver": "MouseLiverRF.mha", "beef": "EyeRoundOverChuck_5.0MHz_20V.mha"}
    for name, file in files.items():
        figure = draw_maps(bus.maps(bus.read(DATA / "scans" / file)))
        figure.savefig(Path(__file__).parents[1] / "docs" / "images" / f"maps-{name}.jpg", dpi=90)


if __name__ == "__main__":
    run_sections(coverage, two_tissues, separation, speed, *[pictures] * ("pictures" in sys.argv))
