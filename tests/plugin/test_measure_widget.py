import csv

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers import calipers as drawn
from napari_bayes_us.plugin.layers.conversion import geometry_of, layers_of
from napari_bayes_us.plugin.measure_widget import MeasureWidget


def add(viewer, thing, over=None):
    data, keywords, kind = layers_of(thing, "skin", over)[0]
    return getattr(viewer, f"add_{kind}")(data, **keywords)


def soft(scan, mask):
    return bus.Lesion(scan, mask, np.where(mask, 0.95, 0).astype(np.float32))


@pytest.fixture
def case(viewer):
    scan, truth = bus.simulate_skin(0, (120, 160), gel=True)
    image = add(viewer, scan)
    labels = viewer.add_labels(truth, **geometry_of(image))
    return MeasureWidget(viewer), scan, image, labels


def measured(widget, idle):
    widget.strip.run_button.native.click()
    idle()
    assert not widget.strip.status.is_error, widget.strip.status.text
    return widget.results[widget.lesion.value]


def test_shows_what_measure_returns_and_draws_it(case, viewer, idle, tmp_path):
    widget, scan, _, labels = case
    shown = measured(widget, idle)
    assert shown.row() == bus.measure(labels.data, 1, scan).row()
    lines = widget.viewer.layers["Measured lines"]
    legend = [(text, at[0]) for text, at in zip(lines.text.values, lines.data, strict=True) if text]
    rows = [[bool(row.strip()) for row in text.split("\n")] for text, _ in legend]
    assert np.array_equal(rows, np.eye(4)) and not np.ptp([at for _, at in legend], axis=0).any()
    assert widget.table.cells[2][:2] == ["Thickness", shown["thickness"].value_text]
    labels.selected_label = 3
    shown = measured(widget, idle)
    assert shown["area"] == bus.measure(labels.data, 3, scan)["area"]
    lines = viewer.layers[drawn.LINES]
    assert (len(viewer.layers), lines.nshapes) == (4, 8)
    assert viewer.layers.selection.active is labels
    length = np.linalg.norm(np.diff(lines.data[0], axis=0) * lines.scale)
    assert length == pytest.approx(shown["thickness"].value)
    widget.save(tmp_path / "m.csv")
    (row,) = csv.DictReader((tmp_path / "m.csv").read_text("utf-8-sig").splitlines())
    assert (row["label"], float(row["area"])) == ("3", shown["area"].value)


def test_an_outline_has_intervals_until_it_is_edited(case, viewer, idle):
    widget, scan, image, labels = case
    widget.mask.value = layer = add(viewer, soft(scan, labels.data == 1), image)
    assert measured(widget, idle)["area"].low is not None
    layer.data[100:104, 20:24] = 1
    measured(widget, idle)
    assert {part: each["area"].low is None for part, each in widget.results.items()} == {
        "Lesion 1": False,
        "Lesion 2": True,
        "Whole label": True,
    }
    widget.lesion.value = "Lesion 2"
    assert widget.table.cells[1][1] == "0.00480 mm²"


def test_a_drawn_surface_is_used_and_kept(case, viewer, idle, qtbot):
    widget, _, _, labels = case
    found = measured(widget, idle)
    widget.draw_button.native.click()
    surface = viewer.layers.selection.active
    assert surface.mode == "add_polyline"
    surface.add_paths([[[4.5, 0], [4.5, 159]]])
    qtbot.waitUntil(
        lambda: any(m.surface_source == "given" for m in widget.results.values()), timeout=60_000
    )
    top = np.flatnonzero((labels.data == 1).any(1))[0]
    assert measured(widget, idle)["top_depth"].value == pytest.approx((top - 5) * 0.015)
    assert np.array_equal(surface.data, [[[4.5, 0], [4.5, 159]]])
    widget.find_button.native.click()
    idle()
    assert widget.results["Whole label"].row() == found.row()


def test_an_empty_label_is_explained_and_the_dock_goes_on(case, idle):
    widget = case[0]
    measured(widget, idle)
    widget.value_picker.value = 9
    widget.strip.run()
    idle()
    assert "Label 9 is empty" in widget.strip.status.text
    assert not widget.results
    widget.value_picker.value = 1
    assert measured(widget, idle)["area"].value > 0


@pytest.mark.window
def test_in_a_window(window, open_dock, idle, qtbot, tmp_path):
    scan, truth = bus.simulate_skin(0, signal="display", gel=True)
    image = add(window, scan)
    add(window, soft(scan, truth == 1), image)
    window.dims.set_current_step(0, 0)
    widget = open_dock("Measure")
    shown = measured(widget, idle)
    assert window.dims.current_step[0] == shown.lines["thickness"][0, 0]
    assert window.window._qt_window.width() <= 1366
    qtbot.wait(300)
    picture = window.screenshot(tmp_path / "measure.png", canvas_only=False, flash=False)
    yellow = abs(picture[:, :900, :3] - np.array([255, 225, 77])).max(-1) < 5
    assert yellow.sum() > 50  # the thickness line

    widget.draw_button.native.click()
    canvas = window.window._qt_viewer.canvas.native
    camera = window.scene.camera
    for column in (10, 200, 440):
        offset = (np.multiply((9.5, column), image.scale[1:]) - camera.center[1:]) * camera.zoom
        place = canvas.rect().center() + QPoint(*offset[::-1].round().astype(int).tolist())
        qtbot.mouseMove(canvas, place)
        qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=place)
    qtbot.mouseDClick(canvas, Qt.MouseButton.LeftButton, pos=place)
    qtbot.waitUntil(
        lambda: any(m.surface_source == "given" for m in widget.results.values()), timeout=60_000
    )
    top = np.flatnonzero((truth == 1).any((0, 2)))[0]
    depth = widget.results["Whole label"]["top_depth"].value
    assert depth == pytest.approx((top - 10) * 0.015, abs=0.04)


def test_one_scans_numbers_do_not_stay_under_anothers_name(case, viewer, idle):
    widget, scan, *_ = case
    measured(widget, idle)
    viewer.layers.clear()
    add(viewer, scan)
    assert not widget.results
