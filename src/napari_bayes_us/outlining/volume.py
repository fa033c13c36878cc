"""Outlining in a volume, with a network that sees one slice at a time.

The marked slice is outlined first, and two slices across it say where the structure ends. The solid
through these is then shown, as a rough guide, in slices along all three axes, and their answers are
joined. That is repeated a few times.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.outlining import image, network
from napari_bayes_us.outlining.calibration import NETWORK
from napari_bayes_us.outlining.encoding import prompt_maps
from napari_bayes_us.outlining.estimate import CERTAIN, Estimate
from napari_bayes_us.outlining.levels import Levels
from napari_bayes_us.outlining.network import CELLS, SIDE
from napari_bayes_us.outlining.sections import Section, distance_inside, lofted, shift_onto
from napari_bayes_us.outlining.strokes import Stroke, most_contradicted, points_of
from napari_bayes_us.outlining.windows import Window, averaging, blurred

ROUNDS, SLICES = 3, 12  # slices along each axis, in each round
MARGIN = 0.25  # shown on each side of the structure, as a share of its size
SMOOTHING = 0.8  # cells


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
        """Each round's answer, for which the one before is the guide."""
        for view in range(self.seed % 4, self.seed % 4 + ROUNDS):
            guide = estimate.on(self.framed(estimate.extent()), CELLS)
            estimate = self.seen(guide, sections, view)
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
        squareness = (1 - slopes / slopes.sum(0)) ** 2 + np.float32(0.01)
        total, weight = 1e-3 * guide.odds.clip(-CERTAIN, 0), np.full_like(guide.odds, 1e-3)
        wanted = guide.inside if near is None else guide.inside & near
        for axis in range(3):
            used = np.flatnonzero(np.moveaxis(wanted, axis, 0).any((1, 2)))
            if not len(used):
                continue
            places = self._places(window, axis, used[0], used[-1] + 1, view)
            pictures = np.tensordot(averaging(2 * places, 2, SIDE), cube, (1, axis))
            guides = np.tensordot(averaging(places, 1, CELLS), shape, (1, axis))
            plane, prompts = window.without(axis), []
            for place, rough in zip(places, guides, strict=True):
                position = window.low[axis] + place / CELLS * window.size[axis]
                lines = [line for each in sections for line in each.crossing(axis, position)]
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
        odds = NETWORK.volume_tempering * blurred(total / weight, SMOOTHING)
        joint = Estimate(window, odds).within(self.limits)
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
            estimate = self._corrected(estimate, worst[1])
            yield estimate

    def _corrected(self, before: Estimate, point: np.ndarray) -> Estimate:
        """The surface is pushed past a point, and the network then looks at what has moved."""
        coarse = before.on(before.window, CELLS)
        distance = distance_inside(coarse.odds)
        error = float(coarse.at(point[None], distance)[0])
        error = np.copysign(max(abs(error), 0.5), before.at(point[None])[0])
        cells = before.window.cell_of(point, CELLS)
        offsets = np.ix_(*(np.arange(CELLS, dtype=np.float32) + 0.5 - float(at) for at in cells))
        away = np.sqrt(sum(map(np.square, offsets))) / float(NETWORK.click_width + abs(error))
        shift = float(-NETWORK.click_gain * error) * np.exp(-np.square(away) / 2)
        near = (5 - 2 * away).clip(0, 1)
        moved = coarse.moved(shift, distance)
        seen = self.seen(moved, (), self.seed, near > 0.5)
        after = Estimate(before.window, (moved.odds + seen.odds) / 2)
        return before.blended(after, near).within(self.limits)
