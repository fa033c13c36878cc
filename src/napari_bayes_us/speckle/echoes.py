"""A scan's echoes made ready for any analysis: detected, masked, and with their speckle judged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.cluster import computed
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan, as_scan
from napari_bayes_us.speckle.display import GreyMap, fit_grey_map
from napari_bayes_us.speckle.envelope import envelope
from napari_bayes_us.speckle.field_of_view import field_of_view
from napari_bayes_us.speckle.lines import sample_lines
from napari_bayes_us.speckle.size import Grain, grains


@dataclass(frozen=True, eq=False)
class Echoes:
    """Each part is worked out on first use. Only `inside` reads all of a lazy scan.

    Attributes:
        values: The envelope, or the grey levels of a display image.
        region: The field of view, or None for everywhere.
        compressed: Whether the values are grey levels.
        dynamic_range: Their decibels from black to white; None to have that fitted.
    """

    values: Array
    region: Array | None
    compressed: bool
    dynamic_range: float | None = None

    @classmethod
    def of(cls, scan: Scan, dynamic_range: float | None = None) -> Self:
        return cls(envelope(scan), field_of_view(scan), scan.signal == "display", dynamic_range)

    @cached_property
    def inside(self) -> np.ndarray:
        """Where the values are finite and in the field of view."""
        return np.asarray(np.isfinite(self.values) & (True if self.region is None else self.region))

    @cached_property
    def lines(self) -> list[np.ndarray]:
        return sample_lines(self.values, self.region)

    @cached_property
    def grains(self) -> list[Grain]:
        return grains(self.lines, self.compressed)

    @property
    def widths(self) -> np.ndarray:
        """Of a speckle grain per axis, in voxels; 0 where neighbours are independent."""
        return np.array([grain.width for grain in self.grains])

    @property
    def grain(self) -> np.ndarray:
        """The voxels per axis that are worth one echo: the area under a Gaussian correlation."""
        return np.maximum(1.064 * self.widths, 1)

    @cached_property
    def grey_map(self) -> GreyMap | None:
        if not self.compressed:
            return None
        return fit_grey_map(self.lines, self.grains, self.dynamic_range)


def part_of(scan: Scan, box: Box) -> Scan:
    """The echoes in part of a scan, in memory."""
    data, valid = computed(scan.data[box], None if scan.valid is None else scan.valid[box])
    return Scan(data, scan.signal, depth_axis=scan.depth_axis, valid=valid)


def require_non_negative(envelope: np.ndarray) -> None:
    if (envelope < 0).any():
        raise InputError(
            "An envelope cannot be negative, but this scan has negative values. Set its signal "
            'to "rf" if it holds raw echoes, or to "display" if it is in decibels.'
        )


def speckle_size(scan: Scan | Array) -> tuple[float, ...]:
    """Estimate the width of a speckle grain along each axis.

    The width is the full width at half maximum of the autocorrelation of echo intensity. It is
    read from the variogram of log amplitude, which gain and anatomy hardly affect.

    Args:
        scan: A scan of any signal kind, or an array. Only a sample of its lines is used.

    Returns:
        One width per axis, in voxels, and at least 1.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, _ = bus.simulate_skin(shape=(200, 300))
        >>> [round(width) for width in bus.speckle_size(scan)]
        [4, 5]

    References:
        R. F. Wagner, S. W. Smith, J. M. Sandrik and H. Lopez, "Statistics of speckle in
        ultrasound B-scans", IEEE Trans. Sonics Ultrason. 30(3), 156-163, 1983.
    """
    return tuple(max(1.0, grain.width) for grain in Echoes.of(as_scan(scan)).grains)


def log_amplitude(scan: Scan | Array) -> np.ndarray:
    """The natural log of echo amplitude as float32; NaN where the scan is not finite.

    A display image goes through its fitted range. Zeros are raised to the faintest echo's level.
    """
    echoes = Echoes.of(as_scan(scan))
    data = np.asarray(echoes.values)
    if echoes.grey_map is not None:
        level = echoes.grey_map.log_amplitude(data)
    else:
        amplitude = data.astype(np.result_type(data.dtype, np.float32), copy=False)
        faintest = np.min(amplitude, where=amplitude > 0, initial=np.inf)
        level = np.log(np.maximum(amplitude, faintest if faintest < np.inf else 1))
    return np.where(np.isfinite(data), level, np.nan).astype(np.float32, copy=False)
