"""A square grid laid over a lesion, on which its size and the scanner's pixels do not matter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_bayes_us.annotation.resampling import sampling_matrix

SIDE = 96
MIDDLE = (SIDE - 1) / 2
GRID = np.indices((SIDE, SIDE), np.float32)


@dataclass(frozen=True, eq=False)
class Canvas:
    """`SIDE` × `SIDE` cells that span `centre` ± `reach`, both in pixels (depth, lateral)."""

    centre: np.ndarray
    reach: np.ndarray

    @cached_property
    def step(self) -> np.ndarray:
        return 2 * self.reach / SIDE

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        """Where cell coordinates, of shape (2, ...), lie in the image."""
        return ((cells.T - MIDDLE) * self.step + self.centre).T

    def cells(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels.T - self.centre) / self.step + MIDDLE).T

    def drawn(self, image: np.ndarray) -> np.ndarray:
        """The image averaged over each cell. Past its border the last pixels repeat."""
        rows, columns = (
            sampling_matrix(centre + (np.arange(SIDE) - MIDDLE) * step, size, max(0.5, 0.4 * step))
            for centre, step, size in zip(self.centre, self.step, image.shape, strict=True)
        )
        return rows @ image.astype(np.float32, copy=False) @ columns.T

    def undrawn(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Cell values on the image's pixels."""
        rows, columns = (
            sampling_matrix((np.arange(size) - centre) / step + MIDDLE, SIDE, 0.5)
            for centre, step, size in zip(self.centre, self.step, shape, strict=True)
        )
        return rows @ values.astype(np.float32, copy=False) @ columns.T


@dataclass(frozen=True, eq=False)
class Estimate:
    """The chance that each cell of a canvas is lesion."""

    canvas: Canvas
    chance: np.ndarray

    def on(self, canvas: Canvas) -> np.ndarray:
        cells = self.canvas.cells(canvas.pixels(GRID))
        return ndimage.map_coordinates(self.chance, cells, order=1)

    def agrees(self, pixels: np.ndarray, lesion: bool) -> bool:
        """Whether it is confident that all these (n, 2) pixels are lesion, or that none is."""
        chance = ndimage.map_coordinates(self.chance, self.canvas.cells(pixels.T), order=1)
        return bool((np.abs(chance - lesion) < 0.2).all())

    def framed(self) -> Canvas:
        """A canvas whose middle half this estimate fills."""
        weight = self.chance**2 + 1e-12
        weight /= weight.sum()
        centre = (GRID * weight).sum((1, 2))
        spread = np.sqrt(((GRID - centre[:, None, None]) ** 2 * weight).sum((1, 2)))
        reach = np.maximum(4.1 * spread * self.canvas.step, 3)
        return Canvas(self.canvas.pixels(centre), reach)
