"""How `segment` scales: with size, out of core, and on a cluster.

    python benchmarks/scale.py [growth] [cluster] [out_of_core]

The last needs Linux, about 15 GB of temporary disk and some minutes.
"""

import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
from common import print_table, run_sections, yardstick

import napari_bayes_us as bus

PLAIN = {"speckle": "independent", "chains": 1, "beta": 1.0}


def tiled(shape, correlated=False):
    """An 8-bit volume of any size, from mirrored copies of a phantom."""
    shared, size = yardstick("phantoms"), (64, 256, 256)
    tile = shared.display((shared.skin if correlated else shared.mixture)(0, size)[0])
    tile = np.pad(tile, [(0, n) for n in size], mode="symmetric")
    copies = [-(-n // m) for n, m in zip(shape, tile.shape, strict=True)]
    return da.tile(da.from_array(tile, chunks=size), copies)[tuple(map(slice, shape))]


def run(scan, iterations, **options):
    """The result, and the mean nanoseconds per voxel and iteration, set-up and output aside."""
    stamps = []
    for state in bus.sample(scan, iterations=iterations, **options):
        if state.phase in ("burn-in", "sampling"):
            stamps.append(time.perf_counter())
    return state.result(), np.diff(stamps[2:]).mean() / np.prod(scan.shape, dtype=float) * 1e9


def growth():
    def row(shape):
        volume = np.asarray(tiled(shape))
        return shape, volume.size / 1e6, *(run(volume, 40, workers=n, **PLAIN)[1] for n in (1, 2))

    shapes = [(16, 200, 450), (80, 400, 450), (400, 600, 600)]
    print_table(["Shape", "Million voxels", "ns per voxel", "On two threads"], map(row, shapes))


def cluster():
    from distributed import Client

    warnings.filterwarnings("ignore", "Sending large graph")  # the phantom's tile
    volume, results = tiled((512,) * 3), []
    for workers in (1, 2):
        settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with Client(n_workers=workers, **settings):
            before = []
            for state in bus.sample(volume, iterations=60, **PLAIN):
                if state.phase in ("burn-in", "sampling"):
                    before.append((time.perf_counter(), psutil.net_io_counters().bytes_sent))
        seconds, traffic = np.diff(before[2:], axis=0).mean(axis=0)
        results.append((workers, seconds, results[0][1] / seconds if results else 1, traffic / 1e6))
    print_table(
        ["Worker processes", "Seconds per iteration", "Speed-up", "MB per iteration"], results
    )


def one_file(source, target, options):
    """In a process of its own, so that its peak memory can be read."""
    began = time.perf_counter()
    result, speed = run(bus.read(source), 24, memory="2GB", **options)
    bus.write(target, result)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    sys.stdout.buffer.write(pickle.dumps((speed, time.perf_counter() - began, peak)))


def out_of_core():
    def row(name, options, target):
        correlated = "speckle" not in options
        inside = run(np.asarray(tiled((512,) * 3, correlated)), 24, **options)[1]
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "scan.ome.zarr"
            bus.write(source, bus.Scan(tiled((1024,) * 3, correlated)))
            call = f"one_file({str(source)!r}, {str(Path(folder) / target)!r}, {options})"
            done = subprocess.run(
                [sys.executable, "-c", f"from scale import one_file; {call}"],
                cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True,
            )  # fmt: skip
        speed, seconds, peak = pickle.loads(done.stdout)
        return name, target, speed, speed / inside, seconds, peak

    header = ["1024³", "To", "ns per voxel", "× in memory", "Seconds in all", "Peak GB"]
    cases = [("independent", PLAIN, "out.seg.nrrd"), ("default", {}, "out.ome.zarr")]
    print_table(header, (row(*case) for case in cases))


if __name__ == "__main__":
    run_sections(growth, cluster, out_of_core)
