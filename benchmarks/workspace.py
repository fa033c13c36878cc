"""Annotate with three planes, in a real window. Needs a display: use xvfb-run without one.

With --cpu, times are those of this process's processor, which means more on a busy machine.
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import napari
import numpy as np
import psutil
from common import print_table
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

import napari_bayes_us as bus
from napari_bayes_us.plugin import jobs
from napari_bayes_us.plugin.annotate_widget import AnnotateWidget
from napari_bayes_us.study import worklist

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from hands import SHIFT, Hands
from studies import ellipse, picture

ON_CPU = "--cpu" in sys.argv
HEADER = ["Step", "Until drawn (s)", "Longest stall (s)"]


def settle(seconds=0.0):
    """Handle events until no job runs, and for at least so long."""
    end = time.perf_counter() + seconds
    QApplication.processEvents()
    while jobs.running or time.perf_counter() < end:
        time.sleep(0.002)
        QApplication.processEvents()
    QApplication.processEvents()


@contextmanager
def step(rows, name):
    """The stalls include those of whatever follows later, such as the 3D view and the autosave."""
    clock, own = (time.process_time, time.thread_time) if ON_CPU else (time.perf_counter,) * 2
    beats, heart, start = [own()], QTimer(), clock()
    heart.timeout.connect(lambda: beats.append(own()))
    heart.start(1)
    yield
    settle()
    drawn = clock() - start
    settle(0.6)
    rows.append((name, drawn, float(np.diff([*beats, own()]).max())))


def session(viewer, scan, centre):
    """Outline a lesion of radius 40 and a part inside it, and move the crosshair about."""
    rows, hands = [], Hands(viewer)
    dock = bus.annotate(viewer, scan)
    settle(1)
    for name, radius in (("lesion", 50), ("part", 20)):
        dock.label_name.native.setCurrentText(name)
        with step(rows, f"Box around the {name}"):
            dock.annotator.draw_box(tuple(slice(at - radius, at + radius) for at in centre))
        with step(rows, f"Dab in the {name}"):
            hands.drag(centre[1:])
        with step(rows, f"Accept the {name}"):
            hands.press("Return")
    assert dock.segments().overlaps, "the part was to be nested"
    moves = []
    for number in range(8):
        hands.side = dock.views.panel.sides[0] if number % 2 else None
        with step(moves, ""):
            hands.move_to(np.add(centre[1:], (3 * number + 3, -4 * number)), SHIFT)
    rows.append(("Crosshair, the slowest of 8 moves", *np.max([m[1:] for m in moves], 0).tolist()))
    with step(rows, "Grow the part"):
        hands.click(dock.panel.buttons["Grow"])
    with step(rows, "Undo"):
        hands.click(dock.undo_button)
    return rows


def saving(viewer):
    rows, dock = [], AnnotateWidget(viewer)
    with step(rows, "Save for 3D Slicer"):
        dock.save(worklist.data_folder() / "segments.seg.nrrd")
    with step(rows, "Measure both, to a table"):
        dock.save(worklist.data_folder() / "sizes.csv")
    viewer.layers.clear()
    return rows


def speckle():
    """A dark ball with a bright core, in 256³ voxels."""
    ball, core = (ellipse((128,) * 3, (radius,) * 3, (256,) * 3) for radius in (40, 14))
    return picture(0, ball & ~core)


def lazy_volume(block, read):
    """4 GB in chunks of 128³, with `block` in the middle. It notes each chunk that is read."""

    def chunk(block_id):
        read.add(block_id)
        is_middle = all(at in (5, 6) for at in block_id)
        corner = [128 * (at - 5) for at in block_id]
        return block[tuple(slice(at, at + 128) for at in corner)] if is_middle else plain

    plain = picture(1, np.zeros((128,) * 3, bool))
    return da.map_blocks(chunk, chunks=[(128,) * 12] * 2 + [(128,) * 14], meta=block[:0, :0, :0])


def main(parts):
    viewer, block = napari.Viewer(), speckle()
    viewer.window.resize(1366, 768)
    if "memory" in parts:
        print_table(
            HEADER, session(viewer, bus.Scan(block, "display", 0.2), (128,) * 3) + saving(viewer)
        )
    if "lazy" in parts:
        read, before = set(), psutil.Process().memory_info().rss
        scan = bus.Scan(data := lazy_volume(block, read), "display", 0.2)
        rows = session(viewer, scan, (767,) * 3)
        count, grown = len(read), psutil.Process().memory_info().rss - before
        print_table(HEADER, rows + saving(viewer))
        print(
            f"\nOf {data.nbytes / 1e9:.1f} GB in {data.npartitions} chunks, {count} were read "
            "before saving. "
            f"Resident memory grew by {grown / 1e6:.0f} MB."
        )
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        worklist.platformdirs.user_data_path = lambda *_, **__: Path(folder)
        main({*sys.argv[1:]} - {"--cpu"} or {"memory", "lazy"})
