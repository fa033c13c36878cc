import os
import subprocess
import sys

import imageio.v3 as iio
import pytest

import napari_bayes_us as bus
from napari_bayes_us.cli import main


def test_the_demo_finds_the_lesion_with_no_screen_and_no_napari(tmp_path):
    script = (
        "import sys; from napari_bayes_us.cli import main; "
        "sys.exit(main(['demo']) or 'napari' in sys.modules or 'qtpy' in sys.modules)"
    )
    blind = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=blind, check=True)
    found = bus.load(tmp_path / "bayes-us-demo/labels.seg.nrrd").labels == 1
    true = bus.simulate_skin(0)[1] == 1
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93
    assert iio.imread(tmp_path / "bayes-us-demo/overview.png").std() > 0


@pytest.mark.window
def test_view_runs_the_same_scan_in_a_window(tmp_path, monkeypatch, qapp):
    import napari

    seen = []

    def event_loop():
        viewer = napari.current_viewer()
        (dock,) = viewer.window.dock_widgets.values()
        seen.append(dock.strip.job.result(120).labels)
        viewer.close()

    monkeypatch.setattr(napari, "run", event_loop)
    assert main(["demo", str(tmp_path), "--seed", "2", "--view"]) == 0
    assert (seen[0] == bus.load(tmp_path / "labels.seg.nrrd").labels).all()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_view_without_a_screen_is_explained(tmp_path, monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert main(["demo", str(tmp_path), "--view"]) == 1
    assert "needs a screen" in capsys.readouterr().err
