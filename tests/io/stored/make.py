"""Write one tiny store of each kind in the current format. Those of earlier formats must stay."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io.analysis import FORMAT_VERSION

AFFINE = [[0, 0.06, 0.16, 7], [0, -0.08, 0.12, 8], [1, 0, 0, 9], [0, 0, 0, 1]]


def things():
    """A dark square in speckle, and what each analysis makes of it."""
    square = np.zeros((32, 40), np.uint8)
    square[10:22, 14:26] = 1
    values = np.random.default_rng(0).rayleigh(np.where(square, 5, 40)).round().astype(np.uint16)
    values[:, 0] = 0  # as a stored analysis is outside the tissue area
    scan = bus.Scan(values, affine=AFFINE, valid=np.arange(40) + 0 * square > 0)
    marks = np.zeros_like(square)
    marks[15, 18:22] = 1
    settings = {"classes": 2, "beta": 1.0, "iterations": 20, "burn_in": 10, "chains": 2, "seed": 7}
    edge = Labels(np.eye(32, 40, dtype=int), scan, {1: "edge"})
    lesion = bus.outline(scan, box=(slice(7, 25), slice(11, 29)), scribbles=marks)
    return {
        "scan": replace(scan, data=values * np.complex64(1j), signal="iq"),
        "mask": Labels(square, scan, {1: "lésion"}, {1: (1, 0, 0.5)}, overlaps=(edge,)),
        "segmentation": bus.segment(scan, scribbles=marks, speckle="independent", **settings),
        "lesion": replace(lesion, notes=("Check it.",)),
        "reconstruction": bus.reconstruct(scan),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for kind, thing in things().items():
            bus.write(Path(folder, f"{kind}.ome.zarr"), thing)
        shutil.make_archive(Path(__file__).with_name(f"version{FORMAT_VERSION}"), "zip", folder)
