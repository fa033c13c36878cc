"""The prompts that the lesion benchmark gives a method, made from an expert's mask.

A method gets what a person would give in five seconds: a loose box and one dab inside the
lesion. It may then get corrective dabs, each at the middle of its largest error.
Scribble values: 0 unmarked, 1 lesion, 2 not lesion. Masks are boolean, 2D or 3D.
"""

import numpy as np
from scipy import ndimage

LESION, NOT_LESION = 1, 2


def _require_boolean(*masks: np.ndarray) -> None:
    if any(mask.dtype != bool for mask in masks):
        raise TypeError("masks must be boolean")


def loose_box(
    truth: np.ndarray, seed: int, margins: tuple[float, float] = (0.15, 0.5)
) -> tuple[slice, ...]:
    """The lesion's bounding box, each side moved out by a random share of the lesion's extent."""
    _require_boolean(truth)
    rng = np.random.default_rng(seed)
    (tight,) = ndimage.find_objects(truth.astype(np.uint8))
    box = []
    for side, size in zip(tight, truth.shape, strict=True):
        before, after = rng.uniform(*margins, 2) * (side.stop - side.start)
        box.append(slice(max(0, int(side.start - before)), min(size, int(side.stop + after))))
    return tuple(box)


def dab(region: np.ndarray) -> np.ndarray:
    """A ball at the region's innermost point, 30% as wide as would fit there."""
    _require_boolean(region)
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[(slice(1, -1),) * region.ndim]
    centre = np.unravel_index(depth.argmax(), depth.shape)
    axes = np.ogrid[tuple(slice(n) for n in region.shape)]
    distance2 = sum((axis - c) ** 2 for axis, c in zip(axes, centre, strict=True))
    return region & (distance2 <= max(2.0, 0.3 * depth.max()) ** 2)


def first_scribbles(truth: np.ndarray, one_slice: bool = False) -> np.ndarray:
    """One dab in the lesion; with `one_slice`, a flat one on a volume's largest cross-section."""
    if not one_slice:
        return dab(truth).astype(np.uint8) * LESION
    scribbles = np.zeros(truth.shape, np.uint8)
    largest = truth.sum(axis=(1, 2)).argmax()
    scribbles[largest] = first_scribbles(truth[largest])
    return scribbles


def corrected(scribbles: np.ndarray, mask: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The scribbles plus one dab on the largest missed or wrongly included region."""
    _require_boolean(mask, truth)
    errors = []
    for value, wrong in ((LESION, truth & ~mask), (NOT_LESION, mask & ~truth)):
        regions, count = ndimage.label(wrong)
        if count:
            sizes = np.bincount(regions.ravel())[1:]
            errors.append((sizes.max(), value, regions == sizes.argmax() + 1))
    if not errors:
        return scribbles
    _, value, region = max(errors, key=lambda error: error[0])
    return np.where(dab(region), value, scribbles).astype(np.uint8)


def dice(mask: np.ndarray, truth: np.ndarray) -> float:
    _require_boolean(mask, truth)
    return float(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
