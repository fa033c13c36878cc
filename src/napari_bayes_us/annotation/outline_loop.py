"""The log odds of a lesion through a cine loop, where it stays in view rather than tapering off."""

from itertools import pairwise

import numpy as np

from napari_bayes_us.annotation.outline_image import image_log_odds
from napari_bayes_us.annotation.outline_options import OutlineOptions
from napari_bayes_us.annotation.prompts import LESION, Box

KEY_FRAMES = 16  # besides the marked ones


def loop_log_odds(
    level: np.ndarray,
    box: Box,
    marks: np.ndarray,
    start: np.ndarray | None,
    options: OutlineOptions,
) -> np.ndarray:
    """2D outlines of key frames, blended between them. The axes are time, depth and lateral."""
    frames = np.linspace(box[0].start, box[0].stop - 1, KEY_FRAMES).round().astype(int)
    drawn = marks.any((1, 2)) if start is None else (marks | start).any((1, 2))
    keys = np.union1d(frames, np.flatnonzero(drawn))
    dabbed = np.flatnonzero((marks == LESION).any((1, 2)))
    odds = np.zeros(level.shape, np.float32)
    for key in keys:
        own = marks[key]
        if len(dabbed) and key not in dabbed:  # the nearest frame's dab points the lesion out
            own = np.where(own, own, marks[dabbed[np.abs(dabbed - key).argmin()]] == LESION)
        given = start[key] if start is not None and start[key][box[1:]].any() else None
        odds[key] = image_log_odds(level[key], box[1:], own, given, options)
    for before, after in pairwise(keys):
        for frame in range(before + 1, after):
            share = np.float32((frame - before) / (after - before))
            odds[frame] = (1 - share) * odds[before] + share * odds[after]
    return odds
