"""Training examples: a structure seen through a random crop, with prompts as people give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import scenes
import shapes
from scans import Case
from shapes import Rng, blurred, depth_in, field, log_uniform

from napari_bayes_us.outlining.encoding import CONTEXT, prompt_maps, standardised

ORGAN_SHARES = {"breast": 0.3, "liver": 0.29, "fetal_head": 0.14, "nerve": 0.17, "vessel": 0.1}
SIMULATED, WALLED = 0.5, 0.05  # shares of simulated scenes, and of walls put round real masks
SEARCHES = 0.08  # the share of whole images with no prompt, which teach the encoder to find lesions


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

    @property
    def is_prompted(self) -> bool:
        return self.box is not None or self.guide is not None or bool(self.target.any())

    def maps(self) -> np.ndarray:
        names = ("box", "target", "other", "guide", "previous")
        return prompt_maps(len(self.truth), **{name: getattr(self, name) for name in names})


class Examples:
    """An endless supply."""

    def __init__(self, cases: Sequence[Case], rng: Rng) -> None:
        self.rng, self.cases = rng, cases
        organs = [case.organ for case in cases]
        shares = np.array([ORGAN_SHARES[organ] / organs.count(organ) for organ in organs])
        self.chances = np.cumsum(shares / shares.sum())
        self.images = list({id(case.image): case.image for case in cases}.values())
        self.scenes: list[tuple[np.ndarray, list[np.ndarray]]] = []
        self.real = [_around(case) for case in cases]
        self.lesions = [
            [_shrunk(case.image, case.mask, 200 / np.sqrt(case.mask.size)) for case in own]
            for organ in ("breast", "liver")
            if (own := [case for case in cases if case.organ == organ])
        ]

    def __call__(self, side: int, plain: bool) -> Example:
        """A `plain` example is a real structure in a box, with its picture hardly altered."""
        if self.lesions and self.rng.random() < SEARCHES:
            own = self.lesions[int(len(self.lesions) * self.rng.random() ** 2)]
            return _search(self.rng, *own[self.rng.integers(len(own))], side)
        while True:
            if plain:
                structure = self.real[np.searchsorted(self.chances, self.rng.random())]
            else:
                structure = self._structure()
            example = _example(self.rng, *structure, side, plain)
            if example is not None:
                return example

    def _structure(self) -> tuple[np.ndarray, np.ndarray]:
        rng, kind = self.rng, self.rng.random()
        if kind < SIMULATED:
            # Painting costs more than cropping, so each scene is seen about twice.
            while len(self.scenes) < 20 or rng.random() < 0.33:
                if (painted := scenes.scene(rng, self.images))[1]:
                    self.scenes = [*self.scenes[-300:], painted]
            image, masks = self.scenes[rng.integers(len(self.scenes))]
            return image, masks[rng.integers(len(masks))]
        image, mask = self.real[np.searchsorted(self.chances, rng.random())]
        if kind < SIMULATED + WALLED:
            return _walled(rng, image, mask)
        return _bent(rng, image, mask) if rng.random() < 0.6 else (image, mask)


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


def _search(rng: Rng, image: np.ndarray, mask: np.ndarray, side: int) -> Example:
    """Much of an image, upright, with no prompt."""
    size = np.array(image.shape[::-1])
    span = np.sqrt(size.prod()) * rng.uniform(0.45, 1.05) * np.exp(rng.normal(0, 0.12, 2))
    start = (size - span) * rng.random(2)
    centres = (np.arange(2 * side) + 0.5) / (2 * side)
    x = start[0] + span[0] * (centres[:: rng.choice((1, -1))] + 0.025 * field(rng, 5, 2 * side))
    y = start[1] + span[1] * (centres[:, None] + 0.025 * field(rng, 5, 2 * side))
    picture, truth = _sampled(image, mask, list(np.float32([x, y])), side)
    picture = _degraded(rng, picture) if rng.random() < 0.6 else picture
    nothing = np.zeros(truth.shape, bool)
    return Example(standardised(picture), truth, nothing, nothing)


def _sampled(
    image: np.ndarray, mask: np.ndarray, source: list[np.ndarray], side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The picture and its truth, from 0 to 1, at the places (x, y) of a grid twice as fine."""
    picture, truth = (
        cv2.resize(cv2.remap(each, *source, cv2.INTER_LINEAR), (cells, cells), interpolation=3)
        for each, cells in ((image, side), (255 * mask.astype(np.uint8), side // 2))
    )
    return picture.astype(np.float32) / 255, truth.astype(np.float32) / 255


def _bent(rng: Rng, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A real structure in another shape, since most of the public ones are ovals."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    size = np.sqrt(width * height)
    u, v = np.meshgrid(*2 * [np.linspace(-1.6, 1.6, 48, dtype=np.float32)])
    bend, taper, shear = rng.normal(0, (0.25, 0.2, 0.15)).tolist()
    u, v = u * (1 + taper * np.tanh(2 * v)) + shear * v, v + bend * np.tanh(2 * u) ** 2 / 2
    ripple = rng.uniform(0.02, 0.07)
    shape = (int(3.2 * width), int(3.2 * height))
    x = cv2.resize(left + width * (0.5 + u) + ripple * size * field(rng, 9, 48), shape)
    y = cv2.resize(top + height * (0.5 + v) + ripple * size * field(rng, 9, 48), shape)
    x, y = x.astype(np.float32), y.astype(np.float32)
    bent = cv2.remap(255 * mask.astype(np.uint8), x, y, cv2.INTER_LINEAR) > 127
    return (cv2.remap(image, x, y, cv2.INTER_LINEAR), bent) if bent.any() else (image, mask)


def _walled(rng: Rng, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tissue round a real structure as a wall, with a faint outer border."""
    wall = shapes.wall_around(rng, mask, np.sqrt(mask.sum()) * rng.uniform(0.1, 0.3))
    if rng.random() < 0.6:
        places = np.argwhere(mask)
        turn = rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, 7)
        rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
        along = places @ (np.cos(turn), np.sin(turn))
        wall &= rows * np.cos(turn) + columns * np.sin(turn) < np.quantile(along, 0.88)
    gain = rng.choice((rng.uniform(0.55, 0.85), rng.uniform(1.15, 1.5)))
    return (image * (1 + (gain - 1) * blurred(wall, 2))).clip(0, 255).astype(np.uint8), wall


def _example(
    rng: Rng, image: np.ndarray, mask: np.ndarray, side: int, plain: bool
) -> Example | None:
    kind = "box" if plain else rng.choice(("box", "guide", "marks"), p=(0.62, 0.24, 0.14))
    picture, truth, box = _cropped(rng, image, mask, side, kind)
    inside, nothing = truth > 0.5, np.zeros(truth.shape, bool)
    if inside.sum() < 12 or inside.mean() > 0.9:
        return None
    if rng.random() < 0.15 and not plain:
        picture = _zoned(rng, picture, inside)
    if rng.random() < 0.15 and not plain:
        picture = _banded(rng, picture, inside)
    picture = picture ** log_uniform(rng, 0.7, 1.4) if plain else _degraded(rng, picture)
    example = Example(standardised(picture), truth, nothing, nothing, box)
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


def _zoned(rng: Rng, picture: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """With a zone in the structure that stands out more than the structure itself may."""
    depth = depth_in(inside) / depth_in(inside).max()
    zone = inside & (depth + 0.3 * field(rng, 6, len(inside)) > rng.uniform(0.25, 0.7))
    zone = cv2.resize(blurred(zone, rng.uniform(0.4, 1.2)), picture.shape)
    if rng.random() < 0.6:
        return picture * (1 - rng.uniform(0.25, 0.75) * zone)
    return picture + zone * rng.uniform(0.2, 0.8) * (picture + 0.05)


def _banded(rng: Rng, picture: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """With a thick band along part of the border, as fat lies round an organ and is not of it."""
    side = len(inside)
    thickness = side * rng.uniform(0.04, 0.14) * np.exp(0.3 * field(rng, 4, side))
    along = (0.6 + field(rng, 3, side)).clip(0, 1)
    band = along * (~inside & (depth_in(~inside) < thickness))
    band = cv2.resize(blurred(band, rng.uniform(0.4, 1)), picture.shape)
    if rng.random() < 0.2:
        return picture * (1 - rng.uniform(0.3, 0.7) * band)
    return picture + band * rng.uniform(0.25, 1) * (picture + 0.05) * (picture > 0)


def _degraded(rng: Rng, picture: np.ndarray) -> np.ndarray:
    """The picture as another scanner, with other settings, might show it."""
    side, shown = len(picture), picture > 0
    if rng.random() < 0.07:
        picture = (picture.max() - picture) * shown
    picture = picture ** log_uniform(rng, 0.55, 1.7)
    if rng.random() < 0.5:
        picture = picture * np.exp(rng.uniform(0, 0.3) * field(rng, rng.integers(3, 6), side))
    if rng.random() < 0.15:  # a shadow across the border
        place, width = rng.uniform(0, side), rng.uniform(0.04, 0.15) * side
        beam = np.exp(-(((np.arange(side) - place) / width) ** 2))
        onset = ((np.arange(side) - rng.uniform(0, 0.7) * side) / 10).clip(0, 1)
        picture = picture * (1 - rng.uniform(0.4, 0.95) * np.outer(onset, beam)).astype(np.float32)
    if rng.random() < 0.35:
        grain = blurred(rng.standard_normal(picture.shape, "f"), *rng.uniform(0.4, 1.6, 2))
        picture = picture * np.exp(rng.uniform(0, 0.25) * grain / grain.std())
    if rng.random() < 0.3:  # coarse voxels, or thick slices seen from the side
        coarse = [int(side * log_uniform(rng, 0.3, 1)) for _ in "xy"]
        if rng.random() < 0.3:
            coarse[rng.integers(2)] = int(side * log_uniform(rng, 0.12, 0.4))
        picture = cv2.resize(cv2.resize(picture, coarse, interpolation=3), (side, side))
    elif rng.random() < 0.2:
        picture = picture + rng.uniform(-1, 1) * (picture - blurred(picture, rng.uniform(0.8, 2)))
    if rng.random() < 0.25:  # too little gain, or too much
        picture = picture.clip(
            *np.quantile(picture[::4, ::4], rng.uniform((-0.1, 0.78), (0.2, 1)).clip(0))
        )
    return picture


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


def _roughened(rng: Rng, inside: np.ndarray) -> np.ndarray:
    """The truth as a guess might have it: smoothed or made an ellipse, moved, scaled and warped."""
    side, places = len(inside), np.argwhere(inside)
    centre, spread = places.mean(0), np.cov(places.T) + 0.3 * np.eye(2)
    grid = np.mgrid[:side, :side].astype(np.float32) - centre[:, None, None]
    rough = blurred(inside, rng.uniform(0.5, 2))
    if inside[tuple(centre.round().astype(int))] and rng.random() < 0.35:
        reach = np.einsum("iab,ij,jab->ab", grid, np.linalg.inv(spread), grid)
        rough = (reach < 4).astype(np.float32)
    error, depth = log_uniform(rng, 0.25, 1.5), depth_in(inside).max()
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
    if not errors or not inside.any() or not example.is_prompted:
        return None
    name = max(errors, key=lambda each: errors[each].sum())
    mark = (_click if rng.random() < 0.9 else _stroke)(rng, errors[name])
    # Marks come without their order, so an older answer must serve as well as the last one.
    older = example.previous is not None and rng.random() < 0.35
    previous = example.previous if older else probability
    marks = {name: getattr(example, name) | mark}
    return replace(example, previous=previous, corrections=example.corrections + 1, **marks)
