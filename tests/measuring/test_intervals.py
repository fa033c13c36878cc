"""Quick checks of the intervals' coverage. benchmarks/measure.py has the figures."""

import numpy as np
import pytest

import napari_bayes_us as bus

SHAPE = (10, 110, 160)


def held(measured, true, names):
    return [measured[name].low <= true[name].value <= measured[name].high for name in names]


def test_outlines_cover_the_truth_and_widen_as_contrast_falls(phantoms, prompts):
    covered, widths = [], {-12: [], -5: []}
    for seed in range(10):
        level = list(widths)[seed % 2]
        image, truth = phantoms.skin(seed, SHAPE, (level, level / 2, 0))
        mask = truth == 1
        lesion = bus.outline(image, prompts.loose_box(mask, seed), prompts.first_scribbles(mask))
        measured = bus.measure(lesion)
        assert measured["volume"].value == lesion.mask.sum()
        assert all(x.low <= x.value <= x.high for x in measured.values() if x.low is not None)
        covered += held(measured, bus.measure(mask), ["volume", "thickness", "deepest_depth"])
        widths[level].append(measured["volume"].high / measured["volume"].low - 1)
    assert np.mean(covered) >= 0.7
    assert np.mean(widths[-12]) < min(0.15, np.mean(widths[-5]))


def test_labels_of_a_segmentation_cover_the_truth_and_keep_its_law():
    covered = []
    for seed in range(4):
        scan, truth = bus.simulate_skin(seed, SHAPE)
        result = bus.segment(scan, classes=3)
        for label in (1, 2, 3):
            measured = bus.measure(result, label=label)
            covered += held(measured, bus.measure(truth, label, scan), ["volume", "thickness"])
            assert measured["volume"].high < 1.25 * measured["volume"].low
            assert measured["gamma"].value == pytest.approx(result.table()[label - 1]["gamma"])
    assert np.mean(covered) >= 0.7


def test_alpha_and_gamma_intervals_cover_nine_in_ten(phantoms):
    covered = []
    for seed in range(60):
        image, truth = phantoms.mixture(seed, (80, 80), (1.9, 1.5), (1, 5))
        mask = truth == 2
        measured = bus.measure(bus.Lesion(bus.Scan(image), mask, 0.9 * mask))
        covered += [
            measured[name].low <= value <= measured[name].high
            for name, value in (("alpha", 1.5), ("gamma", 5))
        ]
    assert 0.8 <= np.mean(covered) <= 0.97
