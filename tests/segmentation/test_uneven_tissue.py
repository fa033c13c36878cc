"""Tissue whose brightness wanders, as in a patient: the shading, the rounds and their stopping."""

from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import scenes
from real_scans import best_piece, blur_and_otsu, judged, lesion_cases
from scipy import ndimage, stats

import napari_bayes_us as bus
from napari_bayes_us.evidence.codebook import BINS, CODES, Codebook
from napari_bayes_us.evidence.likelihood import Likelihood
from napari_bayes_us.segmentation.diagnostics import rounds_agree

SHAPE = (150, 180)
ROW, COLUMN = np.indices(SHAPE)
LESION = np.hypot(ROW - 70, COLUMN - 100) < 26


@pytest.fixture(scope="module")
def image():
    """A lesion 12 dB down in mottled tissue that loses 24 dB from one side to the other."""
    rng = np.random.default_rng(0)
    mottle = ndimage.gaussian_filter(rng.normal(size=SHAPE), 4, mode="wrap")
    gain_db = 3.5 * mottle / mottle.std() + 24 * COLUMN / SHAPE[1]
    return scenes.speckle(rng, 2 - LESION, (-12, 0), gain_db, (2.5, 2.5))


@pytest.fixture(scope="module")
def result(image):
    return bus.segment(image)


def test_a_lesion_does_not_share_its_class_with_the_dim_side(image, result):
    assert np.mean(blur_and_otsu(bus.Scan(image))[:, :30] == 1) > 0.8
    assert np.mean(result.labels[:, :30] == 1) < 0.4
    assert best_piece(result.labels, LESION) > 0.85


def test_independent_runs_agree_within_their_uncertainty(image, result):
    other = bus.segment(image[:, ::-1], seed=1)
    assert result.converged
    assert f"{result.runs} separate runs" in result.summary()
    assert result.runs == 4 * (result.iterations - 10) // 10
    assert other.converged
    sure = (result.uncertainty < 0.05) & (other.uncertainty[:, ::-1] < 0.05)
    assert sure.mean() > 0.25
    assert (result.labels != other.labels[:, ::-1])[sure].mean() < 0.005
    for name in ("alpha", "gamma"):
        one, two = (each.draws[name].reshape(-1, 3) for each in (result, other))
        assert (abs(one.mean(0) - two.mean(0)) < 2 * np.hypot(one.std(0), two.std(0))).all()
    spread = np.hypot(result.size_deviations, other.size_deviations)
    assert (abs(np.log(np.divide(result.voxels, other.voxels))) < 2 * spread).all()


def test_a_black_margin_round_a_picture_changes_neither_labels_nor_intervals(image, phantoms):
    picture = np.maximum(phantoms.display(image, 70), 1)
    plain = bus.segment(picture)
    padded = bus.segment(np.pad(picture, ((23, 10), (31, 50))))
    assert np.mean(padded.labels[23:-10, 31:-50] == plain.labels) > 0.98
    assert sum(padded.voxels) == pytest.approx(picture.size, rel=0.002)
    np.testing.assert_allclose(padded.size_deviations, plain.size_deviations, rtol=0.3)


def test_a_margin_and_lazy_reading_change_nothing(image):
    options = {"iterations": 25, "burn_in": 3}
    plain, margins = bus.segment(image, **options), ((13, 4), (9, 30))
    scan = bus.Scan(da.from_array(np.pad(image, margins), chunks=50), "envelope")
    padded = bus.segment(scan, roi=np.pad(np.ones(SHAPE, bool), margins), **options)
    assert np.mean(np.asarray(padded.labels)[13:-4, 9:-30] == plain.labels) > 0.99


def test_runs_that_disagree_need_more_rounds():
    def agree(rounds, spread, doubt=0.0):
        runs = 1000 * np.exp(spread * np.random.default_rng(0).normal(size=(4, rounds, 2)))
        return rounds_agree(np.repeat(runs, 10, axis=1), [], doubt, 10)

    assert [agree(2, 0.001), agree(3, 0.001), agree(3, 0.001, doubt=0.2)] == [False, True, False]
    assert [agree(5, 0.2), agree(8, 0.2)] == [False, True]


def test_real_lesions(data):
    cases = lesion_cases("breast", count=3)
    dice, otsu, converged, unstable, _ = np.mean([judged(*case) for case in cases], axis=0)
    assert dice > otsu
    assert (converged, unstable) == (1, 0)


def test_a_code_that_only_a_later_chain_has_is_weighed():
    likelihood = Likelihood("rayleigh", Codebook(-3, 3, np.linspace(-3, 3, BINS + 1)), 1, 1, 0)
    histogram = np.zeros((2, 2, CODES), np.int64)
    histogram[0, 0, 100] = histogram[1, 1, 140] = 1
    parameters = np.stack([likelihood.centred_on(np.array([-1.0, 1.0]))] * 2)
    moved = likelihood.update(
        parameters, SimpleNamespace(histogram=histogram), np.random.default_rng()
    )
    ends, sigmas = np.exp(likelihood.codebook.edges[140:142]), likelihood.named(parameters)["sigma"]
    expected = np.diff(stats.rayleigh.cdf(ends, scale=sigmas[1, :, None]))[:, 0]
    np.testing.assert_allclose(moved.weights[1, 140], expected, rtol=0.02)


def test_a_small_region_of_an_enlarged_picture_is_stable(data):
    ((scan, mask),) = lesion_cases("nerve or vessel", count=1)  # 11 grains by 8
    _, _, converged, unstable, sure = judged(scan, mask)
    assert (converged, unstable) == (1, 0)
    assert sure > 0.4
