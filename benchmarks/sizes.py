"""Sizes against closed forms, and the speed of many labels, of `compare` and of DICOM SEG."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import print_table, run_sections
from maps import cpu_seconds
from scipy import special

import napari_bayes_us as bus

sys.path += [str(Path(__file__).parents[1] / "tests" / name) for name in ("measuring", "io")]


def _errors(steps):
    from test_sizes import AXES, ellipsoid

    a, b, c = radii = (10, 7, 5)
    area = 4 * np.pi * special.elliprg((a * b) ** 2, (a * c) ** 2, (b * c) ** 2)
    errors = []
    for seed in range(5):
        mask = ellipsoid(steps, radii, seed=seed)
        ours, image = bus.measure(mask), sitk.GetImageFromArray(mask.labels)
        image.SetSpacing(steps[::-1])
        theirs = sitk.LabelShapeStatisticsImageFilter()
        theirs.Execute(image)
        widths = [abs(ours[name].value - 2 * r) for name, r in zip(AXES, radii, strict=True)]
        areas = ours["surface_area"].value, theirs.GetPerimeter(1)
        errors.append([*(abs(each / area - 1) for each in areas), max(widths)])
    ours, theirs, width = np.max(errors, axis=0)
    return " × ".join(map(str, steps)), f"{ours:.1%}", f"{theirs:.1%}", f"{width:.2f}"


def accuracy():
    grids = ((0.4, 0.4, 0.4), (0.5, 0.4, 0.3), (1, 0.15, 0.2))
    print_table(["Voxel (mm)", "Surface area", "SimpleITK's", "Axes (mm)"], map(_errors, grids))
    cube = bus.measure(np.pad(np.ones((40, 40, 40), bool), 1))["surface_area"].value
    print(f"\nA cube along the grid: {cube / 9600 - 1:+.1%}")


def many_labels():
    rows = []
    for shape in ((600, 800), (16, 200, 450)):
        scan, _ = bus.simulate_skin(0, shape)
        y, x = np.ogrid[: shape[-2], : shape[-1]]
        (row, down), (column, across) = divmod(y * 15, shape[-2]), divmod(x * 20, shape[-1])
        inside = np.hypot(down / shape[-2] - 0.5, across / shape[-1] - 0.5) < 0.4
        labels = bus.Labels(np.broadcast_to((1 + 20 * row + column) * inside, shape), scan)
        together = cpu_seconds(lambda labels=labels: bus.measure_lesions(labels), 2)
        alone = 30 * cpu_seconds(lambda x=labels: [bus.measure(x, n) for n in range(5, 300, 30)], 1)
        rows.append(("×".join(map(str, shape)), together, f"{alone / together:.1f}×"))
    print_table(["300 labels in", "CPU seconds", "`measure` on each"], rows)


def comparing():
    z, y, x = np.ogrid[:96, :256, :256]
    a, b = (np.hypot(np.hypot(2 * (z - 48), y - 128), x - at) < 70 for at in (125, 130))
    scan = bus.Scan(np.zeros(a.shape, np.uint8), "display", (1, 0.5, 0.5))
    images = [sitk.GetImageFromArray(mask.view(np.uint8)) for mask in (a, b)]

    def peer():
        sitk.LabelOverlapMeasuresImageFilter().Execute(*images)
        sitk.HausdorffDistanceImageFilter().Execute(*images)

    ours = cpu_seconds(lambda: bus.compare(a, b, scan))
    row = ("96×256×256", ours, f"{cpu_seconds(peer, 1) / ours:.1f}×")
    print_table(["Masks", "CPU seconds", "SimpleITK's Dice and Hausdorff"], [row])


def dicom_seg():
    from pydicom.uid import UltrasoundMultiFrameImageStorage
    from test_dicom_seg import save

    warnings.filterwarnings("ignore", "A DICOM SEG refers")
    frames = np.random.default_rng(0).integers(1, 255, (100, 480, 640), np.uint8)
    disc = np.broadcast_to(np.hypot(*np.ogrid[-240:240, -320:320]) < 100, frames.shape)
    with tempfile.TemporaryDirectory() as folder:
        path = save(Path(folder, "us.dcm"), frames, SOPClassUID=UltrasoundMultiFrameImageStorage)
        mask, rows = bus.Labels(disc.copy(), bus.read(path)), []
        for suffix in (".seg.dcm", ".seg.nrrd"):
            place = Path(folder, f"mask{suffix}")
            writing = cpu_seconds(lambda place=place: bus.write(place, mask))
            rows.append((suffix, writing, cpu_seconds(lambda place=place: bus.load(place))))
    print_table(["A loop of 100×480×640 as", "CPU seconds to write", "To load"], rows)


if __name__ == "__main__":
    run_sections(accuracy, many_labels, comparing, dicom_seg)
