import csv

import imageio.v3 as iio
import numpy as np
import pytest
import SimpleITK as sitk

import napari_bayes_us as bus
from napari_bayes_us.cli import main

SHAPE = (5, 60, 80)
SHORT = ("--iterations", "20")


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bus.write("scan.nrrd", bus.simulate_skin(2, SHAPE)[0])
    return bus.read("scan.nrrd")


def segment(*words):
    return main(["segment", *map(str, words)])


def test_the_command_gives_what_the_function_gives(scan, capsys):
    extras = ("--table", "t.csv", "--overview", "o.PNG")
    assert segment("scan.nrrd", "out.seg.nrrd", "--seed", 3, "--beta", 0.9, *extras) == 0
    result = bus.segment(scan, seed=3, beta=0.9)
    assert np.array_equal(bus.load("out.seg.nrrd").labels, result.labels)
    printed = capsys.readouterr()
    assert result.summary() in printed.out
    assert "Speckle size" in printed.out and "Depth gain" in printed.out
    assert "Sampling" in printed.err
    with open("t.csv", encoding="utf-8-sig") as table:  # noqa: PTH123
        assert tuple(int(row["voxels"]) for row in csv.DictReader(table)) == result.voxels
    assert iio.imread("o.PNG", extension=".png").std() > 0


def test_auto_prints_the_evidence_and_a_display_image_its_range(scan, capsys):
    bus.write("b.png", bus.simulate_skin(2, (150, 200), "display")[0])
    assert segment("b.png", "out.png", "--classes", "auto", *SHORT) == 0
    printed = capsys.readouterr().out
    assert "dB (fitted)" in printed
    assert "number of classes: 2: " in printed and "| 4: " in printed


def test_masks_come_from_files(scan, capsys):
    roi, marks = np.zeros(SHAPE, np.uint8), np.zeros(SHAPE, np.uint8)
    roi[:, 5:55], marks[2, 18:22, 38:42] = 255, 3
    np.save("roi.npy", roi)
    bus.write("marks.seg.nrrd", marks, scan=scan)
    masks = ("--roi", "roi.npy", "--scribbles", "marks.seg.nrrd")
    assert segment("scan.nrrd", "out.nii.gz", *masks, "--quiet", *SHORT) == 0
    labels = bus.load("out.nii.gz").labels
    assert np.array_equal(labels > 0, roi > 0)
    assert (labels[marks > 0] == 3).all()
    assert capsys.readouterr() == ("", "")


def test_real_rf_keeps_its_geometry(data, tmp_path):
    source, saved = data / "scans/MouseLiverRF.mha", tmp_path / "liver.seg.nrrd"
    assert segment(source, saved, "--signal", "rf", "--depth-axis", -1, *SHORT) == 0
    scan, labels = sitk.ReadImage(source), sitk.ReadImage(saved)
    assert set(np.unique(sitk.GetArrayFromImage(labels))) == {1, 2, 3}
    for part in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(labels, part)() == pytest.approx(getattr(scan, part)(), abs=1e-9)


def noise(*shape):
    return np.random.default_rng(0).rayleigh(size=shape)


@pytest.mark.parametrize(
    ("array", "flags", "words"),
    [
        (np.ones((30, 30)), "bad.npy out.nrrd", "constant"),
        (noise(30, 30) - 1, "bad.npy out.nrrd --signal envelope", "negative"),
        (noise(30), "bad.npy out.nrrd", "2D or 3D"),
        (noise(5, 6, 7, 8), "bad.npy out.nrrd", "series of 5 volumes"),
        (np.zeros(SHAPE, np.uint8), "scan.nrrd out.nrrd --roi bad.npy", "empty"),
        (np.ones((4, 9), np.uint8), "scan.nrrd out.nrrd --scribbles bad.npy", "shape"),
        (np.ones(SHAPE, np.uint8), "scan.nrrd bad.npy --scribbles bad.npy", "would replace"),
        (None, "scan.nrrd scan.nrrd", "never replaced"),
        (None, "scan.nrrd out.docx", "End its name"),
        (None, "scan.nrrd out.nrrd --table t.nrrd", ".csv"),
        (None, "scan.nrrd out.nrrd --overview no/o.png", "no folder"),
        (None, "scan.nrrd out.nrrd --classes 1", "from 2 to 16"),
        (None, "scan.nrrd out.nrrd --memory 1kB", "needs at least"),
        (None, "missing.nrrd out.nrrd", "missing.nrrd"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(scan, tmp_path, capsys, array, flags, words):
    if array is not None:
        np.save("bad.npy", array)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert segment(*flags.split()) == 1
    assert words in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_overview_never_replaces_another_picture(scan, tmp_path, capsys):
    bus.write("case.png", bus.simulate_skin(2, (60, 80), "display")[0])
    before = (tmp_path / "case.png").read_bytes()
    assert segment("scan.nrrd", "out.nrrd", "--overview", "case.png", *SHORT) == 1
    assert "not an earlier overview" in capsys.readouterr().err
    assert (tmp_path / "case.png").read_bytes() == before
    for _ in range(2):
        assert segment("scan.nrrd", "out.nrrd", "--overview", "o.png", *SHORT) == 0


def test_an_interrupted_run_resumes_from_its_checkpoint(scan, tmp_path, monkeypatch):
    from tqdm import tqdm

    flags, seen = ("--iterations", 40, "--checkpoint", "progress"), []

    def interrupt(bar, steps):
        seen.append(bar.n + steps)
        bar.n += steps
        if bar.n == 25:
            raise KeyboardInterrupt

    monkeypatch.setattr(tqdm, "update", interrupt)
    assert segment("scan.nrrd", "out.nrrd", *flags) == 130
    seen.clear()
    assert segment("scan.nrrd", "out.nrrd", *flags) == 0
    assert min(filter(None, seen)) == 26
    assert np.array_equal(bus.load("out.nrrd").labels, bus.segment(scan, iterations=40).labels)


def test_a_store_on_a_cluster_gives_the_same_labels(scan):
    distributed = pytest.importorskip("distributed")
    bus.write("scan.ome.zarr", scan)
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        flags = ("--scheduler", cluster.scheduler_address, "--memory", "200MB", *SHORT)
        assert segment("scan.ome.zarr", "out.ome.zarr", *flags) == 0
        assert cluster.scheduler.n_tasks > 0
    assert np.array_equal(bus.load("out.ome.zarr").labels, bus.segment(scan, iterations=20).labels)
