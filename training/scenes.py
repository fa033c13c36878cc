"""Simulated pictures of shapes that the public scans lack: masses, walls, layers and tubes."""

from collections.abc import Sequence
from itertools import pairwise

import hearts
import numpy as np
import organs
import shapes
from canvas import Canvas, Painted
from probe import Probe
from shapes import COLUMNS, ROWS, SIDE, Rng, depth_in, log_uniform


def _probe(rng: Rng) -> Probe | None:
    return Probe.above(rng) if rng.random() < 0.35 else None


def mass(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A lesion, or an organ that only its capsule and its texture may set apart."""
    canvas = Canvas(rng, images, _probe(rng))
    canvas.clutter(2)
    size = rng.uniform(0.35, 0.65)
    mask, outlined = shapes.blob(rng, size), rng.random() < 0.55 and not canvas.raw_speckle
    level = canvas.apart_from(canvas.base, 0.02 if outlined else 0.07)
    canvas.paint(mask, level)
    for _ in range(rng.choice(4, p=(0.45, 0.3, 0.15, 0.1)) * (not canvas.raw_speckle)):
        part = shapes.blob(rng, size * rng.uniform(0.12, 0.8), rng.normal(0, size / 4, 2))
        canvas.paint(part & (depth_in(mask) > 3), canvas.apart_from(level))
    if outlined:
        canvas.rim(mask, rng.uniform(0.1, 0.5) if rng.random() < 0.7 else -rng.uniform(0.1, 0.25))
    if rng.random() < 0.3:
        canvas.below(mask, log_uniform(rng, 0.4, 1.6))
    return canvas, [mask]


def ring(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A closed or C-shaped wall about a lumen."""
    canvas = Canvas(rng, images, _probe(rng))
    canvas.clutter(1)
    size = rng.uniform(0.25, 0.5)
    lumen = shapes.blob(rng, size)
    whole = shapes.wall_around(rng, lumen, size * SIDE / 2 * rng.uniform(0.12, 0.6))
    wall, turn = whole, rng.uniform(0, 7)
    if rng.random() < 0.35:
        wall = whole & (np.cos(turn) * ROWS + np.sin(turn) * COLUMNS < size * rng.uniform(0, 0.8))
    level = canvas.apart_from(canvas.base, 0.07)
    canvas.paint(wall, level)
    inner = level * rng.uniform(0, 0.5) if rng.random() < 0.7 else canvas.apart_from(level, 0.12)
    canvas.paint(lumen, inner)
    if rng.random() < 0.5:
        canvas.rim(wall | lumen, rng.uniform(0.1, 0.5))
    if rng.random() < 0.4:
        canvas.fade(inner)
    return canvas, [wall, wall, lumen, wall | lumen][: 3 + (wall is whole)]


def layers(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """Skin, muscle or a vessel's wall seen along its length, at times with a lesion in it."""
    canvas = Canvas(rng, images, _probe(rng), plain=True)
    height = ROWS + shapes.wave(rng, log_uniform(rng, 0.01, 0.12)) + rng.normal(0, 0.1) * COLUMNS
    top, level, tops = rng.uniform(-0.8, -0.3), canvas.base, []
    while top < 0.8 and len(tops) < 4:
        thickness = log_uniform(rng, 0.07, 0.8)
        under = height > top + shapes.wave(rng, min(thickness, 0.2) * 0.12)
        lined = rng.random() < 0.4
        level = min(canvas.apart_from(level, 0.02 if lined else 0.1), 0.85)
        canvas.paint(under, level, uneven=0.6)
        if lined:
            canvas.rim(under, rng.uniform(0.2, 0.6))
        tops.append(under)
        top += thickness
    targets = [upper & ~lower for upper, lower in pairwise(tops)]
    if rng.random() < 0.4:
        lesion = shapes.blob(rng, rng.uniform(0.25, 0.6))
        near = canvas.level[depth_in(~lesion) < 8]
        low, high = np.quantile(near, (0.1, 0.9))
        step = rng.uniform(0.06, 0.25)
        canvas.paint(lesion, low - step if low > step and rng.random() < 0.75 else high + step)
        return canvas, [lesion]
    return canvas, targets


def vessel(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    canvas = Canvas(rng, images, _probe(rng))
    canvas.clutter(1)
    mask = shapes.tube(rng)
    dark = rng.random() < 0.6
    canvas.paint(mask, rng.uniform(0, 0.12) if dark else canvas.apart_from(canvas.base, 0.1))
    if rng.random() < 0.6:
        canvas.rim(mask, rng.uniform(0.1, 0.5))
    return canvas, [mask]


KINDS = {
    mass: 0.24,
    ring: 0.07,
    layers: 0.08,
    vessel: 0.03,
    hearts.long_axis: 0.27,
    hearts.short_axis: 0.04,
    organs.gland: 0.14,
    organs.kidney: 0.04,
    organs.compartments: 0.06,
    organs.cyst: 0.03,
}


def scene(rng: Rng, images: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray], float]:
    """An 8-bit picture, the masks that a user might want in it, and how loosely they are drawn."""
    kind = list(KINDS)[rng.choice(len(KINDS), p=list(KINDS.values()))]
    canvas, masks = kind(rng, images)
    picture = canvas.picture()
    is_open = kind in (layers, vessel)
    if canvas.probe:  # a closed shape is completed a little past the fan, as experts do
        masks = [mask & canvas.probe.shown if is_open else mask for mask in masks]
        masks = [mask for mask in masks if (mask & canvas.probe.shown).sum() > 0.7 * mask.sum()]
    is_cut_off = not is_open and kind is not hearts.long_axis and picture[:, 0].mean() > 10
    if is_cut_off and rng.random() < 0.7:  # or the canvas's edge would give its place away
        picture, masks = np.pad(picture, 56, "reflect"), [np.pad(mask, 56) for mask in masks]
    return picture, [mask for mask in masks if mask.sum() > 200], 0.05 * (not canvas.raw_speckle)
