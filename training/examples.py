"""Training examples: a structure seen through a random crop, with prompts as people give them."""

from collections.abc import Sequence

import cv2
import numpy as np
import scenes
import variations
from marks import Example, prompted
from scans import Case
from shapes import Rng, field, log_uniform

from napari_bayes_us.outlining.encoding import CONTEXT, standardised

ORGAN_SHARES = {"breast": 0.3, "liver": 0.29, "fetal_head": 0.14, "nerve": 0.17, "vessel": 0.1}
# How far another expert's border might lie from the given one, as a share of the radius.
LOOSENESS = {"breast": 0.05, "liver": 0.06, "fetal_head": 0.01, "nerve": 0.07, "vessel": 0.04}
SIMULATED, WALLED = 0.62, 0.04  # shares of simulated scenes, and of walls put round real masks


class Examples:
    """An endless supply."""

    def __init__(self, cases: Sequence[Case], rng: Rng) -> None:
        self.rng, self.cases = rng, cases
        organs = [case.organ for case in cases]
        shares = np.array([ORGAN_SHARES[organ] / organs.count(organ) for organ in organs])
        self.chances = np.cumsum(shares / shares.sum())
        self.images = list({id(case.image): case.image for case in cases}.values())
        self.scenes: list[tuple[np.ndarray, list[np.ndarray], float]] = []
        self.real = [_around(case) for case in cases]

    def __call__(self, side: int, plain: bool, is_exact: bool = False) -> Example:
        """A `plain` example is a real structure in a box, with its picture hardly altered.

        Its border is moved a little, unless it `is_exact`.
        """
        while True:
            example = _example(self.rng, *self._structure(plain, is_exact), side, plain)
            if example is not None:
                return example

    def _structure(self, plain: bool, is_exact: bool) -> tuple[np.ndarray, np.ndarray]:
        rng, kind = self.rng, 1 if plain else self.rng.random()
        if kind < SIMULATED:
            # Painting costs more than cropping, so each scene is seen about three times.
            while len(self.scenes) < 20 or rng.random() < 0.3:
                if (painted := scenes.scene(rng, self.images))[1]:
                    self.scenes = [*self.scenes[-300:], painted]
            image, masks, looseness = self.scenes[rng.integers(len(self.scenes))]
            return image, variations.redrawn(rng, masks[rng.integers(len(masks))], looseness)
        index = np.searchsorted(self.chances, rng.random())
        image, mask = self.real[index]
        if kind < SIMULATED + WALLED:
            return variations.walled(rng, image, mask)
        if not is_exact:
            mask = variations.redrawn(rng, mask, LOOSENESS[self.cases[index].organ])
        is_bent = rng.random() < 0.6 and not plain
        return variations.bent(rng, image, mask) if is_bent else (image, mask)


def _around(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """A structure's surroundings, at no more detail than the network can see."""
    left, top, width, height = cv2.boundingRect(case.mask.astype(np.uint8))
    reach = 2 * max(width, height)
    crop = np.s_[
        max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach
    ]
    return _shrunk(case.image[crop], case.mask[crop], 130 / np.sqrt(width * height))


def _shrunk(image: np.ndarray, mask: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    mask = mask.astype(np.uint8) * 255
    if scale < 1:
        image, mask = (
            cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for each in (image, mask)
        )
    return image, mask > 127


def _sampled(
    image: np.ndarray, mask: np.ndarray, source: list[np.ndarray], side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The picture and its truth, from 0 to 1, at the places (x, y) of a grid twice as fine."""
    picture, truth = (
        cv2.resize(cv2.remap(each, *source, cv2.INTER_LINEAR), (cells, cells), interpolation=3)
        for each, cells in ((image, side), (255 * mask.astype(np.uint8), side // 2))
    )
    return picture.astype(np.float32) / 255, truth.astype(np.float32) / 255


def _example(
    rng: Rng, image: np.ndarray, mask: np.ndarray, side: int, plain: bool
) -> Example | None:
    kind = "box" if plain else rng.choice(("box", "guide", "marks"), p=(0.62, 0.24, 0.14))
    picture, truth, box = _cropped(rng, image, mask, side, kind)
    inside, nothing = truth > 0.5, np.zeros(truth.shape, bool)
    if inside.sum() < 12 or inside.mean() > 0.9:
        return None
    if rng.random() < 0.15 and not plain:
        picture = variations.zoned(rng, picture, inside)
    if rng.random() < 0.15 and not plain:
        picture = variations.banded(rng, picture, inside)
    picture = picture ** log_uniform(rng, 0.7, 1.4) if plain else variations.degraded(rng, picture)
    return prompted(rng, Example(standardised(picture), truth, nothing, nothing, box), kind)


def _cropped(
    rng: Rng, image: np.ndarray, mask: np.ndarray, side: int, kind: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """A turned and warped crop, its truth, and how far the box covers each cell."""
    angle = rng.choice((0, rng.normal(0, 0.2), rng.uniform(0, 7)), p=(0.4, 0.42, 0.18))
    angle += np.pi / 2 * rng.choice(4, p=(0.4, 0.1, 0.4, 0.1))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    turn[0] *= rng.choice((1, -1))
    solid = mask.astype(np.uint8)
    border = np.concatenate(cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])
    border = border[:, 0]
    if mask[:, 0].any() and mask[:, -1].any() and rng.random() < 0.5:  # a stretch of a layer
        ends = np.array([rng.uniform(0, 0.35), rng.uniform(0.65, 1)]) * mask.shape[1]
        stretch = border[(border[:, 0] > ends[0]) & (border[:, 0] < ends[1])]
        border = stretch if len(stretch) else border
    points = border @ turn.T
    low, high = points.min(0) - 0.5, points.max(0) + 0.5
    size = high - low
    if kind == "box":
        margins = ((0, 0.35), (0.15, 0.5), (-0.02, 0.08), (0.2, 1))
        before, after = rng.uniform(*margins[rng.choice(4, p=(0.72, 0.13, 0.1, 0.05))], (2, 2))
        corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * mask.shape[::-1] @ turn.T - 0.5
        low = np.maximum(low - before * size, corners.min(0))
        high = np.minimum(high + after * size, corners.max(0))
        context = CONTEXT * (rng.uniform(0.6, 1.4, 2) if rng.random() < 0.3 else np.ones(2))
        start, span = low - context * (high - low), (1 + 2 * context) * (high - low)
    else:
        zoom = rng.uniform(1.25, 2) if rng.random() < 0.6 else log_uniform(rng, 0.9, 5)
        span = zoom * size * (size[::-1] / size) ** rng.uniform(0, 0.5) * rng.uniform(0.85, 1.2, 2)
        span = np.maximum(span, 0.9 * size)
        start = (low + high - span) / 2 + rng.uniform(-0.3, 0.3, 2) * np.abs(span - size)
    fine = 2 * side
    centres = (np.arange(fine, dtype=np.float32) + 0.5) / fine
    warp = rng.uniform(0, 0.02)
    x = start[0] + span[0] * (centres + warp * field(rng, 5, fine))
    y = start[1] + span[1] * (centres[:, None] + warp * field(rng, 5, fine))
    x, y = x.astype(np.float32), y.astype(np.float32)
    source = [float(turn[0, axis]) * x + float(turn[1, axis]) * y for axis in (0, 1)]
    picture, truth = _sampled(image, mask, source, side)
    if kind != "box":
        return picture, truth, None
    from_middle = np.abs(np.arange(side // 2) + 0.5 - side / 4)
    across, down = ((side / 4 / (1 + 2 * c) - from_middle + 0.5).clip(0, 1) for c in context)
    box = np.outer(down, across).astype(np.float32)
    return picture, truth * box, box
