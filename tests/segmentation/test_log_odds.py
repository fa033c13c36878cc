"""A classifier's log odds go through the same chains, states and chunks as the speckle."""

import dask.array as da
import numpy as np
import pytest
from enumeration import enumerate_potts, exact_marginals
from potts_field import states

import napari_bayes_us as bus
from napari_bayes_us.evidence.log_odds import LogOdds
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.report import table_cells
from napari_bayes_us.segmentation.run import Run


def blank(shape):
    return bus.Scan(np.ones(shape, np.float32), "envelope")


def random_odds(shape, classes):
    rng = np.random.default_rng(classes)
    values = rng.normal(size=(classes, *shape)).astype(np.float32)
    return LogOdds(values, [rng.integers(0, 30, shape) / 16 for _ in shape])


def assert_same(result, expected):
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)
    np.testing.assert_equal(result.draws, expected.draws)


@pytest.mark.parametrize(("shape", "classes"), [((3, 4), 3), ((2, 2, 4), 2)])
def test_probabilities_match_enumeration(shape, classes):
    odds, roi, marks = random_odds(shape, classes), np.ones(shape, bool), np.zeros(shape, np.uint8)
    roi[..., 0], roi.flat[2], marks.flat[-1] = False, False, 2
    result = bus.segment(
        blank(shape), evidence=odds, roi=roi, scribbles=marks,
        beta=0.8, chains=8, iterations=2000, burn_in=20,
    )  # fmt: skip
    start = np.maximum(roi, marks)
    fields, probability, _ = enumerate_potts(odds.values, 0.8, start, marks > 0, odds.coupling)
    exact = exact_marginals(fields, probability, classes)
    np.testing.assert_allclose(result.probabilities, exact, atol=0.025)
    sizes = exact.reshape(classes, -1).sum(axis=1)
    np.testing.assert_allclose(result.draws["size"].mean(axis=(0, 1)), sizes, atol=0.1)


def test_beta_is_recovered_under_uneven_coupling():
    shape, rng = (96, 96), np.random.default_rng(0)
    coupling = random_odds(shape, 2).coupling
    start = rng.integers(1, 3, shape)
    *_, last = states(np.zeros((2, *shape)), 0.6, start, coupling=coupling, sweeps=200)
    seen = last.labels() + 0.4 * rng.standard_normal(shape)
    values = np.stack([-0.5 * ((seen - k) / 0.4) ** 2 for k in (1, 2)])
    result = bus.segment(blank(shape), evidence=LogOdds(values, coupling), iterations=200)
    assert result.draws["beta"].mean() == pytest.approx(0.6, abs=0.04)


def test_certain_odds_converge_and_keep_their_numbers():
    truth = np.repeat([[3, 1, 3]], 12, axis=0).repeat(5, axis=1)
    values = 50.0 * np.equal.outer([1, 2, 3], truth)
    shown = list(bus.sample(blank(truth.shape), evidence=LogOdds(values), beta=1))
    for state in shown:
        assert state.labels is None or (state.labels == truth).all()
    assert shown[-1].result().converged
    assert shown[-1].result().voxels == (60, 0, 120)
    assert table_cells(shown[-1].result())[:2] == [
        ["Class", "Share", "Voxels"],
        ["1", "33.3%", "60"],
    ]


@pytest.fixture(scope="module")
def job():
    odds = random_odds((20, 100, 30), 3)
    options = {"iterations": 12, "chains": 3, "seed": 4}
    scan = blank(odds.values.shape[1:])
    return scan, odds, options, bus.segment(scan, evidence=odds, workers=1, **options)


def lazily(odds):
    coupling = [da.from_array(each, chunks=27) for each in odds.coupling]
    return LogOdds(da.from_array(odds.values, chunks=(2, 9, 33, 30)), coupling)


def test_threads_and_disk_change_nothing(job):
    scan, odds, options, expected = job
    assert_same(bus.segment(scan, evidence=odds, workers=3, **options), expected)
    run = Run(scan, None, None, SegmentOptions(memory="4MB", **options), odds)
    next(run.find_start())
    assert run.plan()[1].spilled
    assert_same(bus.segment(scan, evidence=lazily(odds), memory="4MB", **options), expected)


def test_a_cluster_changes_nothing(job):
    from distributed import Client

    scan, odds, options, expected = job
    with Client(
        processes=False,
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
    ):
        result = bus.segment(scan, evidence=lazily(odds), **options)
    assert_same(result, expected)


def test_a_run_resumes_only_on_the_same_odds(job, tmp_path):
    scan, odds, options, expected = job
    run = bus.sample(scan, evidence=odds, checkpoint=tmp_path, **options)
    next(state for state in run if state.iteration == 9)
    run.close()
    firmer = LogOdds(2 * odds.values, odds.coupling)
    with pytest.raises(bus.InputError, match="another scan"):
        bus.segment(scan, evidence=firmer, checkpoint=tmp_path, **options)
    run = bus.sample(scan, evidence=odds, checkpoint=tmp_path, memory="4MB", **options)
    resumed = [state for state in run if state.iteration]
    assert resumed[0].iteration == 10
    assert_same(resumed[-1].result(), expected)


@pytest.mark.parametrize(
    ("odds", "message"),
    [
        (np.zeros((2, 4, 5)), "must be a LogOdds"),
        (LogOdds(np.zeros((2, 5, 4))), "must have the shape"),
        (LogOdds(np.zeros((2, 4, 5)), [1]), "each of its axes"),
        (LogOdds(np.zeros((1, 4, 5))), "classes"),
        (LogOdds(np.full((2, 4, 5), np.nan)), "NaN"),
        (LogOdds(np.zeros((2, 4, 5)), [1, -np.ones((4, 5))]), "from 0 to"),
    ],
)
def test_bad_odds_are_refused(odds, message):
    with pytest.raises(bus.InputError, match=message):
        bus.segment(blank((4, 5)), evidence=odds)
