import csv
from pathlib import Path

import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, truth = bus.simulate_skin(0, (6, 80, 100), gel=True)
    bus.write("scan.nrrd", scan)
    bus.write("mask.seg.nrrd", truth, scan=scan, names={1: "=lesion"})
    return scan, truth


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_every_label_of_a_mask_on_its_scan(case, capsys):
    assert main(["measure", "mask.seg.nrrd", "out.csv", "--scan", "scan.nrrd"]) == 0
    assert "Thickness" in capsys.readouterr().out
    table, expected = rows("out.csv"), bus.measure(case[1], 1, case[0])
    assert [row["label"] for row in table] == ["1", "2", "3", "4"]
    assert (table[0]["name"], table[0]["volume_low"]) == ("'=lesion", "")
    for name in ("volume", "top_depth", "gamma"):
        assert float(table[0][name]) == pytest.approx(expected[name].value)


def test_a_mask_alone_takes_a_spacing_and_a_surface(case):
    mask = case[1][3] == 1
    bus.write("mask.png", mask)
    assert main(["measure", "mask.png", "out.csv", "--spacing", "2", "3", "--surface", "4"]) == 0
    (row,) = rows("out.csv")
    assert (float(row["area"]), row["area_unit"], row["alpha"]) == (6 * mask.sum(), "mm²", "")
    assert float(row["top_depth"]) == 2 * (mask.any(1).argmax() - 4)


def test_a_stored_outline_keeps_its_intervals(case):
    name = "lesion.ome.zarr"
    mask = case[1] == 1
    lesion = bus.Lesion(case[0], mask, mask * np.float32(0.9))
    bus.write(name, lesion)
    assert main(["measure", name, "out.csv"]) == 0
    expected = bus.measure(lesion)["volume"].low
    assert float(rows("out.csv")[0]["volume_low"]) == pytest.approx(expected, rel=1e-3)


def test_laws_of_one_label(case):
    words = "laws scan.nrrd laws.csv --region mask.seg.nrrd --label 3 --plot laws.png"
    assert main(words.split()) == 0
    expected = bus.compare_laws(*case, label=3).table()
    assert [row["parameters"] for row in rows("laws.csv")] == [r["parameters"] for r in expected]
    assert Path("laws.png").read_bytes().startswith(b"\x89PNG")
    assert main(words.split()) == 0
    picture = bus.write("other.png", bus.Scan(np.eye(9, dtype="u1"))).read_bytes()
    assert main(["laws", "scan.nrrd", "--plot", "other.png"]) == 1
    assert Path("other.png").read_bytes() == picture


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("measure mask.seg.nrrd --label 9", "Label 9 is empty"),
        ("measure mask.seg.nrrd scan.nrrd", "--scan"),
        ("measure scan.nrrd", "not labels"),
        ("laws scan.nrrd plot.png", "--plot"),
        ("laws scan.png --plot scan.png", "would replace"),
        ("laws scan.nrrd --label 1", "region"),
    ],
)
def test_mistakes_are_explained(case, capsys, words, message):
    assert main(words.split()) == 1
    assert message in capsys.readouterr().err


def test_a_plot_saved_from_python_may_be_replaced(tmp_path):
    from napari_bayes_us.speckle.comparison_plot import draw_laws

    scan, plot = bus.simulate_skin(shape=(60, 80))[0], tmp_path / "laws.png"
    draw_laws(bus.compare_laws(scan)).savefig(plot)
    assert main(["laws", str(bus.write(tmp_path / "skin.nrrd", scan)), "--plot", str(plot)]) == 0
