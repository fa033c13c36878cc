"""A scan's brightness as a scanner would show it, read only where it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from napari_bayes_us.core.boxes import Box, bounds, grown, sides, within
from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.outlining.windows import Window, resampled
from napari_bayes_us.speckle.envelope import detect
from napari_bayes_us.speckle.field_of_view import tissue_in

BYTES_PER_VOXEL = 32  # of a box that is read
BELOW_MEAN_DB = 30  # where black lies, for echoes that no scanner has compressed


@dataclass(frozen=True, eq=False)
class Levels:
    """An image or volume that is black, 0, outside its tissue and beyond its edges.

    Attributes:
        steps: The voxels' sides.
        read: Gives the levels in a box.
    """

    shape: tuple[int, ...]
    steps: np.ndarray
    read: Callable[[Box], np.ndarray]

    @property
    def whole(self) -> Window:
        return Window(np.zeros(len(self.shape)), np.array(self.shape, float))

    def picture(self, window: Window, cells: int | np.ndarray) -> np.ndarray:
        box = grown(window.box(self.shape), 1, self.shape)
        return resampled(self.read(box), Window.of(box), window, cells)

    def plane(self, axis: int, position: float) -> "Levels":
        """The slice at a position; of two equally near, their mean."""
        voxels = Window(np.array([position - 0.01]), np.array([position + 0.01]))
        (side,) = voxels.box(self.shape[axis : axis + 1])

        def read(box: Box) -> np.ndarray:
            return self.read((*box[:axis], side, *box[axis:])).mean(axis)

        return Levels(self.shape[:axis] + self.shape[axis + 1 :], np.delete(self.steps, axis), read)


class Reader:
    """Reads boxes of a scan, and keeps the last large one, since the next usually lies in it."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self._kept: tuple[Box, np.ndarray] | None = None

    def __call__(self, box: Box) -> np.ndarray:
        if self._kept is not None:
            kept, levels = self._kept
            if all(a.start >= b.start and a.stop <= b.stop for a, b in zip(box, kept, strict=True)):
                return levels[within(box, kept)]
        solid = min(sides(box)) > 2
        wider = grown(box, np.multiply(0.1 * solid, sides(box)), self.scan.shape)
        require_memory(BYTES_PER_VOXEL * prod(sides(wider)), remedy="Draw a smaller box.")
        levels = self._read(wider)
        if solid:
            self._kept = wider, levels
        return levels[within(box, wider)]

    def allowed(self, box: Box, wanted: np.ndarray) -> np.ndarray:
        """Where in a box an outline may lie, as far as it is `wanted`.

        In a volume, that is the tissue area. In an image, experts complete a shape past the edge
        of the fan, so only a stated `valid` mask holds an outline back.
        """
        scan, values = self.scan, np.asarray(self.scan.data[box])
        allowed = np.isfinite(values)
        if scan.valid is not None:
            return allowed & np.asarray(scan.valid[box])
        if (
            scan.signal != "display"
            or scan.time_axis is not None
            or sum(n > 1 for n in scan.shape) < 3
        ):
            return allowed
        # Finding the area takes longer than outlining, so look only where the outline
        # meets a flat stretch of the darkest grey.
        flat = wanted & (sum(values == np.roll(values, 1, axis) for axis in range(3)) >= 2)
        flat &= values <= np.fmin.reduce(values, None)
        if flat.any():
            near = grown(bounds(flat), 3, flat.shape)
            pairs = zip(near, box, strict=True)
            allowed[near] &= tissue_in(
                scan, tuple(slice(a.start + b.start, a.stop + b.start) for a, b in pairs)
            )
        return allowed

    def _read(self, box: Box) -> np.ndarray:
        scan, lines = self.scan, list(box)
        if scan.signal == "rf":  # its envelope needs whole beam lines
            lines[scan.depth_axis] = slice(0, scan.shape[scan.depth_axis])
        echoes = detect(np.asarray(scan.data[tuple(lines)]), scan.signal, scan.depth_axis)
        echoes = echoes[within(box, tuple(lines))].astype(np.float32)
        shown = np.isfinite(echoes)
        if scan.valid is not None:
            shown &= np.asarray(scan.valid[box])
        if scan.signal == "display":
            return np.where(shown, echoes - echoes.min(where=shown, initial=0), 0)
        shown &= echoes > 0
        if not shown.any():
            return np.zeros_like(echoes)
        black = np.exp(np.log(echoes[shown]).mean(dtype=float)) * 10 ** (-BELOW_MEAN_DB / 20)
        return np.log(np.where(shown, np.maximum(echoes / np.float32(black), 1), 1))
