"""What a model knows about each place in a plane. Feature maps have their channels last."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import ndimage

from napari_bayes_us.learning import encoder
from napari_bayes_us.learning.view import View
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.windows import blurred, resized

NEIGHBOURHOODS = (1.0, 2.5, 6.0)  # cells: the deviations of the Gaussians that gather statistics
LAGS = (1, 3)  # voxels between the pairs that measure the grain
LANDMARKS = np.linspace(-0.8, 0.8, 6)  # along each axis, for features of position
SMALLER = 2.3  # times: the copy of a picture that gives features of wide reach
MASS_LEVELS = np.linspace(-5, 3, 32, dtype=np.float32)  # log odds
FINEST = 4  # pixels to a cell in the picture that structures are outlined on


def rescaled(maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Feature maps on a coarser or finer grid of the same extent."""
    rows = _rescaling(maps.shape[0], shape[0]) @ maps.reshape(len(maps), -1)
    return _rescaling(maps.shape[1], shape[1]) @ rows.reshape(shape[0], *maps.shape[1:])


@lru_cache(64)
def _rescaling(size: int, wanted: int) -> np.ndarray:
    return resized(np.eye(size), (wanted, size))


def sampled(maps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Feature maps, interpolated at places that run from -1 to 1 over them."""
    last = np.subtract(maps.shape[:2], 1)
    at = ((places + 1) / 2 * maps.shape[:2] - 0.5).clip(0, last)
    low = at.astype(int)
    (top, left), (bottom, right) = low.T, np.minimum(low + 1, last).T
    down, along = (at - low).astype(np.float32).T[..., None]
    upper = maps[top, left] * (1 - along) + maps[top, right] * along
    return upper + down * (maps[bottom, left] * (1 - along) + maps[bottom, right] * along - upper)


def places_of(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (cells + 0.5) / shape * 2 - 1


def encoded(picture: np.ndarray) -> list[np.ndarray]:
    """The encoder's features, a smaller copy's, which reach further, and its map of masses.

    The last is given at many levels, or a head would not notice it among so many others.
    """
    smaller = resized(picture, 16 * np.ceil(np.divide(picture.shape, 16 * SMALLER)).astype(int))
    (_, *near), (mass, *far) = encoder.maps_of(picture), encoder.maps_of(smaller)
    return [*near, *far, np.tanh((mass - MASS_LEVELS) / 2)]


def _degraded(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With uneven gain, another grey map, patches of haze, a blur, and perhaps saturation."""
    picture = picture * np.exp(0.3 * resized(rng.standard_normal((4, 4)), picture.shape))
    picture = (picture / (picture.max() + 1e-20)) ** np.exp(rng.normal(0, 0.25))
    haze = resized(rng.normal(-0.3, 0.7, (6, 6)), picture.shape).clip(0, 0.9)
    picture += haze * (blurred(picture, len(picture) / 13) - picture)
    picture = ndimage.gaussian_filter(picture, rng.uniform(0, 1.2, 2))
    return picture.clip(0, np.quantile(picture[::4, ::4], min(1, rng.uniform(0.85, 1.1))))


def position(places: np.ndarray, across: float) -> np.ndarray:
    """Coordinates, and the nearness to a grid of landmarks."""
    near = np.exp(-np.square((places[..., None] - LANDMARKS) / 0.3))
    grid = (near[:, 0, :, None] * near[:, 1, None]).reshape(len(places), -1)
    coordinates = np.pad(places, ((0, 0), (0, 1)), constant_values=across)
    return np.hstack([coordinates, coordinates**2, grid], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Plane:
    """One plane of a view. `side` is that of a square with the area of the encoder's picture."""

    view: View
    index: int
    side: int
    slices: np.ndarray

    @classmethod
    def of(cls, view: View, index: int, side: int) -> Self:
        """The scan is read now, so it may change or close before the plane is learnt from."""
        return cls(view, index, side, view.levels(index))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape[1:]

    @property
    def across(self) -> float:
        """From -1 to 1 through a volume."""
        return ((self.index + 0.5) / self.view.shape[0] * 2 - 1) * self.view.is_solid

    @cached_property
    def levels(self) -> Levels:
        shape = np.minimum(self.view.cell[1:], FINEST) * self.shape
        fine = resized(self.slices.mean(0), shape)
        return Levels(fine.shape, self.view.proportions / shape, fine.__getitem__)

    @cached_property
    def picture(self) -> np.ndarray:
        shape = 16 * (self.side * self.view.proportions / 16).round().astype(int)
        return resized(self.slices.mean(0), shape)

    @cached_property
    def encoding(self) -> list[np.ndarray]:
        return encoded(self.picture)

    @cached_property
    def speckle(self) -> np.ndarray:
        """In each neighbourhood: brightness, variance and skew (which α sets), and grain."""
        levels = self.slices - self.slices.mean()
        if self.view.scan.signal == "display":  # whose greys have no unit
            levels /= levels.std() + 1e-20
        mean = self.view.cell_means
        brightness = mean(levels)
        rest = levels - resized(blurred(brightness, 2), levels.shape[1:])
        sums = [brightness, mean(square := rest * rest), mean(square * rest)]
        sums += [mean(np.square(rest - np.roll(rest, lag, a))) for a in (1, 2) for lag in LAGS]
        maps = [brightness]
        for width in NEIGHBOURHOODS:
            level, variance, third, *steps = (blurred(each, width) for each in sums)
            variance += 1e-4
            maps += [level, np.log(variance), np.arcsinh(third / variance**1.5)]
            maps += [np.log(step / variance + 1e-2) for step in steps]
        return np.stack(maps, -1)

    def features(self) -> np.ndarray:
        """All of them, on the grid of the encoder's finest."""
        shape = self.encoding[0].shape[:2]
        places = places_of(np.indices(shape).reshape(2, -1).T, shape)
        maps = [rescaled(each, shape) for each in (*self.encoding, self.speckle)]
        return np.concatenate([*maps, position(places, self.across).reshape(*shape, -1)], -1)

    def features_at(self, places: np.ndarray) -> np.ndarray:
        maps = [sampled(each, places) for each in (*self.encoding, self.speckle)]
        return np.hstack([*maps, position(places, self.across)])

    def varied_features_at(
        self, places: np.ndarray, rng: np.random.Generator, mirrored: bool
    ) -> np.ndarray:
        """As if the probe had been held a little differently, on another patient and scanner."""
        angle, half = rng.normal(0, 0.12), np.array(self.picture.shape) / 2
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn *= np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.05, 2)) * (1, -1 if mirrored else 1)
        shift, middle = rng.normal(0, 0.08, 2) * half, half - 0.5
        offset = middle + shift - turn @ middle
        picture = ndimage.affine_transform(self.picture, turn, offset, order=1, mode="mirror")
        moved = (places * half - shift) @ np.linalg.inv(turn).T / half
        speckle = sampled(self.speckle, places)
        speckle += rng.normal(0, self.speckle[::4, ::4].std((0, 1)) / 2)
        across = self.across + rng.normal(0, 0.08) * self.view.is_solid
        maps = [sampled(each, moved) for each in encoded(_degraded(picture, rng))]
        return np.hstack([*maps, speckle, position(moved, across)])
