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
    is_painted,
    past_corrections,
    slice_axis,
    through_outlined_slices,
)
from napari_bayes_us.annotation.volume_region import Cells, Tissue, first_tissue, rescaled
from napari_bayes_us.annotation.volume_slices import slice_outlines
from napari_bayes_us.annotation.volume_surface import LEAST_DOUBT, surface

COARSE, FINE = 40, 80  # cells per axis, at most
PROBIT_TO_LOGIT = 1.7
BETA, OWN_WEIGHT = 0.15, 0.8  # neighbours repeat some of a cell's evidence, so its own is tempered
SLICE_DOUBT = 0.06  # how far outlines from the 2D model are out, as a share of their height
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

    guides = None
    if start is None and not is_painted(marks[box]):
        guides = slice_outlines(level, box, marks, region, options)
    found = bounds(coarse.in_box if guides else region | (coarse.marks == LESION))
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
    marked = marks[crop] == LESION
    if guides:
        drawn, axis = _drawn(guides[0][crop], guides[1], cells), guides[1]
        distance, _ = through_outlined_slices(distance, drawn, cells, axis, False, True)
        doubt = np.full_like(doubt, SLICE_DOUBT * (distance > 0).sum(1).max() + LEAST_DOUBT)
    elif marked.any():
        drawn = _drawn(marked, axis := slice_axis(marked), cells)
        distance, left = through_outlined_slices(distance, drawn, cells, axis, tissue.clear, False)
        doubt = np.maximum(doubt * left, LEAST_DOUBT)
    distance = past_corrections(distance, cells.marks)

    odds = PROBIT_TO_LOGIT * np.where(cells.in_box, distance, np.minimum(distance, -0.5)) / doubt
    odds = potts_log_odds(OWN_WEIGHT * odds.clip(-60, 60), cells.marks, BETA, None, options.seed)
    odds = in_one_piece(odds, cells.marks == LESION, cells.marks == NOT_LESION)
    result = np.full(level.shape, -60, np.float32)
    result[crop] = resized(odds, marked.shape)
    return result


def _drawn(marked: np.ndarray, axis: int, cells: Cells) -> np.ndarray:
    """Each cell's marked share. Of slices that share a cell, those drawn on speak for it."""
    used = marked.any(tuple(a for a in range(3) if a != axis))
    count = cells.level.shape[axis]
    owner = (2 * np.arange(used.size) + 1) * count // (2 * used.size)
    drawn = np.zeros(cells.level.shape, np.float32)
    planes, slices = np.moveaxis(drawn, axis, 0), np.moveaxis(marked, axis, 0)
    for at in np.flatnonzero(used):
        planes[owner[at]] = np.maximum(planes[owner[at]], resized(slices[at], planes.shape[1:]))
    return drawn


def _on_cells(mask: np.ndarray, cells: Cells) -> np.ndarray:
    share = resized(mask, cells.level.shape)
    return share > share.max() / 2
