"""Labelling a scan that has no marks: a head finds structures, and the network outlines them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.learning.atlas import with_shapes
from napari_bayes_us.learning.calibration import ROUGH_SHARES
from napari_bayes_us.learning.features import Plane, rescaled
from napari_bayes_us.learning.heads import Head
from napari_bayes_us.learning.outlines import ABSENT, on_cells, outlined
from napari_bayes_us.learning.view import View
from napari_bayes_us.outlining import image
from napari_bayes_us.outlining.encoding import CONTEXT
from napari_bayes_us.outlining.estimate import Estimate
from napari_bayes_us.outlining.windows import signed_distance

MOST_PIECES = 6  # a class that comes in more is a scattered tissue, which is not outlined
ROUNDS = 3  # of outlining, each guided by the one before

# Log odds against the surround: with each piece as the network draws it, and the rough ones.
Opinions = tuple[np.ndarray, np.ndarray]


class Recogniser(NamedTuple):
    """Scores are log probabilities up to a constant, with their classes last.

    Attributes:
        rough: The head on a plane's features.
        surround: The class that lies around the others.
        pieces: The least and the most pieces that each class came in.
        templates: Taught shapes, if they helped on held-out planes.
        sureness: The share of its log odds in an image that held-out images bore out.
        rough_shares: For each class, how much the rough scores count beside the outlines.
    """

    rough: Head
    surround: int
    pieces: tuple[tuple[int, int], ...]
    templates: np.ndarray | None = None
    sureness: float = 1.0
    rough_shares: tuple[float, ...] = ROUGH_SHARES[:1]

    def rough_scores(self, plane: Plane) -> np.ndarray:
        return special.log_softmax(rescaled(self.rough(plane.features()), plane.shape), axis=-1)

    def plane_scores(self, plane: Plane) -> np.ndarray:
        rough = self.rough_scores(plane)
        if self.templates is not None:
            rough = with_shapes(rough, self.templates, self.surround)
        return self.sureness * self.blended(self.outlined_on(plane, rough))

    def outlined_on(self, plane: Plane, rough: np.ndarray) -> Opinions:
        return self._redrawn(rough, partial(_refined, plane))

    def blended(self, opinions: Opinions) -> np.ndarray:
        outlines, rough = opinions
        return outlines + np.array(self.rough_shares, np.float32) * (rough - outlines)

    def volume_scores(self, view: View, rough: np.ndarray) -> np.ndarray:
        """From the `rough_scores` of every plane."""

        def solid(piece: np.ndarray) -> np.ndarray:
            odds = outlined(view, start=view.on_voxels(piece))
            return np.where(piece, 0, ABSENT) if odds is None else odds

        smooth = ndimage.gaussian_filter1d(rough.clip(ABSENT), 1, 0)
        return self.blended(self._redrawn(smooth, solid))

    def _redrawn(self, rough: np.ndarray, outline: Callable[..., np.ndarray]) -> Opinions:
        rough = rough.clip(ABSENT)
        odds = rough - rough[..., [self.surround]]
        scores = odds.copy()
        for kind, (_, most) in enumerate(self.pieces):
            if kind != self.surround and most <= MOST_PIECES:
                scores[..., kind] = ABSENT
                for piece in self._found(rough, kind):
                    scores[..., kind] = np.maximum(scores[..., kind], outline(piece))
        return scores, odds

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
    for _ in range(ROUNDS):
        box = estimate.extent().grown(image.USUAL_MARGIN) & levels.whole
        estimate = image.seen(levels, box.grown(CONTEXT), box=box, guide=estimate)
    return on_cells(estimate, plane)
