"""A plane of a scan, and where it lies on a screen."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from qtpy.QtCore import QPointF, QRectF

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.scan import Array, Scan

_OBLIQUE = 0.45  # a direction with this much of a second patient axis gets that letter too


class Plane(NamedTuple):
    """The axes of a scan that run down the screen and across it."""

    rows: int
    columns: int

    @classmethod
    def across(cls, axis: int, scan: Scan) -> "Plane":
        """Depth runs down, as on a scanner."""
        rows, columns = (each for each in range(3) if each != axis)
        return cls(columns, rows) if columns == scan.depth_axis else cls(rows, columns)

    @property
    def normal(self) -> int:
        """The third axis of a volume."""
        return 3 - self.rows - self.columns

    def of(self, array: Array, voxel: np.ndarray) -> Array:
        """The image through `voxel`."""
        array = array[self._through(voxel)]
        return array if self.rows < self.columns else array.swapaxes(0, 1)

    def put(self, image: np.ndarray, volume: Array, voxel: np.ndarray) -> None:
        """The inverse of `of`."""
        volume[self._through(voxel)] = image if self.rows < self.columns else image.T

    def _through(self, voxel: np.ndarray) -> tuple[slice | int, ...]:
        return (*[slice(None)] * self.normal, int(voxel[self.normal])) if len(voxel) == 3 else ()


class Placement(NamedTuple):
    """A plane on a widget. Each pair is across, then down, in the widget's pixels.

    Attributes:
        origin: The middle of the first voxel.
        steps: From one voxel to the next; negative if the axis is mirrored.
    """

    plane: Plane
    origin: np.ndarray
    steps: np.ndarray

    def point(self, row: float, column: float) -> QPointF:
        return QPointF(*(self.origin + self.steps * (column, row)))

    def rectangle(self, rows: slice, columns: slice) -> QRectF:
        first = self.point(rows.start - 0.5, columns.start - 0.5)
        return QRectF(first, self.point(rows.stop - 0.5, columns.stop - 0.5)).normalized()

    def voxel(self, point: QPointF, through: ArrayLike) -> np.ndarray:
        voxel = np.array(through, float)
        place = ((point.x(), point.y()) - self.origin) / self.steps
        voxel[[self.plane.columns, self.plane.rows]] = place
        return voxel

    def cut(self, box: Box, voxel: np.ndarray) -> QRectF | None:
        """Where the plane through `voxel` cuts a box in a volume, if it does."""
        side, at = box[self.plane.normal], voxel[self.plane.normal]
        inside = side.start <= at < side.stop
        return self.rectangle(box[self.plane.rows], box[self.plane.columns]) if inside else None


def letters(scan: Scan, axis: int) -> tuple[str, str]:
    """Which side of the patient each end of an axis points to; blank if the file does not say."""
    if scan.ndim == 2 or scan.time_axis is not None:
        return "", ""
    # Formats that demand an orientation get this one from a scan that has none.
    if np.allclose(scan.to_patient, np.diag([*scan.steps, 1])[[2, 1, 0, 3]]):
        return "", ""
    edge = scan.voxel_edges[axis] / np.linalg.norm(scan.voxel_edges[axis])
    parts = [each for each in np.argsort(-np.abs(edge)) if abs(edge[each]) > _OBLIQUE]
    low, high = (
        "".join(("RL", "AP", "IS")[each][int(sign * edge[each] > 0)] for each in parts)
        for sign in (-1, 1)
    )
    return low, high
