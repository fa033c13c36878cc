"""A lesion's level in a volume of raw speckle, against layered surroundings.

The lesion has one level, which may drift with depth. The tissue around it has a level that follows
depth closely and the other axes loosely. Levels and region are fitted in turn, and the evidence is
pooled over as many cells as its noise calls for. Depth is axis 1 throughout.
"""

from functools import cached_property

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.outlining.windows import blurred

WANTED_NOISE = 0.09  # of pooled evidence, as a share of the lesion's contrast
POOLING = (0.03, 0.25)  # its least and greatest width, as shares of the lesion's radii


class Tissue:
    """The levels of a region and of what is around it, less the rim where they mix."""

    def __init__(self, level: np.ndarray, region: np.ndarray) -> None:
        self.level, self.radii = level, _moments(region)[1]
        radii, soft = self.radii, smoothed(region, 0.08 * self.radii)
        inner, outer = region * soft**4, ~region * (1 - soft) ** 4
        self.inner = inner
        self.lesion = _drifting_level(level, inner, radii[1])
        self.around = _layered_level(level, outer, radii)
        self.difference = self.lesion - self.around
        self.contrast = abs(float(np.average(self.difference, weights=inner))) + 1e-6
        self.sure = np.maximum(inner, outer * (smoothed(inner, radii / 2) > 0.01 * inner.max()))
        self.residual = level - np.where(inner > outer, self.lesion, self.around)
        # Measured after pooling, noise includes speckle of any size and the tissue's own texture.
        pooled, weight = (smoothed(self.sure * each, radii / 10) for each in (self.residual, 1))
        noise = np.sqrt(np.vdot(self.sure, pooled**2) / np.vdot(self.sure, weight**2))
        noise /= self.contrast
        share = np.clip(0.1 * (noise / WANTED_NOISE) ** (2 / 3), *POOLING)
        self.clear = bool(share < 0.2)
        self.pooling = share * radii
        self.noise = float(noise * (0.1 / share) ** 1.5)

    @cached_property
    def visible(self) -> np.ndarray:
        """1 where the surroundings differ from the lesion as usual, 0 where they look the same."""
        return np.minimum(1, (self.difference / self.contrast) ** 2)

    def region(self) -> np.ndarray:
        """The cells that these levels make lesion."""
        # A log likelihood ratio, scaled to ±0.5 for the usual contrast.
        evidence = (self.level - (self.lesion + self.around) / 2) * self.difference
        evidence /= np.maximum(np.abs(self.difference), self.contrast) ** 2
        evidence = evidence.clip(-0.5 - 20 * self.noise, 0.5 + 20 * self.noise)
        core = self.inner > self.inner.max() / 2
        ellipsoid = np.tanh(3 * (1 - relative_radius(core.shape, _moments(core)[0], self.radii)))
        evidence += ellipsoid * (0.5 * (1 - self.visible) ** 2 + min(self.noise, 1))
        score = smoothed(evidence, self.pooling)
        # Pooling pulls in curved edges. What it does to the region itself says by how much.
        near = ndimage.maximum_filter(self._connected(score > 0), 3)
        once = smoothed(special.expit(score / 0.03) * near, self.pooling)
        twice = smoothed(special.expit((once - 0.5) / 0.03), self.pooling)
        return self._connected(score + once - twice > 0)

    def _connected(self, region: np.ndarray) -> np.ndarray:
        """The part of a region that was lesion before."""
        parts, count = ndimage.label(region)
        if not count:
            return self.inner > self.inner.max() / 2
        return parts == np.bincount(parts.ravel(), self.inner.ravel())[1:].argmax() + 1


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
