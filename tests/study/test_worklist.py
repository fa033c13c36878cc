import itertools
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from pydicom.fileset import FileSet
from studies import BOX, BOX_TEXT, FIRST, SECOND, make_study, picture

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.study.work import Draft, Work


def paint(worklist, position=0, mask=FIRST, name="lesion"):
    work = worklist.load(worklist[position])
    work.labels[mask], work.names = 1, {1: name}
    worklist.save(worklist[position], work)
    return work


def test_a_folder_lists_scans_in_natural_order_without_their_masks(study):
    make_study(study, ["scan 1_mask.png", "tumor.png", "sub/a.png", ".hidden/a.png"])
    (study / "notes.txt").write_text("not a scan")
    worklist = bus.Worklist(study)
    names = ["scan 1.png", "scan 2.png", "scan 10.png", "sub/a.png", "tumor.png"]
    assert [case.name for case in worklist] == names
    assert [case.name for case in worklist.left_out] == ["scan 1_mask.png"]


def test_work_follows_its_scan_when_files_come_and_go_and_the_study_moves(study, tmp_path):
    paint(bus.Worklist(study), 1)
    (study / "scan 1.png").unlink()
    make_study(study, ["a new one.png"])
    moved = bus.Worklist(shutil.move(study, tmp_path / "moved"))
    assert [(case.id, moved.status(case)) for case in moved] == [
        ("case_004", "to do"), ("case_002", "done"), ("case_003", "to do"),
    ]  # fmt: skip
    assert np.array_equal(moved.load(moved[1]).labels, FIRST)


def test_everything_in_a_case_comes_back(study):
    worklist = bus.Worklist(study)
    work = worklist.load(worklist[0])
    lesion = replace(bus.outline(work.scan, BOX), notes=("A note.",))
    work.labels[lesion.mask], work.names, work.outlines = 3, {3: "kyste à droite"}, [lesion]
    work.draft = Draft(BOX, SECOND.astype(np.uint8), FIRST)
    worklist.save(worklist[0], work)
    worklist.correct(worklist[0], work.scan, replace(work.scan, spacing=(0.1, 0.2), valid=~SECOND))
    worklist.bookmark = 2

    again = bus.Worklist(worklist.work)
    back = again.load(again[0])
    assert (again.status(again[0]), again.bookmark) == ("in progress", 2)
    assert (back.names, back.draft.box, back.scan.spacing) == (work.names, BOX, (0.1, 0.2))
    assert (back.outlines[0].box, back.outlines[0].notes) == (lesion.box, ("A note.",))
    for restored, stored in [
        (back.labels, work.labels), (back.draft.marks, SECOND), (back.draft.start, FIRST),
        (back.outlines[0].probability, lesion.probability), (back.scan.valid, ~SECOND),
    ]:  # fmt: skip
        assert np.array_equal(restored, stored)


@pytest.mark.parametrize("version", [1, 2])
def test_work_stored_in_an_earlier_format_opens_whole(study, version):
    shutil.copytree(Path(__file__).with_name(f"work_version_{version}"), study / "bayes-us-work")
    worklist = bus.Worklist(study)
    work = worklist.load(worklist[0])
    assert (work.names, work.draft.box, work.scan.spacing) == ({2: "lésion"}, BOX, (0.1, 0.2))
    assert np.array_equal(work.labels, 2 * FIRST) and np.array_equal(work.draft.marks, SECOND)
    assert np.array_equal(work.outlines[0].probability, 0.75 * FIRST)


def test_a_save_cut_short_at_any_file_leaves_the_earlier_work(study, monkeypatch):
    worklist, rename = bus.Worklist(study), Path.replace
    work = paint(worklist)
    for allowed in itertools.count():
        calls = itertools.count()

        def failing(path, target, calls=calls, allowed=allowed):
            if next(calls) == allowed:
                raise OSError("power cut")
            return rename(path, target)

        work.labels[SECOND], work.names[2] = 2, f"second {allowed}"
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                worklist.save(worklist[0], work)
                break
            except OSError:
                back = worklist.load(worklist[0])
                assert np.array_equal(back.labels, FIRST) and back.names == {1: "lesion"}
    assert allowed >= 2
    assert np.array_equal(worklist.load(worklist[0]).labels, work.labels)
    assert len(list((worklist.work / "case_001").glob("labels-*"))) == 1


def test_two_people_do_not_overwrite_each_other(study):
    mine, theirs = bus.Worklist(study), bus.Worklist(study)
    work = mine.load(mine[0])
    paint(theirs, mask=SECOND)
    work.labels[FIRST] = 1
    with pytest.raises(bus.InputError, match="Someone else has saved"):
        mine.save(mine[0], work)
    assert np.array_equal(mine.load(mine[0]).labels, SECOND)


def test_labels_are_never_shown_on_another_scan_of_the_same_name(study):
    worklist = bus.Worklist(study)
    paint(worklist)
    iio.imwrite(study / "scan 1.png", picture(7))
    with pytest.raises(bus.InputError, match="not the scan that the saved labels were drawn on"):
        worklist.load(worklist[0])


def test_a_read_only_folder_resumes_from_the_application_data(study, tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: Path(path) != study)
    paint(bus.Worklist(study))
    again = bus.Worklist(study)
    assert again.work.parent == tmp_path / "app data" and again.status(again[0]) == "done"


def test_refusals(study, tmp_path):
    worklist = bus.Worklist(study)
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([tmp_path / "nowhere"], "no folder or table"),
        ([tmp_path / "empty"], "No scans"),
        ([study / "scan 1.png"], "not a folder or a table"),
        ([make_study(tmp_path / "other"), worklist.work], "holds the work on the scans in"),
    ]:
        with pytest.raises(bus.InputError, match=cause):
            bus.Worklist(*arguments)
    with pytest.raises(bus.InputError, match="has labels"):
        worklist.save(worklist[0], paint(worklist), no_lesion=True)
    (worklist.work / "case_001/case.json").write_text('{"version": 99}')
    with pytest.raises(bus.InputError, match="newer release"):
        worklist.load(worklist[0])


def test_an_outline_keeps_its_identity_only_while_unedited():
    lesion = bus.Lesion(bus.Scan(picture(0)), FIRST, FIRST.astype(np.float32))
    labels = (FIRST | SECOND).astype(np.uint8)

    def has_intervals(labels):
        found = bus.measure_lesions(bus.Labels(labels, lesion.scan), outlines=[lesion])
        return [each.measurements["area"].low is not None for each in found]

    assert has_intervals(labels) == [True, False]
    for voxel, value in [((55, 60), 0), ((55, 87), 1)]:
        edited = labels.copy()
        edited[voxel] = value
        assert has_intervals(edited) == [False, False]


def test_labels_are_not_shown_on_a_volume_with_another_slice(tmp_path):
    volume = np.stack([picture(seed) for seed in range(5)])
    bus.write(tmp_path / "a.nrrd", bus.Scan(volume))
    worklist = bus.Worklist(tmp_path)
    worklist.save(worklist[0], worklist.load(worklist[0]), no_lesion=True)
    volume[0, FIRST] = 200
    bus.write(tmp_path / "a.nrrd", bus.Scan(volume))
    with pytest.raises(bus.InputError, match="not the scan"):
        worklist.load(worklist[0])


def test_work_on_a_single_slice_that_was_taken_for_a_volume_opens(study):
    worklist = bus.Worklist(study)
    case, slab = worklist[0], FIRST[None]
    scan = bus.Scan(bus.read(case.path).data[None])
    draft = Draft((slice(0, 1), *BOX), slab.astype("u1"), slab)
    worklist.save(case, Work(scan, slab.astype("u1"), draft=draft))
    saved, box = worklist.store(case), [[side.start, side.stop] for side in draft.box]
    np.savez(saved.folder / "version1.npz", mask=slab, probability=slab.astype("f4"), box=box)
    saved.note(outlines=["version1.npz"])
    work = worklist.load(case)
    (outline,) = work.outlines
    for part in (
        work.labels,
        outline.mask,
        outline.probability,
        work.draft.marks,
        work.draft.start,
    ):
        assert np.array_equal(part, FIRST)
    assert outline.box == work.draft.box == BOX


def test_a_scanners_medium_has_only_its_scans_as_cases(tmp_path):
    others = ["IHE_PDI/IMAGES/1.png", "Viewer/skin/logo.png", "$RECYCLE.BIN/old.png"]
    make_study(tmp_path, ["exported/a.png", *others])
    (tmp_path / "Viewer/viewer.EXE").touch()
    FileSet().write(tmp_path)
    assert [case.name for case in bus.Worklist(tmp_path)] == ["exported/a.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_names_that_are_not_utf_8(tmp_path, capsys):
    name = os.fsdecode(b"M\xfcller")
    folder = make_study(tmp_path / name, ["a.png"])
    (folder / "a.png").rename(folder / f"{name}.png")
    (folder / "t.csv").write_text(f"path;box\nMüller.png;{BOX_TEXT}\n", "cp1252")
    assert main(["batch", str(folder / "t.csv"), "--export", str(folder / "out")]) == 0
    assert "M\\xfcller.png: computed" in capsys.readouterr().out
    assert "M\\xfcller.png" in (folder / "bayes-us-work/key.csv").read_text()
    assert bus.Worklist(folder).status(bus.Worklist(folder)[0]) == "automatic"


@pytest.mark.parametrize("name", ["scan 1.png", "Scan 1_mask.nii.gz", "case_001.seg.nrrd"])
def test_a_study_is_compared_with_a_folder_of_masks(study, tmp_path, name):
    worklist = bus.Worklist(study)
    for case, mask in zip(worklist, (FIRST, SECOND), strict=False):
        (work := worklist.load(case)).labels[mask] = 1
        worklist.save(case, work)
    (tmp_path / "masks").mkdir()
    bus.write(tmp_path / "masks" / name, FIRST)
    for pair in ((worklist, tmp_path / "masks"), (tmp_path / "masks", worklist.work)):
        (case,) = bus.compare(*pair).cases
        assert case.labels[0].dice == 1


def test_work_is_compared_with_the_masks_beside_its_scans_and_not_with_itself(study):
    bus.write(study / "scan 1_mask.png", FIRST)
    worklist = bus.Worklist(study)
    (work := worklist.load(worklist[0])).labels[SECOND] = 1
    worklist.save(worklist[0], work)
    for pair in ((worklist.work, study), (study, worklist)):
        (case,) = bus.compare(*pair).cases
        assert case.labels[0].dice == 0
