"""The outlining network's answers, as log odds on a view's cells."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.learning.features import Plane
from napari_bayes_us.learning.view import View
from napari_bayes_us.outlining import image, network
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.outline import outline
from napari_bayes_us.outlining.strokes import Stroke, points_of
from napari_bayes_us.outlining.windows import Window

ABSENT = -8.0  # the log odds of a class away from its structures


def on_cells(estimate: Estimate, plane: Plane) -> np.ndarray:
    return estimate.on(plane.levels.whole, plane.shape).odds.clip(ABSENT, -ABSENT)


def strokes_of(plane: Plane, cells: np.ndarray, marked: np.ndarray, kind: int) -> list[Stroke]:
    """`cells` as the target, and the cells that are `marked` as another kind as not."""
    scale, others = np.divide(plane.levels.shape, plane.shape), (marked >= 0) & (marked != kind)
    finer = np.array([(0.25, 0.25), (0.25, 0.75), (0.75, 0.25), (0.75, 0.75)])[:, None]
    return [
        Stroke(is_target, ((np.argwhere(where) + finer) * scale).reshape(-1, 2))
        for is_target, where in ((True, cells), (False, others))
    ]


def glimpses(
    levels: Levels, strokes: Sequence[Stroke], frames: Sequence[tuple[Window, Window | None]]
) -> list[Estimate]:
    """The answer in each window, with its box if any, for one mirror image in place of four."""
    pictures = np.stack([levels.picture(window, network.SIDE) for window, _ in frames])
    prompts = np.stack([image.prompts_for(window, strokes, box) for window, box in frames])
    answers = network.log_odds_of_each(pictures, prompts, np.arange(len(frames)))
    marked = points_of(strokes, True, 2)
    return [
        Estimate(window, odds).within(box or levels.whole).in_one_piece(marked)
        for (window, box), odds in zip(frames, answers, strict=True)
    ]


def joined(views: Sequence[Estimate]) -> Estimate:
    """The mean of the views that reach each place."""
    window, cells = Window.spanning(each.window for each in views), 96
    covers = [window.covered_by(each.window, cells) + 1e-3 for each in views]
    odds = [each.on(window, cells).odds.clip(ABSENT, -ABSENT) for each in views]
    return Estimate(window, np.average(odds, 0, covers).astype(np.float32))


def outlined(
    view: View, scribbles: Array | None = None, start: Array | None = None
) -> np.ndarray | None:
    """One structure of a volume, or None if the prompts point to nothing."""
    try:
        chance = outline(view.scan, scribbles=scribbles, start=start).probability
    except InputError:
        return None
    planes = (view.padded(np.asarray(chance[view.slab(at)])) for at in range(view.shape[0]))
    return special.logit(np.clip([*map(view.cell_means, planes)], 0, 1)).clip(ABSENT, -ABSENT)
