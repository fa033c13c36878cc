"""Prompts as a hurried person gives them, made from an expert's mask.

Unlike `prompts.py`, a click here has one size whatever it marks, and lands off centre, so it
tells a method nothing about the target's size. Marks: 0 none, 1 target, 2 not target.
"""

import numpy as np
from scipy import ndimage

TARGET, NOT_TARGET = 1, 2
CLICK_RADIUS = 2


def box(truth: np.ndarray, rng: np.random.Generator) -> tuple[slice, ...]:
    """The target's bounding box, each side moved out by 0 to 35% of the target's extent."""
    (tight,) = ndimage.find_objects(truth.astype(np.uint8))
    sides = []
    for side, size in zip(tight, truth.shape, strict=True):
        before, after = rng.uniform(0, 0.35, 2) * (side.stop - side.start)
        sides.append(slice(max(0, round(side.start - before)), min(size, round(side.stop + after))))
    return tuple(sides)


def click(region: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A small flat disc, anywhere at least half as deep in the region as its deepest point."""
    (around,) = ndimage.find_objects(region.astype(np.uint8))
    depth = ndimage.distance_transform_edt(np.pad(region[around], 1))
    inside = np.argwhere(depth >= depth.max() / 2) - 1 + [side.start for side in around]
    *plane, row, column = inside[rng.integers(len(inside))]
    rows, columns = np.ogrid[: region.shape[-2], : region.shape[-1]]
    disc = np.zeros(region.shape, bool)
    disc[tuple(plane)] = (rows - row) ** 2 + (columns - column) ** 2 <= CLICK_RADIUS**2
    return disc & region


def first(truth: np.ndarray, rng: np.random.Generator) -> tuple[tuple[slice, ...], np.ndarray]:
    """A box and a click. In a volume both are drawn on one slice, and the box spans all slices."""
    if truth.ndim == 2:
        return box(truth, rng), click(truth, rng).astype(np.uint8)
    areas = truth.sum(axis=(1, 2))
    index = rng.choice(np.flatnonzero(areas >= 0.9 * areas.max()))
    marks = np.zeros(truth.shape, np.uint8)
    marks[index] = click(truth[index], rng)
    return (slice(0, len(truth)), *box(truth.any(axis=0), rng)), marks


def corrected(
    marks: np.ndarray, mask: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The marks plus one click in the largest missed or wrongly included region."""
    errors = [(TARGET, largest(truth & ~mask)), (NOT_TARGET, largest(mask & ~truth))]
    value, region = max(errors, key=lambda error: error[1].sum())
    return np.where(click(region, rng), value, marks).astype(np.uint8) if region.any() else marks


def largest(mask: np.ndarray) -> np.ndarray:
    """The largest connected piece."""
    pieces, count = ndimage.label(mask)
    return pieces == np.bincount(pieces.ravel())[1:].argmax() + 1 if count else mask


def strokes(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Straight strokes clear of the borders: two in each label of a 2D mask, six in its background.

    The background is marked 1, and label k is marked k + 1.
    """
    marks = np.zeros(labels.shape, np.uint8)
    for label in np.unique(labels):
        depth = ndimage.distance_transform_edt(np.pad(labels == label, 1))[1:-1, 1:-1]
        clear = depth >= min(depth.max() / 3, min(labels.shape) / 30)
        places = np.argwhere(clear)
        for _ in range(2 if label else 6):
            angle = rng.uniform(0, np.pi)
            along = np.arange(-min(labels.shape) / 4, min(labels.shape) / 4)[:, None]
            line = places[rng.integers(len(places))] + along * (np.sin(angle), np.cos(angle))
            stroke = np.zeros(labels.shape, bool)
            points = np.clip(line.round().astype(int), 0, np.subtract(labels.shape, 1))
            stroke[tuple(points.T)] = True
            marks[ndimage.binary_dilation(stroke) & clear] = label + 1
    return marks
