from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from napari.layers import Layer

import napari_bayes_us as bus
from napari_bayes_us.plugin.bmode_widget import BModeWidget
from napari_bayes_us.plugin.layers import scan_edits
from napari_bayes_us.plugin.layers.conversion import layers_of, scan_of
from napari_bayes_us.plugin.reconstruct_widget import ReconstructWidget


def add(viewer, signal="rf", **changes):
    scan = replace(bus.simulate_skin(shape=(160, 120), signal=signal)[0], **changes)
    return scan, viewer.add_layer(Layer.create(*layers_of(scan, "skin")[0]))


@pytest.mark.parametrize("signal", ["rf", "iq"])
def test_a_layer_shows_decibels_and_keeps_its_echoes(viewer, signal):
    scan, layer = add(viewer, signal)
    assert layer.data == pytest.approx(20 * np.log10(bus.envelope(scan)), abs=1e-3)
    BModeWidget(viewer).range.value = 35
    assert np.ptp(layer.contrast_limits) == pytest.approx(35)
    duplicate = Layer.create(*deepcopy(layer.as_layer_data_tuple()))
    assert scan_of(layer).data is scan_of(duplicate).data is scan.data


def test_the_picture_follows_a_corrected_signal(viewer):
    scan, layer = add(viewer)
    scan_edits.apply(viewer, layer, replace(scan, signal="envelope"))
    assert layer.data is scan.data
    scan_edits.apply(viewer, layer, scan)
    assert layer.data == pytest.approx(20 * np.log10(bus.envelope(scan)), abs=1e-3)
    assert scan_of(layer).data is scan.data


def test_before_and_after_are_fans_side_by_side_until_back_is_pressed(viewer, idle):
    scan, _ = add(viewer, probe=bus.Probe(radius=50, sector=60))
    dock = ReconstructWidget(viewer)
    dock.strip.run()
    idle()
    before = [(layer, layer.visible) for layer in viewer.layers]
    pictures = BModeWidget.opened(viewer, "B-mode")
    dock.compare.native.click()
    idle()
    left, right = (layer for layer in viewer.layers if layer.visible)
    assert np.array_equal(left.data, bus.bmode(scan, 100).data)
    assert np.array_equal(right.data, bus.bmode(dock.result.scan, 100).data)
    assert left.extent.world[1, -1] < right.extent.world[0, -1]
    pictures.range.value = 40
    assert left.contrast_limits == right.contrast_limits == pytest.approx([153, 255])
    pictures.back.native.click()
    assert [(layer, layer.visible) for layer in viewer.layers] == before


def test_depth_runs_down_whichever_axis_a_file_has_it_on(viewer):
    rf = bus.simulate_skin(0, (90, 60), "rf")[0]
    bus.show(viewer, bus.Scan(rf.data.T, "rf", depth_axis=1))
    assert viewer.dims.displayed == (1, 0)
    dock = BModeWidget(viewer)
    dock.strip.run().result(120)
    assert viewer.dims.displayed == (0, 1)
    dock.back.native.click()
    assert viewer.dims.displayed == (1, 0)
    viewer.layers.clear()
    bus.show(viewer, rf)
    assert viewer.dims.displayed == (0, 1)
