"""Finding a lesion in a volume by its level against layered surroundings.

The lesion has one level, which may drift with depth. The tissue around it has a level that follows
depth closely and the other axes loosely. Levels and region are fitted in turn, and the evidence is
pooled over as many cells as its noise calls for. Depth is axis 1 throughout.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.annotation.prompts import LESION, NOT_LESION, Box, bounds, extent
from napari_bayes_us.annotation.resampling import blurred, resized

WANTED_NOISE = 0.09  # of pooled evidence, as a share of the lesion's contrast
POOLING = (0.03, 0.25)  # its least and greatest width, as shares of the lesion's radii


@dataclass(frozen=True, eq=False)
class Cells:
    """A crop of a volume, pooled into cells."""

    level: np.ndarray
    in_box: np.ndarray
    marks: np.ndarray

    @classmethod
    def pooled(cls, level: np.ndarray, box: Box, marks: np.ndarray, most: int) -> Self:
        """Log amplitudes as at most `most` cells per axis."""
        shape = tuple(np.minimum(level.shape, most))
        # A mean of amplitudes is less noisy than a mean of their logarithms.
        pooled = np.log(resized(np.exp(np.maximum(level - level.max(), -40)), shape))
        in_box = np.zeros(shape, bool)
        in_box[rescaled(box, level.shape, shape)] = True
        return cls(pooled - pooled.mean(), in_box, pooled_marks(marks, shape))


def rescaled(box: Box, shape: tuple[int, ...], other: tuple[int, ...]) -> Box:
    """The box that covers `box` on another grid of the same extent."""
    return tuple(
        slice(max(side.start, 0) * new // old, min(new, -(-side.stop * new // old)))
        for side, old, new in zip(box, shape, other, strict=True)
    )


def pooled_marks(marks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """In each cell the commoner mark, however few voxels carry it."""
    voxels = np.unravel_index(np.flatnonzero(marks.ravel() > 0), marks.shape)
    sizes = zip(voxels, shape, marks.shape, strict=True)
    cells = np.ravel_multi_index([(2 * at + 1) * n // (2 * size) for at, n, size in sizes], shape)
    votes = np.bincount(cells, np.where(marks[voxels] == LESION, 1, -1), int(np.prod(shape)))
    return np.select([votes > 0, votes < 0], [LESION, NOT_LESION]).astype("u1").reshape(shape)


class Tissue:
    """The levels of the lesion and around it, from weights of the cells that are surely each."""

    def __init__(
        self, cells: Cells, inner: np.ndarray, outer: np.ndarray, radii: np.ndarray
    ) -> None:
        self.cells, self.inner, self.radii = cells, inner, radii
        self.lesion = _drifting_level(cells.level, inner, radii[1])
        self.around = _layered_level(cells.level, outer, radii)
        self.difference = self.lesion - self.around
        self.contrast = abs(float(np.average(self.difference, weights=inner))) + 1e-6
        self.sure = np.maximum(inner, outer * (smoothed(inner, radii / 2) > 0.01 * inner.max()))
        self.residual = cells.level - np.where(inner > outer, self.lesion, self.around)
        # Measured after pooling, noise includes speckle of any size and the tissue's own texture.
        pooled, weight = (smoothed(self.sure * each, radii / 10) for each in (self.residual, 1))
        noise = np.sqrt(np.vdot(self.sure, pooled**2) / np.vdot(self.sure, weight**2))
        noise /= self.contrast
        share = np.clip(0.1 * (noise / WANTED_NOISE) ** (2 / 3), *POOLING)
        self.clear = bool(share < 0.2)
        self.pooling = share * radii
        self.noise = float(noise * (0.1 / share) ** 1.5)

    @classmethod
    def of(cls, cells: Cells, region: np.ndarray) -> Self:
        """From a region and its outside, less the rim where they mix."""
        radii = _moments(region)[1]
        soft = smoothed(region, 0.08 * radii)
        return cls(cells, region * soft**4, ~region * (1 - soft) ** 4, radii)

    @cached_property
    def visible(self) -> np.ndarray:
        """1 where the surroundings differ from the lesion as usual, 0 where they look the same."""
        return np.minimum(1, (self.difference / self.contrast) ** 2)

    def region(self) -> np.ndarray:
        """The cells that these levels make lesion."""
        cells = self.cells
        # A log likelihood ratio, scaled to ±0.5 for the usual contrast.
        evidence = (cells.level - (self.lesion + self.around) / 2) * self.difference
        evidence /= np.maximum(np.abs(self.difference), self.contrast) ** 2
        evidence = evidence.clip(-0.5 - 20 * self.noise, 0.5 + 20 * self.noise)
        core = self.inner > self.inner.max() / 2
        ellipsoid = np.tanh(3 * (1 - relative_radius(core.shape, _moments(core)[0], self.radii)))
        evidence += ellipsoid * (0.5 * (1 - self.visible) ** 2 + min(self.noise, 1))
        evidence[cells.marks == LESION] = 0.5
        evidence[(cells.marks == NOT_LESION) | ~cells.in_box] = -0.5
        score = smoothed(evidence, self.pooling)
        # Pooling pulls in curved edges. What it does to the region itself says by how much.
        near = ndimage.maximum_filter(self._connected(score > 0), 3)
        once = smoothed(special.expit(score / 0.03) * near, self.pooling)
        twice = smoothed(special.expit((once - 0.5) / 0.03), self.pooling)
        return self._connected(score + once - twice > 0)

    def _connected(self, region: np.ndarray) -> np.ndarray:
        """The marked parts of a region, and the part that was lesion before."""
        marked = self.cells.marks == LESION
        parts, count = ndimage.label(region & self.cells.in_box)
        if not count:
            return self.inner > self.inner.max() / 2
        keep = np.zeros(count + 1, bool)
        keep[parts[marked & (parts > 0)]] = True
        keep[np.bincount(parts.ravel(), self.inner.ravel())[1:].argmax() + 1] = True
        return keep[parts]


def first_tissue(cells: Cells, contrast: str) -> Tissue:
    """From a small blob at the dab, or at the middle of the box, against the box's rim."""
    shape, box = cells.level.shape, bounds(cells.in_box)
    half = extent(box) / 2
    centre = middle = np.array([side.start for side in box]) + half - 0.5
    strokes, count = ndimage.label(cells.marks == LESION, np.ones((3, 3, 3)))
    if count:  # the others may be corrections, on tissue unlike the lesion
        central = np.exp(-2 * relative_radius(shape, middle, half))
        dab = strokes == np.bincount(strokes.ravel(), central.ravel())[1:].argmax() + 1
        dabbed = np.argwhere(dab)
        centre = dabbed[np.square(dabbed - dabbed.mean(0)).sum(1).argmin()]
    from_centre = relative_radius(shape, centre, np.maximum(half, 3))
    inner = np.exp(-np.minimum((from_centre / 0.22) ** 4, 50))
    if contrast != "auto":
        level = smoothed(cells.level, half / 10) * (1 if contrast == "bright" else -1)
        inner *= special.expit(4 * (level - np.median(level)) / (level.std() + 1e-9)) + 1e-6
    inner = np.maximum(inner / inner.max(), dab if count else 0)
    outer = special.expit(12 * (relative_radius(shape, middle, half) - 0.95))
    return Tissue(cells, inner, outer * (1 - inner), 0.6 * half)


def smoothed(values: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """A blur whose widths are rounded, so that its matrices are reused."""
    return blurred(values, 2 ** (np.round(6 * np.log2(sigma)) / 6))


def _drifting_level(level: np.ndarray, weight: np.ndarray, radius: float) -> np.ndarray:
    rows, sums = weight.sum((0, 2)), (weight * level).sum((0, 2))
    depth = np.arange(len(rows)) - np.average(np.arange(len(rows)), weights=rows)
    slope = sums @ depth / (rows @ (depth**2 + (0.1 * radius) ** 2))
    drift = slope * depth.clip(-1.5 * radius, 1.5 * radius)
    return (sums.sum() / rows.sum() + drift).astype(np.float32)[:, None]


def _layered_level(level: np.ndarray, weight: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The mean of nearby cells at the same depth, or of farther ones where there are none."""
    total, count = (
        smoothed(each, radii * (1, 0.12, 1)) + 0.02 * smoothed(each, radii * (2, 0.6, 2))
        for each in (level * weight, weight)
    )
    return total / (count + 1e-9)


def _moments(region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and half-axes of the ellipsoid with the region's spread."""
    cells = np.array(np.nonzero(region))
    return cells.mean(1), np.sqrt(5 * (cells.var(1) + 1 / 6))


def relative_radius(shape: tuple[int, ...], centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    axes = np.ix_(*((np.arange(n) - c) / r for n, c, r in zip(shape, centre, radii, strict=True)))
    return np.sqrt(sum(axis.astype(np.float32) ** 2 for axis in axes))
