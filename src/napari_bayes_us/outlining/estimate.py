"""An outline in the making: log odds on the cells of a window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.outlining.windows import Window, averaging, resampled, resized

CERTAIN = 12.0  # log odds beyond which a cell is settled


@dataclass(frozen=True, eq=False)
class Estimate:
    window: Window
    odds: np.ndarray
    model: str = "network"

    @classmethod
    def of_mask(cls, mask: np.ndarray, source: Window, window: Window, cells: ArrayLike) -> Self:
        """A mask that fills `source`, taken as certain."""
        return cls(window, CERTAIN * (2 * resampled(mask, source, window, cells) - 1))

    @property
    def inside(self) -> np.ndarray:
        return self.odds > 0

    @property
    def probability(self) -> np.ndarray:
        return special.expit(self.odds)

    @property
    def confidence(self) -> float:
        """The Dice that the estimate expects of itself."""
        chance = self.probability
        return float(2 * chance[self.inside].sum() / (chance.sum() + self.inside.sum() + 1e-6))

    def lean(self) -> float:
        """The log odds to add for the best expected Dice: its level is half of that Dice."""
        return float(-special.logit(max(self.confidence / 2, 0.3)))

    def extent(self) -> Window:
        """The window that just holds the outline; the likeliest cell, if there is none."""
        cells = Window.of(bounds(self.inside | (self.odds == self.odds.max())))
        step = self.window.size / self.odds.shape
        return Window(self.window.low + cells.low * step, self.window.low + cells.high * step)

    def core(self) -> np.ndarray:
        """A point well inside: the centroid, or the nearest such point if the outline is hollow."""
        depth = ndimage.distance_transform_edt(np.pad(self.inside, 1))[1:-1, 1:-1]
        deep = np.argwhere(depth >= depth.max() / 2)
        centre = np.argwhere(depth >= min(depth.max(), 1)).mean(0)
        offsets = np.square(deep - centre).sum(1)
        cell = centre if offsets.min() < 1 else deep[offsets.argmin()]
        return self.window.low + (cell + 0.5) / self.odds.shape * self.window.size

    def on(self, window: Window, cells: ArrayLike | None = None) -> "Estimate":
        cells = self.odds.shape if cells is None else cells
        return Estimate(window, resampled(self.odds, self.window, window, cells, -CERTAIN))

    def at(self, points: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """The log odds at points, or other `values` on the same cells."""
        places = self.window.cell_of(points, self.odds.shape) - 0.5
        values = self.odds if values is None else values
        return ndimage.map_coordinates(values, places.T, order=1, mode="nearest")

    def section(self, axis: int, position: float) -> "Estimate":
        cells = self.odds.shape[axis]
        place = (position - self.window.low[axis]) / self.window.size[axis] * cells
        weights = averaging(np.array([place]), 1, cells)[0]
        odds = np.tensordot(weights, self.odds + CERTAIN, (0, axis)) - CERTAIN
        return Estimate(self.window.without(axis), odds)

    def within(self, limits: Window) -> Self:
        cover = self.window.covered_by(limits, self.odds.shape)
        return replace(self, odds=np.minimum(self.odds, CERTAIN * (4 * cover - 1).clip(-1, 1)))

    def blended(self, other: "Estimate", weight: np.ndarray) -> Self:
        """With `other`, on the same window, taking over by the `weight` on each of its cells."""
        weight, odds = (resized(each, self.odds.shape) for each in (weight, other.odds))
        own = np.where(weight > 0, self.odds.clip(-CERTAIN, CERTAIN), self.odds)
        return replace(self, odds=own + weight * (odds - own))

    def moved(self, shift: np.ndarray, distance: np.ndarray) -> Self:
        """With the border moved out by `shift` cells, given each cell's `distance` inside it."""
        rim = np.abs(distance) < 2
        slope = np.abs(self.odds[rim]).sum() / (np.abs(distance[rim]).sum() + 1e-6)
        return replace(self, odds=(slope * (distance + shift)).clip(-CERTAIN, CERTAIN))

    def held_to(self, mask: "Estimate") -> Self:
        """With the border of `mask`. Where that is not this estimate's own, it is in doubt."""
        given = mask.on(self.window, self.odds.shape).odds
        return replace(self, odds=np.where(self.odds * given > 0, self.odds, given / CERTAIN))

    def in_one_piece(self, marked: np.ndarray) -> Self:
        """Without the pieces that are neither the largest nor hold one of the points `marked`."""
        pieces, count = ndimage.label(self.inside, np.ones((3,) * self.odds.ndim))
        if count < 2:
            return self
        keep = np.zeros(count + 1, bool)
        keep[pieces[self.window.marked(marked, self.odds.shape)]] = True
        keep[0] = keep[np.bincount(pieces.ravel())[1:].argmax() + 1] = True
        return replace(self, odds=np.where(keep[pieces], self.odds, -self.odds))
