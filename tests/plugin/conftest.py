"""Fixtures for the widgets.

`viewer` has no canvas: it is quick and needs no screen. Use `window`, with the mark of that name,
for mouse events and screenshots.
"""

import threading

import pytest

PATIENCE = 120  # seconds: a first run compiles, perhaps on a busy machine


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test(qapp):
    from napari_bayes_us.plugin import jobs

    yield
    for job in list(jobs.running):
        job.cancel()
    for thread in threading.enumerate():
        if thread.name == "bayes-us job":
            thread.join(PATIENCE)
            assert not thread.is_alive()


@pytest.fixture
def viewer(qapp):
    from napari.components import ViewerModel

    model = ViewerModel()
    yield model
    model.layers.clear()


@pytest.fixture
def window(qtbot, tmp_path, monkeypatch):
    """A real viewer of 1366×768 with every installed plugin, and settings of its own."""
    import napari
    from napari import settings

    monkeypatch.setattr(settings, "_SETTINGS", settings.NapariSettings(tmp_path / "napari.yaml"))
    real = napari.Viewer()
    real.window.resize(1366, 768)
    qtbot.waitExposed(real.window._qt_window)
    yield real
    real.close()


@pytest.fixture
def open_dock(window):
    """Opens one of our widgets by its name in the Plugins menu, and returns it."""
    return lambda name: window.window.add_plugin_dock_widget("napari-bayes-us", name)[1]


@pytest.fixture
def idle(qtbot):
    """Waits until no job is running."""
    from napari_bayes_us.plugin import jobs

    return lambda: qtbot.waitUntil(lambda: not jobs.running, timeout=PATIENCE * 1000)
