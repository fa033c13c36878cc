"""Hearts with the proportions and the echoes that textbooks give them, varied at random.

They teach walls that fade out, and borders that are closed by convention, as at a valve.
"""

from collections.abc import Sequence

import numpy as np
import shapes
from canvas import Canvas, Painted
from probe import Probe
from shapes import SIDE, Rng, blurred, depth_in, field, line, log_uniform, oval, smoothed, turned


def long_axis(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A view of two or four chambers. Lengths are in cm, from the mitral valve."""
    length, width = rng.uniform(5.8, 9.5), rng.uniform(1.5, 2.9)
    deep, thickness = rng.uniform(3.5, 6.8), rng.uniform(0.65, 1.5)
    gap = thickness + rng.uniform(0, 2.5)
    far = gap + length + deep + rng.uniform(-1.3, 2.5)
    scale, angle = 2 / max(far, 14), rng.normal(0, 0.16)
    base = np.array([-np.sin(angle), np.cos(angle)]) * (gap + length) * scale - (0, 1)
    probe = Probe((rng.normal(0, 0.6) * scale, -1), rng.uniform(0.6, 0.85), 0, far * scale)
    if rng.random() < 0.12:  # from beside the breastbone, or from below the ribs
        angle = rng.choice((-1, 1)) * rng.uniform(0.6, 1.6)
        base = np.array([-np.sin(angle), np.cos(angle)]) * 1.8 * scale
        probe = Probe((rng.normal(0, 0.1), -1.1), rng.uniform(0.65, 0.85))
    x, y = shapes.frame(rng, scale, angle, base, rng.uniform(0.005, 0.025))
    pixels = scale * SIDE / 2  # to a cm

    ring, tilt = width * rng.uniform(0.68, 1), rng.normal(0, 0.16)
    y = y - tilt * x * np.exp(-np.square(y / 5))
    ventricle = _bullet(rng, x, y, length, width, ring)
    wall = shapes.wall_around(rng, ventricle, thickness * pixels) & (y < 0)
    shift = rng.normal(0, 0.35)
    atrium = _atrium(rng, x - shift, y, ring * rng.uniform(1, 1.45), deep)
    canvas = Canvas(rng, images, probe)
    blood = rng.uniform(0, 0.2)
    muscle = blood + rng.uniform(0.08, 0.4)
    canvas.level += muscle + rng.uniform(-0.12, 0.15) - canvas.base

    right, right_chambers = np.zeros_like(wall), []
    if has_four := rng.random() < 0.55:
        reach, beside = rng.uniform(2.4, 4.2), x + width + thickness
        right = oval(beside - 1, y + 0.3, reach + 1, length * rng.uniform(0.65, 0.95)) < 1
        right &= (y < -0.4) & (x < 0) & (depth_in(~(wall | ventricle)) > 1)
        other = _atrium(rng, x + ring + 0.6 + reach / 2, y + 0.6, reach * 0.55, deep * 0.9)
        other &= depth_in(~(atrium | wall)) > 0.4 * pixels
        right_chambers = [smoothed(right, 2), smoothed(other, 2)]
        right = np.logical_or(*right_chambers)
    whole = smoothed(depth_in(~(atrium | right)) < 0.4 * pixels, 3) | wall | ventricle
    if rng.random() < 0.5:  # air in the lung hides what lies outside
        outside = (depth_in(~whole) > rng.uniform(0.3, 1.5) * pixels) & (x > rng.normal(-1, 3))
        canvas.shade(outside, blood + rng.uniform(0, 0.2), 4)
    canvas.paint(whole, muscle, uneven=0.5)
    _myocardium(canvas, x, wall, ventricle, blood)
    canvas.mottle(whole, rng.uniform(0, 0.06))
    canvas.rim(whole, rng.uniform(0.05, 0.5), rng.uniform(0.15, 0.6) * pixels)
    canvas.rim(atrium, rng.uniform(0, 0.35), rng.uniform(0.2, 0.7) * pixels)
    canvas.rim(ventricle, rng.uniform(0, 0.15), 1.5)

    pool = ventricle | atrium | right
    for _ in range(rng.integers(3)):  # veins and the appendage, which are not of the atrium
        turn = rng.uniform(-1.9, 1.9)
        ends = np.outer((0.3, rng.uniform(0.7, 1.1)), (deep * np.sin(turn), deep * np.cos(turn)))
        pool |= (line(ends, x - shift, y - deep / 2) < rng.uniform(0.3, 0.7)) & ~wall
    if not has_four and rng.random() < 0.25:  # the outflow to the aorta
        pool |= line([(-ring / 2, -1.5), (-ring - 2.2, 4)], x, y) < rng.uniform(0.6, 1)
    canvas.shade(pool, blood, log_uniform(rng, 0.6, 2.2))
    _trabeculae(canvas, ventricle & (y < -1), pixels, muscle)
    _trabeculae(canvas, right & (y < -2.5), pixels, muscle)
    if rng.random() < 0.55:  # a papillary muscle, which is counted with the cavity
        side, height = rng.choice((1, 1, 1, -1)), -length * rng.uniform(0.3, 0.55)
        ends = [(side * width * 0.9, height - 1.5), (side * width * rng.uniform(0.3, 0.8), height)]
        canvas.shade(line(ends, x, y) < rng.uniform(0.2, 0.55), muscle + rng.normal(0, 0.1), 1.5)
    _valve(canvas, x, y, ring, muscle)
    ghost = np.roll(canvas.level, rng.integers(5, 40), 0)  # a reverberation
    canvas.level = np.maximum(canvas.level, blurred(ghost, 1.5, 4) - rng.uniform(0.12, 0.5))
    if has_four:
        _valve(canvas, x + ring + 0.6 + reach / 2, y + 0.5, reach / 2, muscle)
    if rng.random() < 0.6:
        canvas.fade(blood + rng.uniform(0, 0.15))
    masks = [wall] * 3 + [ventricle] * 3 + [atrium] * 3
    return canvas, [*masks, right_chambers[rng.integers(2)] if has_four else atrium | ventricle]


def _bullet(
    rng: Rng, x: np.ndarray, y: np.ndarray, length: float, width: float, ring: float
) -> np.ndarray:
    """A ventricle's cavity, with its apex at y = -length and its open base at y = 0."""
    widest, up = rng.uniform(0.2, 0.5), np.linspace(0, 1, 64)
    x = x - rng.normal(0, 0.35) * np.sin(np.pi * y / length) - rng.normal(0, 0.8) * y / length
    inside = y < 0
    for side in (-1, 1):
        toward_apex = ((up - widest) / (1 - widest)).clip(0) ** rng.uniform(1.5, 3)
        radius = width * (1 - toward_apex) ** rng.uniform(0.42, 0.62)
        radius += (ring - width) * (1 - up / widest).clip(0) ** 2
        bulge = np.exp(-np.square((up - rng.uniform(0.1, 0.6)) / rng.uniform(0.1, 0.25)))
        radius *= 1 + rng.normal(-0.03, 0.1) * bulge
        inside &= side * x < radius[(-63 * y / length).clip(0, 63).astype(int)]
    return inside & (y > -length)


def _atrium(rng: Rng, x: np.ndarray, y: np.ndarray, width: float, deep: float) -> np.ndarray:
    """A chamber beyond y = 0, cut off straight at its valve."""
    middle = deep * rng.uniform(0.3, 0.45)
    x = x * (1 + rng.normal(0.02, 0.04) * (y - middle).clip(-4, 4))
    shape = oval(x, y - middle, width, deep - middle, rng.normal(0, 0.2), rng.uniform(1.9, 3))
    return (shape < 1) & (y >= 0)


def _myocardium(
    canvas: Canvas, x: np.ndarray, wall: np.ndarray, cavity: np.ndarray, blood: float
) -> None:
    """Brighter in the septum and where it faces the probe, and as dark as blood in places."""
    rng = canvas.rng
    canvas.level += rng.uniform(0, 0.25) * wall * (canvas.facing(cavity) - 0.5)
    canvas.level -= blurred(wall, 2) * rng.uniform(-0.02, 0.06) * x.clip(-3, 3)
    lost = blurred(wall, 1.5) * (canvas.patchy(0.4) + rng.uniform(0, 1) * (x > 0)).clip(0, 1)
    canvas.level += rng.uniform(0.2, 1) * lost * (blood - canvas.level)


def _trabeculae(canvas: Canvas, cavity: np.ndarray, pixels: float, muscle: float) -> None:
    """The spongy lining of a ventricle, which is counted with its cavity."""
    rng = canvas.rng
    lining = depth_in(cavity) < pixels * rng.uniform(0, 0.6) * (1 + 0.7 * field(rng, 14))
    cover = blurred(cavity & lining, 1.2) * rng.uniform(0.3, 1)
    canvas.level += cover * (muscle - canvas.level)


def _valve(canvas: Canvas, x: np.ndarray, y: np.ndarray, ring: float, muscle: float) -> None:
    """Two leaflets, hinged at x = ±ring: closed and tented, or open."""
    rng = canvas.rng
    meeting, tent = rng.normal(0.2, 0.2) * ring, rng.uniform(-0.15, 0.55) * ring
    opening = 0 if rng.random() < 0.75 else rng.uniform(0.2, 0.9)
    echo = np.zeros_like(x)
    for side in (-1, 1):
        tip = meeting + opening * (side * ring - meeting), -tent - opening * ring * 0.8
        leaflet = line([(side * ring, 0), tip], x, y) / rng.uniform(0.07, 0.22)
        hinge = oval(x - side * (ring + 0.2), y - 0.1, *rng.uniform(0.25, 0.6, 2))
        echo = np.maximum(echo, np.exp(-(leaflet**4)) * canvas.patchy(rng.uniform(0.5, 1)))
        echo = np.maximum(echo, np.exp(-(hinge**2)) * rng.uniform(0.5, 1))
    canvas.level += echo * (muscle + rng.uniform(-0.05, 0.35) - canvas.level).clip(0)


def short_axis(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A ring of muscle, with the right ventricle as a crescent on it."""
    canvas = Canvas(rng, images, Probe((rng.normal(0, 0.1), -1.15), rng.uniform(0.6, 0.85)))
    radius = rng.uniform(0.2, 0.4)
    x, y = shapes.frame(rng, radius, rng.normal(0, 0.5), (0, rng.uniform(0, 0.25)), 0.015)
    cavity = oval(x, y, 1, rng.uniform(0.8, 1.15)) < 1
    wall = shapes.wall_around(rng, cavity, radius * SIDE / 2 * rng.uniform(0.25, 0.65))
    right = oval(x + 0.9, y + 0.9, rng.uniform(1.5, 2), rng.uniform(1, 1.6), -0.8) < 1
    right = smoothed(right & ~wall & ~cavity, 2)
    blood = rng.uniform(0, 0.2)
    muscle = blood + rng.uniform(0.12, 0.4)
    canvas.paint(wall | cavity, muscle)
    canvas.level += rng.uniform(0, 0.3) * wall * (canvas.facing(cavity) - 0.5)
    canvas.rim(wall | cavity | right, rng.uniform(0.1, 0.5))
    canvas.shade(cavity | right, blood, log_uniform(rng, 0.6, 2))
    _trabeculae(canvas, cavity, radius * SIDE / 5, muscle)
    for turn in rng.normal((0.2, 2.2), 0.25)[: 2 * (rng.random() < 0.7)].tolist():
        along, across = turned(x, y, turn)
        canvas.shade(oval(along - 0.75, across, *rng.uniform(0.15, 0.32, 2)) < 1, muscle + 0.05)
    if rng.random() < 0.5:
        canvas.fade(blood)
    return canvas, [wall, wall, cavity, cavity, right]
