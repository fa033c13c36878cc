"""A picture that is painted region by region, with textures cut from real scans.

Borders fade in places, as they do where a real one runs along the beam.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import shapes
from probe import Probe
from shapes import COLUMNS, ROWS, SIDE, Rng, blurred, depth_in, field, log_uniform


class Canvas:
    """Brightness from 0 to 1, and the texture on it. A `probe` scans it, if one is given."""

    def __init__(
        self, rng: Rng, images: Sequence[np.ndarray], probe: Probe | None, plain: bool = False
    ) -> None:
        self.rng, self.images, self.probe = rng, images, probe
        self.raw_speckle = probe is None and rng.random() < 0.45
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

    def facing(self, mask: np.ndarray) -> np.ndarray:
        """1 where a region's border faces the probe, and less where it runs along the beam."""
        soft = cv2.resize(
            blurred(cv2.resize(mask.astype("f4"), (48, 48), None, 0, 0, 3), 1), mask.shape
        )
        down, right = (cv2.Sobel(soft, -1, *order) for order in ((0, 1), (1, 0)))
        cosine, sine = self.probe.direction if self.probe else (1, 0)
        along, across = np.abs(down * cosine + right * sine), np.abs(right * cosine - down * sine)
        return (along + 1e-3) / (along + self.rng.uniform(0, 1.5) * across + 2e-3)

    def rim(self, mask: np.ndarray, change: float, width: float | None = None) -> None:
        """A bright capsule or a dark halo, strongest where the border faces the probe."""
        rng = self.rng
        width = width or log_uniform(rng, 1, 4)
        line = np.exp(-(((depth_in(~mask) - depth_in(mask)) / width - rng.uniform(0, 1.3)) ** 2))
        self.level += change * line * self.facing(mask) * self.patchy(rng.uniform(0.45, 1))

    def below(self, mask: np.ndarray, gain: float) -> None:
        """A shadow or enhancement behind a region."""
        crossed = self.probe.crossed(mask) if self.probe else np.cumsum(mask, 0, dtype=np.float32)
        self.level *= gain ** blurred(crossed / max(crossed.max(), 1), 1, self.rng.uniform(1, 5))

    def shade(self, mask: np.ndarray, level: float, softness: float = 1) -> None:
        """Like `paint`, for a small or an even part, which keeps the texture that it lies on."""
        self.level += blurred(mask, softness) * (level - self.level)

    def mottle(self, mask: np.ndarray, amount: float) -> None:
        """Nodules, fibres or veins: blotches of a few pixels."""
        knots = (SIDE / np.exp(self.rng.uniform(1.1, 2.6) + self.rng.normal(0, 0.3, 2))).astype(int)
        blotches = cv2.resize(self.rng.standard_normal(knots, "f"), mask.shape, None, 0, 0, 2)
        self.level += amount * mask * blotches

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
        if self.probe:
            return self.probe.scan(
                rng, self.level * (1 + rng.uniform(0, 0.8) * self.texture.clip(max=0.5))
            )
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


Painted = tuple[Canvas, list[np.ndarray]]  # with the masks that a user might want
