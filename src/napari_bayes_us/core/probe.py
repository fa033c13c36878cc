"""What a file or a user says about the probe's place. `speckle.beam` works out the rest."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self, TypeAlias

import numpy as np

from napari_bayes_us.core.errors import InputError

Point: TypeAlias = tuple[float | None, ...]  # in voxels; None on an axis that it extends along


@dataclass(frozen=True)
class Probe:
    """Where the probe is. Whatever is left out is found from the shape of the tissue area.

    Attributes:
        reversed: Whether depth grows towards index 0 of the depth axis.
        faces: The middle of the probe's face in each pane, in voxel coordinates. A coordinate is
            None on an axis along which the beam does not spread, and leading ones may be left out.
        radius: How far a fan's apex lies behind the face, in voxels along the depth axis.
        known: False where no single place is the probe's, as in a compounded sweep.
        flat: Whether a fan spreads from a straight face, as a linear probe's trapezoid does.
        sector: Degrees from the first beam line to the last, where the scan holds a fan's lines
            side by side. With `radius`, it lets `bmode` convert them to the fan.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> upside_down = bus.Scan(np.ones((60, 80)), "envelope", probe=bus.Probe(reversed=True))
        >>> upside_down.probe.reversed
        True
    """

    reversed: bool = False
    faces: tuple[Point, ...] = ()
    radius: float | None = None
    known: bool = True
    flat: bool = False
    sector: float | None = None

    def refined(self, factors: tuple[int, ...], depth_axis: int) -> Self:
        """On a grid with `factors` times as many voxels along each axis."""
        faces = tuple(
            tuple(at and at * factor for at, factor in zip(face, factors, strict=True))
            for face in self.faces
        )
        return replace(self, faces=faces, radius=self.radius and self.radius * factors[depth_axis])

    def without(self, axis: int) -> Self:
        """In one slice or frame along `axis`."""
        return replace(self, faces=tuple(face[:axis] + face[axis + 1 :] for face in self.faces))

    def turned(self, depth_axis: int, length: int) -> Self:
        """On a grid that is mirrored along its depth axis, which has `length` voxels."""
        faces = tuple(
            tuple(
                length - 1 - at if axis == depth_axis and at is not None else at
                for axis, at in enumerate(face)
            )
            for face in self.faces
        )
        return replace(self, reversed=not self.reversed, faces=faces)

    def on_grid(self, ndim: int) -> Self:
        """Checked, and with `ndim` coordinates for each face."""
        problem = InputError(
            f"A probe's faces must be points of up to {ndim} voxel coordinates, such as "
            f"[(20, 400)], and its radius must be 0 or more. This is {self}."
        )
        try:
            faces = [[None if at is None else float(at) for at in face] for face in self.faces]
            radius = None if self.radius is None else float(self.radius)
        except (TypeError, ValueError):
            raise problem from None
        numbers = [radius or 0, *(at or 0 for face in faces for at in face)]
        if numbers[0] < 0 or not np.isfinite(numbers).all() or any(len(f) > ndim for f in faces):
            raise problem
        if self.sector is not None and not (
            isinstance(self.sector, Real) and 0 < self.sector <= 360
        ):
            raise InputError(f"A probe's sector is from 0 to 360 degrees, not {self.sector!r}.")
        padded = tuple((None,) * (ndim - len(face)) + tuple(face) for face in faces)
        return replace(
            self,
            reversed=bool(self.reversed),
            faces=padded,
            radius=radius,
            sector=self.sector and float(self.sector),
        )
