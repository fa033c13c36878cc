"""The few things that we need from napari's window and that it does not offer in public."""

from collections.abc import Callable
from typing import TypeVar, cast
from weakref import WeakSet

from napari import Viewer
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.compat import isalive
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

T = TypeVar("T")
_guarded: WeakSet[QMainWindow] = WeakSet()


def unwrapped(thing: T) -> T:
    """The viewer or layer behind napari's proxy, which breaks `is` and slows each access."""
    return getattr(thing, "__wrapped__", thing)


def single_shot(callback: Callable[[], object], parent: QObject | None = None) -> QTimer:
    """A timer that calls back once after it was last started."""
    timer = QTimer(parent, singleShot=True)
    timer.timeout.connect(callback)
    return timer


def qt_window(viewer: ViewerModel) -> QMainWindow | None:
    """The QMainWindow, or None for a viewer model that has none."""
    return getattr(getattr(unwrapped(viewer), "window", None), "_qt_window", None)


def canvas_of(viewer: ViewerModel) -> QWidget:
    """The widget that a window's layers are drawn in."""
    return cast(QWidget, qt_window(viewer)._qt_viewer.canvas.native)  # type: ignore[union-attr]


def drop_frame(viewer: ViewerModel, frame: QDockWidget) -> None:
    """Close a dock's earlier frame, which is left empty when napari puts the dock in another."""
    window = qt_window(viewer)
    if window is not None and isalive(frame) and frame.parent() is window:
        cast(Viewer, viewer).window.remove_dock_widget(frame)


def remove_layers(viewer: ViewerModel, *layers: Layer) -> None:
    if present := [layer for layer in layers if layer in viewer.layers]:
        with viewer.layers.batched_update():  # napari collects garbage once, not for each layer
            for layer in present:
                if layer in viewer.layers:  # one may take another along
                    viewer.layers.remove(layer)


def guard_canvas(viewer: ViewerModel) -> None:
    """Make deleting layers safe, from now on, in a viewer where they come and go often.

    napari 0.10 frees a deleted layer's OpenGL objects in whichever context is current, which after
    a repaint is the window's and not the canvas's. Mesa may then crash at a later draw.
    """
    window = qt_window(viewer)
    if window is None or window in _guarded:
        return
    _guarded.add(window)
    canvas = canvas_of(viewer)

    def make_current(_: object) -> None:
        if isalive(canvas):
            canvas.makeCurrent()  # type: ignore[attr-defined]

    viewer.layers.events.removing.connect(make_current)
