from concurrent.futures import CancelledError

import dask.array as da
import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers.conversion import layers_of, link_of
from napari_bayes_us.plugin.layers.shown_plane import ShownPlane
from napari_bayes_us.plugin.scripting import show_the_rest

ENDLESS = {"iterations": 1_000_000, "burn_in": 5, "chains": 1}
PATIENCE = 120


@pytest.fixture
def scan():
    return bus.simulate_skin(3, (6, 60, 90))[0]


@pytest.fixture
def image(viewer, scan):
    data, keywords, _ = layers_of(scan, "skin")[0]
    return viewer.add_image(data, **keywords)


def sampling(qtbot, job):
    qtbot.waitUntil(lambda: job.progress.iteration > 10, timeout=PATIENCE * 1000)


def test_a_live_run_gives_what_segment_gives_on_layers_over_the_scan(viewer, image, scan, idle):
    image.translate = (1, 2, 3)
    result = bus.live(viewer, "skin", classes=3, seed=4).result(PATIENCE)
    assert np.array_equal(result.labels, bus.segment(scan, 3, seed=4).labels)
    layers = viewer.layers
    assert np.array_equal(layers["skin labels"].data, result.labels)
    assert len(layers) == 2 and layers.selection.active is layers["skin labels"]
    show_the_rest(viewer)
    idle()
    assert len(layers) == 6 and layers["skin uncertainty"].colorbar.visible
    assert np.array_equal(layers["skin probability 2"].data, result.probabilities[1])
    assert np.array_equal(layers["skin uncertainty"].data, result.uncertainty)
    assert layers["skin labels"].editable
    assert link_of(layers["skin labels"]).result is result
    for layer in layers:
        assert layer.units == image.units
        assert np.array_equal(layer.extent.world, image.extent.world)


def test_samples_show_while_it_runs_and_stop_keeps_them(viewer, image, qtbot):
    job = bus.live(viewer, image, **ENDLESS)
    qtbot.waitUntil(lambda: "skin labels" in viewer.layers, timeout=PATIENCE * 1000)
    labels, frames = viewer.layers["skin labels"], set()
    labels.events.data.connect(lambda _: frames.add(labels.data.tobytes()))
    qtbot.waitUntil(lambda: len(frames) > 2 and job.progress.iteration > 10, timeout=60_000)
    assert not labels.editable
    job.stop()
    result = job.result(PATIENCE)
    assert result.status == "stopped"
    assert result.draws["alpha"].shape == (1, result.iterations - 5, 3)
    assert np.array_equal(labels.data, result.labels)
    assert labels.editable


def test_stop_at_the_first_frame_gives_a_result(viewer, image, qtbot):
    job = bus.live(viewer, image, **ENDLESS)
    viewer.layers.events.inserted.connect(lambda _: job.stop())
    assert job.result(PATIENCE).labels.any()


@pytest.mark.parametrize("name", ["skin", "skin labels"])
def test_deleting_the_scan_or_the_labels_ends_the_run(viewer, image, qtbot, name):
    job = bus.live(viewer, image, **ENDLESS)
    qtbot.waitUntil(lambda: "skin labels" in viewer.layers, timeout=PATIENCE * 1000)
    viewer.layers.remove(name)
    with pytest.raises(CancelledError, match="deleted"):
        job.result(PATIENCE)
    left = "skin labels (unfinished)" if name == "skin" else "skin"
    assert [layer.name for layer in viewer.layers] == [left]


def test_marks_made_on_the_live_layer_are_not_overwritten(viewer, image, qtbot):
    job = bus.live(viewer, image, **ENDLESS)
    qtbot.waitUntil(lambda: "skin labels" in viewer.layers, timeout=PATIENCE * 1000)
    painted = viewer.layers["skin labels"]
    painted.data[0, 0, 0] = 9
    sampling(qtbot, job)
    job.stop()
    result = job.result(PATIENCE)
    assert painted.data[0, 0, 0] == 9
    assert np.array_equal(viewer.layers["skin labels [1]"].data, result.labels)


def test_mistakes_in_the_call_are_raised_at_once(viewer, image):
    with pytest.raises(bus.InputError, match="Did you mean 'chains'"):
        bus.live(viewer, image, chain=2)
    with pytest.raises(bus.InputError, match="not a layer"):
        bus.live(viewer, "liver")
    with pytest.raises(bus.InputError, match="not a layer"):
        bus.live(viewer, image.data)
    with pytest.raises(bus.InputError, match="not an Image"):
        bus.live(viewer, viewer.add_labels(np.zeros((6, 60, 90), int)))


def test_scribbles_of_another_shape_are_refused(viewer, image):
    marks = np.ones((6, 30, 90), np.uint8)
    with pytest.raises(bus.InputError, match="shape"):
        bus.live(viewer, image, scribbles=marks).result(PATIENCE)
    with pytest.raises(bus.InputError, match="shape"):
        bus.live(viewer, image, scribbles=viewer.add_labels(marks)).result(PATIENCE)


def test_a_lazy_run_shows_the_plane_in_view_and_follows_the_slider(viewer, scan, qtbot):
    image = viewer.add_image(da.from_array(scan.data, (2, 60, 90)), name="big")
    job = bus.live(viewer, image, **ENDLESS)
    for axis, index in ((0, 4), (0, 1), (2, 40)):
        viewer.dims.order = (axis, *sorted({0, 1, 2} - {axis}))
        viewer.dims.set_current_step(axis, index)

        def only_that_plane(axis=axis, index=index):
            shown = np.moveaxis(np.asarray(viewer.layers[-1].data), axis, 0).any(axis=(1, 2))
            return np.flatnonzero(shown).tolist() == [index]

        qtbot.waitUntil(only_that_plane, timeout=PATIENCE * 1000)
    sampling(qtbot, job)
    job.stop()
    result = job.result(PATIENCE)
    assert all(isinstance(layer.data, da.Array) for layer in viewer.layers)
    assert np.array_equal(viewer.layers["big labels"].data.compute(), result.labels.compute())


def test_a_shown_plane_computes_no_other_and_indexes_like_an_array():
    volume, asked = np.arange(1, 121, dtype=np.uint8).reshape(4, 5, 6), []

    def read(block, block_id=None):
        asked.append(block_id[1])
        return block

    lazy = da.from_array(volume, (2, 1, 6)).map_blocks(read, meta=volume[:0])
    shown, expected = ShownPlane(lazy, (1, 3)), np.zeros_like(volume)
    expected[:, 3] = volume[:, 3]
    assert set(asked) == {3}
    for key in (np.s_[:], 2, np.s_[:, 3], np.s_[:, 2], np.s_[1, 3, 4], np.s_[::2, 1:, -1]):
        assert np.array_equal(shown[key], expected[key])
