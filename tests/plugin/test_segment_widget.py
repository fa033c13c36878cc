import numpy as np
import pytest
import SimpleITK as sitk
from npe2 import PluginManager
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QFileDialog, QPushButton

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers.conversion import geometry_of, layers_of
from napari_bayes_us.plugin.segment_widget import (
    EstimatedBetaWidget,
    SupervisedWidget,
    send_to_segmentation,
)

PATIENCE = 120
SHAPE = (120, 160)


def add_skin(viewer, signal="envelope", **more):
    data, keywords, _ = layers_of(bus.simulate_skin(5, SHAPE, signal, **more)[0], "skin")[0]
    return viewer.add_image(data, **keywords)


def run(dock, **options):
    dock.form.set_values(**options)
    return dock.strip.run().result(PATIENCE)


def test_one_dock_holds_beta_and_the_other_estimates_it(viewer):
    add_skin(viewer)
    assert np.all(run(SupervisedWidget(viewer), beta=0.8).draws["beta"] == pytest.approx(0.8))
    assert np.ptp(run(EstimatedBetaWidget(viewer)).draws["beta"]) > 0


def test_the_dock_shows_traces_the_table_and_what_was_fitted(viewer):
    add_skin(viewer, "display", attenuation_db=10)
    dock = EstimatedBetaWidget(viewer)
    result, report = run(dock, classes="auto"), dock.report
    assert dock.strip.status.text == result.summary()
    assert f"Dynamic range: {result.dynamic_range:.0f} dB" in dock.findings.text
    assert f"Speckle size: {result.speckle_size[0]:.1f} × " in dock.findings.text
    assert list(report.traces) == ["alpha", "gamma", "beta"]
    assert report.traces["beta"].lines[0].y[-1] == result.draws["beta"][0, -1]
    assert report.table.rowCount() == result.classes
    shown = float(report.table.item(0, 3).text().split()[0])
    assert shown == pytest.approx(result.draws["gamma"][..., 0].mean(), rel=0.01)
    assert report.gain.lines[0].y[-1] == result.gain_db[-1]
    assert dict(zip(*report.evidence.lines[0][:2], strict=True)) == result.class_evidence
    assert dock.image.choices == (viewer.layers["skin"],)


def test_running_again_refills_the_layers_unless_they_were_painted_or_renamed(viewer, idle):
    add_skin(viewer)
    dock = SupervisedWidget(viewer)
    run(dock, classes=3, iterations=20)
    labels = viewer.layers["skin labels"]
    assert len(viewer.layers) == 2
    dock.also.value = "uncertainty"
    idle()
    viewer.layers["skin uncertainty"].contrast_limits = (0.1, 0.2)
    result = run(dock, classes=2)
    idle()
    assert np.array_equal(result.labels, labels.data) and len(viewer.layers) == 3
    assert np.array_equal(viewer.layers[2].data, result.uncertainty)
    assert viewer.layers[2].contrast_limits == [0.1, 0.2] and viewer.layers[2].colorbar.visible
    labels.paint((5, 5), 7)
    kept, viewer.layers["skin uncertainty"].name = labels.data.copy(), "keep this"
    doubt = viewer.layers["keep this"].data
    result = run(dock, classes=3)
    assert np.array_equal(labels.data, kept)
    assert viewer.layers["keep this"].data is doubt
    assert np.array_equal(viewer.layers["skin labels [1]"].data, result.labels)


def test_labels_follow_a_scan_that_was_rescaled_between_runs(viewer):
    image, dock = add_skin(viewer), SupervisedWidget(viewer)
    run(dock, iterations=10)
    image.scale = (0.1, 0.2)
    assert run(dock).scan.spacing == pytest.approx((0.1, 0.2))
    assert tuple(viewer.layers.selection.active.scale) == (0.1, 0.2)


def test_a_cancelled_run_puts_the_earlier_result_back(viewer, qtbot):
    add_skin(viewer)
    dock = SupervisedWidget(viewer)
    earlier = run(dock, classes=3, iterations=20)
    dock.form.set_values(classes=2, iterations=1_000_000)
    dock.strip.run()
    labels = viewer.layers["skin labels"]
    qtbot.waitUntil(lambda: labels.data.max() == 2, timeout=PATIENCE * 1000)
    dock.strip.cancel()
    assert np.array_equal(labels.data, earlier.labels)
    assert labels.editable


def test_a_region_and_scribbles_are_obeyed(viewer):
    image = add_skin(viewer)
    marks = np.zeros(SHAPE, np.uint8)
    marks[38:42, 78:82] = 3
    dock = SupervisedWidget(viewer)
    dock.scribbles.value = viewer.add_labels(marks, **geometry_of(image))
    box = np.array([[9.5, 19.5], [110.5, 140.5]])
    dock.roi.value = viewer.add_shapes([box], shape_type="rectangle", scale=image.scale)
    labels = run(dock, iterations=30).labels
    assert (labels[38:42, 78:82] == 3).all()
    assert labels[10:111, 20:141].all()
    assert np.count_nonzero(labels) == 101 * 121


def noise(*shape):
    return np.random.default_rng(0).rayleigh(size=shape)


@pytest.mark.parametrize(
    ("data", "picker", "marks", "words"),
    [
        (np.ones(SHAPE), None, None, "constant"),
        (noise(*SHAPE) - 1, None, None, "negative"),
        (noise(2, 5, 20, 20), None, None, "2D or 3D"),
        (noise(*SHAPE), "roi", np.zeros(SHAPE, int), "empty"),
        (noise(*SHAPE), "scribbles", np.ones((7, 9), int), "shape"),
        (noise(*SHAPE), "scribbles", np.full(SHAPE, 5), "class 5"),
    ],
)
def test_bad_input_is_explained_and_the_dock_works_afterwards(
    viewer, idle, data, picker, marks, words
):
    viewer.add_image(data)
    dock = SupervisedWidget(viewer)
    if picker:
        getattr(dock, picker).value = viewer.add_labels(marks)
    count = len(viewer.layers)
    dock.strip.run_button.native.click()
    idle()
    assert dock.strip.status.is_error
    assert words in dock.strip.status.text
    assert len(viewer.layers) == count
    viewer.layers.clear()
    add_skin(viewer)
    assert run(dock, iterations=20).labels.all()
    assert not dock.strip.status.is_error


def test_gaps_get_label_zero_and_zeros_do_no_harm(viewer):
    data = bus.simulate_skin(5, SHAPE)[0].data.copy()
    data[3, 3], data[50:55, 60], data[::7, ::9] = np.inf, np.nan, 0
    viewer.add_image(data, contrast_limits=(0, 5))
    assert np.array_equal(run(SupervisedWidget(viewer)).labels > 0, np.isfinite(data))


@pytest.mark.parametrize("key", ["skin_3d", "skin_2d", "skin_rf"])
def test_each_sample_opens_calibrated_and_segments_into_its_layers(viewer, key):
    PluginManager.instance().discover()
    (image,) = viewer.open_sample("napari-bayes-us", key)
    assert str(image.units[-1]) == "millimeter"
    labels = run(EstimatedBetaWidget(viewer), chains=1, iterations=40).labels
    plane = labels[len(labels) // 2] if labels.ndim == 3 else labels
    rows, columns = plane.shape
    assert plane[rows // 3, columns // 2] == 1
    assert (plane[-10, columns // 2], plane[rows // 3, 20]) == (2, 3)


@pytest.mark.window
def test_real_rf_goes_from_file_to_saved_labels_in_a_window(
    window, open_dock, qtbot, idle, data, tmp_path
):
    source, saved = data / "scans/MouseLiverRF.mha", tmp_path / "liver.seg.nrrd"
    window.open(source, plugin="napari-bayes-us")
    settings = open_dock("Scan settings")
    settings.signal.value = "rf"
    dock = open_dock("Supervised segmentation")
    dock.form.set_values(iterations=30, chains=1)
    qtbot.mouseClick(dock.strip.run_button.native, Qt.MouseButton.LeftButton)
    result = dock.strip.job.result(PATIENCE)
    assert (result.scan.signal, result.scan.depth_axis) == ("rf", 2)
    window.layers.save(str(saved), selected=True, plugin="napari-bayes-us")
    scan, labels = sitk.ReadImage(source), sitk.ReadImage(saved)
    assert np.array_equal(sitk.GetArrayFromImage(labels), result.labels)
    for part in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(labels, part)() == pytest.approx(getattr(scan, part)(), abs=1e-9)
    for control in (QComboBox, QAbstractSpinBox, QPushButton):
        assert all(each.toolTip() for each in dock.native.findChildren(control))


@pytest.mark.window
def test_a_layer_is_sent_on_in_one_call_and_the_dock_fits_a_small_screen(window, qtbot):
    window.add_image(noise(20, 20), name="other")
    job = send_to_segmentation(window, add_skin(window), law="weibull", iterations=20)
    assert job.result(PATIENCE).options.law == "weibull"
    assert "skin labels" in window.layers
    (dock,) = window.window.dock_widgets.values()
    dock.more.opened.native.click()
    qtbot.wait(50)
    assert dock.native.width() <= 400
    assert window.window.geometry()[3] <= 768


def test_the_dock_saves_its_labels_with_any_painting(viewer, tmp_path, monkeypatch):
    add_skin(viewer)
    dock = SupervisedWidget(viewer)
    run(dock, iterations=10)
    layer = viewer.layers["skin labels"]
    layer.paint((5, 5), 1)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a"), ""))
    dock.save_button.native.click()
    np.testing.assert_array_equal(bus.load(tmp_path / "a.seg.nrrd").labels, layer.data)
    viewer.layers.remove(layer)
    dock.save(str(tmp_path / "b.seg.nrrd"))
    assert dock.strip.status.is_error
