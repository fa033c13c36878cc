import numpy as np
import pytest
from screens import b_mode

import napari_bayes_us as bus
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.speckle.echoes import log_amplitude


@pytest.mark.parametrize("stored", [np.float32, np.int16, lambda grey: grey / 255])
@pytest.mark.parametrize("dimming", [1, 2])
def test_the_same_greys_give_the_same_amplitudes(stored, dimming):
    grey = b_mode((80, 120)) // dimming
    ours, theirs = (log_amplitude(bus.Scan(each, "display")) for each in (grey, stored(grey)))
    np.testing.assert_allclose(ours, theirs, atol=0.02)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_dim_image_is_shown_brighter_whatever_its_surround(dtype):
    grey = np.pad(b_mode((60, 60)), 200).astype(dtype)
    assert looks.scan(bus.Scan(grey * 1.5, "display"))[1]["contrast_limits"] == (0, 255)
    black, white = looks.scan(bus.Scan(grey // 2, "display"))[1]["contrast_limits"]
    assert black == 0 and white == pytest.approx(grey.max() / 2, rel=0.1)
