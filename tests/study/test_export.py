import csv
import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from studies import BOX, FIRST, SECOND, ellipse, make_study, picture

import napari_bayes_us as bus
from napari_bayes_us.study.export import exporting


def annotate(worklist, position, **masks):
    work = worklist.load(worklist[position])
    for label, (name, mask) in enumerate(masks.items(), 1):
        work.labels[getattr(mask, "mask", mask)], work.names[label] = label, name
        work.outlines += [mask] if isinstance(mask, bus.Lesion) else []
    worklist.save(worklist[position], work, no_lesion=not masks)


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path)).squeeze()


def test_masks_dataset_and_table_agree(study, tmp_path):
    make_study(study, ["a.png", "b.png"])
    names = ["scan 1", "scan 2", "scan 10", "a", "b"]
    (study / "t.csv").write_text("path,spacing\n" + "".join(f"{n}.png,0.1 0.2\n" for n in names))
    worklist = bus.Worklist(study / "t.csv")
    lesion = bus.outline(worklist.load(worklist[0]).scan, BOX)
    annotate(worklist, 0, mass=lesion, cyst=SECOND)
    annotate(worklist, 1, Cyst=FIRST | SECOND)
    annotate(worklist, 2)
    report = bus.export(study, tmp_path / "out")  # by folder: the table's spacing was saved

    rows = rows_of(tmp_path / "out/lesions.csv")
    assert [(row["case"], row["lesion"], row["label"]) for row in rows] == [
        ("case_001", "1", "mass"), ("case_001", "2", "cyst"),
        ("case_002", "1", "Cyst"), ("case_002", "2", "Cyst"),
    ]  # fmt: skip
    areas = [mask.sum() * 0.02 for mask in (lesion.mask, SECOND, FIRST, SECOND)]
    assert [float(row["area"]) for row in rows] == pytest.approx(areas)
    assert [bool(row["area_low"]) for row in rows] == [True, False, False, False]
    assert float(rows[0]["area_low"]) == pytest.approx(bus.measure(lesion)["area"].low)
    assert report.notes == ["2 cases still to do."]

    dataset = tmp_path / "out/nnUNet_raw/Dataset001_Ultrasound2D"
    assert json.loads((dataset / "dataset.json").read_text()) == {
        "channel_names": {"0": "US"},
        "labels": {"background": 0, "mass": 1, "cyst": 2},
        "numTraining": 3,
        "file_ending": ".nii.gz",
    }
    assert len(list(dataset.rglob("*.*"))) == 7
    assert np.array_equal(voxels(dataset / "labelsTr/case_002.nii.gz"), 2 * (FIRST | SECOND))
    assert not voxels(dataset / "labelsTr/case_003.nii.gz").any()
    assert np.array_equal(voxels(dataset / "imagesTr/case_002_0000.nii.gz"), picture(1))
    assert np.array_equal(voxels(tmp_path / "out/masks/case_002.seg.nrrd"), 2 * (FIRST | SECOND))
    assert [row["label_value"] for row in rows] == ["1", "2", "2", "2"]
    for name in ("imagesTr/case_001_0000", "labelsTr/case_001"):
        spacing = sitk.ReadImage(dataset / f"{name}.nii.gz").GetSpacing()
        assert spacing[:2] == pytest.approx((0.2, 0.1))


def test_volumes_get_a_dataset_of_their_own(study, tmp_path):
    ball = ellipse((5, 20, 25), (3, 9, 12), (10, 40, 50))
    bus.write(study / "volume.nrrd", bus.Scan(picture(0, ball), spacing=(0.3, 0.1, 0.2)))
    worklist = bus.Worklist(study)
    annotate(worklist, 0, lesion=FIRST)
    annotate(worklist, 3, background=ball)
    report = bus.export(worklist, tmp_path / "out")
    assert report.rows[1]["volume"] == pytest.approx(ball.sum() * 0.006)
    dataset = tmp_path / "out/nnUNet_raw/Dataset002_Ultrasound3D"
    assert np.array_equal(voxels(dataset / "labelsTr/case_004.nii.gz"), ball)
    labels = json.loads((dataset / "dataset.json").read_text())["labels"]
    assert labels == {"background": 0, "background label": 1}


def test_no_file_or_folder_name_reaches_the_export_unless_asked_for(tmp_path):
    worklist = bus.Worklist(make_study(tmp_path / "Zqx clinic", ["Zqx/Zqx^Jane.png", "Zqx.png"]))
    annotate(worklist, 0, lesion=FIRST)
    annotate(worklist, 1, lesion=FIRST)
    report = bus.export(worklist, tmp_path / "out")
    files = [path for path in report.folder.rglob("*") if path.is_file()]
    assert len(files) == 9
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"Zqx" not in content and "Zqx" not in str(path)
    assert [(row["case"], row["file"]) for row in rows_of(report.key)] == [
        ("case_001", "Zqx.png"), ("case_002", "Zqx/Zqx^Jane.png"),
    ]  # fmt: skip
    assert bus.export(worklist, tmp_path / "out", file_names=True).cases == ["Zqx", "Zqx/Zqx^Jane"]
    masks = sorted(path.name for path in (tmp_path / "out/masks").iterdir())
    assert masks == ["Zqx.seg.nrrd", "Zqx_Zqx_Jane.seg.nrrd"]


def test_pixels_outside_the_tissue_area_are_blanked(study, tmp_path):
    worklist = bus.Worklist(study)
    scan, valid = worklist.load(worklist[0]).scan, np.ones(FIRST.shape, bool)
    valid[:12] = False
    worklist.correct(worklist[0], scan, replace(scan, valid=valid))
    annotate(worklist, 0, lesion=FIRST)
    (image,) = bus.export(worklist, tmp_path / "out").folder.rglob("*_0000.nii.gz")
    assert np.array_equal(voxels(image), picture(0) * valid)


def test_names_stay_text_and_make_distinct_files(study, tmp_path):
    (study / "t.csv").write_text("path,case\nscan 1.png,=1+1\nscan 2.png,../1 1\nscan 10.png,007\n")
    worklist = bus.Worklist(study / "t.csv")
    for position, name in enumerate(["@SUM(A1)", 'a "b", é', "3-4"]):
        annotate(worklist, position, **{name: FIRST})
    bus.export(worklist, tmp_path / "out")
    assert [(row["case"], row["label"]) for row in rows_of(tmp_path / "out/lesions.csv")] == [
        ("'=1+1", "'@SUM(A1)"), ("../1 1", 'a "b", é'), ("'007", "'3-4"),
    ]  # fmt: skip
    assert len(list((tmp_path / "out/masks").iterdir())) == 3


def test_an_export_replaces_only_an_export_and_only_when_complete(study, tmp_path):
    worklist, out = bus.Worklist(study), tmp_path / "out"
    with pytest.raises(bus.InputError, match="nothing to export"):
        bus.export(worklist, out)
    annotate(worklist, 0, lesion=FIRST)
    bus.export(worklist, out)
    annotate(worklist, 1, lesion=FIRST)
    steps = exporting(worklist, out)
    next(steps), next(steps), steps.close()
    assert len(rows_of(out / "lesions.csv")) == 1

    (study / "scan 1.png").write_text("ruined")
    assert list(bus.export(worklist, out).failed) == ["scan 1.png"]
    assert [path.name for path in (out / "masks").iterdir()] == ["case_002.seg.nrrd"]
    (out / "masks/mine.txt").write_text("my notes")
    for folder in (out, study):
        with pytest.raises(bus.InputError, match="not from an export"):
            bus.export(worklist, folder)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "scans"]


def test_a_later_export_keeps_the_key_of_an_earlier_one(study, tmp_path):
    worklist = bus.Worklist(study)
    for position in range(3):
        annotate(worklist, position, mass=FIRST)
    whole = rows_of(bus.export(study, tmp_path / "all").key)
    (study / "one.csv").write_text("path\nscan 2.png\n")
    report = bus.export(study / "one.csv", tmp_path / "one")
    assert (len(report.cases), len(whole)) == (1, 3)
    assert rows_of(report.key) == whole
