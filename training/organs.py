"""Organs with the proportions and the echoes that textbooks give them, varied at random.

They teach what no public training mask shows: that a structure has parts and neighbours, and that
its border is closed across a shadow or a dropout.
"""

from collections.abc import Sequence

import numpy as np
import shapes
from canvas import Canvas, Painted
from probe import Probe
from shapes import SIDE, Rng, blurred, depth_in, field, oval, smoothed


def gland(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """Any slice of a gland like the prostate: two zones in fat, between a rectum and a bladder.

    x runs across it, y away from the probe and z along the probe. Half its width is the unit.
    """
    height, length = rng.uniform(0.6, 1.05), rng.uniform(0.7, 1.1)
    scale, rectum = rng.uniform(0.42, 0.6), rng.uniform(0.3, 0.6)
    axis = -height - rectum - rng.uniform(0, 0.25)  # the probe's
    plane, offset = (
        rng.choice(3, p=(0.38, 0.31, 0.31)),
        rng.uniform(-0.8, 0.8) * rng.random() ** 0.5,
    )
    u, v = shapes.frame(rng, scale, rng.normal(0, 0.08), warp=rng.uniform(0.01, 0.035))
    w = offset + rng.normal(0, 0.1) * u + rng.normal(0, 0.1) * v
    x, y, z = ((u, v, w * length), (w, v, u), (u, w * height, v))[plane]
    probe = Probe((0, -20), 1)
    if plane == 0 or rng.random() < 0.2:
        probe = Probe((0, axis * scale), rng.uniform(0.6, 1.4), 0.8 * rectum * scale)
    canvas = Canvas(rng, images, None if plane == 2 and rng.random() < 0.5 else probe)

    def solid(
        centre: Sequence[float], radii: Sequence[float], across: np.ndarray = x
    ) -> np.ndarray:
        parts = zip((across, y, z), centre, radii, strict=True)
        return sum(np.square((each - float(at)) / float(size)) for each, at, size in parts)

    narrowing = 1 + rng.uniform(0, 0.35) * y.clip(-1, 1) - rng.uniform(0, 0.35) * z.clip(-1, 1)
    power, bowel = rng.uniform(1.9, 2.6), np.sqrt(x**2 + (y - axis) ** 2) - rectum
    shape = oval(x * narrowing, y + rng.uniform(0, 0.25) * (0.3 - z).clip(0), 1, height, 0, power)
    shape += np.abs(z / length) ** power
    neck = solid((0, 0.3 * height, length + 0.45), (0.6, 0.7, rng.uniform(0.3, 0.7))) < 1
    mask = smoothed((shape < 1) & (bowel > rng.uniform(0.1, 0.4)) & ~neck, 3)

    outer = rng.uniform(0.35, 0.6)
    canvas.level += outer + rng.uniform(-0.15, 0.1) - canvas.base
    fat = (depth_in(~mask) < SIDE * scale * rng.uniform(0.05, 0.2) * (1 + 0.6 * (y > 0.3))) & ~mask
    canvas.level += blurred(fat, 2) * rng.uniform(0, 0.3) * canvas.patchy(rng.uniform(0.5, 1))
    canvas.mottle(fat, rng.uniform(0, 0.1))
    for centre, radii, level in (
        ((1.35, 0, -0.8), (rng.uniform(0.2, 0.5), 1, 0.9), outer - rng.uniform(0, 0.25)),  # muscle
        ((0.5, -0.5 * height, length + 0.3), (0.6, 0.25, 0.55), outer - rng.uniform(0, 0.25)),
        ((0, height * 0.7, length + 0.7), rng.uniform((0.9, 0.6, 0.7), 1.3), rng.uniform(0, 0.35)),
        ((0, 0, -length - 0.2), (0.3, 0.3, 0.5), outer - rng.uniform(0, 0.2)),  # the sphincter
    ):
        canvas.shade(solid(centre, radii, np.abs(x)) < 1, level, rng.uniform(1, 4))
    rings = np.cos(bowel * rng.uniform(25, 50)) * (bowel < 0.2)
    canvas.level += rng.uniform(0.05, 0.25) * rings

    canvas.paint(mask, outer, uneven=0.6)
    size, inner = rng.uniform(0.45, 0.9), outer - rng.uniform(-0.06, 0.25)
    centre, radii = (0.35 * size, 0.8 * height * (1 - size), 0.1), (0.6, height, length)
    zone = (solid(centre, np.multiply(size, radii), np.abs(x)) < 1) & mask
    if zone.any():
        canvas.paint(zone, inner)
        canvas.mottle(zone, rng.uniform(0.02, 0.1))
        canvas.rim(zone, rng.normal(-0.03, 0.1))
    stroma = mask & (solid((0, height, 0), (0.5, rng.uniform(0.15, 0.5), 1)) < 1)
    canvas.shade(stroma, inner - rng.uniform(0, 0.2), 3)
    duct = np.sqrt(x**2 + (y - 0.35 * z.clip(0) - rng.normal(0, 0.1)) ** 2) < rng.uniform(
        0.05, 0.16
    )
    canvas.shade(duct & mask, outer + rng.normal(0, 0.25), 1.5)
    stones = zone & (depth_in(zone) < 5) & (field(rng, 24) > rng.uniform(1, 3))
    canvas.shade(stones, rng.uniform(0.7, 1))
    if plane < 2:
        canvas.below(stones | duct, rng.uniform(0.45, 1))
    canvas.rim(mask, rng.normal(0.06, 0.1))
    if rng.random() < 0.3:
        canvas.fade(outer - 0.1)
    return canvas, [mask]


def kidney(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A bean with a dark cortex, darker pyramids and a bright sinus that opens at the hilum."""
    canvas = Canvas(rng, images, Probe.above(rng))
    x, y = shapes.frame(rng, rng.uniform(0.45, 0.7), rng.normal(0, 0.35))
    height = rng.uniform(0.38, 0.55) if rng.random() < 0.75 else rng.uniform(0.7, 0.9)
    y = y - rng.uniform(0, 0.25) * (x**2 - 0.4)
    shape = oval(x, y, 1, height, 0, rng.uniform(2, 2.6))
    mask, cortex = shape < 1, canvas.base - rng.uniform(0, 0.22)
    canvas.paint((y < -0.1 + rng.normal(0, 0.3) * x) & (shape > 1.2), cortex + 0.06, uneven=0.3)
    canvas.paint(mask, cortex, uneven=0.4)
    knots = np.cos(np.arctan2(y / height, x) * rng.integers(7, 12))
    pyramids = (np.abs(shape - 0.5) < 0.16 * knots) & (canvas.patchy(0.6) > 0.5)
    canvas.shade(pyramids, cortex - rng.uniform(0, 0.2), 1.5)
    sinus = oval(x, y - height * rng.uniform(0, 0.5), rng.uniform(0.4, 0.7), height * 0.5)
    sinus = sinus + 0.25 * field(rng, 16) < 1
    canvas.paint(sinus, cortex + rng.uniform(0.1, 0.45))
    canvas.mottle(sinus, rng.uniform(0.03, 0.14))
    canvas.rim(mask, rng.uniform(0.05, 0.4))
    if rng.random() < 0.5:
        canvas.fade(cortex - 0.1)
    return canvas, [mask]


def compartments(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """Muscles and lobes that lie packed together, parted by fascia, with vessels between them."""
    canvas = Canvas(rng, images, Probe.above(rng) if rng.random() < 0.6 else None)
    x, y = shapes.frame(rng, 1, rng.normal(0, 0.25), warp=rng.uniform(0.03, 0.09))
    flat, turns = rng.uniform(1, 2.2), np.linspace(0, 2 * np.pi, rng.integers(4, 8))[1:]
    turns, reach = turns + rng.normal(0, 0.3, len(turns)), rng.uniform(0.7, 1.3, len(turns))
    seeds = [(0, 0), *np.transpose([reach * np.cos(turns), reach * np.sin(turns)]).tolist()]
    cell = np.argmin([(x - a) ** 2 + (flat * y - b) ** 2 for a, b in seeds], 0)
    vessel = oval(x - rng.uniform(0.4, 0.7), y - rng.normal(0, 0.2), *rng.uniform(0.15, 0.3, 2)) < 1
    vessel &= rng.random() < 0.5
    canvas.level += rng.uniform(0, 0.3)  # the fat that is left between them
    for index in reversed(range(len(seeds))):
        mask = blurred((cell == index) & ~vessel, rng.uniform(2, 5)) > rng.uniform(0.5, 0.7)
        level = canvas.apart_from(canvas.base, 0.02)
        canvas.paint(mask, level)
    canvas.mottle(mask, rng.uniform(0, 0.08))
    canvas.shade(vessel, rng.uniform(0, 0.1))
    canvas.rim(mask, rng.uniform(0.05, 0.35), rng.uniform(0.8, 2))
    nodule = shapes.blob(rng, rng.uniform(0.12, 0.35), rng.normal(0, 0.08, 2)) & mask
    if rng.random() < 0.6:
        return canvas, [mask]
    canvas.paint(nodule, canvas.apart_from(level))
    canvas.rim(nodule, -rng.uniform(0, 0.2))
    return canvas, [mask, nodule]


def cyst(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A bladder, or a mass of fluid pockets with septa and solid parts."""
    canvas = Canvas(rng, images, Probe.above(rng))
    canvas.clutter(2)
    mask, fluid = shapes.blob(rng, rng.uniform(0.4, 0.7)), rng.uniform(0, 0.2)
    pockets = depth_in(mask) > rng.uniform(0, 3)
    if rng.random() < 0.65:
        canvas.paint(mask, canvas.apart_from(canvas.base, 0.02))
        pattern = field(rng, rng.integers(6, 14))
        septa = np.abs(pattern) < rng.uniform(0.05, 0.2)
        pockets = smoothed(pockets & ~septa & (pattern > rng.uniform(-2, 0.7)), 1.5)
    canvas.rim(mask, rng.uniform(0, 0.3))
    canvas.below(pockets, rng.uniform(1, 1.7))
    canvas.shade(pockets, fluid)
    canvas.below(mask & (depth_in(mask) < 3), rng.uniform(0.5, 1))  # shadows at its edges
    return canvas, [mask]
