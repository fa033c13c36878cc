"""Docks at work, with Run, Stop, gestures, deleting and closing in random order."""

import gc
import os
import random
import threading
import weakref
from functools import partial

import dask.array as da
import numpy as np
import psutil
import pytest
from hands import SHIFT, Hands
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QWidget
from studies import ellipse, picture

import napari_bayes_us as bus
from napari_bayes_us.plugin import jobs
from napari_bayes_us.plugin.docks.forms import docks_of
from napari_bayes_us.plugin.segment_widget import EstimatedBetaWidget, SupervisedWidget

PATIENCE = 120
WINDOW_ROUNDS = int(os.environ.get("BAYES_US_STRESS_ROUNDS", "4"))


@pytest.fixture(autouse=True)
def _thaw():
    yield
    gc.unfreeze()


def ours():
    return [thread for thread in threading.enumerate() if thread.name.startswith("bayes-us")]


def test_two_docks_at_once_give_what_each_gives_alone(viewer):
    scans = [bus.simulate_skin(seed, (4, 60, 80))[0].data for seed in (0, 1)]
    docks = SupervisedWidget(viewer), EstimatedBetaWidget(viewer)
    for dock, data in zip(docks, scans, strict=True):
        dock.image.value = viewer.add_image(data)
        dock.form.set_values(iterations=60)
    started = [dock.strip.run() for dock in docks]
    for job, dock, data, beta in zip(started, docks, scans, (1.0, "estimate"), strict=True):
        job.result(PATIENCE)
        shown = viewer.layers[f"{dock.image.value.name} labels"].data
        assert np.array_equal(shown, bus.segment(data, beta=beta, iterations=60).labels)


def one_round(viewer, qtbot, rng, data, attach):
    """Returns weak references to the arrays that were on show."""
    image, arrays, steps = viewer.add_image(data.copy()), [], []

    def delete(layer):
        if layer in viewer.layers:
            viewer.layers.remove(layer)

    docks = SupervisedWidget(viewer), EstimatedBetaWidget(viewer)
    for dock in docks:
        dock.form.set_values(iterations=rng.choice((10, 1_000_000)), chains=2)
        run, stop = dock.strip.run_button.native.click, dock.strip.stop_button.native.click
        steps += [run, stop, attach(dock)]
        run()
    steps += [lambda: delete(image), lambda: viewer.layers and delete(viewer.layers[-1])]
    for step in rng.sample(steps, len(steps)):
        qtbot.wait(rng.choice((1, 1, 5, 50)))
        arrays += [weakref.ref(layer.data) for layer in viewer.layers]
        step()
    assert not jobs.running
    assert not any(dock.strip.status.is_error and dock.image.value for dock in docks)
    viewer.layers.clear()
    return arrays


def stress(viewer, qtbot, idle, rounds, attach, monkeypatch):
    crashes, rng = [], random.Random(0)
    monkeypatch.setattr(jobs.notification_manager, "receive_error", lambda *e: crashes.append(e))
    data = bus.simulate_skin(0, (4, 60, 80))[0].data
    SupervisedWidget(viewer)
    idle()
    arrays, sizes = [], []
    gc.freeze()  # napari collects garbage after each deleted layer: spare it the old objects
    for number in range(1, rounds + 1):
        print(number, end=" ", flush=True)
        arrays += one_round(viewer, qtbot, rng, data, attach)
        if number in (rounds // 2, rounds):
            qtbot.waitUntil(lambda: not ours(), timeout=PATIENCE * 1000)
            qtbot.wait(20)
            # napari's selection keeps the last layer that it held, with the result behind it.
            viewer.layers.remove(viewer.add_image(np.eye(3)))
            gc.collect()
            gc.collect()  # Qt's objects let go of ours only once they are gone themselves
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    print(f"Resident memory, half-way and at the end: {sizes[0]:.0f} and {sizes[1]:.0f} MB")
    assert not crashes
    assert not [array for array in arrays if array() is not None]
    assert sizes[1] - sizes[0] < 30


def test_a_hundred_rounds_leave_nothing_behind(viewer, qtbot, idle, monkeypatch):
    frame = QWidget()

    def attach(dock):
        dock.native.setParent(frame)
        return lambda: dock.native.setParent(None)

    stress(viewer, qtbot, idle, 100, attach, monkeypatch)


@pytest.mark.window
def test_rounds_in_a_window_leave_nothing_behind(window, qtbot, idle, monkeypatch):
    def attach(dock):
        return window.window.add_dock_widget(dock, tabify=True).destroyOnClose

    stress(window, qtbot, idle, WINDOW_ROUNDS, attach, monkeypatch)


@pytest.mark.window
def test_annotating_in_three_planes_leaves_nothing_behind(window, qtbot, idle, monkeypatch):
    """Gestures, views, layers and the dock come and go while outlines and surfaces are made."""
    crashes, arrays, rng, hands = [], [], random.Random(0), Hands(window)
    monkeypatch.setattr(jobs.notification_manager, "receive_error", lambda *e: crashes.append(e))
    tumour = ellipse((10, 24, 30), (6, 11, 14), (20, 48, 60))
    gc.freeze()

    def one_round(number):
        data = picture(number, tumour)
        dock = bus.annotate(window, bus.Scan(da.from_array(data, 16) if number % 2 else data))
        qtbot.wait(60)
        dock.annotator.draw_box(np.s_[2:19, 9:40, 12:49])

        def in_side(action):
            if dock.views and dock.views.shows_planes and dock.views.guides.subject:
                hands.side = rng.choice(dock.views.panel.sides)
                action()

        steps = [
            *(partial(hands.press, key) for key in ("Return", "Ctrl+Z", "U", "O")),
            lambda: in_side(lambda: hands.drag((10, 24))),
            lambda: in_side(lambda: hands.move_to((12, 20), SHIFT)),
            lambda: in_side(lambda: hands.side.enlarge()),
            dock.panel.buttons["Grow"].native.click,
            dock.planes_button.native.click,
            lambda: setattr(window.dims, "ndisplay", 3),
        ]
        endings = [
            lambda: window.layers.remove(rng.choice([*window.layers])),
            dock.native.parentWidget().destroyOnClose,
        ]
        for step in [*rng.sample(steps, len(steps)), *rng.sample(endings, rng.choice((1, 2)))]:
            qtbot.wait(rng.choice((1, 5, 50, 210)))
            arrays.extend(weakref.ref(x.data) for x in window.layers if hasattr(x.data, "shape"))
            step()
            hands.side = None
        window.layers.clear()
        window.dims.ndisplay = 2

    monkeypatch.setattr("napari_bayes_us.core.sparse.LARGEST_IN_MEMORY", 0)
    for number in range(WINDOW_ROUNDS):
        one_round(number)
    idle()
    qtbot.waitUntil(lambda: not ours(), timeout=PATIENCE * 1000)
    for dock in docks_of(window):
        dock.native.parentWidget().destroyOnClose()
    dock = None
    qtbot.wait(20)
    window.layers.remove(window.add_image(np.eye(3)))  # napari keeps the last selected layer
    gc.collect()
    gc.collect()
    assert not crashes and not [array for array in arrays if array() is not None]


@pytest.mark.window
def test_closing_the_window_ends_its_runs(qtbot):
    import napari

    window = napari.Viewer()
    job = bus.live(
        window, window.add_image(bus.simulate_skin(0, (60, 80))[0].data), iterations=10**6
    )
    qtbot.waitUntil(lambda: len(window.layers) > 1, timeout=PATIENCE * 1000)
    window.window._qt_window.close()
    qtbot.waitUntil(lambda: not job.running and not ours(), timeout=20_000)


@pytest.mark.window
def test_layers_are_deleted_in_the_canvas_own_opengl_context(window):
    canvas, current = window.window._qt_viewer.canvas.native, []
    SupervisedWidget(window)
    window.add_image(np.eye(9))
    window.layers.events.removed.connect(
        lambda _: current.append(QOpenGLContext.currentContext()), position="first"
    )
    canvas.doneCurrent()
    window.layers.pop()
    assert current == [canvas.context()]
