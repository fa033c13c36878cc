"""The log odds of a lesion in a volume: its region, its surface, then the user's marks."""

import numpy as np

from napari_bayes_us.annotation.outline_options import OutlineOptions
from napari_bayes_us.annotation.posterior import in_one_piece, potts_log_odds
from napari_bayes_us.annotation.prompts import (
    LESION,
    NOT_LESION,
    Box,
    bounds,
    extent,
    grown,
    within,
)
from napari_bayes_us.annotation.resampling import resized, signed_distance
from napari_bayes_us.annotation.volume_guides import (
    past_corrections,
    slice_axis,
    through_outlined_slices,
)
from napari_bayes_us.annotation.volume_region import Cells, Tissue, first_tissue, rescaled
from napari_bayes_us.annotation.volume_surface import K, surface

COARSE, FINE = 40, 80  # cells per axis, at most
PROBIT_TO_LOGIT = 1.7
START_DOUBT = 1.0  # how far another tool's surface is taken to be out, in cells


def volume_log_odds(
    level: np.ndarray,
    box: Box,
    marks: np.ndarray,
    start: np.ndarray | None,
    options: OutlineOptions,
) -> np.ndarray:
    """Each voxel's log odds of being lesion, from log amplitudes with depth on axis 1."""
    coarse = Cells.pooled(level, box, marks, COARSE)
    region = None if start is None else _on_cells(start, coarse) & coarse.in_box
    if region is None or not region.any():
        region = first_tissue(coarse, options.contrast).region()
        for _ in range(5):
            region = Tissue.of(coarse, region).region()

    found = bounds(region)
    near = grown(found, 0.3 * extent(found) + 1, region.shape)
    crop = rescaled(near, region.shape, level.shape)
    cells = Cells.pooled(level[crop], within(box, crop), marks[crop], FINE)
    region = Tissue.of(cells, _on_cells(region[near], cells)).region()
    tissue = Tissue.of(cells, region)
    distance, doubt = surface(tissue, region)

    if start is not None:
        given = signed_distance(_on_cells(start[crop], cells))
        trust = doubt**2 / (doubt**2 + START_DOUBT**2)
        distance, doubt = distance + trust * (given - distance), START_DOUBT * np.sqrt(trust)
    if (marked := marks[crop] == LESION).any():
        distance, remaining = _guided(distance, marked, cells, tissue.clear)
        doubt = np.maximum(doubt * remaining, 0.1)
    distance = past_corrections(distance, cells.marks)

    odds = PROBIT_TO_LOGIT * np.where(cells.in_box, distance, np.minimum(distance, -0.5)) / doubt
    odds = potts_log_odds(K["lam"] * odds.clip(-60, 60), cells.marks, K["beta"], None, options.seed)
    odds = in_one_piece(odds, cells.marks == LESION, cells.marks == NOT_LESION)
    result = np.full(level.shape, -60, np.float32)
    result[crop] = resized(odds, marked.shape)
    return result


def _guided(
    distance: np.ndarray, marked: np.ndarray, cells: Cells, trusted: bool
) -> tuple[np.ndarray, np.ndarray]:
    axis = slice_axis(marked)
    # Where several slices share a cell, those that were drawn on speak for it.
    used = marked.any(tuple(a for a in range(3) if a != axis), keepdims=True)
    count = len(np.moveaxis(distance, axis, 0))
    owner = (2 * np.arange(used.size) + 1) * count // (2 * used.size)
    drawn = np.zeros(distance.shape, np.float32)
    planes, slices = np.moveaxis(drawn, axis, 0), np.moveaxis(marked, axis, 0)
    for at in np.flatnonzero(used):
        planes[owner[at]] = np.maximum(planes[owner[at]], resized(slices[at], planes.shape[1:]))
    return through_outlined_slices(distance, drawn, cells, axis, trusted)


def _on_cells(mask: np.ndarray, cells: Cells) -> np.ndarray:
    share = resized(mask, cells.level.shape)
    return share > share.max() / 2
