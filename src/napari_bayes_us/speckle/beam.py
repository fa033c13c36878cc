"""The beam's path through a scan's grid, and depth along it."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from napari_bayes_us.probe import Point, Probe
from napari_bayes_us.scan import Scan


@dataclass(frozen=True)
class Beam:
    """Rays that spread from an apex in each pane, or run parallel to `axis`.

    Attributes:
        steps: The scan's `steps`, which give depths their unit.
        apexes: In voxel coordinates, with None on each axis along which the rays do not spread.
            Parallel rays have one apex, the face itself, with a coordinate on `axis` alone.
        radius: From an apex to the probe's face, in the unit of `steps`.
    """

    axis: int
    reversed: bool
    steps: tuple[float, ...]
    apexes: tuple[Point, ...]
    radius: float = 0.0

    @property
    def is_fan(self) -> bool:
        return sum(at is not None for at in self.apexes[0]) > 1

    def depth(self, box: tuple[slice, ...]) -> np.ndarray:
        """The distance from the probe's face to each voxel of `box`, whose slices have stops.

        It has length 1 on each axis along which it does not change, and so broadcasts to the box.
        """
        return self.depth_at(*np.ix_(*(np.arange(s.start or 0, s.stop, s.step) for s in box)))

    def depth_at(self, *coordinates: np.ndarray) -> np.ndarray:
        """Likewise at any voxel coordinates, given as one array per axis; negative behind it."""

        def from_apex(apex: Point) -> np.ndarray:
            offsets = [
                (np.asarray(along, np.float32) - np.float32(at)) * np.float32(step)
                for along, at, step in zip(coordinates, apex, self.steps, strict=True)
                if at is not None
            ]
            if self.is_fan:
                return np.sqrt(sum(map(np.square, offsets)))
            return -offsets[0] if self.reversed else offsets[0]

        return reduce(np.minimum, map(from_apex, self.apexes)) - np.float32(self.radius)


def beam_of(scan: Scan) -> Beam | None:
    """The scan's beam, or None where the probe's place cannot be known."""
    probe, axis = scan.probe or Probe(), scan.depth_axis
    if not probe.known:
        return None
    face = scan.shape[axis] - 0.5 if probe.reversed else -0.5
    apex = tuple(face if each == axis else None for each in range(scan.ndim))
    return Beam(axis, probe.reversed, scan.steps, (apex,))
