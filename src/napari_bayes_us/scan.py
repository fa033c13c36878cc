"""An ultrasound image or volume with its geometry and signal kind."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from napari_bayes_us.errors import InputError

Array: TypeAlias = Any  # NumPy, Dask or Zarr: has shape and dtype, and can be sliced
SIGNALS = ("rf", "iq", "envelope", "display")


@dataclass(frozen=True, eq=False)
class Scan:
    """A 2D or 3D ultrasound scan.

    Attributes:
        data: A NumPy or Dask array in the file's voxel order.
        signal: "rf", "iq", "envelope" or "display" (log-compressed). If left out, complex data
            are IQ, 8-bit data are display, and the rest is an envelope.
        spacing: Millimetres per axis (None on the time axis), or None without a calibration.
        depth_axis: The axis along the beam.
        affine: A 4×4 matrix from array indices `(i0, i1, i2, 1)` to LPS patient space. A 2D
            scan is the slice `i0 = 0`.
        valid: True where the data show tissue. None leaves that to each analysis.
        time_axis: The axis of a cine loop's frames.
        source: The file that the scan was read from. It is never written to an output.
    """

    data: Array
    signal: str = ""
    spacing: tuple[float | None, ...] | None = None
    depth_axis: int = -2
    affine: np.ndarray | None = None
    valid: Array | None = None
    time_axis: int | None = None
    source: Path | None = None

    def __post_init__(self) -> None:
        data = self.data if hasattr(self.data, "dtype") else np.asarray(self.data)
        if len(data.shape) not in (2, 3) or 0 in data.shape:
            raise InputError(
                f"A scan must be 2D or 3D, but these data have shape {data.shape}. "
                "Pick one image or volume."
            )
        signal = self.signal or (
            "iq" if data.dtype.kind == "c" else "display" if data.dtype == np.uint8 else "envelope"
        )
        if signal not in SIGNALS:
            raise InputError(f"signal must be one of {', '.join(SIGNALS)}, not {signal!r}.")
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "signal", signal)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def ndim(self) -> int:
        return len(self.data.shape)


def as_scan(data: Scan | Array) -> Scan:
    """`data` itself, or a bare array as a scan with default settings."""
    return data if isinstance(data, Scan) else Scan(data)
