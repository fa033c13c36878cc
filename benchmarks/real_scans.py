"""`segment` on real scans with experts' masks, beside blur and Otsu.

python benchmarks/real_scans.py [lesions] [planted] [volumes]

The model was developed on the cases that `DEVELOPMENT` picks. The others are reported.
"""

from dataclasses import replace

import numpy as np
from common import DATA, print_table, run_sections, timed, yardstick
from scipy import ndimage
from skimage.filters import threshold_multiotsu
from skimage.io import imread

import napari_bayes_us as bus
from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.speckle.echoes import log_amplitude
from napari_bayes_us.speckle.envelope import envelope

DEVELOPMENT, REPORTED = np.s_[0::2], np.s_[1::2]
ORGANS = {
    "breast": ("breast", "_tumor"),
    "liver": ("train/liver", "_mask"),
    "carotid": ("train/carotid", "_mask"),
    "breast, another scanner": ("train/breast_busbra", "_mask"),
    "nerve or vessel": ("train/nerve_vessel", "_mask"),
    "fetal head": ("train/fetal_head", "_mask"),
}
RF = ("MouseLiverRF.mha", "EyeRoundOverChuck_5.0MHz_20V.mha")
VOLUMES = ("test_only/brain_3d.nii.gz", "scans/SpinePhantomFreehandReconstructed.mha")
SURE = 0.95


def around(mask):
    """The box of three times the mask's extent."""
    return tuple(slice(max(0, 2 * s.start - s.stop), 2 * s.stop - s.start) for s in bounds(mask))


def lesion_cases(organ, part=REPORTED, count=12):
    """Evenly spread (scan, mask) pairs, cut to the region around the lesion."""
    folder, suffix = ORGANS[organ]
    paths = sorted((DATA / folder).glob(f"*{suffix}.png"))
    paths = paths[part] if organ in ("breast", "liver") else paths
    for path in paths[:: max(1, len(paths) // count)][:count]:
        mask = imread(path, as_gray=True) > 0
        if organ == "nerve or vessel":  # the largest of several
            pieces = ndimage.label(mask)[0]
            mask = pieces == np.bincount(pieces[mask]).argmax()
        image = bus.read(path.with_name(path.name.replace(suffix, ""))).data
        yield bus.Scan(image[around(mask)], "display"), mask[around(mask)]


def planted_cases(seeds):
    """The envelope of real RF, in which an ellipse is turned down by 12 dB."""
    for seed in seeds:
        rng, scan = np.random.default_rng(seed), bus.read(DATA / "scans" / RF[seed % 2])
        lines = np.moveaxis(np.asarray(scan.data, np.float32), scan.depth_axis, -1)
        rf = (lines[rng.integers(len(lines))] if lines.ndim == 3 else lines).T
        centre, radii = rng.uniform(0.35, 0.65, 2), rng.uniform(0.07, 0.14, 2)
        places = np.indices(rf.shape).T / rf.shape
        mask = (np.square((places - centre) / radii).sum(axis=-1) < 1).T
        echo = envelope(bus.Scan(rf * 10 ** (-12 * mask / 20), "rf", depth_axis=0))
        yield bus.Scan(np.asarray(echo)[around(mask)], "envelope"), mask[around(mask)]


def best_piece(labels, mask):
    """The Dice of the connected piece of one class that matches the mask best."""
    best = 0.0
    for label in np.unique(labels[labels > 0]):
        pieces = ndimage.label(labels == label)[0]
        sizes = np.bincount(pieces.ravel())
        shared = np.bincount(pieces[mask], minlength=len(sizes))
        best = max(best, (2 * shared / (sizes + mask.sum()))[1:].max())
    return float(best)


def blur_and_otsu(scan):
    blurred = ndimage.gaussian_filter(log_amplitude(scan), 3)
    return 1 + np.digitize(blurred, threshold_multiotsu(blurred, 3))


def judged(scan, mask):
    result = bus.segment(scan)
    mirrored = bus.segment(replace(scan, data=scan.data[:, ::-1].copy()), seed=1)
    sure, inside = result.uncertainty < 1 - SURE, result.labels > 0
    both = sure & (mirrored.uncertainty < 1 - SURE)[:, ::-1]
    clash = (both & (result.labels != mirrored.labels[:, ::-1]))[inside].mean()
    dice = best_piece(result.labels, mask), best_piece(blur_and_otsu(scan), mask)
    converged = (result.converged + mirrored.converged) / 2
    return *dice, converged, clash > 0.02, sure[inside].mean()


def print_judged(groups):
    def row(name, cases):
        scores = np.array([judged(*case) for case in cases])
        ours, theirs, *shares = scores.mean(axis=0)
        return name, len(scores), f"{ours:.2f}", f"{theirs:.2f}", *(f"{s:.0%}" for s in shares)

    header = ["Scans", "Number", "Dice", "Blur and Otsu", "Converged", "Sure and unstable", "Sure"]
    print_table(header, (row(*group) for group in groups.items()))


def lesions():
    print_judged({organ: lesion_cases(organ) for organ in ORGANS})


def planted():
    print_judged({"12 dB down in real RF": planted_cases(range(100, 106))})


def volumes():
    """The default job, on one thread, as a number of baseline sweeps of 16×200×450 voxels."""
    sweep = yardstick("baseline").seconds_per_sweep(*yardstick("phantoms").skin(0))

    def row(name):
        scan = bus.read(DATA / name)
        scan = replace(scan, data=np.asarray(scan.data))
        bus.segment(scan, iterations=2)
        seconds, result = timed(lambda: bus.segment(scan, workers=1), 1)
        return name, result.status, result.iterations, round(seconds / sweep)

    print_table(["Volume", "Ending", "Iterations", "Baseline sweeps"], map(row, VOLUMES))


if __name__ == "__main__":
    run_sections(lesions, planted, volumes)
