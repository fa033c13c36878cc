"""The simulated scans under File > Open Sample."""

import napari

from napari_bayes_us.core.scan import Scan
from napari_bayes_us.plugin.layers.conversion import LayerData, add_layers, layers_of
from napari_bayes_us.speckle.simulation import simulate_skin

FLAT = (400, 600)


def skin_3d() -> list[LayerData]:
    return layers_of(simulate_skin()[0], "skin")


def skin_2d() -> list[LayerData]:
    return layers_of(simulate_skin(1, FLAT, "display", attenuation_db=6)[0], "skin display")


def skin_rf() -> list[LayerData]:
    return layers_of(simulate_skin(2, FLAT, "rf")[0], "skin RF")


def view(scan: Scan) -> None:
    """Open napari on `scan`, segment it live, and return when the window closes."""
    from napari_bayes_us.plugin.segment_widget import send_to_segmentation

    viewer = napari.Viewer()
    send_to_segmentation(viewer, *add_layers(viewer, layers_of(scan, "skin")))
    napari.run()
