"""Annotating in a real window, and batch and export. Needs a display: use xvfb-run without one."""

import csv
import sys
import tempfile
import time
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from common import DATA, print_table, timed, yardstick

import napari_bayes_us as bus
from napari_bayes_us.study import worklist

sys.path.append(str(Path(__file__).parents[1] / "tests"))
prompts = yardstick("prompts")


def breast_table(folder, count):
    """A case table with the benchmark's boxes, and each case's box and radiologist's mask."""
    folder.mkdir()
    rows, cases = [("path", "spacing", "box")], []
    for row in list(csv.DictReader((DATA / "breast/cases.csv").open()))[:count]:
        stem = DATA.resolve() / f"breast/case{int(row['case']):03d}"
        truth = iio.imread(f"{stem}_tumor.png") > 0
        box = prompts.loose_box(truth, int(row["case"]))
        rows.append((f"{stem}.png", row["pixel_mm"], ",".join(f"{s.start}:{s.stop}" for s in box)))
        cases.append((box, truth))
    with (folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "cases.csv", cases


def volumes(folder, count):
    folder.mkdir()
    cases = []
    for seed in range(count):
        scan, labels = bus.simulate_skin(seed)
        bus.write(folder / f"{seed}.nrrd", scan)
        cases.append((prompts.loose_box(labels == 1, seed), labels == 1))
    return folder, cases


def annotate(viewer, source, cases):
    """Median seconds from the end of each gesture until its result has been drawn."""
    from hands import Hands
    from qtpy.QtWidgets import QApplication

    from napari_bayes_us.plugin import jobs

    def until_drawn(start):
        QApplication.processEvents()
        while jobs.running:
            time.sleep(0.001)
            QApplication.processEvents()
        QApplication.processEvents()
        return time.perf_counter() - start

    def gesture(make, *arguments):
        make(*arguments)
        return until_drawn(hands.last_event)

    dock = viewer.window.add_plugin_dock_widget("napari-bayes-us", "Worklist")[1]
    dock.proposals.wanted.value = False  # learning goes on in the background, and is timed apart
    dock.open(source)
    hands, seconds = Hands(viewer), []
    until_drawn(0)
    for box, truth in cases[:-1]:
        hands.press("Escape")
        middle = np.argwhere(prompts.first_scribbles(truth, truth.ndim == 3)).mean(axis=0)
        if truth.ndim == 3:
            viewer.dims.set_current_step(0, int(middle[0]))
        steps = [(hands.box, box), (hands.drag, middle[-2:]), (hands.press, "Return")]
        seconds.append([gesture(*step) for step in [*steps, (hands.press, "N")]])
    return np.median(seconds, axis=0).tolist()


def window_rows(scratch):
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    yield "Breast images", *annotate(viewer, *breast_table(scratch / "2d", 8))
    yield "16×200×450", *annotate(viewer, *volumes(scratch / "3d", 4))
    viewer.close()


def batch_rows(scratch):
    bus.export(bus.batch(breast_table(scratch / "warm", 1)[0]).worklist, scratch / "out")
    for count in (12, 124):
        table, _ = breast_table(scratch / f"{count}", count)
        first, again = (timed(lambda t=table: bus.batch(t), 1)[0] for _ in range(2))
        yield count, first, again, timed(lambda t=table: bus.export(t, scratch / "out"), 1)[0]


if __name__ == "__main__":
    parts = sys.argv[1:] or ["window", "batch"]
    with tempfile.TemporaryDirectory() as name:
        worklist.platformdirs.user_data_path = lambda *_, **__: Path(name)  # leave Resume alone
        if "window" in parts:
            header = ["Scans", "Box (s)", "Dab (s)", "Accept and save (s)", "Next case (s)"]
            print_table(header, window_rows(Path(name)))
        if "batch" in parts:
            header = ["Breast cases", "Batch (s)", "Batch again (s)", "Export (s)"]
            print_table(header, batch_rows(Path(name)))
