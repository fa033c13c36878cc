import algebra
import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, _ = bus.simulate_skin(shape=(120, 90), signal="rf")
    bus.write("rf.nrrd", scan)
    return scan


def test_it_gives_what_the_function_gives(scan, capsys):
    words = "reconstruct rf.nrrd out.ome.zarr --std std.nrrd --residual left.nrrd --lesion 0.5"
    assert main(words.split()) == 0
    image, stored = bus.reconstruct(scan), bus.load("out.ome.zarr")
    assert np.allclose(stored.mean, image.mean, atol=1e-5)
    assert np.allclose(bus.read("std.nrrd").data, image.std)
    assert np.allclose(bus.read("left.nrrd").data, image.residual, atol=1e-5)
    assert stored.scan.signal == "rf"
    assert stored.summary() == image.summary()
    assert image.lesion_summary(0.5) in capsys.readouterr().out
    with pytest.raises(bus.InputError, match="stored"):
        stored.sample()


@pytest.mark.parametrize("psf", [algebra.gaussian(1), np.ones((1, 3), int)])
def test_arrays_come_from_files(scan, psf):
    missing = np.eye(*scan.shape, dtype=np.uint8)
    np.save("psf.npy", psf)
    np.save("gaps.npy", missing)
    flags = "--psf psf.npy --missing gaps.npy --subsampling 1 2 --prior markov --noise-variance 1"
    assert main(f"reconstruct rf.nrrd out.nrrd --prior-variance 900 {flags}".split()) == 0
    image = bus.reconstruct(
        scan,
        psf,
        "markov",
        missing=missing,
        subsampling=(1, 2),
        noise_variance=1,
        prior_variance=900,
    )
    written = bus.read("out.nrrd")
    assert np.allclose(written.data, image.mean, atol=1e-5)
    assert written.spacing == pytest.approx((scan.spacing[0], scan.spacing[1] / 2))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rf.nrrd", "named twice"),
        ("out.nrrd --std out.nrrd", "named twice"),
        ("out.nrrd --noise-variance 0", "positive"),
        ("out.nrrd --wire 2:9", "for each axis"),
        ("out.nrrd --lesion -1", "positive"),
    ],
)
def test_mistakes_write_nothing(scan, words, message, capsys, tmp_path):
    assert main(f"reconstruct rf.nrrd {words}".split()) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["rf.nrrd"]
