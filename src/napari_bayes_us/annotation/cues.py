"""What the trees see of an image and its prompts. No cue depends on gain or on pixel size."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import ndimage

from napari_bayes_us.annotation import star
from napari_bayes_us.annotation.canvas import GRID, MIDDLE, SIDE, Canvas
from napari_bayes_us.annotation.prompts import Box, extent
from napari_bayes_us.annotation.resampling import blur_matrix, blurred, signed_distance
from napari_bayes_us.annotation.spread import spread
from napari_bayes_us.annotation.strokes import Stroke, nearest_stroke

Cues: TypeAlias = dict[str, np.ndarray]
ABSENT = 99.0


@dataclass(frozen=True, eq=False)
class Picture:
    """A log-compressed image, depth first and with the lesion dark, and its prompts.

    `dab` is the stroke that points the lesion out; the others correct its outline.
    """

    image: np.ndarray
    box: Box
    dab: Stroke | None
    added: list[Stroke]
    removed: list[Stroke]

    @cached_property
    def half(self) -> np.ndarray:
        return extent(self.box) / 2

    @cached_property
    def middle(self) -> np.ndarray:
        return np.array([side.start for side in self.box]) + self.half - 0.5

    def in_box(self, pixels: np.ndarray) -> np.ndarray:
        """Pixel coordinates as shares of the way from the box's middle to its sides."""
        return ((pixels.T - self.middle) / self.half).T


class View:
    """A picture on one canvas, in units of its own contrast, given the last estimate `chance`."""

    def __init__(self, picture: Picture, canvas: Canvas, chance: np.ndarray) -> None:
        self.picture, self.canvas, self.chance = picture, canvas, chance.astype(np.float32)
        drawn = canvas.drawn(picture.image)
        inner = self.chance**2 + 1e-9
        outer = (1 - self.chance) * blurred(self.chance, 8) + 1e-9
        drawn -= _mean(drawn, inner)
        scale = np.sqrt(_mean(blurred(drawn, 1.5) ** 2, inner + 2 * outer))
        self.level = drawn / np.float32(scale + 1e-6)
        self.smooth = blurred(self.level, 1.2)
        self.contrast = _mean(self.level, outer)
        detail = blurred(np.abs(self.level - blurred(self.level, 2)), 2)
        self.texture = np.log((detail + 0.02) / (_mean(detail, inner) + 0.02))
        self.odds = _histogram_odds(self.smooth, inner, outer)
        self.radius = float(np.sqrt(self.chance.sum() * canvas.step.prod() / np.pi)) + 0.5
        slope = blur_matrix(SIDE, 1.5, 1)
        self.gradient = np.array([slope @ self.smooth, self.smooth @ slope.T])

    @cached_property
    def distance(self) -> np.ndarray:
        """From the last outline, in pixels, positive inside."""
        return signed_distance(self.chance > 0.5, self.canvas.step)

    @cached_property
    def flattened(self) -> np.ndarray:
        """The level with its speckle averaged away and its edges kept."""
        return spread(self.smooth, self.smooth, 10, 15)

    @cached_property
    def flowed(self) -> np.ndarray:
        """The last estimate, spread up to the image's edges."""
        return spread(self.chance, self.smooth, 12, 25)

    def margin_cues(self, cells: np.ndarray, place: np.ndarray) -> Cues:
        """People leave similar margins on each side of a box, whether wide or narrow."""
        found = GRID[:, self.chance >= self.chance.max() / 2]
        corners = np.stack([found.min(1) - 0.5, found.max(1) + 0.5], 1)
        low, high = self.picture.in_box(self.canvas.pixels(corners)).T
        margins = np.array([1 + low, 1 - high]) / (high - low)
        axis = np.abs(cells - MIDDLE).argmax(0)
        far_side = (np.choose(axis, cells) > MIDDLE).astype(int)
        own = ((1 - np.abs(place)) / (high - low)[:, None]).min(0)
        usual = np.median(margins)
        return {
            "margin": np.full_like(own, usual),
            "margin_this_side": margins[far_side, axis] - usual,
            "margin_left": own - usual,
        }

    def prompt_cues(self, cells: np.ndarray) -> Cues:
        picture, pixels = self.picture, self.canvas.pixels(cells)
        down, across = place = picture.in_box(pixels)
        # A side that the image's border cut short says less about where the lesion ends.
        cut = [
            np.where(position < 0, side.start == 0, side.stop == size) * np.abs(position)
            for position, side, size in zip(place, picture.box, picture.image.shape, strict=True)
        ]
        cues = {
            "box_round": np.hypot(down, across),
            "box_square": np.abs(place).max(0),
            "box_down": down,
            "box_across": np.abs(across),
            "box_cut": np.maximum(*cut),
            "box_fill": np.full_like(down, self.radius / np.sqrt(picture.half.prod())),
            "dab_reach": np.full_like(down, ABSENT),
            "dab_share": np.full_like(down, ABSENT),
        }
        if picture.dab and picture.dab.pointed:
            cues["dab_reach"] = np.hypot(*(pixels.T - picture.dab.centre).T) / picture.dab.radius
            cues["dab_share"][:] = picture.dab.radius / max(self.distance.max(), 1)
        return cues | self.margin_cues(cells, place)

    def correction_cues(self, cells: np.ndarray) -> Cues:
        """A correction lies amid an error: the true edge is about as far beyond it again."""
        pixels = self.canvas.pixels(cells)
        own_distance, own_level = _at(self.distance, cells), _at(self.smooth, cells)
        cues = {"distance": own_distance / self.radius}
        names = ("far", "reach", "width", "error", "errors_away", "beyond", "unlike", "flow")
        for kind, strokes, sign in (
            ("added", self.picture.added, -1),
            ("removed", self.picture.removed, 1),
        ):
            values = [np.full_like(own_distance, ABSENT)] * len(names)
            if strokes:
                away, radius, middle = nearest_stroke(strokes, pixels)
                there = self.canvas.cells(middle)
                error = sign * _at(self.distance, there)
                values = [
                    away / self.radius,
                    away / radius,
                    radius / self.radius,
                    error / self.radius,
                    away / np.maximum(error, radius),
                    (sign * own_distance - error) / np.maximum(error, radius),
                    own_level - _at(self.smooth, there),
                    _at(self._flow(there[:, away < 1.5 * radius + self.canvas.step.max()]), cells),
                ]
            cues |= {f"{kind}_{name}": value for name, value in zip(names, values, strict=True)}
        return cues

    def _flow(self, cells: np.ndarray) -> np.ndarray:
        """How well each cell is joined to `cells` by paths that cross no edge."""
        seeds = np.zeros_like(self.chance)
        seeds[tuple(cells.round().astype(int).clip(0, SIDE - 1))] = 1
        flow = spread(np.minimum(1, 20 * blurred(seeds, 1)), self.smooth, 20, 30)
        return flow / (flow.max() + 1e-9)

    def ray_cues(self) -> Cues:
        """For each radius of each ray: does the lesion end here?"""
        level, texture, odds, chance = map(
            star.to_polar, (self.level, self.texture, self.odds, self.chance)
        )
        down, across = (star.to_polar(part) for part in self.gradient)
        steepness = np.hypot(down, across)
        outward = down * star.DIRECTIONS[0][:, None] + across * star.DIRECTIONS[1][:, None]
        near, wide = _along(level, 1, 1), _along(level, 1.5, 3)
        edge = _along(level, 1.5, 1.5, 1)
        gathered = _along(-odds, 0.5, 1).cumsum(1)
        last = chance.sum(1, keepdims=True) + 0.5
        ones = np.ones_like(level)
        cues = {
            "radius": ones * star.RADIUS,
            "downward": ones * star.DIRECTIONS[0][:, None],
            "relative_radius": star.RADIUS / last,
            "rounded_radius": star.RADIUS / (blur_matrix(star.RAYS, 4, 0, "wrap") @ last),
            "chance": chance,
            "level": near,
            "wide_level": wide,
            "level_share": near / (np.abs(self.contrast) + 0.2),
            "sharp_edge": _along(level, 0.8, 0.7, 1),
            "long_edge": _along(level, 0.8, 2.5, 1),
            "edge": edge,
            "broad_edge": _along(level, 3, 1.5, 1),
            "sector_edge": _along(level, 2.5, 5, 1),
            "ring_edge": _along(level, 1.5, 16, 1),
            "bend": _along(level, 2, 1.5, 2),
            "steepness": steepness,
            "facing": _along(outward / (steepness + 0.02), 0.7, 1.5),
            "alignment": _along(np.abs(outward) / (steepness + 0.02), 1, 3),
            "edge_share": edge / (np.abs(edge[:, :40]).max(1, keepdims=True) + 0.02),
            "edge_inside": _shifted(np.maximum.accumulate(edge, 1), -3),
            "edge_beyond": _shifted(ndimage.maximum_filter1d(edge, 9), 7),
            "mean_inside": near.cumsum(1) / (star.RADIUS + 0.5),
            "peak_inside": _shifted(np.maximum.accumulate(near, 1), -2),
            "above_peak": near - _shifted(np.maximum.accumulate(near, 1), -3),
            "floor_beyond": _shifted(ndimage.minimum_filter1d(near, 9), 6) - near,
            "texture": texture,
            "texture_edge": _along(texture, 2, 2, 1),
            "texture_inside": _shifted(texture, -5),
            "odds_inside": _shifted(_along(odds, 2, 1.5), -3),
            "odds_beyond": _shifted(_along(odds, 2, 1.5), 3),
            "regret": gathered - gathered.min(1, keepdims=True),
            "flat_edge": _along(star.to_polar(self.flattened), 1, 1, 1),
            "flowed": star.to_polar(self.flowed),
            "edge_chain": np.log(star.support(8 * _along(level, 1.2, 0.7, 1))),
            "odds_chain": np.log(star.support(-0.1 * gathered)),
            "edge_along_last": _along_contour(edge, last),
            "line_along_last": _along_contour(_along(level, 1.2, 0.7, 2), last),
        }
        for by in (-7, -3, 3, 7):
            cues[f"level{by:+}"] = _shifted(near if abs(by) < 5 else wide, by)
        for by in (-2, 2):
            cues[f"edge{by:+}"] = _shifted(edge, by)
        flat = {name: values.ravel() for name, values in cues.items()}
        return flat | self.prompt_cues(star.POLAR.reshape(2, -1))

    def pixel_cues(self, contour: np.ndarray, wanted: np.ndarray) -> Cues:
        """For the `wanted` cells: is this lesion, given the chance that `contour` encloses it?"""
        smooth, cells = self.smooth, GRID[:, wanted]
        distance = signed_distance(contour > 0.5).astype(np.float32)
        normal = np.array(np.gradient(blurred(distance, 2)))
        normal /= -np.hypot(*normal) - 1e-6
        cues = {
            "contour": contour,
            "contour_distance": distance,
            "contour_around": blurred(contour, 4),
            "chance": self.chance,
            "flowed": spread(contour, smooth, 12, 25),
            "flattened": self.flattened,
            "bulge": blurred(contour, 2) - contour,
            "downward": normal[0],
            "sharp_level": blurred(self.level, 0.6),
            "level": smooth,
            "wide_level": blurred(self.level, 3),
            "ridge": smooth - blurred(self.level, 3),
            "hollow": blurred(self.level, 2) - blurred(self.level, 6),
            "steepness": np.hypot(*self.gradient),
            "outward_edge": (self.gradient * normal).sum(0),
            "texture": self.texture,
            "odds": blurred(self.odds, 1),
            "wide_odds": blurred(self.odds, 3),
        }
        for sigma in (3, 8):
            inner, outer = (
                blurred(smooth * weight, sigma) / blurred(weight, sigma)
                for weight in (contour + 1e-4, 1.0001 - contour)
            )
            cues[f"contrast_{sigma}"] = outer - inner
            cues[f"side_{sigma}"] = (smooth - (inner + outer) / 2) * (outer - inner)
            cues[f"share_{sigma}"] = (smooth - inner) / (np.abs(outer - inner) + 0.2)
        flat = {name: values[wanted] for name, values in cues.items()}
        for by in (-5, -2, 2, 5):
            flat[f"rise{by:+}"] = _at(smooth, cells + by * normal[:, wanted]) - flat["level"]
        return flat | self.prompt_cues(cells)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.vdot(values, weights) / weights.sum())


def _at(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(values, cells, order=1, mode="nearest")


def _histogram_odds(level: np.ndarray, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The log ratio of how common each cell's level is inside and around the lesion."""
    codes = (8 * level + 32).clip(0, 63).astype(np.intp)
    inside, around = (
        blur_matrix(64, 1.5) @ np.bincount(codes.ravel(), weight.ravel(), 64) / weight.sum() + 1e-3
        for weight in (inner, outer)
    )
    return np.log(inside / around).astype(np.float32)[codes]


def _along(polar: np.ndarray, radial: float, angular: float, order: int = 0) -> np.ndarray:
    """A blur of a polar image, or its derivative of some order along the rays."""
    around = blur_matrix(star.RAYS, angular, 0, "wrap")
    return around @ polar @ blur_matrix(star.RADII, radial, order).T


def _along_contour(polar: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """A blur along curves parallel to the contour with these radii, rather than along circles."""
    offsets = (radii - radii.mean()).round().astype(int)
    steps, rays = np.arange(star.RADII), np.arange(star.RAYS)[:, None]
    straightened = _along(polar[rays, (steps + offsets).clip(0, star.RADII - 1)], 0.5, 4)
    return straightened[rays, (steps - offsets).clip(0, star.RADII - 1)]


def _shifted(polar: np.ndarray, by: int) -> np.ndarray:
    return polar[:, (np.arange(star.RADII) + by).clip(0, star.RADII - 1)]
