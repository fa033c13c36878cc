"""The half of a job that runs off the UI thread. It knows nothing of Qt."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from typing import Any

from napari_bayes_us.core.progress import Progress
from napari_bayes_us.plugin import collector

FRAME_SHARE = 0.2  # the most of its time that a worker spends on making frames


def stop_if_asked(_: Progress) -> None:
    """A `progress` argument that ends whichever job calls it, once that has been stopped."""
    thread = threading.current_thread()
    if isinstance(thread, Worker) and thread.stopping.is_set():
        raise CancelledError


class Worker(threading.Thread):
    """Runs `work`, and leaves its progress, newest frame and outcome for `Job` to poll."""

    def __init__(
        self, work: Callable[[], Any], frame: Callable[[Any], Any], finish: Callable[[Any], Any]
    ) -> None:
        super().__init__(name="bayes-us job")
        self._steps = [(work, frame, finish)]  # popped, so that an ended job holds no inputs
        self.progress = Progress()
        self.newest: list[Any] = []
        self.has_shown = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.frame_wanted, self.stopping = threading.Event(), threading.Event()
        self._abandoned = False

    def abandon(self) -> None:
        self._abandoned = True
        self.stopping.set()
        self.newest.clear()

    def start(self) -> None:
        collector.pause()
        super().start()

    def run(self) -> None:
        work, frame, finish = self._steps.pop()
        try:
            outcome = work()
            if not isinstance(outcome, Iterator):
                self.value = outcome
                return
            try:
                self.value = self._follow(outcome, frame, finish)
            finally:
                if isinstance(outcome, Generator):
                    outcome.close()
        except BaseException as error:
            self.error = error
        finally:
            collector.resume()

    def _follow(
        self, states: Iterator[Any], frame: Callable[[Any], Any], finish: Callable[[Any], Any]
    ) -> Any:
        state, rested = None, 0.0
        for state in states:
            if not threading.main_thread().is_alive():  # Python is waiting for us, to exit
                return None
            if self.stopping.is_set():
                break
            self.progress = Progress.of(state)
            start = time.monotonic()
            if start < rested or not self.frame_wanted.is_set():
                continue
            if (shown := frame(state)) is not None:
                self.frame_wanted.clear()
                self.has_shown = True
                self.newest[:] = [shown]
                rested = start + (time.monotonic() - start) / FRAME_SHARE
        return None if self._abandoned else finish(state)
