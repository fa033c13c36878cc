"""The beam's path through a scan's grid, and depth along it."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from napari_bayes_us.core.probe import Point
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.speckle.probe_search import locate_probe


@dataclass(frozen=True)
class Beam:
    """Rays that spread from an apex in each pane, or run parallel to `axis`.

    Attributes:
        steps: The scan's `steps`, which give depths their unit.
        apexes: In voxel coordinates, with None on each axis along which the rays do not spread.
            Parallel rays have one apex, the face itself, with a coordinate on `axis` alone.
        radius: From an apex to the probe's face, in the unit of `steps`.
        flat: Whether a fan's face is straight rather than round.
    """

    axis: int
    reversed: bool
    steps: tuple[float, ...]
    apexes: tuple[Point, ...]
    radius: float = 0.0
    flat: bool = False

    @property
    def is_fan(self) -> bool:
        return sum(at is not None for at in self.apexes[0]) > 1

    def depth_at(self, *coordinates: np.ndarray) -> np.ndarray:
        """From the probe's face to voxel coordinates, one array per axis; negative behind it."""

        def from_apex(apex: Point) -> np.ndarray:
            offsets = {
                axis: (np.asarray(coordinates[axis], np.float32) - at) * self.steps[axis]
                for axis, at in enumerate(apex)
                if at is not None
            }
            ahead = -offsets[self.axis] if self.reversed else offsets[self.axis]
            if not self.is_fan:
                return ahead - self.radius
            distance = np.sqrt(sum(map(np.square, offsets.values())))
            if self.flat and self.radius:
                return (ahead - self.radius) * distance / np.maximum(ahead, self.radius)
            return distance - self.radius

        return reduce(np.minimum, map(from_apex, self.apexes))


def beam_of(scan: Scan) -> Beam | None:
    """The scan's beam, or None where the probe's place cannot be known."""
    probe, axis = locate_probe(scan), scan.depth_axis
    if not probe.known:
        return None
    rows = float(probe.radius or 0)
    behind = rows if probe.reversed else -rows
    apexes = tuple(
        tuple(
            at if at is None else float(at) + behind * (each == axis)
            for each, at in enumerate(face)
        )
        for face in probe.faces
    )
    return Beam(axis, probe.reversed, scan.steps, apexes, rows * scan.steps[axis], probe.flat)
