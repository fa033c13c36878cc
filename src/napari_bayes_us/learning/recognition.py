"""Labelling a scan that has no marks: a head finds structures, and the network outlines them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.learning.atlas import with_shapes
from napari_bayes_us.learning.calibration import ROUGH_BY_OUTLINES
from napari_bayes_us.learning.features import Plane, rescaled
from napari_bayes_us.learning.heads import Head
from napari_bayes_us.learning.outlines import ABSENT, on_cells, outlined
from napari_bayes_us.learning.view import View
from napari_bayes_us.outlining import image
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.windows import blurred, signed_distance

MOST_PIECES = 6  # a class that comes in more is a scattered tissue, which is not outlined


class Recogniser(NamedTuple):
    """Scores are log probabilities up to a constant, with their classes last.

    Attributes:
        rough: The head on a plane's features.
        surround: The class that lies around the others.
        pieces: The least and the most pieces that each class came in.
        templates: Taught shapes, if they helped on held-out planes.
        context: A second head, on the first one's answer and on distances from the outlines.
        trust: Its weight against the outlines. It hedges too much where finding is hard.
    """

    rough: Head
    surround: int
    pieces: tuple[tuple[int, int], ...]
    templates: np.ndarray | None = None
    context: Head | None = None
    trust: float = 0.0

    def rough_scores(self, plane: Plane) -> np.ndarray:
        return special.log_softmax(rescaled(self.rough(plane.features()), plane.shape), axis=-1)

    def plane_scores(self, plane: Plane) -> np.ndarray:
        rough = raw = self.rough_scores(plane)
        if self.templates is not None:
            rough = with_shapes(raw, self.templates, self.surround)
        return self.weighed(*self.outlines(plane, raw, rough))

    def weighed(self, scores: np.ndarray, context: np.ndarray) -> np.ndarray:
        if self.context is None:
            return scores
        return self.trust * self.context(context) + (1 - self.trust) * scores

    def outlines(
        self, plane: Plane, raw: np.ndarray, rough: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outlines' scores and the second head's features. `rough` is `raw` with any shapes."""
        scores, context = np.zeros_like(rough), []
        for kind, (_, most) in enumerate(self.pieces):
            own = rough[..., kind].clip(ABSENT)
            context += [raw[..., kind].clip(ABSENT) / 4, own / 4, blurred(np.exp(own), 3)]
            if kind == self.surround:
                continue
            odds, chosen = np.full(plane.shape, ABSENT, np.float32), np.zeros(plane.shape, bool)
            if most > MOST_PIECES:
                odds = (own - rough[..., self.surround]).clip(ABSENT, -ABSENT)
            else:
                for piece in self._found(rough, kind):
                    odds, chosen = np.maximum(odds, _refined(plane, piece)), chosen | piece
            scores[..., kind] = odds
            context.append(np.tanh(odds / 3))
            for distance in map(signed_distance, (chosen, odds > 0)):
                context += [np.tanh(distance / 3), np.tanh(distance / 10)]
        scores += ROUGH_BY_OUTLINES * rough.clip(ABSENT)
        return scores, np.stack(context, -1, dtype=np.float32)

    def volume_scores(self, view: View, rough: np.ndarray) -> np.ndarray:
        """From the `rough_scores` of every plane."""
        rough = ndimage.gaussian_filter1d(rough.clip(ABSENT), 1, 0)
        scores = rough - rough[..., [self.surround]]
        for kind, (_, most) in enumerate(self.pieces):
            if kind != self.surround and most <= MOST_PIECES:
                scores[..., kind] = ABSENT
                for piece in self._found(rough, kind):
                    odds = outlined(view, start=view.on_voxels(piece))
                    odds = np.where(piece, 0, ABSENT) if odds is None else odds
                    scores[..., kind] = np.maximum(scores[..., kind], odds)
        return scores + ROUGH_BY_OUTLINES * rough

    def _found(self, rough: np.ndarray, kind: int) -> Iterator[np.ndarray]:
        """The weightiest connected pieces of a class. One that was always there is always found."""
        (least, most), own = self.pieces[kind], np.exp(rough[..., kind])
        likely = (rough.argmax(-1) == kind) | (own > own.max() / 4) & (least > 0)
        numbers, _ = ndimage.label(likely)
        weights = np.bincount(numbers.ravel(), (own**2 * likely).ravel())
        for number in np.argsort(-weights[1:])[:most] + 1:
            if weights[number] > 0.3 * weights.max():
                yield numbers == number


def _refined(plane: Plane, piece: np.ndarray) -> np.ndarray:
    levels = plane.levels
    estimate = Estimate(levels.whole, signed_distance(piece).astype(np.float32))
    for _ in range(2):
        estimate = image.seen(levels, image.framed(levels, estimate.extent()), guide=estimate)
    return on_cells(estimate, plane)
