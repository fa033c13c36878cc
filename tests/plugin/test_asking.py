import numpy as np
import pytest
from qtpy.QtWidgets import QInputDialog
from scipy.io import savemat

from napari_bayes_us.plugin.links import link_of

VALUES = np.random.default_rng(0).rayleigh(30, (40, 50, 6, 2)).astype("f4")


@pytest.mark.window
def test_napari_asks_which_array_is_meant(window, tmp_path):
    savemat(tmp_path / "a.mat", {"picture": VALUES[..., 0, 0], "series": VALUES})
    (shown,) = window.open(tmp_path / "a.mat", plugin="napari-bayes-us")
    np.testing.assert_array_equal(shown.data, VALUES[..., 0])
    dialog = window.window._qt_window.findChild(QInputDialog)
    offered = ["picture (40, 50)", "series:0 (volume 0)", "series:1 (volume 1)"]
    assert dialog.isVisible() and dialog.comboBoxItems() == offered
    dialog.setTextValue(offered[0])
    dialog.accept()
    (chosen,) = window.layers
    np.testing.assert_array_equal(chosen.data, VALUES[..., 0, 0])
    assert (chosen.name, link_of(chosen).variable) == ("a", "picture")
