"""A simulated probe, which forms a B-mode image beam by beam, with the artefacts of a real one."""

from typing import Self

import cv2
import numpy as np
from shapes import COLUMNS, ROWS, SIDE, Rng, blurred, field, log_uniform


class Probe:
    """Beams that fan out downward from an `apex` (x, y), in the canvas's units.

    The image spans `half_angle` on each side, and the distances `near` to `far` from the apex.
    """

    def __init__(
        self, apex: tuple[float, float], half_angle: float, near: float = 0, far: float = np.inf
    ) -> None:
        right, down = COLUMNS - float(apex[0]), ROWS - float(apex[1])
        angle, distance = np.arctan2(right, down), np.sqrt(right**2 + down**2) + 1e-6
        self.direction = down / distance, right / distance
        self.shown = (np.abs(angle) < half_angle) & (distance > near) & (distance < far)
        angles, distances = (
            np.linspace(each[self.shown].min(), each[self.shown].max(), SIDE, dtype=np.float32)
            for each in (angle, distance)
        )
        self._on_canvas = [
            (np.outer(distances, along(angles)) + float(start) + 1) * (SIDE - 1) / 2
            for along, start in zip((np.sin, np.cos), apex, strict=True)
        ]
        self._on_beams = [
            (each - grid[0]) / (grid[1] - grid[0])
            for each, grid in ((angle, angles), (distance, distances))
        ]

    @classmethod
    def above(cls, rng: Rng) -> Self:
        """A linear or a curved array, with the middle of the canvas in view."""
        height = log_uniform(rng, 1.3, 4) if rng.random() < 0.5 else 20
        return cls((rng.normal(0, 0.2), -height), rng.uniform(0.5, 0.9))

    def crossed(self, mask: np.ndarray) -> np.ndarray:
        """How much of a region the beam has gone through on its way to each pixel."""
        return _at(_at(mask.astype(np.float32), self._on_canvas).cumsum(0), self._on_beams)

    def scan(self, rng: Rng, level: np.ndarray) -> np.ndarray:
        """The 8-bit image of tissue whose echoes have this `level` on a log scale from 0 to 1."""
        span = rng.uniform(8, 13)  # nepers of power: 35 to 56 dB
        level = _at(level.clip(-0.2, 1.2).astype(np.float32), self._on_canvas)
        level += rng.uniform(0, 0.06) * field(rng, 4) - rng.uniform(-0.05, 0.15) * ROWS
        blotches = rng.standard_normal((rng.integers(30, 70), rng.integers(12, 36)), "f")
        level += rng.uniform(0, 0.16) * level * cv2.resize(blotches, level.shape, None, 0, 0, 2)
        if rng.random() < 0.5:  # ribs, lung or poor contact take the beams at the sides
            lost = np.abs(COLUMNS + rng.normal(0, 0.3)) - rng.uniform(0.35, 0.9)
            level -= rng.uniform(0.1, 0.5) * (lost / rng.uniform(0.2, 0.6)).clip(0, 1)
        power = np.exp(span * level)

        lobes = cv2.resize(power, (48, SIDE), interpolation=cv2.INTER_AREA)
        lobes = cv2.resize(blurred(lobes, 0.5, rng.uniform(1.5, 6)), power.shape)
        haze = rng.uniform(-0.15, 0.25) + rng.uniform(0, 0.06) * field(rng, rng.integers(4, 9))
        haze += rng.uniform(0, 0.35) * np.exp(-(ROWS + 1) / rng.uniform(0.15, 0.6))  # reverberation
        power += log_uniform(rng, 1e-3, 0.06) * lobes + np.exp(span * haze)

        axial = log_uniform(rng, 0.4, 0.9)
        psf, amplitude = (axial, axial * log_uniform(rng, 1.2, 4.5)), np.sqrt(power)
        parts = [blurred(amplitude * rng.standard_normal(power.shape, "f"), *psf) for _ in "IQ"]
        speckled = (parts[0] ** 2 + parts[1] ** 2) * (2 * np.pi * psf[0] * psf[1])
        looks = log_uniform(rng, 0.15, 3)  # compounding fills the nulls of the speckle
        image = np.log((speckled + looks * blurred(power, *psf)) / (1 + looks)) / span
        if rng.random() < 0.5:  # the scanner's own speckle reduction
            smooth = cv2.bilateralFilter(image, 5, rng.uniform(0.08, 0.3), 2)
            image += rng.uniform(0.4, 1) * (smooth - image)

        black, white = np.quantile(image[::6, ::6], (0.03, 0.995)).tolist()
        black, white = black - rng.uniform(-0.05, 0.28), white + rng.uniform(-0.08, 0.15)
        grey = ((image - black) / max(white - black, 0.1)).clip(0, 1) ** log_uniform(rng, 0.8, 1.8)
        return (255 * _at(grey, self._on_beams) * self.shown).astype(np.uint8)


def _at(values: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
    return cv2.remap(values, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
