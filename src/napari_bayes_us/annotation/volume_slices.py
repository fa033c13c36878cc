"""Outlining a few slices of a volume with the 2D model, for tissue that one level cannot describe.

Clinical volumes are textured and smoothed by the scanner. The 2D model knows such tissue, so where
it disagrees with the volume's own fit, its outlines guide the surface as a user's would.
"""

import numpy as np

from napari_bayes_us.annotation.outline_image import image_log_odds
from napari_bayes_us.annotation.outline_options import OutlineOptions
from napari_bayes_us.annotation.presence import is_raw_speckle
from napari_bayes_us.annotation.prompts import LESION, Box, bounds, extent, grown
from napari_bayes_us.annotation.resampling import resized
from napari_bayes_us.annotation.volume_guides import slice_axis

AGREEMENT = 0.88  # the Dice between the two models above which the volume's own fit stands
PLACES = (-0.8, -0.55, -0.3, 0.3, 0.55, 0.8)  # of further slices, from one end to the other


def slice_outlines(
    level: np.ndarray, box: Box, marks: np.ndarray, region: np.ndarray, options: OutlineOptions
) -> tuple[np.ndarray, int] | None:
    """Outlines on a few slices and the axis across them, or None if the fitted `region` stands."""
    marked = marks == LESION
    axis = 2 if marked.any() and slice_axis(marked) == 2 else 0
    if axis == 2:
        level, marks, marked, region, box = level.T, marks.T, marked.T, region.T, box[::-1]
    key = int(marked.sum((1, 2)).argmax()) if marked.any() else (box[0].start + box[0].stop) // 2
    if is_raw_speckle(level[key][box[1:]]):
        return None

    def found(image: np.ndarray, box: Box, marks: np.ndarray) -> np.ndarray:
        mask = np.zeros(image.shape, bool)
        mask[box] = image_log_odds(image, box, marks, None, options)[box] > 0
        return mask

    first = found(level[key], box[1:], marks[key])
    fitted = resized(region[key * len(region) // len(level)], first.shape) > 0.5
    if 2 * (first & fitted).sum() >= AGREEMENT * (first.sum() + fitted.sum()) or not first.any():
        return None

    column = int(first.sum(0).argmax())
    crossing = np.zeros(level.shape[1::-1], np.uint8)
    crossing[:, key] = first[:, column]
    side = found(level[:, :, column].T, box[1::-1], crossing) | (crossing > 0)
    span, around = bounds(side)[1], bounds(first)
    outlines = np.zeros(level.shape, bool)
    outlines[key] = first
    for place in PLACES:
        at = round((span.start + span.stop - 1 + place * (span.stop - span.start)) / 2)
        if at != key and span.start <= at < span.stop:
            smaller = grown(
                around, extent(around) * (0.8 * np.sqrt(1 - place**2) - 0.5), first.shape
            )
            outlines[at] = found(level[at], smaller, marks[at])
    return (outlines.T if axis == 2 else outlines), axis
