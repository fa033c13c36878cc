"""Outlining in one plane: a first answer from the network, then one correction after another."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_bayes_us.outlining import network
from napari_bayes_us.outlining.calibration import NETWORK
from napari_bayes_us.outlining.encoding import CONTEXT, prompt_maps
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS, SIDE
from napari_bayes_us.outlining.strokes import Stroke, most_contradicted, points_of
from napari_bayes_us.outlining.windows import Window, blurred

MARGIN = 0.3  # shown on each side of a structure that has no box, as a share of its size
USUAL_MARGIN = 0.175  # of a box that a person draws
LOOSE = 0.33  # an outline whose extent fills less of its box is looked at more closely
SEARCHED_SIDES = 24 * 2.0 ** np.arange(8)  # pixels about a lone mark
MOST_CORRECTIONS = 12  # taken one at a time; any further strokes go with the last
MOST_RIVALS = 5  # clicks that are tried as the first
NOTICEABLE = 0.08  # a change of probability that counts as part of a correction


def prompts_for(
    window: Window,
    strokes: Sequence[Stroke] = (),
    box: Window | None = None,
    guide: Estimate | None = None,
    previous: Estimate | None = None,
) -> np.ndarray:
    return prompt_maps(
        CELLS,
        box=None if box is None else window.covered_by(box, CELLS),
        target=window.marked(points_of(strokes, True, 2), CELLS),
        other=window.marked(points_of(strokes, False, 2), CELLS),
        guide=None if guide is None else as_guide(guide.on(window, CELLS).odds),
        previous=None if previous is None else previous.on(window, CELLS).probability,
    )


def as_guide(odds: np.ndarray) -> np.ndarray:
    """Log odds as a mask whose edge is about a cell wide."""
    slope = np.sqrt(sum(np.square(np.gradient(odds, axis=axis)) for axis in range(odds.ndim)))
    return (0.5 + odds / (slope + 0.1)).clip(0, 1)


def seen(
    levels: Levels,
    window: Window,
    strokes: Sequence[Stroke] = (),
    box: Window | None = None,
    guide: Estimate | None = None,
    previous: Estimate | None = None,
) -> Estimate:
    """The network's answer for one window."""
    prompts = prompts_for(window, strokes, box, guide, previous)
    odds = network.log_odds(levels.picture(window, SIDE), prompts)
    odds += NETWORK.lean * Estimate(window, odds).lean() * (1 if previous is None else 0.5)
    estimate = Estimate(window, odds).within(levels.whole if box is None else box)
    return estimate.in_one_piece(points_of(strokes, True, 2))


def first_outline(
    levels: Levels, box: Window | None, strokes: Sequence[Stroke], guide: Estimate | None = None
) -> Estimate:
    """The structure that a box, strokes or a rough mask point out."""
    if box is not None:
        first = seen(levels, box.grown(CONTEXT), strokes, box, guide)
        if first.extent().size.prod() > LOOSE * box.size.prod():
            return first
        tighter = first.extent().grown(USUAL_MARGIN) & box
        return seen(levels, tighter.grown(CONTEXT), strokes, tighter, guide).on(first.window)
    if guide is not None:
        return seen(levels, framed(levels, guide.extent(), strokes), strokes, guide=guide)
    marked = Window.around(points_of(strokes, True, 2)).grown(MARGIN)
    square = np.sqrt(levels.steps.prod()) / levels.steps
    windows = [
        marked | Window.about(marked.centre, side * square)
        for side in SEARCHED_SIDES
        if (side * square < 2 * np.array(levels.shape)).any() or side == SEARCHED_SIDES[0]
    ]
    found = [seen(levels, window, strokes) for window in windows]
    return refocused(levels, max(found, key=_plausibility), strokes)


def _plausibility(estimate: Estimate) -> float:
    """An outline is believed if it is sure of itself, and its window did not cut it off."""
    cut = np.mean([estimate.inside.take((0, -1), axis).mean() for axis in (0, 1)])
    return estimate.confidence - cut


def refocused(levels: Levels, estimate: Estimate, strokes: Sequence[Stroke]) -> Estimate:
    """Looked at again through windows that suit its size, until they stop changing."""
    for _ in range(4):
        window = framed(levels, estimate.extent(), strokes)
        if np.abs(np.log(window.size / estimate.window.size)).max() < 0.15:
            break
        estimate = seen(levels, window, strokes)
    return estimate


def boxed_in(levels: Levels, guess: Window, limits: Window, strokes: Sequence[Stroke]) -> Estimate:
    """The outline in a box about a `guess` of its extent, redrawn while it fits the box badly."""
    for _ in range(5):
        box = guess.grown(USUAL_MARGIN) & limits
        estimate = first_outline(levels, box, strokes)
        guess, step = estimate.extent(), box.size / CELLS
        is_cut = ((guess.low < box.low + 2 * step) & (box.low > limits.low)) | (
            (guess.high > box.high - 2 * step) & (box.high < limits.high)
        )
        if not is_cut.any() and (guess.size > 0.45 * box.size).all():
            break
        guess = Window.about(guess.centre, guess.size * (1 + 0.4 * is_cut))
    return estimate


def framed(levels: Levels, extent: Window, strokes: Sequence[Stroke] = ()) -> Window:
    """A window about a structure that has no box."""
    marked = points_of(strokes, True, len(levels.shape))
    extent = extent | Window.around(marked) if len(marked) else extent
    return Window.about(extent.centre, np.maximum(extent.size * (1 + 2 * MARGIN), 4))


def first_strokes(levels: Levels, box: Window | None, strokes: list[Stroke]) -> list[Stroke]:
    """The stroke that pointed the structure out, among those that may have corrected it.

    The outline that it gives alone is sure of it, and narrowly wrong at the other strokes, since
    people correct only what is wrong.
    """
    pointing = [stroke for stroke in strokes if stroke.is_target]
    if len(pointing) < 2:
        return pointing
    if not any(stroke.is_round for stroke in pointing):  # lines are drawn together, clicks in turn
        return [stroke for stroke in strokes if not stroke.is_round]
    middle = (box or Window.around(points_of(pointing, True, 2))).centre
    pointing.sort(key=lambda stroke: np.square(stroke.middle - middle).sum())

    def likeliness(stroke: Stroke) -> float:
        alone = first_outline(levels, box, [stroke])
        others = [each for each in strokes if each is not stroke]
        clicks = np.array([each.support(alone) for each in others if each.is_round])
        surprise = np.abs(clicks) + NETWORK.needless_click * (clicks > 0)
        # A line may have been drawn at the start, so it counts only against an outline.
        missed = sum(min(each.support(alone), 0) for each in others if not each.is_round)
        return stroke.support(alone) + missed - NETWORK.later_click * float(surprise.sum())

    return [max(pointing[:MOST_RIVALS], key=likeliness)]


def with_corrections(
    levels: Levels, estimate: Estimate, box: Window | None, strokes: list[Stroke]
) -> Estimate:
    """An outline, corrected by each stroke that contradicts it in turn."""
    waiting = list(strokes)
    for count in range(1, MOST_CORRECTIONS + 1):
        estimate = reaching(levels, estimate, box, waiting)
        worst = most_contradicted(waiting, estimate)
        if worst is None:
            break
        new = [worst[0]] if count < MOST_CORRECTIONS else waiting
        waiting = [stroke for stroke in waiting if stroke not in new]
        # Later corrections are left out, so that adding one changes nothing before it.
        known = [each for each in strokes if each not in waiting or each.agrees_with(estimate)]
        estimate = corrected(levels, estimate, box, known, new)
    return estimate


def reaching(
    levels: Levels, estimate: Estimate, box: Window | None, strokes: list[Stroke]
) -> Estimate:
    """The estimate on a window that holds the structure's marks with room to spare."""
    marked = points_of(strokes, True, len(levels.shape))
    if box is not None or (np.abs(estimate.window.cell_of(marked, 2) - 1) < 0.85).all():
        return estimate
    return estimate.on(estimate.window | framed(levels, estimate.extent(), strokes))


def corrected(
    levels: Levels, before: Estimate, box: Window | None, strokes: list[Stroke], new: list[Stroke]
) -> Estimate:
    """`before`, changed only in the patches where the `new` strokes changed the network's mind."""
    after = seen(levels, before.window, strokes, box, previous=before)
    change = after.probability - before.on(before.window, CELLS).probability
    patches = np.zeros(change.shape, bool)
    for is_target, sign in ((True, 1), (False, -1)):
        marked = before.window.marked(points_of(new, is_target, 2), CELLS)
        changed = marked | (sign * change > NOTICEABLE)
        patches |= ndimage.binary_propagation(marked, np.ones((3, 3)), changed)
    weight = (blurred(patches, 1.5) * 4).clip(0, 1)
    return before.blended(after, weight)
