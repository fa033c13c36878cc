"""Keeps Python's garbage collector on the UI thread while a thread of ours works.

The collector runs on whichever thread happens to allocate, and Qt crashes if that destroys a
running timer of the UI thread, such as one of a layer or a dock that has just gone.
"""

import gc
from collections.abc import Callable
from threading import Lock
from weakref import WeakSet

from napari.components import ViewerModel
from napari.utils.events import Event

_USUAL = gc.get_threshold()[0]
_lock, _pauses = Lock(), 0


def pause() -> None:
    """For the UI thread, before it hands out work. Meanwhile it should `collect` now and then."""
    global _pauses
    with _lock:
        _pauses += 1
        gc.set_threshold(0)


def resume() -> None:
    """For the thread that did the work. The next collection is put off until it has left."""
    global _pauses
    with _lock:
        _pauses -= 1
        gc.set_threshold(0 if _pauses else gc.get_count()[0] + _USUAL)


def spare_old_objects(viewer: ViewerModel) -> Callable[[], None]:
    """Leave what exists now, mostly modules, out of collections, which then take no time.

    That ends when the returned function is called, or when one of the present layers is deleted.
    """
    spared = WeakSet(viewer.layers)

    def end() -> None:
        viewer.layers.events.removing.disconnect(check)
        gc.unfreeze()

    def check(event: Event) -> None:
        if viewer.layers[event.index] in spared:
            end()

    viewer.layers.events.removing.connect(check)
    gc.freeze()
    return end


def collect() -> None:
    """Only young objects, since a full collection in napari stalls for a third of a second."""
    if gc.isenabled() and gc.get_count()[0] > _USUAL:
        gc.collect(1)
    with _lock:
        gc.set_threshold(0 if _pauses else _USUAL)
