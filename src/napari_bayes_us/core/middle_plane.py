"""The plane of a scan that a picture shows."""

import numpy as np

from napari_bayes_us.core.scan import Array, Scan


class MiddlePlane:
    """The `box` of the middle slice or frame, which spans depth and the longer axis `across` it."""

    def __init__(self, scan: Scan) -> None:
        self.scan, depth = scan, scan.depth_axis
        others = [axis for axis in range(scan.ndim) if axis != depth]
        self.across = max(others, key=lambda axis: (axis != scan.time_axis, scan.shape[axis]))
        self.box = tuple(
            slice(None) if axis in (depth, self.across) else slice(length // 2, length // 2 + 1)
            for axis, length in enumerate(scan.shape)
        )

    def upright(self, boxed: Array) -> np.ndarray:
        """The values of `box` as an image with the probe at the top."""
        scan = self.scan
        turned = np.moveaxis(np.asarray(boxed), (scan.depth_axis, self.across), (0, 1))
        return turned.reshape(turned.shape[:2])[:: -1 if scan.probe and scan.probe.reversed else 1]
