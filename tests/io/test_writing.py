import csv
import errno
import subprocess
import sys

import dask.array as da
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.core import atomic, budget
from napari_bayes_us.core.labels import Labels

STREAMED = [".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz", ".tif", ".npy", ".ome.zarr"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", STREAMED)
def test_lazy_arrays_stream_and_are_computed_once(tmp_path, speckle, everything_is_large, suffix):
    values, calls = speckle((7, 20, 30)), []
    lazy = da.from_array(values, ((3, 2, 2), 13, 30))
    lazy = lazy.map_blocks(lambda block: calls.append(1) or block, meta=values[:0])
    back = bus.read(bus.write(tmp_path / f"a{suffix}", bus.Scan(lazy, "envelope")))
    np.testing.assert_array_equal(back.data, values)
    assert len(calls) == 6


@pytest.mark.parametrize("suffix", STREAMED)
def test_a_full_disk_leaves_the_earlier_file(tmp_path, speckle, suffix):
    def fill(block, block_id):
        if block_id[0] == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return block

    path = bus.write(tmp_path / f"a{suffix}", bus.Scan(speckle()))
    before = contents(tmp_path)
    failing = da.from_array(speckle(seed=1), (1, -1, -1)).map_blocks(fill, dtype="f4")
    with pytest.raises(OSError, match="No space"):
        bus.write(path, bus.Scan(failing))
    assert contents(tmp_path) == before
    bus.write(path, bus.Scan(speckle(seed=2)))
    assert len(contents(tmp_path)) == len(before)


def test_a_killed_write_leaves_the_earlier_file(tmp_path, speckle):
    path = bus.write(tmp_path / "a.seg.nrrd", speckle() > 40)
    before = path.read_bytes()
    script = (
        "import os, sys, numpy, napari_bayes_us as bus\n"
        "os.fsync = lambda handle: os._exit(9)\n"
        "bus.write(sys.argv[1], numpy.eye(9, dtype=bool))"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert path.read_bytes() == before


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_folder_is_replaced_whole(tmp_path, monkeypatch, platform):
    (tmp_path / "store" / "old").mkdir(parents=True)
    monkeypatch.setattr(
        atomic.sys, "platform", platform if sys.platform == "linux" else sys.platform
    )
    with atomic.replacing(tmp_path / "store") as draft:
        (draft / "new").mkdir(parents=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "store"]


@pytest.mark.parametrize("suffix", [".nrrd", ".ome.zarr"])
def test_too_little_disk_is_refused_before_any_work(tmp_path, monkeypatch, suffix):
    usage = budget.shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(budget.shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(bus.InputError, match=r"needs 4\.0 GB of disk"):
        bus.write(tmp_path / f"a{suffix}", bus.Scan(da.ones((1000,) * 3, dtype="f4")))
    assert not list(tmp_path.iterdir())


def test_scans_and_other_people_s_folders_are_never_replaced(tmp_path, oblique):
    sitk.WriteImage(oblique(), tmp_path / "theirs.nrrd")
    scan = bus.read(tmp_path / "theirs.nrrd")
    ours = bus.read(bus.write(tmp_path / "ours.nrrd", scan))
    stored = bus.read(bus.write(tmp_path / "ours.zarr", scan))
    (tmp_path / "photos.zarr").mkdir()
    (tmp_path / "photos.zarr" / "keep.txt").write_text("x")
    (tmp_path / "link.nrrd").symlink_to(tmp_path / "ours.nrrd")
    before, labels = contents(tmp_path), Labels(scan.data > 40)
    filtered = bus.Scan(scan.data / 2, source=stored.source)
    attempts = [
        ("theirs.nrrd", scan), ("theirs.nrrd", labels), ("theirs.nrrd", ours),
        ("ours.nrrd", ours), ("ours.nrrd", labels), ("link.nrrd", ours),
        ("ours.zarr", labels), ("ours.zarr", filtered), ("photos.zarr", scan),
    ]  # fmt: skip
    for name, thing in attempts:
        with pytest.raises(bus.InputError, match="Choose another name"):
            bus.write(tmp_path / name, thing)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".nii.gz", ".tif", ".png"])
def test_a_file_that_looks_like_a_mask_or_is_unreadable_is_kept(tmp_path, suffix):
    phantom = np.zeros((20, 30), np.uint8)
    phantom[5:15, 5:20] = 200
    sitk.WriteImage(sitk.GetImageFromArray(phantom), tmp_path / f"phantom{suffix}")
    (tmp_path / f"unreadable{suffix}").write_bytes(b"a format from the future")
    before = contents(tmp_path)
    for name, cause in [("phantom", "does not say"), ("unreadable", "cannot be read")]:
        for thing in (phantom > 0, bus.Scan(phantom)):
            with pytest.raises(bus.InputError, match=cause):
                bus.write(tmp_path / f"{name}{suffix}", thing)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", [*STREAMED, ".png"])
def test_labels_give_way_to_labels_and_a_scan_to_a_scan(tmp_path, suffix):
    scan, labels = bus.Scan(np.eye(8, dtype="u1") * 9), np.eye(8, dtype="u1")
    painted, image = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    for _ in range(2):
        bus.write(painted, labels := 1 - labels, scan=scan)
        bus.write(image, scan)
    before = contents(tmp_path)
    with pytest.raises(bus.InputError, match="holds labels"):
        bus.write(painted, scan)
    with pytest.raises(bus.InputError, match="is a scan"):
        bus.write(image, labels, scan=scan)
    assert contents(tmp_path) == before
    np.testing.assert_array_equal(bus.load(painted), labels)


def test_declared_labels_and_an_empty_file_can_be_saved_over(tmp_path):
    image = nibabel.Nifti1Image(np.ones((4, 5, 6), "u1"), np.eye(4))
    image.header.set_intent("label")
    nibabel.save(image, tmp_path / "a.nii")
    (tmp_path / "b.nrrd").touch()
    for name in ("a.nii", "b.nrrd"):
        assert bus.load(bus.write(tmp_path / name, np.eye(3, dtype=bool))).labels.sum() == 3


@pytest.mark.parametrize(
    ("name", "thing", "cause"),
    [
        ("a.docx", np.eye(3, dtype=bool), "End its name"),
        ("absent/a.nrrd", np.eye(3, dtype=bool), "does not exist"),
        ("a.png", np.ones((2, 3, 3), bool), "2D"),
        ("a.png", np.ones((3, 3)), "8 or 16 bits"),
        ("a.seg.nrrd", np.ones((3, 3)), "only labels"),
        ("a.nrrd", -np.eye(3, dtype=int), "from 0 up"),
        ("a.nrrd", {"a": 1}, "csv"),
        ("a.csv", bus.Scan(np.ones((3, 3))), "table"),
    ],
)
def test_what_cannot_be_written_says_why(tmp_path, name, thing, cause):
    with pytest.raises(bus.InputError, match=cause):
        bus.write(tmp_path / name, thing)
    assert not list(tmp_path.iterdir())


def test_text_stays_text_in_a_table(tmp_path):
    changed = [
        "=1+1",
        "+x",
        "-2",
        "@a",
        " =x",
        "007",
        "1e5",
        "3-4",
        "1/2",
        "12:30",
        "MAR1",
        "TRUE",
        "1.10",
    ]
    kept = ["lésion", 'a,"b"\nc', "case 7", "12", "margin 1", ""]
    rows = [{"name": name, "size": -1.5, "none": None} for name in changed + kept]
    with bus.write(tmp_path / "a.csv", rows).open(encoding="utf-8-sig", newline="") as file:
        back = list(csv.DictReader(file))
    assert [row["name"] for row in back] == [f"'{name}" for name in changed] + kept
    assert (back[0]["size"], back[0]["none"]) == ("-1.5", "")


def test_info_and_convert(tmp_path, oblique, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(oblique(), "scan.mha")
    np.save("mask.npy", sitk.GetArrayFromImage(oblique() > 40) * 2)
    assert main(["convert", "scan.mha", "a.ome.zarr", "--signal", "rf"]) == 0
    assert main(["convert", "mask.npy", "a.seg.nrrd", "--scan", "scan.mha"]) == 0
    assert sitk.ReadImage("a.seg.nrrd").GetOrigin() == oblique().GetOrigin()
    assert main(["convert", "a.seg.nrrd", "a.stl", "--label", "2"]) == 0
    assert main(["info", "a.ome.zarr"]) == main(["info", "a.seg.nrrd"]) == 0
    printed = capsys.readouterr().out
    assert "0.31 × 0.0137 × 0.021 mm" in printed and "rf" in printed and "2 Label 2" in printed
    assert main(["convert", "scan.mha", "scan.mha"]) == main(["info", "absent.mha"]) == 1
    assert "never replaced" in capsys.readouterr().err
