"""States, chains, stopping, and the same result wherever the chunks are."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scenes

import napari_bayes_us as bus
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.run import Run


@pytest.fixture(scope="module", params=["auto", "independent"])
def job(request):
    shape = (12, 100, 600) if request.param == "auto" else (70, 40, 50)
    image = scenes.curved_gain(0, shape)[0]
    image[3, 10:20, 30:40] = np.nan
    options = {"speckle": request.param, "iterations": 24, "burn_in": 4, "seed": 7}
    return image, options, bus.segment(image, workers=1, **options)


def assert_same(result, expected):
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)
    for name, draws in expected.draws.items():
        np.testing.assert_array_equal(result.draws[name], draws)


def test_threads_change_nothing(job):
    image, options, expected = job
    assert_same(bus.segment(image, workers=5, **options), expected)
    assert not [each for each in threading.enumerate() if each.name.startswith("bayes-us_")]


def test_out_of_core_changes_nothing(job):
    image, options, expected = job
    lazy = bus.Scan(da.from_array(image, chunks=(5, 33, 47)))
    run = Run(lazy, None, None, SegmentOptions(memory="1.5MB", **options))
    next(run.find_start())
    assert run.plan()[1].spilled
    result = bus.segment(lazy, memory="1.5MB", **options)
    assert isinstance(result.labels, da.Array)
    assert_same(result, expected)
    np.testing.assert_array_equal(
        result.labels[5, ::-3, [9, 2]], expected.labels[5, ::-3][:, [9, 2]]
    )


def test_a_cluster_changes_nothing_even_if_a_worker_dies(job):
    distributed = pytest.importorskip("distributed")
    image, options, expected = job
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **cluster) as client:
        messages = set()
        for state in bus.sample(da.from_array(image, chunks=40), **options):
            messages.add(state.message)
            if state.iteration == 15 and state.phase == "sampling":
                holders = client.run(lambda dask_worker: len(dask_worker.state.actors))
                assert list(holders.values()) == [1, 1]
                os.kill(min(client.run(os.getpid).values()), getattr(signal, "SIGKILL", 9))
        result = state.result()
    assert "Redoing a lost worker's part" in messages
    assert_same(result, expected)


def test_an_interrupted_run_resumes_on_other_resources(job, tmp_path):
    image, options, expected = job
    states = bus.sample(image, checkpoint=tmp_path, workers=1, **options)
    next(state for state in states if state.iteration == 17)
    states.close()
    with pytest.raises(bus.InputError, match="another scan or other settings"):
        bus.segment(image[::-1], checkpoint=tmp_path, **options)

    resumed = list(bus.sample(image, checkpoint=tmp_path, memory="1.5MB", **options))
    assert [state.iteration for state in resumed if state.iteration] == list(range(18, 25))
    assert_same(resumed[-1].result(), expected)
    assert not list(tmp_path.iterdir())


def test_a_killed_run_resumes(tmp_path):
    script = f"""
import os, napari_bayes_us as bus
from napari_bayes_us.segmentation import checkpoint
checkpoint.SECONDS_BETWEEN, checkpoint.SHARE_OF_TIME = 0, 1e9
for state in bus.sample(bus.simulate_skin(0, (100, 120))[0], checkpoint={str(tmp_path)!r}):
    if state.iteration == 25:
        os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    scan = bus.simulate_skin(0, (100, 120))[0]
    states = [state for state in bus.sample(scan, checkpoint=tmp_path) if state.iteration]
    assert states[0].iteration == 26
    assert_same(states[-1].result(), bus.segment(scan))


def stored_run(speckle, folder):
    """Commit 7b0bee0 left a checkpoint at iteration 14, beside the result of an unbroken run."""
    shutil.copytree(Path(__file__).parent / "stored" / speckle, folder, dirs_exist_ok=True)
    expected = dict(np.load(folder / "expected.npz"))
    options = {"classes": 2, "speckle": speckle, "chains": 2, "iterations": 20}
    return bus.Scan(expected["image"], "envelope"), options, expected


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    scan, options, expected = stored_run("independent", tmp_path)
    states = [s for s in bus.sample(scan, checkpoint=tmp_path, **options) if s.iteration]
    assert states[0].iteration == 15
    np.testing.assert_array_equal(states[-1].result().labels, expected["labels"])
    np.testing.assert_allclose(states[-1].result().draws["gamma"], expected["gamma"])


def test_a_checkpoint_of_the_earlier_cell_model_is_kept_and_the_run_starts_anew(tmp_path):
    scan, options, _ = stored_run("auto", tmp_path)
    stored = (tmp_path / "bayes-us-checkpoint.npz").read_bytes()
    with pytest.warns(UserWarning, match="starts anew"):
        result = bus.segment(scan, checkpoint=tmp_path, **options)
    assert_same(result, bus.segment(scan, **options))
    assert (tmp_path / "bayes-us-checkpoint-version-1.npz").read_bytes() == stored


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "bayes-us-checkpoint.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(bus.InputError, match=r"bayes-us-checkpoint\.npz is damaged"):
        bus.segment(bus.simulate_skin(0, (60, 60))[0], checkpoint=tmp_path)


def test_states_keep_their_own_labels_and_add_up_to_the_probabilities(phantoms):
    image, _ = phantoms.mixture(0, (50, 60), smoothness=5)
    options = {"speckle": "independent", "chains": 1, "iterations": 30, "burn_in": 10, "beta": 0.7}
    states = list(bus.sample(image, **options))
    kept = np.array([state.labels for state in states if state.iteration > 10])
    result = states[-1].result()
    np.testing.assert_allclose(result.probabilities, [(kept == k).mean(0) for k in (1, 2, 3)], 1e-6)
    assert result.draws["alpha"].shape == (1, 20, 3)
    assert states[-1].trace["beta"].shape == (1, 30)
    assert (result.status, result.iterations) == ("completed", 30)
    assert_same(bus.segment(image, **options), result)


def test_a_run_can_be_stopped_at_any_state_that_shows_labels():
    scan, truth = bus.simulate_skin(0, (6, 100, 150))
    for state in bus.sample(scan, iterations=4):
        if state.labels is not None and state.phase != "done":
            result = state.result()
            assert (result.status, result.labels.shape) == ("stopped", truth.shape)
            assert result.labels.min() >= 1


def test_the_ending_is_reported(phantoms):
    image, _ = phantoms.mixture(1, (128, 128), smoothness=10)
    done, cut = bus.segment(image, beta=1), bus.segment(image, beta=1, max_iterations=30)
    assert done.converged
    assert max(done.rhat["alpha"], done.rhat["gamma"]) < 1.05
    assert min(done.ess["alpha"], done.ess["gamma"]) >= 100
    assert (cut.status, cut.iterations) == ("capped", 30)
    assert "Not converged" in cut.summary()
    assert "Try fewer classes" in cut.summary()
    assert not done.notes
    assert all(row["run_status"] == "capped" and "doubt" in row["notes"] for row in cut.table())


def test_a_chain_in_a_worse_mode_is_restarted_and_never_pooled(phantoms):
    image, truth = phantoms.mixture(0, (100, 150))
    options = SegmentOptions(speckle="independent", chains=2, iterations=40, workers=1)
    run = Run(bus.Scan(image), None, None, options)
    list(run.find_start())
    good = run.evidence.starts[0]
    stripes = (1 + np.indices(good.labels.shape)[1] // 9 % 3).astype(np.uint8)
    run.evidence.starts[1] = replace(good, labels=stripes)
    run.evidence.parameters[1], run.evidence.start_betas[1] = good.parameters[[1, 1, 1]], 2.0
    list(run.build())
    for _ in range(40):
        run.chains.advance()
    result = run.result("completed")
    assert result.restarts >= 1
    assert np.mean(result.labels == truth) > 0.95
    np.testing.assert_allclose(*result.draws["gamma"].mean(axis=1), rtol=0.05)


def test_memory_per_voxel(phantoms):
    image, _ = phantoms.mixture(0, (16, 200, 450))
    options = {"speckle": "independent", "chains": 1, "iterations": 20, "workers": 2}
    bus.segment(image[:, :40, :40], **options)
    tracemalloc.start()
    bus.segment(image, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / image.size <= 16


def test_a_job_that_cannot_fit_the_disk_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(bus.InputError, match=r"needs [\d.]+ MB of disk"):
        bus.segment(scenes.no_lesion(0, (70, 40, 50))[0], speckle="independent", memory="1.5MB")
