"""Where structures keep their places beside each other, the taught masks are a prior on shape.

Each mask is stretched onto a head's probabilities by Lucas and Kanade's method, and those that fit
best are averaged. A structure that is hard to see then follows from the others.
"""

import numpy as np
from scipy import special

from napari_bayes_us.learning.calibration import ROUGH_BY_SHAPES, STIFFNESS
from napari_bayes_us.learning.features import places_of, rescaled, sampled
from napari_bayes_us.outlining.windows import blurred

SHAPE = (40, 40)
MOST_MASKS = 12
BLURS, STEPS = (2.0, 0.8), 4  # cells, from coarse to fine, and steps at each
_PLACES = places_of(np.indices(SHAPE).reshape(2, -1).T, SHAPE)
_TERMS = np.c_[_PLACES, np.ones(len(_PLACES))]


def template(classes: np.ndarray, count: int) -> np.ndarray:
    """How much of each cell of a coarse grid each class covers."""
    return rescaled(np.eye(count, dtype=np.float32)[classes], SHAPE)


def with_shapes(rough: np.ndarray, templates: np.ndarray, surround: int) -> np.ndarray:
    """Log probabilities, drawn towards the shapes of the templates."""
    seen = rescaled(np.exp(rough), SHAPE)
    areas = templates.mean((0, 1, 2)) + 1e-3
    worth = np.sqrt(np.delete(areas, surround).mean() / areas)  # a small class counts as a large
    targets = [_smooth(seen, width) for width in BLURS]
    fitted = np.array([_fitted(each, targets, surround, worth) for each in templates])
    misfit = np.square(worth * (fitted - seen)).sum((1, 2, 3))
    weights = special.softmax(-4 * misfit / (misfit.min() + 1e-6))
    prior = rescaled(np.tensordot(weights, fitted, 1), rough.shape[:2])
    scores = ROUGH_BY_SHAPES * rough.clip(-6) + np.log(prior + 0.01)
    return special.log_softmax(scores, axis=-1).astype(np.float32)


def _smooth(maps: np.ndarray, width: float) -> np.ndarray:
    return blurred(maps, (width, width, 0))


def _fitted(
    shape: np.ndarray, targets: list[np.ndarray], surround: int, worth: np.ndarray
) -> np.ndarray:
    def centre(maps: np.ndarray) -> np.ndarray:
        inside = np.square(1 - maps[..., surround]).ravel()
        return inside @ _PLACES / (inside.sum() + 1e-6)

    affine = np.c_[np.eye(2), centre(shape) - centre(targets[0])]
    stiffness = STIFFNESS * np.diag([1, 1, 0.01] * 2)  # a shift costs next to nothing
    for width, target in zip(BLURS, targets, strict=True):
        smooth = worth * _smooth(shape, width)
        maps = np.concatenate([smooth, *np.gradient(smooth, 2 / SHAPE[0], axis=(0, 1))], -1)
        for _ in range(STEPS):
            moved, *slopes = np.split(sampled(maps, _TERMS @ affine.T), 3, axis=1)
            jacobian = np.dstack([s[..., None] * _TERMS[:, None] for s in slopes]).reshape(-1, 6)
            pull = jacobian.T @ ((worth * target).ravel() - moved.ravel())
            pull -= stiffness @ (affine - np.eye(2, 3)).ravel()
            affine += np.linalg.solve(jacobian.T @ jacobian + stiffness, pull).reshape(2, 3)
    return sampled(shape, _TERMS @ affine.T).reshape(shape.shape)
