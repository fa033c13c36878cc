"""Random shapes and smooth fields on a square canvas."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

SIDE = 192
ROWS, COLUMNS = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j].astype(np.float32)
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def field(rng: Rng, knots: int, side: int = SIDE) -> np.ndarray:
    """Smooth noise of deviation about 1."""
    coarse = rng.standard_normal((knots, knots), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def blurred(values: np.ndarray, sigma: float, across: float | None = None) -> np.ndarray:
    values = values.astype(np.float32, copy=False)
    return cv2.GaussianBlur(values, (0, 0), sigmaX=across or sigma, sigmaY=sigma)


def depth_in(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the nearest one outside the mask."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5)


def polygon(
    points: np.ndarray, angle: float = 0, centre: tuple[float, float] = (0, 0)
) -> np.ndarray:
    """The inside of (x, y) points, turned about the origin and moved. The canvas spans ±1."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    pixels = (points @ turn + centre + 1) * (SIDE - 1) / 2
    mask = np.zeros((SIDE, SIDE), np.uint8)
    return cv2.fillPoly(mask, [(16 * pixels).astype(np.int32)], 1, shift=4) > 0


def rounded(rng: Rng, width: float, height: float, roughness: float) -> np.ndarray:
    """The points of a closed curve: an ellipse, egg, bean, rounded triangle or lobed mass."""
    turn = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    orders = np.arange(2, 14)[:, None]
    sizes = roughness * rng.normal(size=orders.shape) / (orders - 1) ** rng.uniform(0.7, 2)
    radius = np.exp((sizes * np.cos(orders * turn + rng.uniform(0, 7, orders.shape))).sum(0))
    x, y = radius * np.cos(turn) / radius.max(), radius * np.sin(turn) / radius.max()
    if rng.random() < 0.35:
        y = y + rng.normal(0, 0.45) * (x**2 - 0.4)
    if rng.random() < 0.35:
        y = y * (1 + rng.uniform(-0.6, 0.6) * x)
    if rng.random() < 0.15:  # flat on one side, where it meets a neighbour
        y = np.maximum(y, -rng.uniform(0.3, 0.8))
    return np.stack([width * x, height * y], 1)


def blob(rng: Rng, size: float, centre: tuple[float, float] = (0, 0)) -> np.ndarray:
    height = size * (rng.uniform(0.55, 1) if rng.random() < 0.75 else rng.uniform(0.22, 0.55))
    angle = rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, 7)
    return polygon(rounded(rng, size, height, log_uniform(rng, 0.02, 0.2)), angle, centre)


def frame(
    rng: Rng, scale: float, angle: float, centre: tuple[float, float] = (0, 0), warp: float = 0.03
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's (x, y) in a turned and gently warped frame, whose unit is `scale` long."""
    right = (COLUMNS - float(centre[0]) + warp * field(rng, 5)) / float(scale)
    down = (ROWS - float(centre[1]) + warp * field(rng, 5)) / float(scale)
    x, y = turned(right, down, angle)
    return x * float(rng.choice((1, -1))), y


def turned(x: np.ndarray, y: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    cosine, sine = math.cos(angle), math.sin(angle)
    return cosine * x + sine * y, cosine * y - sine * x


def oval(
    x: np.ndarray, y: np.ndarray, width: float, height: float, angle: float = 0, power: float = 2
) -> np.ndarray:
    """Under 1 inside an ellipse of these radii about the origin; a higher `power` squares it."""
    x, y = turned(x, y, angle) if angle else (x, y)
    return np.abs(x / float(width)) ** power + np.abs(y / float(height)) ** power


def line(points: ArrayLike, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the segment between two (x, y) points."""
    (x0, y0), (x1, y1) = np.asarray(points).tolist()
    x, y, right, down = x - x0, y - y0, x1 - x0, y1 - y0
    along = ((x * right + y * down) / (right**2 + down**2 + 1e-9)).clip(0, 1)
    return np.sqrt((x - along * right) ** 2 + (y - along * down) ** 2)


def smoothed(mask: np.ndarray, sigma: float) -> np.ndarray:
    """With its corners rounded."""
    return blurred(mask, sigma) > 0.5


def wall_around(rng: Rng, inside: np.ndarray, thickness: float) -> np.ndarray:
    """A wall of slowly varying thickness, in pixels."""
    variation = cv2.resize(field(rng, 4, 32), inside.shape[::-1]) * rng.uniform(0.03, 0.2)
    return ~inside & (depth_in(~inside) <= thickness * np.exp(variation))


def wave(rng: Rng, roughness: float) -> np.ndarray:
    """A height for each column."""
    x = COLUMNS[0]
    ripples = sum(rng.normal() / k * np.sin(k * 1.7 * x + rng.uniform(0, 7)) for k in (1, 2, 3, 6))
    return (roughness * ripples).astype(np.float32)


def tube(rng: Rng) -> np.ndarray:
    """A bent tube, which may end in view or branch."""
    mask = np.zeros((SIDE, SIDE), bool)
    angle, radius = rng.normal(0, 0.4), log_uniform(rng, 0.04, 0.2)
    for branch in range(1 + (rng.random() < 0.25)):
        ends = rng.uniform(0.5, 1.6, 2) * (branch == 0, 1)
        x = np.linspace(-ends[0], ends[1], 48)
        y = rng.normal(0, 0.25) * x**2 + rng.normal(0, 0.04) * np.sin(rng.uniform(2, 6) * x)
        half = radius * (1 + 0.15 * np.sin(rng.uniform(1, 5) * x + rng.uniform(0, 7)))
        half = half * np.sqrt(1 - np.linspace(-1, 1, 48) ** 10)
        points = np.stack([np.r_[x, x[::-1]], np.r_[y - half, (y + half)[::-1]]], 1)
        mask |= polygon(points, angle + branch * rng.uniform(0.5, 1.2))
    return mask
