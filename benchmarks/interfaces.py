"""What a user waits for: start-up, and each function and subcommand on two sizes of scan."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import print_table, timed
from scipy import ndimage

import napari_bayes_us as bus

SHAPES = ((14, 220, 470), (35, 440, 940))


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


def jobs(folder, shape):
    """Each job's seconds in a warm Python process, and as a command from file to file."""
    scan, truth = bus.simulate_skin(5, shape)
    source, labels = folder / f"{shape[0]}.nrrd", folder / f"{shape[0]}.seg.nrrd"
    bus.write(source, scan)
    bus.write(labels, truth, scan=scan)
    tight = ndimage.find_objects(truth)[0]
    box = tuple(
        slice(max(0, s.start - n // 10), s.stop + n // 10)
        for s, n in zip(tight, shape, strict=True)
    )
    typed = ",".join(f"{side.start}:{side.stop}" for side in box)
    store, out = folder / f"{shape[0]}.ome.zarr", folder / "out.seg.nrrd"
    calls = {
        "segment": (lambda: bus.segment(scan), source, out),
        "reconstruct": (lambda: bus.reconstruct(scan).mean, source, folder / "sharp.nrrd"),
        "outline": (lambda: bus.outline(scan, box), source, out, "--box", typed),
        "measure": (
            lambda: bus.measure(truth, label=1, scan=scan),
            labels,
            "--scan",
            source,
            "--label",
            1,
        ),
        "laws": (lambda: bus.compare_laws(scan), source),
        "convert": (lambda: bus.write(store, bus.read(source)), source, store),
        "info": (lambda: bus.read(source), source),
    }
    return {
        name: (timed(call, 2)[0], command(name, *rest)) for name, (call, *rest) in calls.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(["Start-up", "Seconds"], start_up(Path(name)))
        small, large = (jobs(Path(name), shape) for shape in SHAPES)
        header = ["Job", "Python, 1.4 M", "Command, 1.4 M", "Python, 14 M", "Command, 14 M"]
        print_table(header, ((job, *small[job], *large[job]) for job in small))
