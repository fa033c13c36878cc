import csv
import gc
import os
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hands import Hands
from napari._app_model import get_app_model
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from studies import BOX, BOX_TEXT, FIRST, SECOND, SECOND_BOX, dice, make_study, picture

import napari_bayes_us as bus
from napari_bayes_us.plugin.annotate_widget import AnnotateWidget
from napari_bayes_us.plugin.layers import calipers as measure_layers
from napari_bayes_us.plugin.layers import scan_edits
from napari_bayes_us.plugin.measure_widget import MeasureWidget
from napari_bayes_us.plugin.worklist_widget import WorklistWidget
from napari_bayes_us.plugin.writer import write_layers


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "scans")


@pytest.fixture
def dock(viewer):
    widget = WorklistWidget(viewer)
    yield widget
    widget.native_parent_changed.emit(None)


def saved(study, position):
    worklist = bus.Worklist(study)
    return worklist.load(worklist[position])


@pytest.mark.window
def test_the_whole_job_with_mouse_and_keys(window, open_dock, idle, study, tmp_path, monkeypatch):
    answers = [str(study), str(tmp_path)]
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: answers.pop(0))
    dock, hands, layers = open_dock("Worklist"), Hands(window), window.layers
    hands.click(dock.folder_button)
    idle()
    hands.box(BOX)
    hands.drag((55, 55), (55, 65))
    idle()
    assert layers["Marks"].data[55, 60] == 1 and dice(layers["Outline"].data > 0, FIRST) > 0.8
    assert layers["Outline"].data[55, 80]
    hands.press("X")
    hands.drag((48, 80), (62, 80))
    idle()
    corrected = layers["Outline"].data.copy()
    assert not corrected[55, 80]

    hands.press("Return")
    assert np.array_equal(layers["Lesions"].data, corrected)
    hands.press("Ctrl+Z")
    idle()
    assert not layers["Lesions"].data.any() and not saved(study, 0).labels.any()
    assert np.array_equal(layers["Outline"].data, corrected)
    hands.press("A")

    hands.press("N")
    assert layers[0].name == "scan 2.png" and not layers["Lesions"].data.any()
    hands.box(BOX)
    hands.press("Escape")
    hands.box(SECOND_BOX)
    name = open_dock("Annotate").label_name.native
    name.setFocus()
    name.lineEdit().selectAll()
    QTest.keyClicks(name, "cyst\r")
    assert window.window._qt_window.focusWidget() is not name
    hands.click(dock.next_button)
    hands.click(dock.confirm_button)
    assert dock.cases.statuses == ["done", "done", "no lesion"]
    hands.box(BOX)
    hands.press("Escape")  # a box that is taken back leaves the verdict as it was
    hands.press("Shift+N")
    assert dice(layers["Lesions"].data > 0, SECOND) > 0.8
    assert dock.cases.statuses[2] == "no lesion"

    hands.click(dock.strip.run_button)
    idle()
    out = tmp_path / "bayes-us-export"
    assert np.array_equal(bus.load(out / "masks/case_001.seg.nrrd").labels.squeeze(), corrected)
    rows = list(csv.DictReader((out / "lesions.csv").read_text("utf-8-sig").splitlines()))
    assert [(r["case"], r["label"]) for r in rows] == [("case_001", "lesion"), ("case_002", "cyst")]
    assert float(rows[0]["area_low"]) < float(rows[0]["area"]) == corrected.sum()
    assert window.window.geometry()[2:] == (1366, 768)


ANNOTATE_THEN_HANG = """
import sys, time, pathlib, napari, numpy, platformdirs
from hands import Hands
import napari_bayes_us as bus
from studies import BOX, SECOND_BOX, picture
from qtpy.QtTest import QTest

study = pathlib.Path(sys.argv[1])
platformdirs.user_data_path = lambda *_, **__: study.parent / "app data"
viewer = napari.Viewer()
viewer.window.add_plugin_dock_widget("napari-bayes-us", "Worklist")[1].open(study)
QTest.qWait(100)
hands, accepted = Hands(viewer), []
for box, key in [(BOX, "N"), (SECOND_BOX, None)]:
    hands.box(box)
    hands.press("Return")
    accepted.append(viewer.layers["Lesions"].data.copy())
    key and hands.press(key)
numpy.save(study.parent / "accepted.npy", accepted)
bus.annotate(viewer, bus.Scan(picture(7)))
hands.box(BOX)
hands.press("Return")
print("accepted", flush=True)
time.sleep(600)
"""


@pytest.mark.window
def test_accepted_work_survives_a_kill(viewer, study, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "app data")
    places = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    own = {"PYTHONPATH": places, "NAPARI_CONFIG": str(tmp_path / "n.yaml")}
    command = [sys.executable, "-c", ANNOTATE_THEN_HANG, str(study)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | own) as child:
        try:
            assert child.stdout.readline().strip() == b"accepted"
        finally:
            child.kill()
    first, second = np.load(tmp_path / "accepted.npy")
    assert dice(first > 0, FIRST) > 0.8 and dice(second > 0, SECOND) > 0.8

    dock = WorklistWidget(viewer)
    dock.resume_button.native.click()
    assert (dock.position, dock.cases.statuses) == (1, ["done", "done", "to do"])
    assert np.array_equal(viewer.layers["Lesions"].data, second)
    dock.previous()
    assert np.array_equal(viewer.layers["Lesions"].data, first)
    assert len(viewer.layers["Lesions"].metadata["lesions"]) == 1
    alone = bus.annotate(viewer, bus.Scan(picture(7))).segments()
    assert alone.names == {1: "lesion"} and dice(alone.labels > 0, FIRST) > 0.7


def test_painting_undoing_and_an_unaccepted_outline_are_saved(dock, viewer, study, qtbot, idle):
    dock.open(study)
    viewer.layers["Lesions"].paint((10, 10), 1)
    qtbot.waitUntil(lambda: bool(saved(study, 0).labels[10, 10]), timeout=60_000)
    viewer.layers["Lesions"].undo()
    qtbot.waitUntil(lambda: not saved(study, 0).labels.any(), timeout=60_000)
    viewer.layers["Marks"].paint((55, 60), 1)
    qtbot.wait(20)
    dock.next()
    assert not viewer.layers["Marks"].data.any() and dock.cases.statuses[0] == "in progress"
    dock.previous()
    idle()
    assert viewer.layers["Marks"].data[55, 60] and viewer.layers["Outline"].data[55, 60]
    viewer.layers["Lesions"].paint((20, 20), 1)
    viewer.layers.clear()
    assert saved(study, 0).labels[20, 20]


def test_a_case_that_cannot_be_saved_stays_open(dock, viewer, study, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    dock.open(study)
    viewer.layers["Lesions"].paint((10, 10), 1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        dock.next_button.native.click()
    assert dock.position == 0 and dock.status.is_error and "No space" in dock.status.text
    dock.next()
    assert saved(study, 0).labels[10, 10]


def test_closing_the_dock_saves_the_case_and_takes_it_away(dock, viewer, study):
    dock.open(study)
    viewer.layers["Lesions"].paint((10, 10), 1)
    dock.native_parent_changed.emit(None)
    assert saved(study, 0).labels[10, 10] and not viewer.layers


def test_a_bad_file_is_reported_and_passed(dock, viewer, study):
    (study / "scan 2.png").write_text("not a picture")
    dock.open(study)
    dock.next()
    assert dock.cases.statuses[1] == "failed" and "scan 2.png" in dock.status.text
    dock.next()
    assert viewer.layers[0].name == "scan 10.png" and len(viewer.layers) == 5


def test_a_table_gives_the_box_and_a_batch_result_awaits_review(dock, viewer, study, idle):
    (study / "t.csv").write_text(f"path;spacing;box\nscan 1.png;0.1;{BOX_TEXT}\nscan 2.png;;\n")
    dock.open(study / "t.csv")
    idle()
    assert dice(viewer.layers["Outline"].data > 0, FIRST) > 0.8
    dock.next()
    assert bus.batch(study / "t.csv").outcomes[0].result == "computed"
    dock.previous()
    dock.next()
    assert dock.cases.statuses[0] == "automatic"
    dock.previous()
    assert dock.confirm_button.text == "Looks right"
    dock.confirm()
    assert (dock.position, dock.cases.statuses[0]) == (1, "done")


def test_a_corrected_skin_surface_comes_back_and_reaches_the_export(dock, viewer, study, tmp_path):
    dock.open(study)
    viewer.layers["Lesions"].data[FIRST] = 1
    measure_layers.draw_surface(viewer, viewer.layers[0])
    viewer.layers["Skin surface"].add_paths([np.array([(20, 0), (20, 199)])])
    dock.next()
    assert len(viewer.layers) == 5
    dock.previous()
    assert measure_layers.corrected_surface(viewer, dock.current.image)[:, 0].tolist() == [20, 20]
    (row,) = dock.export(tmp_path / "out").result(120).rows
    assert row["top_depth"] == pytest.approx(55 - 18 - 20, abs=1) and row["surface"] == "given"


def test_a_spacing_set_in_the_viewer_is_remembered(dock, viewer, study):
    dock.open(study)
    scan_edits.apply(viewer, viewer.layers[0], replace(saved(study, 0).scan, spacing=(0.1, 0.2)))
    assert all(layer.scale == pytest.approx((0.1, 0.2)) for layer in viewer.layers)
    dock.next()
    assert all(tuple(layer.scale) == (1, 1) for layer in viewer.layers)
    assert saved(study, 0).scan.spacing == (0.1, 0.2)


@pytest.mark.window
@pytest.mark.parametrize("first", ["the menu", "the worklist"])
def test_annotate_from_the_menu_is_the_worklists_own(window, open_dock, idle, study, first):
    def from_menu():
        get_app_model().commands.execute_command("napari-bayes-us.annotate").result()

    dock, hands = open_dock("Worklist"), Hands(window)
    steps = [from_menu, lambda: dock.open(study)]
    for step in steps if first == "the menu" else steps[::-1]:
        step()
    for position in (0, 1):
        docks = window.window.dock_widgets
        (annotate,) = (each for name, each in docks.items() if name.startswith("Annotate"))
        idle()
        hands.box(BOX)
        idle()
        hands.click(annotate.accept_button)
        assert "Accepted" in annotate.status.text
        assert dice(saved(study, position).labels > 0, FIRST) > 0.8
        dock.next()


def test_a_batchs_caveat_is_shown_and_saved_from_the_docks(viewer, dock, idle, study, tmp_path):
    bus.batch(study, settings={"segment": {"classes": 2, "beta": 1.0, "max_iterations": 20}})
    dock.open(study)
    assert "not converged" in dock.status.text
    labels, measure = dock.current.labels, MeasureWidget(viewer)
    labels.paint((5, 5), 1)
    measure.strip.run()
    idle()
    measure.save(tmp_path / "sizes.csv")
    write_layers(str(tmp_path / "layer.csv"), [labels.as_layer_data_tuple()])
    for name in ("sizes.csv", "layer.csv"):
        assert "not converged" in (tmp_path / name).read_text("utf-8-sig")


def test_a_second_reader_works_blind_and_is_recorded(dock, viewer, study, tmp_path):
    for reader, box in [("Ann Lee", BOX), ("Bo", SECOND_BOX)]:
        dock.reader.value = reader
        dock.open(study)
        assert not dock.current.work.has_labels
        annotate = AnnotateWidget(viewer)
        annotate.annotator.draw_box(box)
        annotate.accept()
    first = bus.Worklist(study / "bayes-us-work-ann-lee")
    assert len(first) == 3 and dice(first.load(first[0]).labels > 0, FIRST) > 0.7
    assert first.load(first[0]).seconds > 0
    assert [row["reader"] for row in bus.export(first, tmp_path / "out").rows] == ["Ann Lee"]
    with pytest.raises(bus.InputError, match="holds the work of Ann Lee"):
        dock.open(study, first.work)


def test_masks_beside_the_scans_await_review(dock, study):
    bus.write(study / "scan 1_tumor.png", FIRST)
    dock.open(study)
    assert not dock.current.work.has_labels
    dock.review.value = True
    assert dock.current.work.names == {1: "tumor"}
    dock.next()
    assert dock.cases.statuses[0] == "to do"
    dock.previous()
    dock.confirm()
    assert dock.cases.statuses[0] == "done" and np.array_equal(saved(study, 0).labels, FIRST)


def test_the_next_case_takes_over_the_layers_and_nothing_of_the_last(viewer, tmp_path, idle):
    (dock := WorklistWidget(viewer)).open(study := make_study(tmp_path / "scans"))
    layers, first = list(viewer.layers), weakref.ref(dock.current.work.scan.data)
    dock.current.labels.paint((10, 10), 1)
    AnnotateWidget(viewer).annotator.draw_box(BOX)
    idle()
    gc.disable()  # napari collects only when a layer is deleted, so scans would pile up
    try:
        dock.next()
        idle()
        assert list(viewer.layers) == layers and first() is None
    finally:
        gc.enable()
    labels = dock.current.labels
    labels.paint((10, 10), 2)
    labels.undo(), labels.undo(), labels.redo()
    assert set(np.unique(labels.data)) == {0, 2} and saved(study, 0).labels[10, 10] == 1
    assert np.array_equal(layers[0].data, picture(1)) and not viewer.layers["Outline"].data.any()

    job = bus.live(viewer, layers[0], iterations=10**6)  # its labels must not land on another scan
    dock.next()
    assert layers[0] not in viewer.layers and not job.running
