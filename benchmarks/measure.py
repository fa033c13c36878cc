"""Coverage of the intervals of segmentations and outlines, and the speed of `measure`.

python benchmarks/measure.py [segmentations] [outlines] [speed]
"""

import tempfile
import tracemalloc
from itertools import chain

import measure_cases as cases
import numpy as np
import zarr
from common import print_table, run_sections, timed

import napari_bayes_us as bus

LENGTHS = ("thickness", "diameter", "top_depth", "deepest_depth", "layer_thickness")
AXES = ("diameter", "major_diameter", "minor_diameter")
SHAPES = {
    2: ("area", "thickness", *AXES, "perimeter", "sphericity"),
    3: ("volume", "thickness", *AXES, "middle_diameter", "surface_area", "sphericity"),
}


def coverage(title, records):
    size = "volume" if "volume" in records[0]["held"] else "area"
    held = [np.mean([each["held"][name] for each in records]) for name in (size, *LENGTHS)]
    widths = np.quantile([each["widths"][size] for each in records], [0.5, 0.9])
    return [title, len(records), "{:.0%}, {:.0%}".format(*widths), *(f"{x:.0%}" for x in held)]


def print_coverage(groups):
    header = ["Cases", "Count", "Width of size: median, 90th centile", "Size", *LENGTHS]
    print_table(header, (coverage(*group) for group in groups.items()))


def segmentations():
    families = (cases.standard, cases.skin, cases.simulated, cases.scene, cases.mottled)
    records = {
        ndim: list(cases.phantom_segmentations(dict.fromkeys(families, seeds), ndim))
        for ndim, seeds in ((3, range(900, 903)), (2, range(900, 906)))
    }
    print_coverage({f"Labels of `segment`, {ndim}D": each for ndim, each in records.items()})


def outlines():
    """How often each size's interval holds that of the true mask, and its median width."""
    from outline import MOST, clicks, some
    from outline_cases import heart, held_out, prostates, revolved

    def images(organs):
        return [(bus.Scan(a, "display"), b) for organ in organs.values() for a, b in some(organ)]

    def row(title, items):
        results = []
        for seed, (scan, truth) in enumerate(items):
            lesion = bus.outline(scan, *clicks.first(truth, np.random.default_rng(seed)))
            measured, true = bus.measure(lesion), bus.measure(truth, scan=scan)
            pairs = [(measured[name], true[name].value) for name in SHAPES[scan.ndim]]
            results.append([(x.low <= t <= x.high, (x.high - x.low) / t) for x, t in pairs])
        held, widths = np.transpose(results, (2, 1, 0))
        cells = zip(held.mean(1), np.median(widths, 1), strict=True)
        return title, len(results), *("{:.0%} ({:.0%})".format(*cell) for cell in cells)

    groups = {
        2: {"Held-out patients": images(held_out()), "Heart": images(heart())},
        3: {
            "Prostates": some(prostates() * 4),
            "Revolved": map(revolved, range(3 * min(MOST, 24))),
        },
    }
    for ndim, group in groups.items():
        print_table(["Held (width)", "Count", *SHAPES[ndim]], (row(*x) for x in group.items()))


def simpleitk(mask, spacing):
    """Volume, longest diameter and border contact, as 3D Slicer's Segment Statistics gets them."""
    import SimpleITK as sitk

    image, statistics = (
        sitk.GetImageFromArray(mask.view("u1")),
        sitk.LabelShapeStatisticsImageFilter(),
    )
    image.SetSpacing(spacing[::-1])
    statistics.ComputeFeretDiameterOn()
    statistics.ComputePerimeterOff()
    statistics.Execute(image)


def in_memory():
    for shape in ((500, 600), (16, 200, 450)):
        scan, truth = bus.simulate_skin(7, shape, gel=True)
        mask, size = truth == 1, "×".join(map(str, shape))
        lesion = bus.Lesion(scan, mask, mask * np.float32(0.95))
        yield f"An outline, {size}", timed(lambda lesion=lesion: bus.measure(lesion))[0], ""
        ours = timed(lambda mask=mask: bus.measure(mask))[0]
        peer = timed(lambda mask=mask, scan=scan: simpleitk(mask, scan.spacing))[0]
        yield f"A mask alone, {size}", ours, f"{peer / ours:.1f}× SimpleITK's speed"


def out_of_core(side=512):
    with tempfile.TemporaryDirectory() as folder:
        labels = zarr.create_array(folder, shape=(side,) * 3, chunks=(32, 256, 256), dtype="u1")
        y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
        for start in range(0, side, 32):
            z = np.linspace(-1, 1, side)[start : start + 32, None, None]
            labels[start : start + 32] = (y / 0.5) ** 2 + (x / 0.9) ** 2 < 1 - (z / 0.7) ** 2
        tracemalloc.start()
        seconds = timed(lambda: bus.measure(labels, 1, memory="100MB"), 1)[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    yield f'Zarr labels, {side}³, `memory="100MB"`', seconds, f"peak {peak / 1e6:.0f} MB"


def speed():
    print_table(["Job", "Seconds", "Note"], chain(in_memory(), out_of_core()))


if __name__ == "__main__":
    run_sections(segmentations, outlines, speed)
