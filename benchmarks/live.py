"""How a live run feels in a real window: the first frame, Stop, and the longest stall.

Run it with a display: `xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/live.py`.
"""

import subprocess
import sys
import tempfile
import time

import napari
import numpy as np
from common import print_table, timed
from qtpy.QtCore import QEventLoop, QTimer

import napari_bayes_us as bus
from napari_bayes_us.plugin import jobs
from napari_bayes_us.plugin.layers.conversion import layers_of

SHAPES = ((600, 800), (16, 200, 450), (40, 400, 900))


def spin(until):
    """Run the event loop until `until()`; returns the seconds taken and the longest stall."""
    loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]

    def tick():
        ticks.append(time.perf_counter())
        if until():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(2)
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], float(np.diff(ticks).max())


def pause(seconds):
    end = time.perf_counter() + seconds
    return spin(lambda: time.perf_counter() > end)


def after_click(button, until):
    QTimer.singleShot(0, button.native.click)
    return spin(until)


def feel(viewer, dock, shape):
    viewer.layers.clear()
    data, keywords, _ = layers_of(bus.simulate_skin(7, shape)[0], "scan")[0]
    viewer.add_image(data, **keywords)
    pause(0.3)
    strip = dock.strip
    dock.form.set_values(iterations=100_000, burn_in=10)
    first, starting = after_click(strip.run_button, lambda: len(viewer.layers) > 1)
    _, running = pause(1.5)
    stop, stopping = after_click(strip.stop_button, lambda: "Stopped" in strip.status.text)
    dock.form.set_values(iterations=None, burn_in=None)
    pause(0.1)
    before = strip.job
    whole, again = after_click(
        strip.run_button, lambda: strip.job is not before and not jobs.running
    )
    stall = max(starting, running, stopping, again)
    return "×".join(map(str, shape)), first, stop, stall, whole


def main():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget(
        "napari-bayes-us", "Segmentation with estimated β"
    )
    seconds, stall = spin(lambda: not jobs.running)
    print(f"Loading the sampler as the dock opens: {seconds:.2f} s, longest stall {stall:.2f} s")
    header = ["Scan", "First frame (s)", "Stop, to labels (s)"]
    print_table(
        [*header, "Longest stall (s)", "Whole run (s)"],
        (feel(viewer, dock, shape) for shape in SHAPES),
    )
    viewer.close()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "napari_bayes_us", "demo", folder]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), 1)
    print(f"\n`bayes-us demo`, from start to exit: {seconds:.1f} s")


if __name__ == "__main__":
    main()
