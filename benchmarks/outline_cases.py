"""Scans with a known structure, on none of which the outlining network was trained."""

import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import DATA
from PIL import Image
from scipy import ndimage

import napari_bayes_us as bus

sys.path.append(str(Path(__file__).parents[1] / "training"))
import scans

HEART = {"left ventricle": 1, "left atrium": 3, "myocardium": 2}


@cache
def held_out():
    """By organ, (image, mask) of the patients that training left out."""
    organs = defaultdict(list)
    for case in scans.cases(DATA):
        if case.held_out:
            organs[case.organ.replace("_", " ")].append((case.image, case.mask))
    return dict(organs)


def heart():
    paths = sorted((DATA / "test_only/heart").glob("???.png"))
    pairs = [[np.array(Image.open(p.with_stem(p.stem + s))) for s in ("", "_mask")] for p in paths]
    return {name: [(image, mask == k) for image, mask in pairs] for name, k in HEART.items()}


def _with_labels(path):
    return bus.read(path), np.asarray(bus.load(str(path).replace(".nii", "_mask.nii")).labels)


def prostates():
    found = map(_with_labels, sorted((DATA / "test_only/prostate_3d").glob("???.nii.gz")))
    return [(scan, labels > 0) for scan, labels in found]


def cine(label=1, as_loop=True):
    scan, labels = _with_labels(DATA / "test_only/heart_cine/000.nii.gz")
    return replace(scan, time_axis=0, affine=None) if as_loop else scan, labels == label


def lobed(rng, shape, centre, radii):
    """Each voxel's distance from the middle of a lobed ellipsoid, as a share of its radius."""
    axes = np.array(np.meshgrid(*map(np.arange, shape), indexing="ij"), np.float32)
    offsets = ((axes.T - centre) / radii).T
    reach = np.linalg.norm(offsets, axis=0) + 1e-6
    waves = np.tensordot(rng.normal(0, 1.5, (6, len(shape))), offsets / reach, 1)
    return reach / np.exp(0.06 * np.sin(waves.T + rng.uniform(0, 7, 6)).T.sum(0)), offsets


def revolved(seed, side=96):
    """A real image turned about the beam through its structure, and bent to a lobed solid."""
    rng = np.random.default_rng(seed)
    organ = held_out()[("breast", "liver", "nerve")[seed % 3]]
    radii = rng.uniform(0.17, 0.3, 3) * side
    reach, (across, down, along) = lobed(rng, (side,) * 3, rng.uniform(0.45, 0.55, 3) * side, radii)
    tilt, right = np.arctan2(np.hypot(across, along), down), np.arctan2(across, along)
    right = (1 + np.cos(right + rng.uniform(0, 7))) / 2
    image, mask = organ[rng.integers(len(organ))]
    centre, angles = np.argwhere(mask).mean(0), np.linspace(-np.pi, np.pi, 181)
    rays = np.multiply.outer([np.cos(angles), np.sin(angles)], np.arange(600))
    radius = ndimage.map_coordinates(mask, rays + centre[:, None, None], order=0).sum(1) + 1.0
    smooth = ndimage.gaussian_filter(image.astype("f4"), radius.mean() / radii.mean() / 3)
    volume = 0
    for angle, weight in ((tilt, right), (-tilt, 1 - right)):
        distance = reach * np.interp(angle, angles, ndimage.gaussian_filter1d(radius, 2))
        places = centre[0] + distance * np.cos(angle), centre[1] + distance * np.sin(angle)
        volume += weight * ndimage.map_coordinates(smooth, places, order=1, mode="mirror")
    grain = ndimage.gaussian_filter(rng.normal(size=reach.shape), 0.7)
    return bus.Scan(volume * (1 + 0.1 * grain / grain.std()), "display"), reach < 1


@cache
def _real(name):
    scan = bus.read(DATA / name)
    return scan, np.asarray(bus.envelope(scan), np.float32)


def planted(name, seed):
    """Part of a real scan with a lobed lesion planted in it, 6 to 12 dB darker than it was."""
    rng, (scan, level) = np.random.default_rng(seed), _real(name)
    shape = np.array(scan.shape)
    radii = np.where(shape > 8, rng.uniform(0.07, 0.12, scan.ndim), 1) * shape

    def around(centre, reach):
        ends = np.array([centre - reach * radii, centre + reach * radii]).clip(0).astype(int)
        return tuple(slice(*each) for each in ends.T)

    # Where the tissue is bright, and evenly so.
    centres = np.where(shape > 8, rng.uniform(0.25, 0.75, (80, scan.ndim)), 0.5) * shape
    centre = max(centres, key=lambda each: np.quantile(level[around(each, 1.4)].ravel()[::7], 0.2))
    crop = around(centre, 2.6)
    data = np.asarray(scan.data[crop])
    inside = lobed(rng, data.shape, centre - [side.start for side in crop], radii)[0] < 1
    down = rng.uniform(6, 12) * ndimage.gaussian_filter(inside.astype("f4"), 0.7 * (shape > 8))
    gain = 1 - down / 24 if scan.signal == "display" else 10 ** (-down / 20)
    return bus.Scan(data * gain, scan.signal, scan.spacing, scan.depth_axis), inside
