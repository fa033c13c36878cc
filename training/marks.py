"""Prompts as people give them, and as the network's own earlier answers do."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from shapes import Rng, blurred, depth_in, field, log_uniform

from napari_bayes_us.outlining.encoding import prompt_maps


@dataclass(frozen=True)
class Example:
    """A picture, with its truth and its prompts on a grid half as fine."""

    picture: np.ndarray
    truth: np.ndarray
    target: np.ndarray
    other: np.ndarray
    box: np.ndarray | None = None
    guide: np.ndarray | None = None
    previous: np.ndarray | None = None
    corrections: int = 0

    def maps(self) -> np.ndarray:
        names = ("box", "target", "other", "guide", "previous")
        return prompt_maps(len(self.truth), **{name: getattr(self, name) for name in names})


def prompted(rng: Rng, example: Example, kind: str) -> Example | None:
    """With the marks or the rough mask that go with a "box", a "guide" or "marks" alone."""
    inside = example.truth > 0.5
    style = rng.random()
    if kind == "guide" or (kind == "box" and style < 0.08):
        example = replace(example, guide=_roughened(rng, inside))
        style = rng.random()
        if kind == "guide" and style < 0.05:
            return _past_the_end(rng, example)
        if style < 0.75:
            return example
        return _crossed(rng, example) if style < 0.9 else _stroked(rng, example)
    if kind == "box" and style < 0.15:
        return example
    if style > (0.6 if kind == "marks" else 0.96):
        return _crossed(rng, example)
    if 0.15 <= style < 0.18:  # painted nearly to its edge, or a filled loop
        depth = depth_in(inside)
        return replace(example, target=depth > rng.uniform(0, 0.3) * depth.max())
    if style < 0.27:
        return _stroked(rng, example)
    return replace(example, target=_click(rng, inside))


def _click(rng: Rng, region: np.ndarray) -> np.ndarray:
    """A disc, usually well inside the region, and from one cell to a broad dab in size."""
    depth = depth_in(np.pad(region, 1))[1:-1, 1:-1]
    places = np.argwhere(depth >= depth.max() * rng.choice((0.5, 0.85, 0.2), p=(0.78, 0.12, 0.1)))
    row, column = places[rng.integers(len(places))]
    radius = rng.choice((0, 1, 2, int(0.3 * depth.max())), p=(0.5, 0.3, 0.08, 0.12))
    disc = cv2.circle(np.zeros(region.shape, np.uint8), (int(column), int(row)), int(radius), 1, -1)
    return region & (disc > 0)


def _stroke(rng: Rng, region: np.ndarray) -> np.ndarray:
    depth = depth_in(region)
    clear = region & (depth >= min(depth.max() * rng.uniform(0.2, 0.6), 4))
    if not clear.any():
        return clear
    places = np.argwhere(clear)[:, ::-1].astype(np.int32)
    path = places[rng.integers(len(places), size=rng.integers(2, 5))]
    blank = np.zeros(region.shape, np.uint8)
    return clear & (cv2.polylines(blank, [path], False, 1, int(rng.integers(1, 4))) > 0)


def _stroked(rng: Rng, example: Example) -> Example:
    other = _stroke(rng, example.truth < 0.1) if rng.random() < 0.4 else example.other
    return replace(example, target=_stroke(rng, example.truth > 0.5), other=other)


def _crossed(rng: Rng, example: Example) -> Example:
    """Marks where slices that are already outlined cross this one."""
    inside = example.truth > 0.5
    lines, places = np.zeros(inside.shape, bool), np.argwhere(_click(rng, inside))[0]
    axis = rng.integers(2)
    np.moveaxis(lines, axis, 0)[places[axis]] = True
    for _ in range(rng.choice((0, 1, 2, 4), p=(0.6, 0.2, 0.1, 0.1))):
        np.moveaxis(lines, axis if rng.random() < 0.7 else 1 - axis, 0)[
            rng.integers(len(lines))
        ] = 1
    gap = rng.uniform(1, 3)
    target, other = lines & (depth_in(inside) > gap), lines & (depth_in(~inside) > gap)
    return replace(example, target=target if target.any() else lines & inside, other=other)


def _roughened(rng: Rng, inside: np.ndarray, most: float = 1.5) -> np.ndarray:
    """The truth as a guess might have it: smoothed or made an ellipse, moved, scaled and warped."""
    side, places = len(inside), np.argwhere(inside)
    centre, spread = places.mean(0), np.cov(places.T) + 0.3 * np.eye(2)
    grid = np.mgrid[:side, :side].astype(np.float32) - centre[:, None, None]
    rough = blurred(inside, rng.uniform(0.5, 2))
    if inside[tuple(centre.round().astype(int))] and rng.random() < 0.35:
        reach = np.einsum("iab,ij,jab->ab", grid, np.linalg.inv(spread), grid)
        rough = (reach < 4).astype(np.float32)
    error, depth = log_uniform(rng, most / 6, most), depth_in(inside).max()
    size = np.sqrt(depth * np.sqrt(len(places) / np.pi)) + 2
    scale = np.exp(error * (rng.normal(0, 0.12) + rng.normal(0, 0.1, 2)))
    source = [
        centre[axis]
        + grid[axis] * scale[axis]
        + error * size * (rng.normal(0, 0.1) + 0.12 * field(rng, rng.integers(4, 9), side))
        for axis in (1, 0)
    ]
    warped = cv2.remap(
        rough, *np.float32(source), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return ((warped - 0.5) * 3 + 0.5).clip(0, 1)


def _past_the_end(rng: Rng, example: Example) -> Example | None:
    """A slice beyond the structure's end: a small guess on tissue that holds nothing."""
    side = len(example.truth)
    places = np.argwhere(depth_in(example.truth < 0.1)[6:-6, 6:-6] > side / 6) + 6
    if not len(places):
        return None
    centre = places[rng.integers(len(places))][::-1]
    guess = np.zeros((side, side), np.uint8)
    radii = (rng.uniform(0.05, 0.14, 2) * side).astype(int)
    cv2.ellipse(guess, centre.tolist(), radii.tolist(), rng.uniform(0, 180), 0, 360, 1, -1)
    return replace(example, truth=0 * example.truth, guide=blurred(guess, 0.5))


def guided(rng: Rng, example: Example, probability: np.ndarray) -> Example | None:
    """The example with the network's own answer as its guide, as in the slices of a volume.

    Such a guide repeats the picture's evidence, and must not make the network surer.
    """
    found, nothing = probability > 0.5, np.zeros(probability.shape, bool)
    if found.sum() < 12:
        return None
    return Example(
        example.picture, example.truth, nothing, nothing, guide=_roughened(rng, found, 0.7)
    )


def corrected(rng: Rng, example: Example, probability: np.ndarray) -> Example | None:
    """The example with one more mark, in the largest error of the network's own answer."""
    inside, found = example.truth > 0.5, probability > 0.5
    errors = {}
    for name, wrong in (("target", inside & ~found), ("other", found & ~inside)):
        count, pieces, sizes, _ = cv2.connectedComponentsWithStats(
            wrong.astype("u1"), None, None, None, 4
        )
        if count > 1:
            errors[name] = pieces == sizes[1:, cv2.CC_STAT_AREA].argmax() + 1
    if not errors or not inside.any():
        return None
    name = max(errors, key=lambda each: errors[each].sum())
    mark = (_click if rng.random() < 0.9 else _stroke)(rng, errors[name])
    # Marks come without their order, so an older answer must serve as well as the last one.
    older = example.previous is not None and rng.random() < 0.35
    previous = example.previous if older else probability
    marks = {name: getattr(example, name) | mark}
    return replace(example, previous=previous, corrections=example.corrections + 1, **marks)
