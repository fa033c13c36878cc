"""What all the labels of one scan share, worked out once for all of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from napari_bayes_us.core.boxes import Box, grown, sides, whole
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Scan, is_lazy
from napari_bayes_us.measuring.extent import Extent
from napari_bayes_us.measuring.skin_surface import SkinSearch
from napari_bayes_us.speckle.beam import Beam, beam_of
from napari_bayes_us.speckle.echoes import Echoes, part_of
from napari_bayes_us.speckle.probe_search import locate_probe

LARGEST_WINDOW = 2**22  # voxels in which one label's echoes are judged
SMALLEST_WINDOW = 2**18  # of a large scan, in which the speckle can still be judged
LARGEST_WHOLE = 2**25  # voxels of a scan in memory, whose speckle is judged once for all labels
BYTES_PER_VOXEL = 64
KEPT_FRAMES = 16


@dataclass(eq=False)
class Backdrop:
    """An image or a volume with the probe at the start of its depth axis."""

    scan: Scan
    budget: int

    @property
    def most_voxels(self) -> int:
        return min(LARGEST_WINDOW, self.budget // BYTES_PER_VOXEL)

    @cached_property
    def beam(self) -> Beam | None:
        return beam_of(self.scan)

    @cached_property
    def face(self) -> float:
        """The row of a flat probe's face."""
        return (self.beam and self.beam.apexes[0][self.beam.axis]) or 0.0

    @cached_property
    def skin(self) -> SkinSearch:
        return SkinSearch(self._in_memory or self.scan, self.face, self.most_voxels)

    @cached_property
    def _in_memory(self) -> Scan | None:
        """The scan, if it is small enough to judge as a whole."""
        scan = self.scan
        most = min(LARGEST_WHOLE, self.budget // BYTES_PER_VOXEL)
        if prod(scan.shape) > (self.most_voxels if is_lazy(scan.data) else most):
            return None
        return part_of(scan, whole(scan.shape))

    @cached_property
    def _echoes(self) -> Echoes | None:
        return Echoes.of(self._in_memory) if self._in_memory else None

    def echoes_around(
        self, extent: Extent, centre: np.ndarray, reach: np.ndarray
    ) -> tuple[Box, Echoes]:
        """A window that holds the label and `reach` voxels more, or else a part around `centre`."""
        shape, echoes = self.scan.shape, self._echoes
        if echoes is None:
            most = min(self.most_voxels, SMALLEST_WINDOW + 32 * prod(sides(extent.box)))
            window = _window(shape, extent, centre, most)
            return window, Echoes.of(part_of(self.scan, window))
        rim = 2 + np.maximum(4 * np.maximum(echoes.widths, 1), np.multiply(0.2, sides(extent.box)))
        window = grown(extent.box, np.maximum(reach, rim), shape)
        if prod(sides(window)) > self.most_voxels:
            window = _window(shape, extent, centre, self.most_voxels)
        part = replace(echoes, values=echoes.values[window], region=echoes.inside[window])
        vars(part).update(grains=echoes.grains, grey_map=echoes.grey_map)  # those of the whole
        return window, part


@dataclass(eq=False)
class Backdrops:
    """Of one scan, or of each frame of a loop. Every call must be about the same scan."""

    budget: int
    _probes: list[Probe | None] = field(default_factory=list)
    _kept: dict[int | None, Backdrop] = field(default_factory=dict)

    def probe(self, scan: Scan, has_image: bool) -> Probe | None:
        if not self._probes:
            self._probes.append(locate_probe(scan, has_image))
        return self._probes[0]

    def of(self, scan: Scan, frame: int | None = None) -> Backdrop:
        if len(self._kept) > KEPT_FRAMES:
            self._kept.clear()
        return self._kept.setdefault(frame, Backdrop(scan, self.budget))


def _window(shape: tuple[int, ...], extent: Extent, centre: np.ndarray, most: int) -> Box:
    """The whole scan if it is small, or else a part around the label's thickest line."""
    sides, axis = np.array(shape, float), extent.depth_axis
    rows = extent.box[axis]
    centre = np.where(np.arange(len(shape)) == axis, (rows.start + rows.stop) / 2, centre)
    wanted = [1.5 * (side.stop - side.start) + 16 for side in extent.box]
    wanted[axis] *= 8  # lines go before rows do, so that the label's top and bottom stay in
    while sides.prod() > most:
        longest = np.argmax((sides - 1) / wanted)
        sides[longest] = np.floor(0.9 * sides[longest])
    starts = np.clip(centre - sides / 2, 0, shape - sides).astype(int)
    return tuple(slice(start, start + int(n)) for start, n in zip(starts, sides, strict=True))
