"""Whether an outline stands out from its surroundings by more than speckle alone would."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, sides
from napari_bayes_us.outlining.windows import resized
from napari_bayes_us.speckle.lines import sample_lines
from napari_bayes_us.speckle.size import grains

CELLS = 32
# An outline seeks out chance blotches: speckle reaches a contrast of 3.5 in 2D and 4.8 in 3D.
CHANCE_CONTRAST = {2: 4.5, 3: 5.8}
NO_CONTRAST, EVEN_STRUCTURE = 0.6, 1.25  # above all of 24 boxes of pure speckle


@dataclass(frozen=True)
class Presence:
    """A box, tested against pure speckle whose level changes only with depth.

    Attributes:
        contrast: The outline's level against the rest at its depths, in units of the most that
            chance gives.
        structure: The variance between parts of the box; about 0.4 for speckle.
        conclusive: Whether the speckle is well enough known to rule a lesion out. In a small box
            of a smoothed image, a lesion cannot be told from one large grain.
    """

    contrast: float
    structure: float
    conclusive: bool

    @property
    def faint(self) -> bool:
        return self.contrast < 1

    @property
    def absent(self) -> bool:
        return self.contrast < NO_CONTRAST and self.structure < EVEN_STRUCTURE and self.conclusive


def presence(level: np.ndarray, box: Box, mask: np.ndarray) -> Presence:
    """Test a log-compressed image or volume, with depth first."""
    if level.min() == level.max():
        return Presence(0, 0, True)
    inside = level[box]
    speckle = grains(sample_lines(inside - inside.min() + 1), compressed=True)
    spread = min((grain.spread for grain in speckle if grain.spread > 0), default=0)
    grain_size = np.prod([max(1, grain.width) for grain in speckle])
    # The variance of a mean over n voxels is this over n. `spread` is a mean |difference|.
    variance = grain_size * np.pi / 4 * spread**2 + (1e-4 * np.ptp(level)) ** 2
    beside = tuple(axis for axis in range(level.ndim) if axis)

    if mask[box].mean() < 0.55:  # a tight box leaves too little to compare with
        level, mask = inside, mask[box]
    cells, share = (resized(each, np.minimum(level.shape, CELLS)) for each in (level, mask))
    share -= share.mean(beside, keepdims=True)
    step = np.vdot(share, cells - cells.mean()) / (np.linalg.norm(share) + 1e-3)
    contrast = abs(step) * np.sqrt(level.size / cells.size / variance)

    parts = resized(inside, np.minimum(sides(box), 6 if level.ndim == 2 else 4))
    structure = parts.var(beside).mean() * inside.size / parts.size / variance

    count = inside.size / grain_size
    enough = count >= 400 or (
        count >= 20
        and _skewness(inside - inside.mean(beside, keepdims=True)) < -0.8
        and is_raw_speckle(inside)
    )
    return Presence(float(contrast / CHANCE_CONTRAST[level.ndim]), float(structure), bool(enough))


def is_raw_speckle(level: np.ndarray) -> bool:
    """Whether a log-compressed scan has the sharp nulls of speckle, which smoothing removes.

    They give its fine detail a skewness of -1.1 or less.
    """
    plane = tuple(np.argsort(level.shape, kind="stable")[-2:].tolist())
    return _skewness(level - ndimage.uniform_filter(level, 5, axes=plane)) < -1


def _skewness(noise: np.ndarray) -> float:
    return float(np.mean(noise * noise * noise)) / (float(noise.std()) ** 3 + 1e-30)
