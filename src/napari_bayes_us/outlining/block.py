"""Part of a volume, shown to the network in slices along all three axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.outlining import image, network
from napari_bayes_us.outlining.calibration import NETWORK
from napari_bayes_us.outlining.encoding import prompt_maps
from napari_bayes_us.outlining.estimate import CERTAIN, Estimate
from napari_bayes_us.outlining.network import CELLS, SIDE
from napari_bayes_us.outlining.remembered import remembered
from napari_bayes_us.outlining.sections import Section, distance_inside
from napari_bayes_us.outlining.strokes import points_of
from napari_bayes_us.outlining.windows import Window, averaging, blurred

SLICES = 12  # along each axis, in each look
SMOOTHING = 0.8  # cells


@dataclass(frozen=True, eq=False)
class Block:
    """The picture in an estimate's window, and the box that the structure must stay in."""

    cube: np.ndarray
    scan_shape: tuple[int, ...]
    limits: Window
    lean: float

    @remembered(16)  # solids of 0.4 MB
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
        smooth = blurred(shape, 2.5)
        slopes = np.square(np.gradient(smooth)) + np.float32(1e-9)
        squareness = (1 - slopes / slopes.sum(0)) ** 2 + np.float32(0.01)
        total, weight = 1e-3 * guide.odds.clip(-CERTAIN, 0), np.full_like(guide.odds, 1e-3)
        wanted = guide.inside if near is None else guide.inside & near
        for axis in range(3):
            used = np.flatnonzero(np.moveaxis(wanted, axis, 0).any((1, 2)))
            if not len(used):
                continue
            places = self._places(window, axis, used[0], used[-1] + 1, view)
            pictures = np.tensordot(averaging(2 * places, 2, SIDE), self.cube, (1, axis))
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
        lean = Estimate(window, odds).lean()
        odds += self.lean * max(min(lean, 2 * NETWORK.most_volume_lean - lean), 0)
        joint = Estimate(window, odds).within(self.limits)
        return joint.in_one_piece(np.empty((0, 3))) if joint.inside.any() else guide

    def _places(self, window: Window, axis: int, first: int, last: int, view: int) -> np.ndarray:
        """Evenly spread slices between two cells; the scan's own, if it has no more than that."""
        count = min(SLICES + view % 2, -(-(last - first) // 2))
        own = (np.arange(self.scan_shape[axis]) + 0.5 - window.low[axis]) / window.size[axis]
        own = own[(own * CELLS >= first) & (own * CELLS <= last)] * CELLS
        if 0 < len(own) <= count:
            return own
        return first + (np.arange(count) + 0.5) / count * (last - first)

    @remembered(16)
    def corrected(self, before: Estimate, point: np.ndarray, view: int) -> Estimate:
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
        seen = self.seen(moved, (), view, near > 0.5)
        after = Estimate(before.window, NETWORK.click_certainty * (moved.odds + seen.odds) / 2)
        return before.blended(after, near).within(self.limits)
