import numpy as np
import pytest
from napari.layers import Layer
from scipy.io import savemat

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers.conversion import layers_of, scan_of, to_world
from napari_bayes_us.plugin.reader import read_layers
from napari_bayes_us.plugin.settings_widget import ScanSettingsWidget
from napari_bayes_us.plugin.writer import write_layers

VALUES = np.random.default_rng(0).rayleigh(30, (5, 20, 30)).astype("f4")


def show(viewer, thing):
    return viewer.add_layer(Layer.create(*layers_of(thing, "a")[0]))


def type_sizes(widget, *texts):
    for box, text in zip(widget.steps[-len(texts) :], texts, strict=True):
        box.value = text
        box.native.editingFinished.emit()


def test_a_calibration_reaches_the_scan_and_the_labels_over_it(viewer, tmp_path):
    image = show(viewer, bus.Scan(VALUES))
    viewer._new_labels()
    other = show(viewer, bus.Scan(VALUES + 1))
    widget = ScanSettingsWidget(viewer)
    widget.image.value = image
    assert "pixels" in widget.status.text
    type_sizes(widget, "0,5", "", "")
    assert widget.status.is_error and scan_of(image).spacing is None
    type_sizes(widget, "0,5", "0.02 mm", "1e-2")
    assert not widget.status.is_error and scan_of(image).spacing == (0.5, 0.02, 0.01)
    np.testing.assert_array_equal(to_world(viewer.layers[1]), to_world(image))
    np.testing.assert_allclose(image.world_to_data((1, 0.1, 0.1)), (2, 5, 10), rtol=1e-6)
    assert scan_of(other).spacing is None
    write_layers(str(tmp_path / "a.nrrd"), [viewer.layers[1].as_layer_data_tuple()])
    assert bus.load(tmp_path / "a.nrrd").spacing == (0.5, 0.02, 0.01)
    type_sizes(widget, "0.5", "-1", "0.01")
    assert "positive" in widget.status.text and scan_of(image).spacing == (0.5, 0.02, 0.01)
    type_sizes(widget, "", "", "")
    assert scan_of(image).spacing is None


def test_signal_and_axes_on_any_layer(viewer):
    image = viewer.add_image(VALUES)
    widget = ScanSettingsWidget(viewer)
    assert "taken to be an envelope" in widget.status.text
    widget.signal.value, widget.depth_axis.value, widget.time_axis.value = "rf", 2, 0
    scan = scan_of(image)
    assert (scan.signal, scan.depth_axis, scan.time_axis, scan.notes) == ("rf", 2, 0, ())
    widget.depth_axis.value = 0
    assert "both" in widget.status.text and widget.depth_axis.value == 2
    viewer.layers.clear()
    assert not widget.signal.enabled


def test_a_step_turns_frames_into_a_volume(viewer):
    image = show(viewer, bus.Scan(VALUES, spacing=(None, 1 / 3, 0.2)))
    widget = ScanSettingsWidget(viewer)
    widget.time_axis.value = -1
    assert widget.status.is_error and scan_of(image).time_axis == 0
    widget.steps[0].value = "2"
    widget.steps[0].native.editingFinished.emit()
    assert (scan_of(image).time_axis, scan_of(image).spacing) == (None, (2, 1 / 3, 0.2))


@pytest.mark.parametrize("time_axis", [None, 0])
def test_the_tissue_area_is_painted(viewer, time_axis):
    image = show(viewer, bus.Scan(VALUES, time_axis=time_axis))
    widget = ScanSettingsWidget(viewer)
    widget.edit_valid.native.click()
    area = viewer.layers.selection.active
    area.brush_size = 1
    area.paint((2, 3, 4)[-area.ndim :], 0)
    viewer.layers.remove(area)
    assert np.argwhere(~scan_of(image).valid[2]).tolist() == [[3, 4]]
    assert (~scan_of(image).valid).sum() == (1 if time_axis is None else 5)
    widget.reset_valid.native.click()
    assert scan_of(image).valid is None


def test_a_variable_is_picked(viewer, tmp_path):
    savemat(tmp_path / "a.mat", {"iq": VALUES[0] * 1j, "volume": VALUES})
    viewer.add_layer(Layer.create(*read_layers(str(tmp_path / "a.mat"))[0]))
    widget = ScanSettingsWidget(viewer)
    assert widget.variable.choices == ("volume", "iq")
    widget.variable.value = "iq"
    (image,) = viewer.layers
    np.testing.assert_array_equal(scan_of(image).data, VALUES[0] * 1j)
    assert (image.name, widget.signal.value, widget.variable.value) == ("a", "iq", "iq")


@pytest.mark.window
def test_it_fits_a_small_window(window, open_dock):
    show(window, bus.Scan(VALUES, spacing=0.1))
    widget = open_dock("Scan settings")
    assert widget.steps[2].value == "0.1"
    assert widget.native.sizeHint().height() < 600 and widget.native.sizeHint().width() < 420


def test_the_probe_can_be_moved_to_the_other_end(viewer):
    image = show(viewer, bus.Scan(VALUES))
    widget, mask = ScanSettingsWidget(viewer), np.zeros(VALUES.shape, bool)
    mask[:, 3:5] = True
    depths = {}
    for choice in widget.probe.choices:
        widget.probe.value = choice
        depths[choice] = bus.measure(mask, scan=scan_of(image))["top_depth"].value
    np.testing.assert_array_equal(list(depths.values()), [3, 3, 15, np.nan])


@pytest.mark.parametrize("signal", ["display", "rf"])
def test_a_plain_layer_s_signal_comes_from_its_values(viewer, signal):
    values = bus.simulate_skin(shape=(120, 90), signal=signal)[0].data
    values = values / 255 if signal == "display" else (128 + 20 * values).clip(0, 255).astype("u1")
    assert scan_of(viewer.add_image(values)).signal == signal
