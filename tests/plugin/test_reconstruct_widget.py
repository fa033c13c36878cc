import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers.conversion import layers_of, scan_of
from napari_bayes_us.plugin.reconstruct_widget import ReconstructWidget


def add_scan(viewer, signal="rf", shape=(160, 120)):
    scan, _ = bus.simulate_skin(shape=shape, signal=signal)
    [(data, keywords, _)] = layers_of(scan, "skin")
    return scan, viewer.add_image(data, **keywords)


@pytest.mark.parametrize("signal", ["rf", "iq", "envelope", "display"])
def test_run_shows_what_the_function_gives_and_a_rerun_refills_it(viewer, idle, signal):
    scan, _ = add_scan(viewer, signal)
    dock = ReconstructWidget(viewer)
    assert not dock.send.enabled
    for prior in ("markov", None):
        dock.form.set_values(prior=prior)
        dock.strip.run()
        idle()
    names = [layer.name for layer in viewer.layers]
    assert names == ["skin", "skin reconstructed"]
    image = bus.reconstruct(scan)
    for part in ("residual", "std"):
        dock.also.value = part
        idle()
        assert np.allclose(viewer.layers[-1].data, abs(getattr(image, part)))
    assert len(viewer.layers) == 3
    shown = scan_of(viewer.layers["skin reconstructed"])
    assert np.allclose(shown.data, image.mean)
    assert (shown.signal, shown.spacing) == (signal, scan.spacing)
    assert dock.strip.status.text.startswith(image.summary())
    dock.lesion.value = 0.3
    assert dock.kept.text == image.lesion_summary(0.3)
    viewer.layers.remove("skin reconstructed")
    assert dock.result is None
    assert not dock.send.enabled


def test_the_blur_can_come_from_a_layer_or_a_box(viewer, idle):
    scan, layer = add_scan(viewer, shape=(3, 160, 120))
    scan.data[1, 77:84, 60] += (
        50 * scan.data.std() * np.array([0.2, -0.3, -0.4, 1, -0.4, -0.3, 0.2])
    )
    dock = ReconstructWidget(viewer)
    dock.blur.value = viewer.add_shapes(ndim=3, scale=layer.scale, units=layer.units)
    dock.strip.run()
    assert "Draw a rectangle" in dock.strip.status.text
    dock.blur.value.add_rectangles([[1, 70, 55], [1, 70, 65], [1, 90, 65], [1, 90, 55]])
    dock.strip.run()
    idle()
    assert np.array_equal(dock.result.psf, bus.reconstruct(scan, wire=np.s_[1:2, 70:91, 55:66]).psf)
    dock.blur.value = viewer.add_image(np.zeros((1, 3, 3)), units=layer.units, rgb=False)
    dock.strip.run()
    idle()
    assert dock.strip.status.is_error
    assert "zero" in dock.strip.status.text


def test_a_slow_uncertainty_waits_to_be_asked_for_and_can_be_dropped(viewer, idle, monkeypatch):
    from napari_bayes_us.reconstruction import iterative

    monkeypatch.setattr(iterative, "FEWEST_DRAWS", 10**9)
    monkeypatch.setattr(iterative, "MOST_DRAWS", 10**9)
    scan, _ = add_scan(viewer, "envelope")
    scan.data[40:45] = np.nan
    dock = ReconstructWidget(viewer)
    dock.strip.run()
    idle()
    dock.also.value = "std"
    dock.also.value = "nothing"
    idle()
    assert np.isfinite(viewer.layers["skin reconstructed"].data).all() and len(viewer.layers) == 2

    dock.strip.run()
    viewer.layers.remove("skin")  # the fixture checks that the thread ends
    idle()
    assert "deleted" in dock.strip.status.text


@pytest.mark.window
def test_one_click_segments_the_result(window, open_dock, idle):
    add_scan(window)
    dock = open_dock("Reconstruction")
    dock.strip.run_button.native.click()
    idle()
    dock.send.native.click()
    idle()
    assert set(np.unique(window.layers["skin reconstructed labels"].data)) == {1, 2, 3}
