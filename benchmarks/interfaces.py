"""What a user waits for: start-up, and each job on real scans, alone and beside other work."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from common import DATA, print_table, timed

import napari_bayes_us as bus

BUSY = [sys.executable, "-c", "while True: pass"]


def python(*words, **environment):
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | environment)
    return timed(lambda: run([sys.executable, *map(str, words)]), 1 if environment else 2)[0]


def command(*words, **environment):
    return python("-m", "napari_bayes_us", *words, **environment)


def start_up(folder):
    yield "import napari_bayes_us", python("-c", "import napari_bayes_us")
    yield "bayes-us --help", command("--help")
    yield "bayes-us demo, compiling", command("demo", folder, NUMBA_CACHE_DIR=str(folder / "cache"))
    yield "bayes-us demo", command("demo", folder)


def scans():
    """Each with a box around a structure in it, unless it is RF."""
    yield "Heart image", bus.read(DATA / "test_only/heart/000.png"), np.s_[30:150, 80:165]
    prostate = bus.read(DATA / "test_only/prostate_3d/001.nii.gz")
    yield "Prostate", prostate, np.s_[44:45, 15:110, 8:76]
    yield "Brain", bus.read(DATA / "test_only/brain_3d.nii.gz"), np.s_[172:173, 78:138, 92:142]
    rf = bus.read(DATA / "scans/MouseLiverRF.mha")
    yield "Mouse RF", rf, None
    yield "Mouse RF, ten times", replace(rf, data=np.tile(rf.data, (10, 1, 1))), None


def jobs(folder, scan, box):
    """By subcommand, the same job in Python and the command's arguments."""
    source, mask, out = (folder / name for name in ("scan.nrrd", "mask.seg.nrrd", "out.seg.nrrd"))
    bus.write(source, scan)
    yield "segment", lambda: bus.segment(scan), (source, out)
    if box is None:
        yield "reconstruct", lambda: bus.reconstruct(scan).mean, (source, folder / "sharp.nrrd")
        yield "maps", lambda: bus.maps(scan), (source, folder / "maps.nrrd")
        yield "laws", lambda: bus.compare_laws(scan), (source,)
        return
    lesion, wider = bus.outline(scan, box), count(1)
    bus.write(mask, lesion)

    def outline():  # with another box each time, since the network remembers its answers
        return bus.outline(scan, (*box[:-1], slice(box[-1].start, box[-1].stop + next(wider))))

    typed = ",".join(f"{side.start}:{side.stop}" for side in box)
    yield "outline", outline, (source, out, "--box", typed)
    yield "measure", lambda: bus.measure(lesion), (mask, "--scan", source)
    yield "compare", lambda: bus.compare(lesion, lesion), (mask, mask)


def rows():
    for title, scan, box in scans():
        with tempfile.TemporaryDirectory() as folder:
            for name, call, arguments in jobs(Path(folder), scan, box):
                alone = timed(call, 2)[0]
                with subprocess.Popen(BUSY) as other:
                    try:
                        beside = timed(call, 1)[0]
                    finally:
                        other.kill()
                size = f"{title}, {scan.data.size / 1e6:.2g} M"
                yield size, name, alone, beside, command(name, *arguments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(["Start-up", "Seconds"], start_up(Path(name)))
    print_table(["Scan and voxels", "Job", "Python", "Beside a busy process", "Command"], rows())
