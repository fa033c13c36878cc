import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.core.boxes import bounds, grown


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, labels = bus.simulate_skin(0, (200, 300))
    bus.write("scan.nrrd", scan)
    return scan, grown(bounds(labels == 1), 20, scan.shape)


@pytest.mark.parametrize("separator", [",", " ", ", "])
def test_the_command_gives_what_the_function_gives(case, separator):
    scan, box = case
    words = separator.join(f"{side.start}:{side.stop}" for side in box).split()
    assert main(["outline", "scan.nrrd", "out.seg.nrrd", "--box", *words]) == 0
    assert np.array_equal(bus.load("out.seg.nrrd").labels > 0, bus.outline(scan, box).mask)


@pytest.mark.parametrize("name", ["start", "scribbles"])
def test_masks_are_read_and_never_replaced(case, name, capsys):
    scan, box = case
    first = bus.outline(scan, box)
    bus.write("first.seg.nrrd", first)
    assert main(["outline", "scan.nrrd", "out.seg.nrrd", f"--{name}", "first.seg.nrrd"]) == 0
    expected = bus.outline(scan, **{name: first.mask}).mask
    assert np.array_equal(bus.load("out.seg.nrrd").labels > 0, expected)
    assert main(["outline", "scan.nrrd", "first.seg.nrrd", f"--{name}", "first.seg.nrrd"]) == 1
    assert "would replace" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "--box"), (["--box", "1-2"], "start:stop"), (["--box", "900:950,0:9"], "outside")],
)
def test_mistakes_are_explained(case, tmp_path, words, message, capsys):
    assert main(["outline", "scan.nrrd", "out.seg.nrrd", *words]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.seg.nrrd").exists()
