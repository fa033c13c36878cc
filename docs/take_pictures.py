"""Retake the manual's screenshots, or those named. The network saw neither of the breast images.

xvfb-run -a -s "-screen 0 1280x720x24" python docs/take_pictures.py
"""

import csv
import functools
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import napari
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtTest import QTest

import napari_bayes_us as bus
from napari_bayes_us.plugin import jobs

DOCS = Path(__file__).parent
sys.path += [str(DOCS.parent / name) for name in ("tests", "benchmarks")]
from common import DATA, run_sections  # noqa: E402
from hands import Hands  # noqa: E402


def settle():
    QTest.qWait(600)
    while jobs.running:
        QTest.qWait(100)
    QTest.qWait(600)


def picture(scene):
    """Stage a scene in a new window, away from the user's saved work, and photograph it."""

    @functools.wraps(scene)
    def take():
        with (
            tempfile.TemporaryDirectory() as folder,
            patch("platformdirs.user_data_path", return_value=Path(folder)),
        ):
            viewer = napari.Viewer()
            viewer.window.resize(1280, 720)
            scene(viewer)
            settle()
            shot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
            shot.convert("RGB").save(DOCS / f"images/{scene.__name__}.jpg", quality=72)
            viewer.close()

    return take


def open_dock(viewer, name):
    dock = viewer.window.add_plugin_dock_widget("napari-bayes-us", name)[1]
    settle()
    viewer.reset_view()
    return dock


def breast(viewer, case):
    with (DATA / "breast/cases.csv").open() as file:
        (mm,) = (row["pixel_mm"] for row in csv.DictReader(file) if int(row["case"]) == case)
    scan = bus.read(DATA / f"breast/case{case}.png", spacing=(float(mm),) * 2)
    return bus.show(viewer, scan, "breast")[0]


def box_and_dab(viewer, box):
    open_dock(viewer, "Annotate")
    hands = Hands(viewer)
    hands.box(box)
    settle()
    hands.drag([(side.start + side.stop) / 2 for side in box])
    settle()
    return hands


def lesion_box(image):
    rows, columns = image.data.shape
    return np.s_[int(0.11 * rows) : int(0.5 * rows), int(0.45 * columns) : int(0.85 * columns)]


@picture
def annotate(viewer):
    box_and_dab(viewer, lesion_box(breast(viewer, 217)))


@picture
def measure(viewer):
    box_and_dab(viewer, lesion_box(breast(viewer, 217))).press("Return")
    open_dock(viewer, "Measure").strip.run()


@picture
def planes(viewer):
    viewer.open_sample("napari-bayes-us", "skin_3d")
    box_and_dab(viewer, np.s_[15:130, 70:390]).press("Return")


@picture
def strokes(viewer):
    rows, columns = breast(viewer, 117).data.shape
    open_dock(viewer, "Supervised segmentation").teaching.paint()
    layer, hands = viewer.layers.selection.active, Hands(viewer)
    around = [(0.05, 0.1, 0.25, 0.2), (0.32, 0.3, 0.32, 0.75), (0.07, 0.85, 0.25, 0.82)]
    for label, lines in ((1, [*around, (0.6, 0.2, 0.8, 0.7)]), (2, [(0.15, 0.38, 0.14, 0.63)])):
        layer.selected_label = label
        for line in lines:
            hands.drag(*np.reshape(line, (2, 2)) * (rows, columns))


@picture
def segment(viewer):
    viewer.open_sample("napari-bayes-us", "skin_3d")
    open_dock(viewer, "Segmentation with estimated β").strip.run()


@picture
def reconstruct(viewer):
    bus.show(viewer, bus.simulate_skin(shape=(8, 200, 300), signal="rf")[0], "rf")
    open_dock(viewer, "Reconstruction").strip.run()


def reconstruction():
    scan = bus.simulate_skin(seed=1, shape=(200, 450), signal="rf")[0]
    envelope = bus.envelope(scan)
    panels = {
        "As acquired": envelope,
        "RF deconvolved": bus.envelope(bus.reconstruct(scan).scan),
        "Envelope despeckled": bus.reconstruct(bus.Scan(envelope, "envelope", scan.spacing)).mean,
    }
    figure = Figure((9, 1.75), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        decibels = 20 * np.log10(values / np.median(values))
        axes.imshow(decibels, "gray", vmin=-24, vmax=14, aspect="auto")
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    figure.savefig(DOCS / "images/reconstruction.png", dpi=100)


if __name__ == "__main__":
    run_sections(annotate, measure, planes, strokes, segment, reconstruct, reconstruction)
