"""The job runner: work happens on a thread, and every callback on the UI thread.

A function::

    Job(lambda: measure(lesion), on_result=show).end_with(viewer, layer).start()

An iterator of states, shown live::

    Job(lambda: sample(scan), frame=copy_labels, on_frame=paint, finish=State.result).start()

The worker never touches Qt or a layer, so read all inputs before starting. It leaves its newest
frame in a slot that the UI polls, and so a fast worker builds no backlog.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, Self

from napari.components import ViewerModel
from napari.layers import Layer
from napari.qt import get_qapp
from napari.utils.events import Event
from napari.utils.notifications import notification_manager, show_error
from qtpy.compat import isalive
from qtpy.QtCore import QCoreApplication, QEventLoop, QTimer
from qtpy.QtWidgets import QMainWindow

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.plugin import collector
from napari_bayes_us.plugin.window import qt_window, unwrapped
from napari_bayes_us.plugin.worker import Worker

POLL_MS = 10
FRAME_SECONDS = 0.1
REST_PER_FRAME = 3  # a frame that is slow to draw, as in 3D, earns the UI this much more rest
EXPECTED = (InputError, OSError, MemoryError)  # shown as a sentence, without a traceback

running: set["Job"] = set()


class Job:
    """One piece of work off the UI thread.

    Args:
        work: Called on the worker thread. It returns the result, or an iterator of states.
        on_result: Receives the result.
        frame: On the worker thread, turns a state into something safe to hand over, or into None
            when there is nothing to show. It is called only when the UI is ready for a frame.
        on_frame: Receives the newest frame, at most ten times a second.
        finish: On the worker thread, turns the last state into the result, also after `stop`.

    Attributes:
        progress: How far the work is.
        error: What went wrong: a `CancelledError` if the job ended without a result.
        on_progress: Callbacks that receive `progress` when it changes.
        on_end: Callbacks that receive the job, however it ends.
        shows_errors: Whether errors go to napari's notifications. A dock shows them itself.
        watched: The layers that it ends with.
    """

    def __init__(
        self,
        work: Callable[[], Any],
        *,
        on_result: Callable[[Any], Any] | None = None,
        frame: Callable[[Any], Any] = lambda state: state,
        on_frame: Callable[[Any], None] | None = None,
        finish: Callable[[Any], Any] = lambda state: state,
    ) -> None:
        self.progress = Progress()
        self.error: BaseException | None = None
        self.on_progress: list[Callable[[Progress], None]] = []
        self.on_end: list[Callable[[Job], None]] = []
        self.shows_errors = True
        self.watched: list[Layer | None] = []
        self._on_result, self._on_frame = on_result, on_frame
        self._worker = Worker(work, frame, finish)
        self._value: Any = None
        self._window: QMainWindow | None = None
        self._drawn_at: float | None = None
        self._next_frame = self._last_cost = 0.0
        self._polling = False
        self._ended = threading.Event()

    @property
    def running(self) -> bool:
        return self in running

    @property
    def stoppable(self) -> bool:
        """False once there is nothing left to do but show the result."""
        return self.running and self._worker.is_alive()

    def end_with(self, viewer: ViewerModel, *layers: Layer | None) -> Self:
        """Cancel the job when one of `layers` is deleted from `viewer`, or its window closes."""
        watched = [unwrapped(layer) for layer in layers]
        self.watched += watched
        removed = unwrapped(viewer).layers.events.removed

        def check(event: Event) -> None:
            if any(event.value is layer for layer in watched):
                self.cancel(f"Stopped, because “{event.value.name}” was deleted.")

        removed.connect(check)
        self.on_end.append(lambda _: removed.disconnect(check))
        # Closing a window by its button leaves the layers in place, and napari sends no event.
        self._window = qt_window(viewer)
        return self

    def start(self) -> Self:
        self._app = QCoreApplication.instance() or get_qapp()
        self._app.aboutToQuit.connect(self.cancel)
        self._timer = QTimer()
        self._timer.timeout.connect(self._poll)
        self._timer.start(POLL_MS)
        running.add(self)
        if self._on_frame:
            self._worker.frame_wanted.set()
        self._worker.start()
        return self

    def stop(self) -> None:
        """End early and keep what there is: `finish` gets the current state.

        A plain function, or an iterator with nothing to show yet, is cancelled.
        """
        if self._worker.has_shown:
            self._worker.stopping.set()
        elif self.stoppable:
            self.cancel()

    def report(self, progress: Progress) -> None:
        """The `progress` argument for a plain function, which it ends once the job is cancelled."""
        if self._worker.stopping.is_set():
            raise CancelledError
        self._worker.progress = progress

    def cancel(self, reason: str = "Stopped before there was a result.") -> None:
        """End now and drop the result. The thread leaves when its current step returns."""
        self._end(CancelledError(reason))

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the result, with the window kept alive meanwhile.

        Raises:
            TimeoutError: After `timeout` seconds. The job goes on.
            CancelledError: If the job ended without a result.
            InputError: Or whatever else the work raised.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        on_ui_thread = threading.current_thread() is threading.main_thread()
        while not self._ended.wait(POLL_MS / 4000):
            if time.monotonic() > deadline:
                raise TimeoutError(f"The job is still running after {timeout} s.")
            if on_ui_thread:
                QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
        if self.error is not None:
            raise self.error
        return self._value

    def _poll(self) -> None:
        if self._polling:  # napari spins the event loop inside some of the calls below
            return
        self._polling = True
        try:
            collector.collect()
            if self._window is not None and not isalive(self._window):
                self.cancel("Stopped, because the window was closed.")
            elif self._worker.is_alive():
                self._show_newest()
            else:
                self._deliver()
        except Exception as error:
            self._end(error)
        finally:
            self._polling = False

    def _show_newest(self) -> None:
        worker, now = self._worker, time.monotonic()
        if worker.progress != self.progress and not worker.stopping.is_set():
            self.progress = worker.progress
            for callback in self.on_progress:
                callback(self.progress)
        if self._drawn_at is not None:  # one turn of the event loop later, the repaint is counted
            cost, self._drawn_at = now - self._drawn_at, None
            # The lesser of two, because the first frame also pays for making the layer.
            self._next_frame = now + max(FRAME_SECONDS, REST_PER_FRAME * min(cost, self._last_cost))
            self._last_cost = cost
        elif worker.newest and self._on_frame and not worker.stopping.is_set():
            self._drawn_at, self._next_frame = now, 0.0
            self._on_frame(worker.newest.pop())
        elif 0 < self._next_frame <= now:
            self._next_frame = 0.0
            worker.frame_wanted.set()

    def _deliver(self) -> None:
        if self._worker.error is not None:
            raise self._worker.error
        self._value = self._worker.value
        if self._on_result:
            self._on_result(self._value)
        self._end(None)

    def _end(self, error: BaseException | None) -> None:
        if not self.running:
            return
        running.remove(self)
        self._timer.stop()
        self._timer.timeout.disconnect()
        self._app.aboutToQuit.disconnect(self.cancel)
        self._worker.abandon()
        self.error = error
        callbacks, self.on_end, self.on_progress, self.watched = self.on_end, [], [], []
        self._on_result = self._on_frame = self._window = None
        try:
            for callback in callbacks:
                callback(self)
        finally:
            self._ended.set()
        if isinstance(error, EXPECTED):
            if self.shows_errors:
                show_error(str(error))
        elif error is not None and not isinstance(error, CancelledError):
            notification_manager.receive_error(type(error), error, error.__traceback__)
