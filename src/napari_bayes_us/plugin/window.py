"""The few things that we need from napari's window and that it does not offer in public."""

from typing import Any
from weakref import WeakSet

from qtpy.compat import isalive

_guarded: WeakSet[Any] = WeakSet()


def unwrapped(thing: Any) -> Any:
    """The viewer or layer behind napari's proxy, which breaks `is` and slows each access."""
    return getattr(thing, "__wrapped__", thing)


def qt_window(viewer: Any) -> Any:
    """The QMainWindow, or None for a viewer model that has none."""
    return getattr(getattr(unwrapped(viewer), "window", None), "_qt_window", None)


def drop_frame(viewer: Any, frame: Any) -> None:
    """Close a dock's earlier frame, which is left empty when napari puts the dock in another."""
    window = qt_window(viewer)
    if window is not None and isalive(frame) and frame.parent() is window:
        viewer.window.remove_dock_widget(frame)


def guard_canvas(viewer: Any) -> None:
    """Make deleting layers safe, from now on, in a viewer where they come and go often.

    napari 0.10 frees a deleted layer's OpenGL objects in whichever context is current, which after
    a repaint is the window's and not the canvas's. Mesa may then crash at a later draw.
    """
    window = qt_window(viewer)
    if window is None or window in _guarded:
        return
    _guarded.add(window)
    canvas = window._qt_viewer.canvas.native

    def make_current(_: Any) -> None:
        if isalive(canvas):
            canvas.makeCurrent()

    viewer.layers.events.removing.connect(make_current)
