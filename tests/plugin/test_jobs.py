import gc
import itertools
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.plugin.jobs import Job


def counting(closed=None):
    try:
        for number in itertools.count():
            time.sleep(0.0005)
            yield number
    finally:
        if closed:
            closed.set()


def test_work_is_off_the_ui_thread_and_callbacks_are_on_it():
    seen = []
    job = Job(threading.current_thread, on_result=lambda _: seen.append(threading.current_thread()))
    assert job.start().result(60) is not threading.main_thread()
    assert seen == [threading.main_thread()]
    assert not job.running


def test_frames_skip_to_the_newest_and_stop_keeps_the_last_state(qtbot):
    frames, closed = [], threading.Event()
    job = Job(lambda: counting(closed), on_frame=frames.append, finish=lambda n: -n).start()
    qtbot.waitUntil(lambda: len(frames) >= 3, timeout=60_000)
    job.stop()
    assert -job.result(60) >= frames[-1] > len(frames)
    assert closed.is_set()


@pytest.mark.parametrize("kind", [InputError, RuntimeError])
def test_an_error_in_a_generator_ends_the_job(kind):
    def failing():
        yield 1
        raise kind("no good")

    ended = []
    job = Job(failing)
    job.on_end.append(ended.append)
    with pytest.raises(kind, match="no good"):
        job.start().result(60)
    assert ended == [job]


def test_stop_frees_the_ui_from_a_function_that_cannot_be_interrupted():
    release, results = threading.Event(), []
    job = Job(release.wait, on_result=results.append).start()
    job.stop()
    assert not job.running
    release.set()
    with pytest.raises(CancelledError):
        job.result()
    assert not results


def test_deleting_the_input_cancels_but_another_layer_does_not(viewer):
    image, other = (viewer.add_image(np.ones((4, 4)), name=name) for name in ("scan", "other"))
    listeners = len(viewer.layers.events.removed.callbacks)
    closed = threading.Event()
    job = Job(lambda: counting(closed)).end_with(viewer, image).start()
    viewer.layers.remove(other)
    with pytest.raises(TimeoutError):
        job.result(0.05)
    viewer.layers.remove(image)
    with pytest.raises(CancelledError, match="“scan” was deleted"):
        job.result()
    assert closed.wait(60)
    assert len(viewer.layers.events.removed.callbacks) == listeners


def test_garbage_is_not_collected_on_a_job_thread():
    """Qt would crash if a running timer were among it."""
    threads = set()

    def note(*_):
        threads.add(threading.current_thread())

    def litter():
        for _ in range(20):
            for _ in range(2000):
                (cycle := []).append(cycle)
            time.sleep(0.005)

    gc.callbacks.append(note)
    try:
        Job(litter).start().result(60)
    finally:
        gc.callbacks.remove(note)
    assert threads == {threading.main_thread()} and gc.get_threshold()[0]
