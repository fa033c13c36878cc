"""Make a scan of what a file holds, saying what had to be assumed."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import glimpse, grey
from napari_bayes_us.scan import Array, Scan


def scan_from(
    volume: Volume,
    source: Path | None,
    signal: str | None = None,
    spacing: Any = None,
    depth_axis: int | None = None,
) -> Scan:
    """The user's settings first, then the file's, then defaults."""
    data = grey(volume.data) if volume.colour else volume.data
    notes, time_axis = list(volume.notes), volume.time_axis
    signal = signal or volume.signal or ("display" if volume.colour else None)
    if spacing is not None:
        notes = [note for note in notes if "spacing" not in note]
        if np.size(spacing) == data.ndim and None not in np.ravel(spacing):
            time_axis = None  # a step between frames makes them a sweep
    if depth_axis is None:
        depth_axis = volume.depth_axis
    if depth_axis is None or not signal:
        may_be_rf = data.dtype.kind in "if" if not signal else str(signal).lower() == "rf"
        beam = _oscillating_axis(data, centred=bool(signal)) if may_be_rf else None
        if not signal and beam is not None:
            signal = "rf"
            notes.append("The signal is taken to be RF, since it oscillates about zero.")
        if depth_axis is None:
            likely = (beam, volume.likely_depth_axis, data.ndim - 2, data.ndim - 1)
            depth_axis = next(axis for axis in likely if axis not in (None, time_axis))
            notes.append(f"The depth axis is taken to be axis {depth_axis}.")
    scan = Scan(
        data,
        signal or "",
        volume.spacing if spacing is None else spacing,
        depth_axis,
        volume.affine,
        volume.valid,
        time_axis,
        source,
    )
    if not signal:
        notes.append(f"The signal is taken to be {scan.signal}, from the data's type.")
    if time_axis is not None:
        notes.append("Frames are time. Give the step between them if they are a sweep.")
    vars(scan)["notes"] = tuple(notes)  # `replace` would work out a deferred validity mask
    return scan


def _oscillating_axis(data: Array, centred: bool) -> int | None:
    """The one axis along which the values swing about zero like a pulse's carrier, if any."""
    if data.ndim not in (2, 3) or 0 in data.shape or data.dtype.kind not in "uif":
        return None
    block = glimpse(data, side=96, most=2**14)
    if not centred and not 0.25 < np.count_nonzero(block < 0) / block.size < 0.75:
        return None
    signs = block > (np.median(block) if centred else 0)
    found = []
    for axis in np.flatnonzero(np.array(block.shape) >= 32):
        lines = np.ascontiguousarray(np.moveaxis(signs, axis, 0))
        flips = [
            np.count_nonzero(lines[lag:] != lines[:-lag]) / lines[lag:].size for lag in range(1, 13)
        ]
        # Half a period apart, most signs differ; in noise or an image, half of them at most.
        if max(flips) > 0.6 + 2 / np.sqrt(block.size):
            found.append(int(axis))
    return found[0] if len(found) == 1 else None
