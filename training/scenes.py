"""Simulated pictures of structures that the public scans lack: walls, layers, tubes and organs.

A scene is painted region by region, with textures cut from real scans or with simulated speckle.
Borders fade in places, as they do where a real one runs along the beam.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import shapes
from shapes import COLUMNS, ROWS, SIDE, Rng, blurred, depth_in, field, log_uniform


class Scene:
    """Brightness from 0 to 1, and the texture on it."""

    def __init__(self, rng: Rng, images: Sequence[np.ndarray], plain: bool = False) -> None:
        self.rng, self.images = rng, images
        self.raw_speckle = rng.random() < 0.22
        self.one_texture = rng.random() < 0.3
        self.clarity = rng.uniform(0.7, 1) if self.raw_speckle else rng.uniform(0.15, 1)
        self.base = rng.uniform(0.25, 0.6)
        level, self.texture = self._tissue()
        structure = rng.uniform(0, 0.5) if plain or self.raw_speckle else rng.uniform(0.3, 1.1)
        self.level = self.base * (1 + structure * (level - 1))

    def _tissue(self) -> tuple[np.ndarray, np.ndarray]:
        """A patch of a real scan, as a smooth level about 1 and the relative detail on it."""
        rng = self.rng
        while True:
            image = self.images[rng.integers(len(self.images))]
            side = int(min(image.shape) * rng.uniform(0.2, 0.75))
            top, left = (rng.integers(size - side) for size in image.shape)
            patch = image[top : top + side, left : left + side]
            if (patch[::6, ::6] > 6).mean() > 0.96:
                break
        patch = cv2.resize(patch[:, :: rng.choice((1, -1))], (SIDE, SIDE)).astype(np.float32) + 12
        smooth = cv2.resize(blurred(cv2.resize(patch, (48, 48), interpolation=3), 1.3), patch.shape)
        return smooth / smooth.mean(), patch / smooth - 1

    def apart_from(self, level: float, least: float = 0.04) -> float:
        """A brightness that differs from `level`, more often darker."""
        step = log_uniform(self.rng, least, 0.45)
        darker = level - step > 0 and self.rng.random() < 0.6
        return level - step if darker else level + 0.8 * step

    def patchy(self, share: float) -> np.ndarray:
        """1 on about `share` of the canvas, fading to 0 elsewhere."""
        return np.clip(
            0.5 + 0.7 * field(self.rng, self.rng.integers(4, 8)) + 3 * (share - 0.5), 0, 1
        )

    def paint(self, mask: np.ndarray, level: float, uneven: float = 1) -> None:
        rng = self.rng
        cover = blurred(mask, 0.4 if self.raw_speckle else log_uniform(rng, 0.6, 2.5))
        if rng.random() > self.clarity:
            hazy = cv2.resize(blurred(cv2.resize(cover, (48, 48)), rng.uniform(1, 3.5)), mask.shape)
            cover += (hazy - cover) * self.patchy(0.45)
        structure, texture = self._tissue()
        amount = uneven * rng.uniform(0, 0.25 if self.raw_speckle else 0.8)
        self.level += cover * (level * (1 + amount * (structure - 1)) - self.level)
        if not self.one_texture:
            self.texture += cover * (texture * rng.uniform(0.6, 1.3) - self.texture)

    def rim(self, mask: np.ndarray, change: float) -> None:
        """A bright capsule or a dark halo, strongest where the border faces the probe."""
        rng = self.rng
        width = log_uniform(rng, 1, 4)
        line = np.exp(-(((depth_in(~mask) - depth_in(mask)) / width - rng.uniform(0, 1.3)) ** 2))
        soft = blurred(mask, 3)
        down, across = (np.abs(cv2.Sobel(soft, -1, *order)) for order in ((0, 1), (1, 0)))
        facing = down / (down + rng.uniform(0, 1.5) * across + 1e-3)
        self.level += change * line * facing * self.patchy(rng.uniform(0.45, 1))

    def below(self, mask: np.ndarray, gain: float) -> None:
        """A shadow or enhancement behind a region."""
        crossed = np.cumsum(mask, 0, dtype=np.float32)
        self.level *= gain ** blurred(crossed / max(crossed.max(), 1), 1, self.rng.uniform(1, 5))

    def fade(self, level: float) -> None:
        """Lose parts of the scene in haze of one `level`, as behind a rib or along the beam."""
        rng = self.rng
        lost = rng.uniform(0.3, 1) * self.patchy(0.25)
        if rng.random() < 0.6:
            turn = rng.choice((0, np.pi)) + rng.normal(0, 0.6)
            beyond = np.cos(turn) * COLUMNS + np.sin(turn) * ROWS - rng.uniform(-0.1, 0.3)
            lost = np.maximum(lost, rng.uniform(0.6, 1) * np.clip(beyond / 0.25, 0, 1))
        self.level += (lost * (level - self.level)).astype(np.float32)

    def clutter(self, most: int) -> None:
        for _ in range(self.rng.integers(most + 1)):
            centre = self.rng.uniform(-0.9, 0.9, 2)
            other = shapes.blob(self.rng, self.rng.uniform(0.1, 0.6), centre)
            self.paint(other, self.apart_from(self.base))

    def picture(self) -> np.ndarray:
        rng = self.rng
        level = self.level.clip(0, 1.3) * (1 - rng.uniform(-0.05, 0.25) * ROWS)
        if self.raw_speckle:
            span = rng.uniform(35, 65)
            axial = log_uniform(rng, 0.5, 2)
            psf = (axial, axial * log_uniform(rng, 0.8, 3))
            amplitude = 10 ** (level * span / 20)
            parts = [blurred(amplitude * rng.standard_normal(level.shape, "f"), *psf) for _ in "IQ"]
            power = (parts[0] ** 2 + parts[1] ** 2) * (2 * np.pi * psf[0] * psf[1])
            if rng.random() < 0.4:
                power = blurred(power, rng.uniform(0.5, 2))
            image = 10 * np.log10(power + 1e-6) / span + rng.uniform(0, 0.25)
        else:
            haze = rng.uniform(0, 0.12) * self.patchy(0.4)
            image = level + haze + (level + haze + rng.uniform(0, 0.1)) * self.texture
            if rng.random() < 0.4:  # the coarse grain of a deep or a narrow probe
                axial = rng.uniform(0.5, 1.2)
                grain = blurred(
                    rng.standard_normal(level.shape, "f"), axial, axial * rng.uniform(1, 3)
                )
                image += rng.uniform(0.05, 0.2) * (level + 0.1) * grain / grain.std()
        return (255 * image.clip(0, 1)).astype(np.uint8)


Painted = tuple[Scene, list[np.ndarray]]


def mass(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A lesion, or an organ that only its capsule and its texture may set apart."""
    scene = Scene(rng, images)
    scene.clutter(2)
    size = rng.uniform(0.35, 0.65)
    mask, outlined = shapes.blob(rng, size), rng.random() < 0.55 and not scene.raw_speckle
    level = scene.apart_from(scene.base, 0.02 if outlined else 0.07)
    scene.paint(mask, level)
    for _ in range(rng.choice(4, p=(0.45, 0.3, 0.15, 0.1)) * (not scene.raw_speckle)):
        part = shapes.blob(rng, size * rng.uniform(0.12, 0.8), rng.normal(0, size / 4, 2))
        scene.paint(part & (depth_in(mask) > 3), scene.apart_from(level))
    if outlined:
        scene.rim(mask, rng.uniform(0.1, 0.5) if rng.random() < 0.7 else -rng.uniform(0.1, 0.25))
    if rng.random() < 0.3:
        scene.below(mask, log_uniform(rng, 0.4, 1.6))
    return scene, [mask]


def chambers(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A U-shaped wall about a cavity, which opens into another."""
    scene = Scene(rng, images)
    width, top, base = rng.uniform(0.17, 0.36), rng.uniform(-0.75, -0.5), rng.uniform(0.15, 0.4)
    angle, tilt = rng.normal(0, 0.15), rng.normal(0, 0.15)
    points = shapes.dome(rng, width, top, base)
    points[:, 1] += tilt * points[:, 0]
    cavity = shapes.polygon(points, angle)
    past_base = np.cos(angle + tilt) * ROWS - np.sin(angle + tilt) * COLUMNS - base
    thickness = width * rng.uniform(0.2, 0.65)
    wall = shapes.wall_around(rng, cavity, thickness * SIDE / 2) & (past_base < -0.01)
    reach = rng.uniform(0.17, 0.3)
    points = shapes.rounded(rng, width * rng.uniform(0.75, 1.15), reach, 0.06)
    beyond = shapes.polygon(points + np.array([0, base + 0.65 * reach]), angle) & (past_base > 0)
    beyond &= ~cavity
    fluid = log_uniform(rng, 0.02, 0.35)
    muscle = fluid + log_uniform(rng, 0.08, 0.5)
    for side in (-1, 1):
        if rng.random() < 0.4:
            points = shapes.rounded(rng, rng.uniform(0.12, 0.3), rng.uniform(0.3, 0.8), 0.08)
            centre = side * (width + thickness + 0.1), rng.uniform(-0.1, 0.4)
            scene.paint(shapes.polygon(points + centre, angle), fluid)
    scene.paint(shapes.wall_around(rng, beyond, rng.uniform(4, 12)), rng.uniform(0.25, 0.7))
    joined = rng.random() < 0.6  # the wall runs on past the base, where the target ends
    scene.paint(wall | joined * shapes.wall_around(rng, beyond, 8), muscle, uneven=1.3)
    scene.rim(wall | cavity | beyond, rng.uniform(0, 0.6))
    scene.paint(cavity | beyond, fluid)
    if rng.random() < 0.5:  # a bulge of the wall, which is counted with the cavity
        centre = rng.choice((-1, 1)) * width * 0.85, rng.uniform(top / 2, base / 2)
        scene.paint(shapes.blob(rng, rng.uniform(0.05, 0.15), centre) & cavity, muscle)
    sag = rng.normal(0, 0.04) * np.clip(1 - (COLUMNS / width) ** 2, 0, 1)
    valve = np.exp(-(((past_base - sag) / rng.uniform(0.012, 0.035)) ** 2)) * (cavity | beyond)
    scene.level += rng.uniform(0.05, 0.6) * valve * scene.patchy(0.65)
    scene.fade(fluid)
    scene.level += rng.uniform(0, 0.25) * np.clip(top + 0.35 - ROWS, 0, 0.35) / 0.35
    return scene, [wall, wall, wall, wall, cavity, cavity, beyond]


def ring(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """A closed or C-shaped wall about a lumen."""
    scene = Scene(rng, images)
    scene.clutter(1)
    size = rng.uniform(0.25, 0.5)
    lumen = shapes.blob(rng, size)
    whole = shapes.wall_around(rng, lumen, size * SIDE / 2 * rng.uniform(0.12, 0.6))
    wall, turn = whole, rng.uniform(0, 7)
    if rng.random() < 0.35:
        wall = whole & (np.cos(turn) * ROWS + np.sin(turn) * COLUMNS < size * rng.uniform(0, 0.8))
    level = scene.apart_from(scene.base, 0.07)
    scene.paint(wall, level)
    inner = level * rng.uniform(0, 0.5) if rng.random() < 0.7 else scene.apart_from(level, 0.12)
    scene.paint(lumen, inner)
    if rng.random() < 0.5:
        scene.rim(wall | lumen, rng.uniform(0.1, 0.5))
    if rng.random() < 0.4:
        scene.fade(inner)
    return scene, [wall, wall, lumen]


def layers(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    """Skin, muscle or a vessel's wall seen along its length, at times with a lesion in it."""
    scene = Scene(rng, images, plain=True)
    height = ROWS + shapes.wave(rng, log_uniform(rng, 0.01, 0.12)) + rng.normal(0, 0.1) * COLUMNS
    top, level, tops = rng.uniform(-0.8, -0.3), scene.base, []
    while top < 0.8 and len(tops) < 4:
        thickness = log_uniform(rng, 0.07, 0.8)
        under = height > top + shapes.wave(rng, min(thickness, 0.2) * 0.12)
        lined = rng.random() < 0.4
        level = min(scene.apart_from(level, 0.02 if lined else 0.1), 0.85)
        scene.paint(under, level, uneven=0.6)
        if lined:
            scene.rim(under, rng.uniform(0.2, 0.6))
        tops.append(under)
        top += thickness
    targets = [upper & ~lower for upper, lower in pairwise(tops)]
    if rng.random() < 0.4:
        lesion = shapes.blob(rng, rng.uniform(0.25, 0.6))
        near = scene.level[depth_in(~lesion) < 8]
        low, high = np.quantile(near, (0.1, 0.9))
        step = rng.uniform(0.06, 0.25)
        scene.paint(lesion, low - step if low > step and rng.random() < 0.75 else high + step)
        return scene, [lesion]
    return scene, targets


def vessel(rng: Rng, images: Sequence[np.ndarray]) -> Painted:
    scene = Scene(rng, images)
    scene.clutter(1)
    mask = shapes.tube(rng)
    dark = rng.random() < 0.6
    scene.paint(mask, rng.uniform(0, 0.12) if dark else scene.apart_from(scene.base, 0.1))
    if rng.random() < 0.6:
        scene.rim(mask, rng.uniform(0.1, 0.5))
    return scene, [mask]


KINDS = {mass: 0.41, chambers: 0.3, ring: 0.11, layers: 0.13, vessel: 0.05}


def scene(rng: Rng, images: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """An 8-bit picture, and the masks of the structures in it that a user might want."""
    kind = list(KINDS)[rng.choice(len(KINDS), p=list(KINDS.values()))]
    painted, masks = kind(rng, images)
    picture = painted.picture()
    if rng.random() < (0.7 if kind is chambers else 0.15):
        shown = shapes.fan(rng)
        picture = picture * shown
        if kind in (layers, vessel):  # a closed shape is completed past the fan, as experts do
            masks = [mask & shown for mask in masks]
    elif kind not in (layers, vessel) and rng.random() < 0.7:  # or the canvas's edge would tell
        picture, masks = np.pad(picture, 56, "reflect"), [np.pad(mask, 56) for mask in masks]
    return picture, [mask for mask in masks if mask.sum() > 200]
