"""The one type for labels: what it carries survives copies and files."""

import csv
import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.core.labels import Provenance
from napari_bayes_us.core.scan import FileGrid

BLOBS = np.zeros((60, 70), bool)
BLOBS[5:15, 5:15] = BLOBS[25:55, 25:55] = True
LEGEND = {"names": {1: "kyste"}, "colours": {1: (1.0, 0.0, 0.0)}}


@pytest.fixture(scope="module")
def scan():
    echoes = np.random.default_rng(0).rayleigh(np.where(BLOBS, 5, 40)).astype("f4")
    return bus.Scan(echoes, "envelope", spacing=1.0)


@pytest.fixture(scope="module")
def results(scan):
    made = Provenance(model_version="3", options={"contrast": "dark"})
    return {
        "mask": bus.Labels(BLOBS, scan, probabilities=0.75 * BLOBS[None]),
        "lesion": bus.Lesion(scan, BLOBS, 0.8 * BLOBS, model="speckle surface", provenance=made),
        "segmentation": bus.segment(scan, classes=2, beta=1.0, iterations=20, seed=3),
    }


@pytest.mark.parametrize("kind", ["mask", "lesion", "segmentation"])
def test_legend_and_provenance_survive_replace_pickling_and_files(results, kind, tmp_path):
    named = replace(results[kind], **LEGEND)
    stored = bus.load(bus.write(tmp_path / "a.ome.zarr", named))
    copies = [replace(named, scribbles=None), pickle.loads(pickle.dumps(named)), stored]
    for copy in copies:
        assert type(copy) is type(named)
        np.testing.assert_array_equal(copy.probabilities, results[kind].probabilities)
    for copy in (*copies, bus.load(bus.write(tmp_path / "a.seg.nrrd", named))):
        assert isinstance(copy, bus.Labels)
        assert (copy.name(1), copy.colour(1)) == ("kyste", (1, 0, 0))
        assert (copy.provenance, copy.tissues) == (results[kind].provenance, named.tissues)


def test_no_file_holds_a_checkpoints_path(results, tmp_path):
    result = results["segmentation"]
    result = replace(result, options=replace(result.options, checkpoint="/home/Zzyzx"))
    assert (result.provenance.seed, result.provenance.options["beta"]) == (3, 1.0)
    assert b"Zzyzx" not in bus.write(tmp_path / "a.nrrd", result).read_bytes()


def test_a_lazy_outline_keeps_the_model_that_sets_its_intervals(scan, tmp_path):
    mask = da.from_array(BLOBS, 32)
    lesion = bus.Lesion(scan, mask, mask * np.float32(0.8), model="speckle surface")
    assert isinstance(lesion.labels, da.Array)
    bus.write(tmp_path / "a.nrrd", scan)
    worklist = bus.Worklist(tmp_path)
    work = worklist.load(worklist[0])
    work.labels[BLOBS], work.outlines = 1, [lesion]
    worklist.save(worklist[0], work)
    stored = bus.load(bus.write(tmp_path / "a.ome.zarr", lesion))
    for again in (stored, *worklist.load(worklist[0]).outlines):
        assert again.model == "speckle surface" and again.mask.dtype == bool
        assert bus.measure(again)["area"] == bus.measure(lesion)["area"]


def test_a_stored_analysis_keeps_the_aspect_and_the_files_grid(scan, tmp_path):
    grid = FileGrid(1, np.diag([1.0, 2, 3, 1]), 2)
    lesion = bus.Lesion(bus.Scan(scan.data, aspect=1.5, file_grid=grid), BLOBS, 0.9 * BLOBS)
    path = bus.write(tmp_path / "a.ome.zarr", lesion)
    for again in (bus.load(path).scan, bus.read(path)):
        assert again.aspect == 1.5
        np.testing.assert_equal(tuple(again.file_grid), tuple(grid))


def test_the_command_tables_and_exports_find_the_same_lesions(scan, tmp_path, monkeypatch):
    def column(path, name, **where):
        rows = csv.DictReader((tmp_path / path).read_text("utf-8-sig").splitlines())
        return sorted(float(row[name]) for row in rows if where.items() <= row.items())

    monkeypatch.chdir(tmp_path)
    (tmp_path / "study").mkdir()
    bus.write("study/a.nrrd", scan)
    worklist = bus.Worklist("study")
    work = worklist.load(worklist[0])
    work.labels[BLOBS], work.labels[:2, :2], work.labels[-2:, -3:], work.tissues = 1, 2, 2, (2,)
    work.names = {1: "lesion", 2: "fat"}
    worklist.save(worklist[0], work)
    bus.export(worklist, "out")
    assert main(["measure", "out/masks/case_001.seg.nrrd", "command.csv"]) == 0
    bus.write("table.csv", bus.load("out/masks/case_001.seg.nrrd"))
    assert column("out/lesions.csv", "area") == column("command.csv", "area") == [10, 100, 900]
    assert column("table.csv", "value", measurement="area") == [10, 100, 900]


def test_labels_that_are_moved_leave_their_probabilities_behind(results, scan):
    shifted = scan.to_patient.copy()
    shifted[0, 3] += 2
    moved = results["lesion"].on(bus.Scan(scan.data[:, 2:], affine=shifted))
    assert np.array_equal(moved.labels, BLOBS[:, 2:]) and moved.probabilities is None
    with pytest.raises(bus.InputError, match="probabilities"):
        bus.Lesion(scan, BLOBS, 0.9 * BLOBS[1:])


def test_probabilities_of_unknown_origin_give_no_intervals(results):
    assert bus.measure(results["mask"])["area"].low is None
