"""Outlining one lesion from a box, scribbles or another tool's mask."""

from typing import Any

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.annotation.lesion import Lesion
from napari_bayes_us.annotation.outline_options import OutlineOptions
from napari_bayes_us.annotation.prompts import LESION, Box, bounds, checked_prompts, extent, grown
from napari_bayes_us.errors import InputError
from napari_bayes_us.scan import Array, Scan, as_scan
from napari_bayes_us.speckle.envelope import envelope


def outline(
    scan: Scan | Array,
    box: Box | None = None,
    scribbles: Array | None = None,
    *,
    start: Array | None = None,
    **options: Any,
) -> Lesion:
    """Outline one lesion."""
    scan = as_scan(scan)
    OutlineOptions.from_keywords(options)
    given = checked_prompts(scan.shape, box, scribbles, start)
    inside = given.marks == LESION if given.start is None else given.start
    area = given.box or grown(bounds(inside), np.array(scan.shape) / 4, scan.shape)
    image = np.asarray(envelope(scan)[area], np.float32)
    if scan.signal != "display":
        image = np.log(image + 1e-3 * image.mean() + 1e-30)
    image = ndimage.gaussian_filter(image, extent(area) / 50)
    axes = np.ix_(*(np.linspace(-1, 1, n) for n in image.shape))
    radius = np.sqrt(sum(axis**2 for axis in axes))
    core = inside[area] if inside.any() else radius <= max(0.3, radius.min())
    level, around = image[core].mean(), image[radius > 0.9].mean()
    if level == around:
        raise InputError("No lesion was found in the box. Draw it around the lesion.")
    odds = 8 * ((image - around) / (level - around) - 0.5).clip(-1, 0.5) + 6 * (0.7 - radius)
    probability = np.zeros(scan.shape, np.float32)
    probability[area] = special.expit(odds)
    probability[given.marks > 0] = given.marks[given.marks > 0] == LESION
    marks = None if scribbles is None else given.marks
    return Lesion(scan, probability > 0.5, probability, given.box, marks)
