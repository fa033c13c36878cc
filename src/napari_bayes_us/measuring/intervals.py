"""90% intervals of the sizes and depths of a segmentation's classes. An empirical step.

The sampler's own spread is far too narrow: it knows of the speckle, but not that blur moves an
edge, nor that the model may be wrong. So each error is predicted from a few clues, by a
regression that benchmarks/measure_fit.py fits to phantoms.
"""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds, grown, sides
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.speckle.echoes import Echoes

CALIBRATION = Path(__file__).with_name("intervals.json")
DEPTHS = ("top_depth", "deepest_depth")
CLUES = (
    "doubt",  # the posterior's expected error, as a share of the size
    "grain",  # the share of the size that lies within one speckle of the edge
    "axial_grain",  # the same along the beam alone
    "finest_grain",  # the speckle's least width, in voxels
    "speckles",  # thousands of them, inside
    "rows",  # the mean length along the beam
    "wrinkle",  # how often a line across the beam enters more than once
    "contrast",  # the step across the edge, over the unevenness on both sides
    "clutter",  # the unevenness outside, over that of speckle
    "mottle",  # the same inside
    "blur",  # how much of the step comes at the edge itself
    "dark",  # 1 for a dark lesion, -1 for a bright one
    "skew",  # of the speckle; a scanner's processing takes it away
)
FARTHEST = 3  # deviations from the fitted cases, beyond which a clue says no more


def clues_to(
    mask: np.ndarray, probability: np.ndarray, echoes: Echoes, depth_axis: int
) -> dict[str, float]:
    """How well the edge of `mask` can be known: the `CLUES`, all but the last two as logarithms."""
    box, widths = bounds(mask), np.maximum(echoes.widths, 1)
    reach = np.ceil(np.maximum(2 * widths, np.multiply(0.1, sides(box))))
    box = grown(box, 2 * reach, mask.shape)
    mask, known, size = mask[box], echoes.inside[box], np.count_nonzero(mask)
    faces = np.array([np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(mask.ndim)])
    shares = np.maximum(faces, 1) * widths / size
    across = max(axis for axis in range(mask.ndim) if axis != depth_axis)
    level = echoes.levels(box)
    smooth = ndimage.uniform_filter(level, 2 * widths.round().astype(int) - 1)
    step, inner, outer = _across_edge(smooth, mask, known, reach)
    edge_step = _across_edge(level, mask, known, np.ceil(widths / 2))[0]
    grains = (level - smooth)[known] if known.any() else np.zeros(1)
    speckle = grains.std(dtype=float) + 1e-9
    skew = np.clip(np.mean(grains * grains * grains, dtype=float) / speckle**3, -1.5, 0.5)
    ratios = {
        "doubt": abs(probability[box] - mask).sum(dtype=float) / size,
        "grain": shares.sum(),
        "axial_grain": shares[depth_axis],
        "speckles": size / widths.prod() / 1e3,
        "finest_grain": widths.min(),
        "mottle": inner / speckle,
        "wrinkle": faces[across] / 2 / np.count_nonzero(mask.any(across)) - 0.99,
        "contrast": abs(step) / (np.hypot(inner, outer) + 1e-9),
        "clutter": outer / speckle,
        "blur": np.clip(edge_step / (step or 1), 0.1, 2),
    }
    clues = {name: float(np.log(np.clip(ratio, 1e-4, 1e2))) for name, ratio in ratios.items()}
    rows = size / np.count_nonzero(mask.any(depth_axis))
    return clues | {
        "rows": float(np.log(rows)),
        "dark": 1.0 if step > 0 else -1.0,
        "skew": float(skew),
    }


def _across_edge(
    level: np.ndarray, mask: np.ndarray, known: np.ndarray, reach: np.ndarray
) -> tuple[float, float, float]:
    """The rise from the rim within `reach` of the edge to the rim outside, and their deviations."""
    covered = ndimage.uniform_filter(mask.astype(np.float32), 2 * reach.astype(int) + 1)
    rim = known & (abs(covered - 0.5) < 0.5 - 1e-4)
    inner, outer = level[rim & mask], level[rim & ~mask]
    if not (inner.size and outer.size):
        return 0.0, 0.0, 0.0
    return float(outer.mean() - inner.mean()), float(inner.std()), float(outer.std())


def with_intervals(
    quantities: dict[str, Measurement], kind: str, clues: dict[str, float]
) -> dict[str, Measurement]:
    """`quantities` with the intervals of a `kind` of result, such as "segmentation 3D"."""
    models, thickness = _calibration()[kind], quantities["thickness"].value
    bounded = {}
    for name in quantities.keys() & models.keys():
        each = quantities[name]
        errors = error_bounds(models[name], np.array([clues[clue] for clue in CLUES]))
        if name in DEPTHS:
            ends = np.maximum(each.value + thickness * errors, 0 if each.value >= 0 else -np.inf)
        else:
            ends = each.value * np.exp(errors)
        bounded[name] = replace(each, low=float(ends[0]), high=float(ends[1]))
    return bounded


def error_bounds(model: dict[str, Any], clues: np.ndarray) -> np.ndarray:
    """The low and high error for (..., clue) arrays. They always lie on either side of 0.

    An error is log(truth / value); for a depth, the difference as a share of the thickness.
    """
    terms = standardised(model, clues)
    spread, lean = np.exp(terms @ model["spread"]), terms @ model["lean"]
    # Less is known of a case that is unlike all those fitted.
    strangeness = abs((clues - model["mean"]) / model["deviation"]).max(-1) - FARTHEST
    spread = spread * (1 + np.clip(strangeness / 2, 0, 2))
    low = np.minimum(lean - model["reach"], -0.1) * spread
    high = np.maximum(lean + model["reach"], 0.1) * spread
    return np.clip([low, high], -3, 3)


def standardised(model: dict[str, Any], clues: np.ndarray) -> np.ndarray:
    """A constant, each clue in deviations from its mean, and the size of that, to allow a bend."""
    terms = np.clip((clues - model["mean"]) / model["deviation"], -FARTHEST, FARTHEST)
    return np.insert(np.concatenate([terms, abs(terms) - 0.8], -1), 0, 1, axis=-1)


@cache
def _calibration() -> dict[str, Any]:
    return json.loads(CALIBRATION.read_text())["models"]
