import csv
from dataclasses import replace
from pathlib import Path

import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main


@pytest.fixture
def upside_down(tmp_path, monkeypatch):
    """Files of a scan and its mask with the probe at the bottom. Returns the scan upright."""
    monkeypatch.chdir(tmp_path)
    scan, truth = bus.simulate_skin(0, (80, 100))
    turned = replace(scan, data=scan.data[::-1])
    bus.write("scan.nrrd", turned)
    bus.write("mask.seg.nrrd", truth[::-1] == 1, scan=turned)
    return scan, truth


@pytest.mark.parametrize("with_scan", [[], ["--scan", "scan.nrrd"]])
def test_depth_starts_at_the_stated_end(upside_down, with_scan):
    scan, truth = upside_down
    first_row = (truth == 1).any(axis=1).argmax()
    assert main(["measure", "mask.seg.nrrd", "out.csv", "--probe", "end", *with_scan]) == 0
    (row,) = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert float(row["top_depth"]) == pytest.approx(first_row * scan.spacing[0], abs=0.015)


def test_the_flag_is_stored_and_overrules_the_file(upside_down):
    assert main(["convert", "scan.nrrd", "end.nrrd", "--probe", "end"]) == 0
    assert bus.read("end.nrrd").probe.reversed
    assert main(["convert", "end.nrrd", "start.nrrd", "--probe", "start"]) == 0
    assert not bus.read("start.nrrd").probe.reversed
