"""Outlining in a cine loop, where a structure moves but stays in view. Time is the first axis."""

import numpy as np

from napari_bayes_us.outlining import image, network
from napari_bayes_us.outlining.encoding import CONTEXT
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS, SIDE
from napari_bayes_us.outlining.sections import Section
from napari_bayes_us.outlining.strokes import Stroke
from napari_bayes_us.outlining.windows import Window

ROOM_TO_MOVE = 0.3  # on each side of a structure with no box, as a share of its size
CORRECTED_FRAMES = 8  # on each side of a correction, over which it fades


def followed(levels: Levels, box: Window | None, keys: list[Section]) -> Estimate:
    """The outline in every frame: each guides the next, both ways from the `keys`."""
    if box is None:
        box = Window.spanning(key.outline.extent() for key in keys).grown(ROOM_TO_MOVE)
        box = box.through(0, 0, levels.shape[0]) & levels.whole
    rectangle, frames = box.without(0), range(int(box.low[0]), int(box.high[0]))
    window = rectangle.grown(CONTEXT)
    known = {int(key.position): key.outline.on(window, CELLS) for key in keys}
    total, weight = np.zeros((len(frames), CELLS, CELLS), np.float32), np.zeros(len(frames))
    for order in (frames, frames[::-1]):
        last, since = None, 0
        for frame in order:
            if frame in known:
                last, since = known[frame], 0
            elif last is None:
                continue
            else:
                since += 1
                picture = levels.plane(0, frame + 0.5).picture(window, SIDE)
                click = [Stroke(True, last.core()[None])]
                prompts = image.prompts_for(window, click, rectangle, last)
                views = np.array([0, 1]) + 2 * since
                odds = network.log_odds_of_each(
                    np.stack([picture] * 2), np.stack([prompts] * 2), views
                )
                found = Estimate(window, odds.mean(0)).in_one_piece(np.empty((0, 2)))
                last = found if found.inside.any() else last
            total[frame - frames.start] += last.odds / (since + 0.01)
            weight[frame - frames.start] += 1 / (since + 0.01)
    odds = total / weight[:, None, None]
    steady = np.stack([odds[:1], *odds[:, None], odds[-1:]])[:, 0]
    odds = (steady[:-2] + 2 * steady[1:-1] + steady[2:]) / 4
    return Estimate(window.through(0, frames.start, frames.stop), odds.astype("f4")).within(box)


def with_corrections(levels: Levels, estimate: Estimate, strokes: list[Stroke]) -> Estimate:
    """Each marked frame corrected as an image, and its neighbours changed likewise, but less."""
    positions = estimate.window.low[0] + np.arange(len(estimate.odds)) + 0.5
    for position in np.intersect1d(
        positions, [p for s in strokes for p in np.unique(s.points[:, 0])]
    ):
        marks = [part for stroke in strokes for part in stroke.on_plane(0, position)]
        before = estimate.section(0, position)
        after = image.with_corrections(levels.plane(0, position), before, None, marks)
        fading = (1 - np.abs(positions - position) / CORRECTED_FRAMES).clip(0).astype(np.float32)
        change = np.multiply.outer(
            fading, after.on(before.window, before.odds.shape).odds - before.odds
        )
        estimate = Estimate(estimate.window, estimate.odds + change)
    return estimate
