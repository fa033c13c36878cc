"""Strokes in the Supervised segmentation dock."""

import numpy as np
import pytest
from hands import Hands
from lesion_scenes import dice, scene

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers.conversion import layers_of
from napari_bayes_us.plugin.segment_widget import SupervisedWidget


def _add(viewer, scan):
    data, keywords, _ = layers_of(scan, "scan")[0]
    return viewer.add_image(data, **keywords)


@pytest.mark.window
def test_labels_follow_the_brush(window, open_dock, idle, qtbot, tmp_path):
    scan, lesion = scene(1)
    _add(window, scan)
    dock, hands = open_dock("Supervised segmentation"), Hands(window)
    hands.click(dock.teaching.paint_button)
    strokes, (row, column) = dock.scribbles.value, np.argwhere(lesion).mean(0)
    hands.drag((5, 5), (65, 5), (90, 90), (10, 90))
    assert dock.strip.job is None  # one class is nothing to learn from
    strokes.selected_label = 2
    hands.drag((row, column - 9), (row, column + 9))
    qtbot.waitUntil(lambda: dock.strip.job is not None)
    idle()
    assert dice(window.layers["scan labels"].data == 2, lesion) > 0.85
    assert window.layers.selection.active is strokes and strokes.mode == "paint"

    first, strokes.selected_label = dock.strip.job, 3
    hands.drag((85, 10), (85, 40))
    qtbot.waitUntil(lambda: dock.strip.job is not first)
    idle()
    assert window.layers["scan labels"].data[88, 25] == 3

    second = dock.strip.job
    strokes.undo()
    qtbot.waitUntil(lambda: dock.strip.job is not second)
    idle()
    assert window.layers["scan labels"].data.max() == 2
    dock.teaching.save(tmp_path / "model.zarr")
    assert bus.load(tmp_path / "model.zarr").labels == (1, 2)


def test_a_saved_model_is_applied_and_the_doubtful_slice_is_shown(viewer, tmp_path):
    rng = np.random.default_rng(0)
    level = np.where(np.arange(48) < 24, 1.0, 4.0) * np.ones((7, 48, 1))
    taught = bus.Scan(rng.rayleigh(level[0]), "envelope")
    path = bus.write(tmp_path / "model.zarr", bus.learn(taught, masks=level[0] > 2))
    level[4] = np.linspace(1.8, 2.2, 48)  # halfway between the two tissues
    level[4, :, :4], level[4, :, -4:] = 1, 4
    _add(viewer, bus.Scan(rng.rayleigh(level), "envelope", time_axis=0))
    dock = SupervisedWidget(viewer)
    dock.teaching.open(path)
    result = dock.strip.run().result(120)
    assert dice(result.labels[0] == 1, level[0] > 2) > 0.9
    assert dock.teaching.point().result(120) == viewer.dims.current_step[0] == 4


@pytest.mark.window
def test_the_worklist_proposes_and_saves_only_what_is_taken(window, open_dock, idle, tmp_path):
    (folder := tmp_path / "study").mkdir()
    for seed in range(6):
        bus.write(folder / f"{seed}.nrrd", scene(seed)[0])
    worklist = bus.Worklist(folder)
    for seed in range(3):
        work = worklist.load(worklist[seed])
        work.labels, work.names = np.uint8(scene(seed)[1]), {1: "cyst"}
        worklist.save(worklist[seed], work)
    worklist.bookmark = 3
    dock, hands = open_dock("Worklist"), Hands(window)
    dock.open(folder)
    idle()
    assert dice(window.layers["Proposal"].data > 0, scene(3)[1]) > 0.85
    assert "Dice on held-out images: cyst 0." in dock.proposals.status.text

    dock.next()
    idle()
    hands.press("Y")
    idle()
    assert [worklist.status(case) for case in worklist][3:] == ["to do", "done", "to do"]
    saved = worklist.load(worklist[4])
    assert dice(saved.labels > 0, scene(4)[1]) > 0.85 and [*saved.names.values()] == ["cyst"]

    dock.proposals.order().result(120)
    assert [case.name for case in dock.worklist][-2:] == ["5.nrrd", "3.nrrd"]
    assert dock.worklist[dock.position].name == "5.nrrd"
    dock.proposals.wanted.value = False
    assert "Proposal" not in window.layers
