"""A caveat reaches every table and file that holds the run's numbers."""

import csv
import json

import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main

CAPPED = {"classes": 2, "beta": 1.0, "max_iterations": 20}
DOUBT = "not converged"


def caveats(path):
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    return {(row["run_status"], DOUBT in row["notes"].lower()) for row in rows}


def test_from_python_and_the_command_line(study, tmp_path):
    result, table = bus.segment(bus.read(study / "scan 1.png"), **CAPPED), tmp_path / "t.csv"
    sizes = bus.measure(result, label=1)
    for thing in (result, result.table(), sizes, [sizes.row()]):
        assert caveats(bus.write(table, thing)) == {("capped", True)}
    assert caveats(bus.write(table, result, label=1)) == {("capped", True)}
    for suffix in (".ome.zarr", ".seg.nrrd", ".nii.gz", ".png"):
        stored = bus.write(tmp_path / f"a{suffix}", result)
        for command in ("measure", "convert"):
            assert main([command, str(stored), str(table)]) == 0
            assert caveats(table) == {("capped", True)}


@pytest.mark.parametrize("first_release", [False, True])
def test_through_a_batch_a_review_and_an_export(study, tmp_path, first_release):
    report = bus.batch(study, settings={"segment": CAPPED})
    worklist = report.worklist
    if first_release:
        path = worklist.work / worklist[0].id / "case.json"
        record = json.loads(path.read_text())
        del record["provenance"], record["notes"]
        path.write_text(json.dumps(record))
    worklist.save(worklist[0], worklist.load(worklist[0]))
    bus.export(worklist, tmp_path / "out")
    assert caveats(tmp_path / "out/lesions.csv") == {("capped", True)}
    assert DOUBT in " ".join(bus.load(tmp_path / "out/masks/case_001.seg.nrrd").notes).lower()
