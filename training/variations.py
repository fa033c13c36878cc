"""Other shapes, borders and scanners, made from one structure."""

import cv2
import numpy as np
import shapes
from shapes import Rng, blurred, depth_in, field, log_uniform


def redrawn(rng: Rng, mask: np.ndarray, looseness: float) -> np.ndarray:
    """The mask as another hand might draw it.

    A network that can learn each border by heart stops heeding the box, and is too sure.
    """
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    reach = max(width, height) // 5
    near = np.s_[
        max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach
    ]
    inside = depth_in(mask[near])
    shift = cv2.resize(field(rng, rng.integers(5, 9), 32), inside.shape[::-1]) + rng.normal(0, 0.5)
    shift *= (
        looseness * log_uniform(rng, 0.4, 1.8) * np.sqrt(inside.max() * np.sqrt(mask.sum() / np.pi))
    )
    redrawn = np.zeros_like(mask)
    redrawn[near] = np.where(mask[near], inside - 0.5, 0.5 - depth_in(~mask[near])) + shift > 0
    return redrawn if redrawn.any() else mask


def bent(rng: Rng, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A real structure in another shape, since most of the public ones are ovals."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    size = np.sqrt(width * height)
    u, v = np.meshgrid(*2 * [np.linspace(-1.6, 1.6, 48, dtype=np.float32)])
    bend, taper, shear = rng.normal(0, (0.25, 0.2, 0.15)).tolist()
    u, v = u * (1 + taper * np.tanh(2 * v)) + shear * v, v + bend * np.tanh(2 * u) ** 2 / 2
    ripple = rng.uniform(0.02, 0.07)
    shape = (int(3.2 * width), int(3.2 * height))
    x = cv2.resize(left + width * (0.5 + u) + ripple * size * field(rng, 9, 48), shape)
    y = cv2.resize(top + height * (0.5 + v) + ripple * size * field(rng, 9, 48), shape)
    x, y = x.astype(np.float32), y.astype(np.float32)
    bent = cv2.remap(255 * mask.astype(np.uint8), x, y, cv2.INTER_LINEAR) > 127
    return (cv2.remap(image, x, y, cv2.INTER_LINEAR), bent) if bent.any() else (image, mask)


def walled(rng: Rng, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tissue round a real structure as a wall, with a faint outer border."""
    wall = shapes.wall_around(rng, mask, np.sqrt(mask.sum()) * rng.uniform(0.1, 0.3))
    if rng.random() < 0.6:
        places = np.argwhere(mask)
        turn = rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, 7)
        rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
        along = places @ (np.cos(turn), np.sin(turn))
        wall &= rows * np.cos(turn) + columns * np.sin(turn) < np.quantile(along, 0.88)
    gain = rng.choice((rng.uniform(0.55, 0.85), rng.uniform(1.15, 1.5)))
    return (image * (1 + (gain - 1) * blurred(wall, 2))).clip(0, 255).astype(np.uint8), wall


def zoned(rng: Rng, picture: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """With a zone in the structure that stands out more than the structure itself may."""
    depth = depth_in(inside) / depth_in(inside).max()
    zone = inside & (depth + 0.3 * field(rng, 6, len(inside)) > rng.uniform(0.25, 0.7))
    zone = cv2.resize(blurred(zone, rng.uniform(0.4, 1.2)), picture.shape)
    if rng.random() < 0.6:
        return picture * (1 - rng.uniform(0.25, 0.75) * zone)
    return picture + zone * rng.uniform(0.2, 0.8) * (picture + 0.05)


def banded(rng: Rng, picture: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """With a thick band along part of the border, as fat lies round an organ and is not of it."""
    side = len(inside)
    thickness = side * rng.uniform(0.04, 0.14) * np.exp(0.3 * field(rng, 4, side))
    along = (0.6 + field(rng, 3, side)).clip(0, 1)
    band = along * (~inside & (depth_in(~inside) < thickness))
    band = cv2.resize(blurred(band, rng.uniform(0.4, 1)), picture.shape)
    if rng.random() < 0.2:
        return picture * (1 - rng.uniform(0.3, 0.7) * band)
    return picture + band * rng.uniform(0.25, 1) * (picture + 0.05) * (picture > 0)


def degraded(rng: Rng, picture: np.ndarray) -> np.ndarray:
    """The picture as another scanner, with other settings, might show it."""
    side, shown = len(picture), picture > 0
    if rng.random() < 0.07:
        picture = (picture.max() - picture) * shown
    picture = picture ** log_uniform(rng, 0.55, 1.7)
    if rng.random() < 0.5:
        picture = picture * np.exp(rng.uniform(0, 0.3) * field(rng, rng.integers(3, 6), side))
    if rng.random() < 0.15:  # a shadow across the border
        place, width = rng.uniform(0, side), rng.uniform(0.04, 0.15) * side
        beam = np.exp(-(((np.arange(side) - place) / width) ** 2))
        onset = ((np.arange(side) - rng.uniform(0, 0.7) * side) / 10).clip(0, 1)
        picture = picture * (1 - rng.uniform(0.4, 0.95) * np.outer(onset, beam)).astype(np.float32)
    if rng.random() < 0.35:
        grain = blurred(rng.standard_normal(picture.shape, "f"), *rng.uniform(0.4, 1.6, 2))
        picture = picture * np.exp(rng.uniform(0, 0.25) * grain / grain.std())
    if rng.random() < 0.3:  # coarse voxels, or thick slices seen from the side
        coarse = [int(side * log_uniform(rng, 0.3, 1)) for _ in "xy"]
        if rng.random() < 0.3:
            coarse[rng.integers(2)] = int(side * log_uniform(rng, 0.12, 0.4))
        picture = cv2.resize(cv2.resize(picture, coarse, interpolation=3), (side, side))
    elif rng.random() < 0.2:
        picture = picture + rng.uniform(-1, 1) * (picture - blurred(picture, rng.uniform(0.8, 2)))
    if rng.random() < 0.25:  # too little gain, or too much
        picture = picture.clip(
            *np.quantile(picture[::4, ::4], rng.uniform((-0.1, 0.78), (0.2, 1)).clip(0))
        )
    return picture
