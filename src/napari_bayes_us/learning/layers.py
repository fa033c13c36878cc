"""Strokes that mark layers, such as gel, dermis and fat, which have no outline to close."""

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import sides
from napari_bayes_us.learning.calibration import LAYER_SPAN
from napari_bayes_us.learning.features import Plane
from napari_bayes_us.learning.outlines import ABSENT, on_cells, strokes_of
from napari_bayes_us.outlining import image
from napari_bayes_us.outlining.windows import Window, blurred


def lie_level(marked: np.ndarray) -> bool:
    """Whether the strokes as a whole run along the rows, as they do when people mark layers."""
    strokes, _ = ndimage.label(marked >= 0, np.ones((3, 3)))
    height, width = np.sum([sides(box) for box in ndimage.find_objects(strokes)], 0) / marked.shape
    return bool(width > 2.5 * height)


def layer_odds(plane: Plane, marked: np.ndarray, kind: int) -> np.ndarray | None:
    """The log odds of a class whose strokes lie level, if it runs across the whole plane."""
    levels, strokes = plane.levels, strokes_of(plane, marked == kind, marked, kind)
    extent = Window.around(strokes[0].points)
    height, width = extent.size / levels.shape
    rows = (marked == kind).any(1)
    beside = np.mean(~np.isin(marked[rows], (-1, kind)).all(1))  # rows that others are marked in
    if width < 2 * height or width < 0.1 or beside > 0.25:
        return None
    size = np.array([max(0.5, 2.5 * height), 1]) * levels.shape
    window = Window.about(np.array([extent.centre[0], levels.shape[1] / 2]), size) & levels.whole
    odds = on_cells(image.seen(levels, window, strokes), plane)
    if (odds > 0).any(0).mean() > LAYER_SPAN:
        return odds
    # In even tissue the network sees no edge, and draws a blob about the stroke.
    brightness = blurred(plane.speckle[..., 0], 2)
    unlike = np.abs(brightness - brightness[marked == kind].mean()) / brightness.std()
    goes_on = (unlike[ndimage.binary_dilation(rows, iterations=2)] < 0.6).any(0).mean() > LAYER_SPAN
    return np.where(marked == kind, 0, ABSENT) if goes_on else None


def shared_out(
    plane: Plane, marked: np.ndarray, layers: dict[int, np.ndarray], surround: int
) -> dict[int, np.ndarray]:
    """Layers divide the plane with the surrounding class, by brightness and by nearness in depth.

    Their scores are 0 at most, so that structures stand out from any of them.
    """
    brightness, scores = blurred(plane.speckle[..., 0], (0.7, 2)), {}
    seeds = {k: (marked == k) | (odds > 2) for k, odds in layers.items()}
    seeds |= {surround: marked == surround} if surround in marked else {}
    spread = np.mean([brightness[each].std() for each in seeds.values()]) + 0.2 * brightness.std()
    for kind, seed in seeds.items():
        unlike = np.square((brightness - np.median(brightness[seed])) / spread) / 2
        apart = ndimage.distance_transform_edt(~seed, (1, 0.1))
        scores[kind] = -np.minimum(unlike, 4) - apart / 6
    best = np.max([*scores.values()], 0)
    return {kind: (2 * (each - best)).clip(ABSENT) for kind, each in scores.items()}
