"""What leaves the user's hands: exports, stored analyses and overviews."""

import csv
import json
import os
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from screens import SHAPE, b_mode, lettered, screenshot

import napari_bayes_us as bus
from napari_bayes_us.core.labels import PALETTE, Labels
from napari_bayes_us.segmentation.overview import overview


def exported(folder, **options):
    """Mark a square in each case, in one frame of a loop, and export."""
    worklist = bus.Worklist(folder)
    for case in worklist:
        work = worklist.load(case)
        frame = (1,) if work.scan.time_axis == 0 else ()
        work.labels[(*frame, np.s_[230:250], np.s_[230:250])], work.names = 1, {1: "lesion"}
        worklist.save(case, work)
    return bus.export(worklist, folder.parent / "out", **options)


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "u1"), ("a.nii.gz", "f4")])
def test_an_export_holds_only_the_tissue_and_says_where_text_was(scans, name, dtype):
    picture, tissue, _ = screenshot()
    bus.write(scans / name, bus.Scan(picture.astype(dtype)))
    bus.write(scans / "b.png", bus.Scan(b_mode()))
    report = exported(scans)
    image = sitk.GetArrayFromImage(sitk.ReadImage(next(report.folder.rglob("case_001_0000*"))))
    assert np.array_equal(image.squeeze(), picture * tissue)
    assert [note for note in report.notes if "text" in note] == [
        "There are signs of burnt-in text in case_001. Any that lies on tissue may remain."
    ]


def test_an_export_names_the_case_whose_text_is_too_faint_to_blank(scans):
    bus.write(scans / "a.png", bus.Scan(lettered(b_mode() // 2 + 20, (40, 40), 14, 160)[0]))
    assert any("signs of burnt-in text in case_001" in note for note in exported(scans).notes)


def test_a_dataset_has_one_kind_of_spacing_and_no_time(scans):
    frames = np.stack([b_mode(seed=seed) for seed in range(3)])
    bus.write(scans / "a.nrrd", bus.Scan(frames[0]))
    bus.write(scans / "b.nrrd", bus.Scan(frames[0], spacing=0.08))
    bus.write(scans / "c.nrrd", bus.Scan(frames, spacing=(None, 0.08, 0.08)))
    report = exported(scans)
    pixels, millimetres = sorted((report.folder / "nnUNet_raw").iterdir())
    assert pixels.name == "Dataset001_Ultrasound2DUncalibrated"
    assert [path.name for path in (pixels / "labelsTr").iterdir()] == ["case_001.nii.gz"]
    still, frame = map(sitk.ReadImage, sorted((millimetres / "imagesTr").iterdir()))
    assert still.GetSpacing() == frame.GetSpacing() and still.GetSpacing()[0] == pytest.approx(0.08)
    assert np.array_equal(sitk.GetArrayFromImage(frame).squeeze(), frames[1])
    assert json.loads((millimetres / "dataset.json").read_text())["numTraining"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("file_names", [False, True])
def test_a_file_name_need_not_be_utf8(scans, file_names):
    Image.fromarray(b_mode()).save(scans / os.fsdecode(b"M\xfcller.png"))
    for _ in range(2):
        report = exported(scans, file_names=file_names)
    assert report.cases == [r"M\xfcller" if file_names else "case_001"]
    (row,) = csv.DictReader(report.key.read_text("utf-8-sig").splitlines())
    assert row["file"] == r"M\xfcller.png"


def test_an_unconverged_run_says_so_in_the_export(scans):
    bus.write(scans / "a.png", bus.Scan(b_mode((48, 64))))
    bus.batch(scans, settings={"segment": {"iterations": 4}})
    report = bus.export(scans, scans.parent / "out")
    rows = list(csv.DictReader((report.folder / "lesions.csv").read_text("utf-8-sig").splitlines()))
    assert rows and all("not converged" in row["notes"] and row["run_status"] for row in rows)
    assert "1 case whose segmentation had not converged." in report.notes
    assert "not converged" in bus.load(report.folder / "masks/case_001.seg.nrrd").notes[0]


def test_stored_analyses_and_overviews_hold_only_the_tissue(tmp_path):
    picture, tissue, _ = screenshot()
    scan = bus.Scan(picture, probe={"radius": 50}, notes=("Check the spacing.",))
    result = bus.segment(scan, classes=2, iterations=2, chains=1)
    mask = Labels(np.ones(SHAPE, np.uint8), scan, notes=("Drawn in haste.",))
    for name, thing in {"result": result, "mask": mask}.items():
        path = bus.write(tmp_path / f"{name}.ome.zarr", thing, layers={"copy": scan})
        for stored in (bus.read(path), bus.load(path).scan):
            np.testing.assert_array_equal(stored.data, picture * tissue)
            assert stored.probe == scan.probe and "Check the spacing." in stored.notes
        assert thing.notes[0] in bus.load(path).notes
        np.testing.assert_array_equal(bus.read(path / "layers/layer-copy").data, picture * tissue)
    for panel in overview(result, PALETTE).axes[:2]:
        np.testing.assert_array_equal(panel.images[0].get_array(), picture * tissue)
    np.testing.assert_array_equal(
        bus.read(bus.write(tmp_path / "scan.ome.zarr", scan)).data, picture
    )


def test_a_stored_reconstruction_shows_no_text(tmp_path):
    picture, _, text = (each[:240:2, ::2] for each in screenshot())
    result = bus.reconstruct(bus.Scan(picture))
    stored = bus.load(bus.write(tmp_path / "a.ome.zarr", result))
    for image in (stored.mean, stored.std, stored.residual):
        assert not np.asarray(image)[text].any() and np.any(image)


def test_a_class_that_overlaps_a_lesion_traces_no_lettering(scans):
    picture, tissue, _ = screenshot()
    bus.write(scans / "a.png", bus.Scan(picture))
    worklist = bus.Worklist(scans)
    work = worklist.load(worklist[0])
    work.labels[tissue] = 1
    work.overlaps, work.tissues = [np.full_like(work.labels, 2)], (2,)
    worklist.save(worklist[0], work)
    folder = bus.export(worklist, scans.parent / "out").folder
    _, above = bus.load(folder / "masks/case_001.seg.nrrd").layers
    assert np.array_equal(picture * (above.labels.squeeze() > 0), picture * tissue)
