"""The posterior over star-shaped contours: one radius per ray, in a circular Markov chain."""

from functools import partial

import numpy as np
from scipy import ndimage

from napari_bayes_us.annotation.canvas import GRID, MIDDLE
from napari_bayes_us.jit import compiled

RAYS, RADII = 64, 48
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS
RADIUS = np.arange(RADII) + 0.5
DIRECTIONS = np.array([np.sin(ANGLES), np.cos(ANGLES)])
POLAR = MIDDLE + DIRECTIONS[:, :, None] * RADIUS  # cell coordinates, (2, RAYS, RADII)
_CARTESIAN = np.array(
    [
        np.arctan2(*(GRID - MIDDLE)) % (2 * np.pi) * RAYS / (2 * np.pi),
        np.hypot(*(GRID - MIDDLE)) - 0.5,
    ]
)
# The rays' scores share their pixels, so each counts for less than one observation.
TEMPER = 0.7
_JUMP = np.abs(RADIUS - RADIUS[:, None]) / (0.5 + 0.03 * (RADIUS + RADIUS[:, None]))
TRANSITION = (1 + _JUMP**2 / 4) ** -1.5  # heavy tails let a contour jump at a lobe


def to_polar(values: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(values, POLAR, order=1, mode="nearest")


def to_canvas(polar: np.ndarray) -> np.ndarray:
    closed = np.vstack([polar, polar[:1]]).astype(np.float32)
    return ndimage.map_coordinates(closed, _CARTESIAN, order=1, mode="nearest")


def support(scores: np.ndarray) -> np.ndarray:
    """What all the other rays say of each ray's radius, from log scores of shape (RAYS, RADII)."""
    evidence = _evidence(scores)
    others = _messages(evidence) * _messages(evidence[::-1])[::-1]
    return others / others.sum(1, keepdims=True)


def inside_chance(scores: np.ndarray) -> np.ndarray:
    """The chance that the contour encloses each cell of the canvas."""
    posterior = _evidence(scores) * support(scores)
    posterior /= posterior.sum(1, keepdims=True)
    inside = 1 - posterior.cumsum(1) + posterior / 2
    inside[:, -1] = 0
    return to_canvas(inside.clip(0, 1))


def _evidence(scores: np.ndarray) -> np.ndarray:
    return np.exp(TEMPER * (scores - scores.max(1, keepdims=True)).astype(float)) + 1e-12


@partial(compiled, fastmath=True)
def _messages(evidence: np.ndarray) -> np.ndarray:
    """What the earlier rays say of each ray. Half a turn of run-up closes the circle."""
    messages = np.empty_like(evidence)
    message = np.ones(evidence.shape[1])
    for ray in range(-len(evidence) // 2, len(evidence)):
        messages[ray] = message
        belief, message = message * evidence[ray], np.zeros(RADII)
        for radius in range(RADII):
            for following in range(RADII):
                message[following] += belief[radius] * TRANSITION[radius, following]
        message /= message.sum()
    return messages
