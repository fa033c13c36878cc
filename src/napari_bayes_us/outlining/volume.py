"""Outlining in a volume, with a network that sees one slice at a time.

The marked slice is outlined first, and two slices across it say where the structure ends. The solid
through these is then shown, as a rough guide, in slices along all three axes, and their answers are
joined. That is repeated a few times.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.outlining import image, network
from napari_bayes_us.outlining.encoding import prompt_maps
from napari_bayes_us.outlining.estimate import CERTAIN, Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS, SIDE
from napari_bayes_us.outlining.sections import Section, distance_inside, lofted, shift_onto
from napari_bayes_us.outlining.strokes import Stroke, most_contradicted, points_of
from napari_bayes_us.outlining.windows import Window, averaging, blurred

T = lambda n, d: float(os.environ.get(n, d))
ROUNDS, SLICES = int(T("ROUNDS", 3)), int(T("SLICES", 12))  # slices along each axis, in each round
MARGIN = T("MARGIN", 0.25)


@dataclass(frozen=True, eq=False)
class Volume:
    """A volume, and the box that the structure must stay in. `seed` picks the slices seen."""

    levels: Levels
    limits: Window
    seed: int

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
        for view in range(self.seed % 4, self.seed % 4 + ROUNDS):
            guide = estimate.on(self.framed(estimate.extent()), CELLS)
            if view > self.seed % 4 and T("OVER", 0):
                now = distance_inside(guide.odds)
                was = distance_inside(last.on(guide.window, CELLS).odds)
                guide = Estimate(guide.window, now + T("OVER", 0) * (now - was).clip(-3, 3))
            last = guide
            estimate = self.seen(guide, sections, view)
            yield estimate

    def _sides(self, sections: Sequence[Section], is_boxed: bool) -> list[Section]:
        """The outlines in two slices across the sections, through the widest one's core."""
        axis = sections[0].axis
        widest = max(sections, key=lambda s: s.outline.extent().size.prod()).outline
        core, extent = widest.core(), widest.extent()
        steps = self.levels.steps
        reach = np.sqrt((extent.size * np.delete(steps, axis)).prod()) / steps[axis] / 2
        likely = extent.through(axis, sections[0].position - reach, sections[-1].position + reach)
        sides = []
        for other, position in zip({0, 1, 2} - {axis}, core, strict=True):
            plane, limits = self.levels.plane(other, position), self.limits.without(other)
            lines = [line for section in sections for line in section.crossing(other, position)]
            if is_boxed:
                side = image.first_outline(plane, limits, lines)
            elif T("SIDE", 0):
                along = axis - (axis > other)
                guess = likely.without(other).grown(0.175)
                for _ in range(int(T("SIDE", 0))):
                    low, high = guess.low.copy(), guess.high.copy()
                    if self.limits.size.prod() < self.levels.whole.size.prod() and T("UB", 1):
                        low[1 - along], high[1 - along] = (
                            limits.low[1 - along],
                            limits.high[1 - along],
                        )
                    side = image.first_outline(plane, Window(low, high) & limits, lines)
                    guess = side.extent().grown(T("SG", 0.2))
            else:
                window = image.framed(plane, likely.without(other) & limits)
                side = image.refocused(plane, image.seen(plane, window, lines), lines)
            sides.append(Section(other, position, side.within(limits)))
        return sides

    def seen(
        self,
        guide: Estimate,
        sections: Sequence[Section],
        view: int,
        near: np.ndarray | None = None,
    ) -> Estimate:
        """The joint answer for slices along all three axes, through the cells `near` or `guide`.

        A slice counts most where it cuts the surface squarely, as one that grazes it sees no edge.
        """
        window, shape = guide.window, image.as_guide(guide.odds)
        cube, smooth = self.levels.picture(window, SIDE), blurred(shape, 2.5)
        slopes = np.square(np.gradient(smooth)) + np.float32(1e-9)
        squareness = (1 - slopes / slopes.sum(0)) ** T("SQ", 2) + np.float32(0.01)
        total, weight = 1e-3 * guide.odds.clip(-CERTAIN, 0), np.full_like(guide.odds, 1e-3)
        wanted = guide.inside if near is None else guide.inside & near
        for axis in range(3):
            used = np.flatnonzero(np.moveaxis(wanted, axis, 0).any((1, 2)))
            if not len(used):
                continue
            places = self._places(window, axis, used[0], used[-1] + 1, view)
            pictures = np.tensordot(averaging(2 * places, T("THICK", 2), SIDE), cube, (1, axis))
            guides = np.tensordot(averaging(places, 1, CELLS), shape, (1, axis))
            plane, prompts = window.without(axis), []
            for place, rough in zip(places, guides, strict=True):
                position = window.low[axis] + place / CELLS * window.size[axis]
                lines = [line for each in sections for line in each.crossing(axis, position)] * int(
                    T("LINES", 1)
                )
                target, other = (plane.marked(points_of(lines, v, 2), CELLS) for v in (True, False))
                prompts.append(prompt_maps(CELLS, target=target, other=other, guide=rough))
            views = view + np.abs(2 * np.arange(len(places)) - len(places) + 1) // 2
            answers = network.log_odds_of_each(pictures, np.stack(prompts), views)
            centres = np.arange(CELLS) + 0.5
            between = np.array(
                [np.interp(centres, places, own) for own in np.eye(len(places))], "f"
            )
            beyond = np.abs(centres - centres.clip(places[0], places[-1]))
            covered = (1 - beyond / 3).clip(0, 1).astype(np.float32)
            share = squareness[axis] * np.moveaxis(covered[:, None, None], 0, axis)
            total += share * np.moveaxis(np.tensordot(between, answers, (0, 0)), 0, axis)
            weight += share
        joint = Estimate(window, blurred(total / weight, T("BLUR", 0.8))).within(self.limits)
        return joint.in_one_piece(np.empty((0, 3))) if joint.inside.any() else guide

    def _places(self, window: Window, axis: int, first: int, last: int, view: int) -> np.ndarray:
        """Evenly spread slices between two cells; the scan's own, if it has no more than that."""
        count = min(SLICES + view % 2, -(-(last - first) // 2))
        own = (np.arange(self.levels.shape[axis]) + 0.5 - window.low[axis]) / window.size[axis]
        own = own[(own * CELLS >= first) & (own * CELLS <= last)] * CELLS
        if 0 < len(own) <= count:
            return own
        return first + (np.arange(count) + 0.5) / count * (last - first)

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
            known = [stroke for stroke in strokes if stroke not in waiting]
            estimate = self._corrected(estimate, known, *worst)
            yield estimate

    def _corrected(
        self, before: Estimate, strokes: list[Stroke], new: Stroke, point: np.ndarray
    ) -> Estimate:
        """The three slices through a point are corrected, and the surface follows them."""
        sections = []
        for axis, position in enumerate(point):
            marks = [part for stroke in strokes for part in stroke.on_plane(axis, position)]
            plane, cut = self.levels.plane(axis, position), before.section(axis, position)
            cut = cut.on(cut.window, CELLS)
            outline = image.corrected(plane, cut, None, marks, new.on_plane(axis, position))
            sections.append(Section(axis, position, outline.within(self.limits.without(axis))))
        coarse = before.on(before.window, CELLS)
        distance = distance_inside(coarse.odds)
        border = np.concatenate([section.border() for section in sections])
        shift = shift_onto(coarse, distance, border)
        near = (blurred(np.abs(shift) > T("NEAR", 0.5), 2) * 3).clip(0, 1)
        after = Estimate(before.window, (distance + shift) * 1.5)
        for view in range(int(T("CROUNDS", 1))):
            after = self.seen(after, sections, view, near > 0.5)
        return before.blended(after, near).within(self.limits)
