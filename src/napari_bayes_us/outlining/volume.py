"""Outlining in a volume, with a network that sees one slice at a time.

The marked slice is outlined first, and two slices across it say where the structure ends. The solid
through these is then shown, as a rough guide, in slices along all three axes, and their answers are
joined. That is repeated a few times.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.outlining import image
from napari_bayes_us.outlining.block import Block
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS, SIDE
from napari_bayes_us.outlining.sections import Section, distance_inside, lofted, shift_onto
from napari_bayes_us.outlining.strokes import Stroke, most_contradicted, points_of
from napari_bayes_us.outlining.windows import Window

ROUNDS = 4  # one for each mirror image
MARGIN = 0.35  # shown on each side of the structure, as a share of its size: as much as in a box


@dataclass(frozen=True, eq=False)
class Volume:
    """A volume, and the box that the structure must stay in. `seed` picks the slices seen."""

    levels: Levels
    limits: Window
    seed: int
    lean: float

    def framed(self, extent: Window) -> Window:
        return Window.about(extent.centre, np.maximum(extent.size * (1 + 2 * MARGIN), 2))

    def grown_from(
        self, sections: Sequence[Section], box: Window | None, are_exact: bool
    ) -> Iterator[Estimate]:
        """Ever better solids through parallel sections, which the user drew if they `are_exact`."""
        axis = sections[0].axis
        sides = self._sides(sections, box is not None and box.size[axis] < self.levels.shape[axis])
        extent = Window.spanning(
            each.outline.extent().through(each.axis, each.position - 0.5, each.position + 0.5)
            for each in (*sections, *sides)
        )
        estimate = lofted(sections, sides, self.framed(extent)).within(self.limits)
        yield estimate
        for estimate in self.refined(estimate, sections):  # noqa: B020
            yield estimate
        if are_exact:
            distance = distance_inside(estimate.odds)
            border = np.concatenate([section.border() for section in sections])
            yield estimate.moved(shift_onto(estimate, distance, border), distance)

    def refined(self, estimate: Estimate, sections: Sequence[Section] = ()) -> Iterator[Estimate]:
        """Each round's answer, for which the one before is the guide."""
        for view in range(self.seed % 4, self.seed % 4 + ROUNDS):
            guide = estimate.on(self.framed(estimate.extent()), CELLS)
            estimate = self._block(guide.window).seen(guide, sections, view)
            yield estimate

    def _sides(self, sections: Sequence[Section], is_boxed: bool) -> list[Section]:
        """The outlines in two slices across the sections, through the widest one's core."""
        axis, steps = sections[0].axis, self.levels.steps
        widest = max(sections, key=lambda each: each.outline.extent().size.prod()).outline
        extent = widest.extent()
        reach = np.sqrt((extent.size * np.delete(steps, axis)).prod()) / steps[axis] / 2
        reach /= len(sections)  # one section lies near the middle; of several, one near each end
        ball = extent.through(axis, sections[0].position - reach, sections[-1].position + reach)
        sides = []
        for other, position in zip(sorted({0, 1, 2} - {axis}), widest.core(), strict=True):
            plane, limits = self.levels.plane(other, position), self.limits.without(other)
            lines = [line for section in sections for line in section.crossing(other, position)]
            if is_boxed:
                side = image.first_outline(plane, limits, lines)
            else:
                side = image.boxed_in(plane, ball.without(other), limits, lines)
            sides.append(Section(other, position, side))
        return sides

    def _block(self, window: Window) -> Block:
        return Block(self.levels.picture(window, SIDE), self.levels.shape, self.limits, self.lean)

    def with_corrections(self, estimate: Estimate, strokes: list[Stroke]) -> Iterator[Estimate]:
        """The estimate after each stroke that contradicts it."""
        waiting = list(strokes)
        for _ in range(image.MOST_CORRECTIONS):
            marked = points_of(waiting, True, 3)
            if not (np.abs(estimate.window.cell_of(marked, 2) - 1) < 0.9).all():
                needed = self.framed(estimate.extent() | Window.around(marked))
                estimate = estimate.on(estimate.window | needed)
            worst = most_contradicted(waiting, estimate)
            if worst is None:
                return
            waiting.remove(worst[0])
            estimate = self._block(estimate.window).corrected(estimate, worst[1], self.seed)
            yield estimate
