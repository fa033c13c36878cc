"""Turning a scan's axes into those of the outlining models, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.outlining.prompts import Patch

FEW_SLICES = 6


@dataclass(frozen=True)
class Axes:
    """The scan's axes as the models want them: frames, then depth, and none of length 1.

    Attributes:
        order: The scan's axis behind each of the models'.
        ndim: The scan's.
        has_frames: Whether the first is time, or has too few slices to be seen from the side.
    """

    order: tuple[int, ...]
    ndim: int
    has_frames: bool

    @classmethod
    def of(cls, scan: Scan) -> Self:
        used = [axis for axis, length in enumerate(scan.shape) if length > 1]
        if len(used) < 2:
            raise InputError(
                f"A scan of shape {scan.shape} is a single line, with no area to outline."
            )
        thin = [a for a in used if scan.shape[a] <= FEW_SLICES and a != scan.depth_axis]
        frames = thin[:1] if scan.time_axis not in used else [scan.time_axis]
        first = [*frames[: len(used) - 2], scan.depth_axis]
        used.sort(key=lambda axis: first.index(axis) if axis in first else 2)
        return cls(tuple(used), scan.ndim, len(first) == 2)

    @property
    def _all(self) -> list[int]:
        return [*self.order, *(axis for axis in range(self.ndim) if axis not in self.order)]

    def box(self, box: Box) -> Box:
        return tuple(box[axis] for axis in self.order)

    def array(self, values: np.ndarray) -> np.ndarray:
        return values.transpose(self._all).reshape([values.shape[axis] for axis in self.order])

    def patch(self, patch: Patch) -> Patch:
        return Patch(self.box(patch.box), self.array(patch.values))

    def scan_box(self, box: Box) -> Box:
        return tuple((*box, slice(0, 1))[at] for at in np.argsort(self._all))

    def scan_array(self, values: np.ndarray) -> np.ndarray:
        padded = values.reshape(values.shape + (1,) * (self.ndim - values.ndim))
        return padded.transpose(np.argsort(self._all))
