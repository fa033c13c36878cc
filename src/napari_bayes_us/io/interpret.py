"""Make a scan of what a file holds, saying what had to be assumed."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.core.signal_kind import Recognised, recognise
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import grey

MOST_SEARCHED = 2**25  # voxels; a larger volume stays unread until it is used
_NAMES = {"rf": "RF", "iq": "IQ", "envelope": "an envelope", "display": "a display image"}


def scan_from(
    volume: Volume,
    source: Path | None,
    signal: str | None = None,
    spacing: Any = None,
    depth_axis: int | None = None,
    probe: Probe | None = None,
) -> Scan:
    """The user's settings first, then the file's, then defaults."""
    data = grey(volume.data) if volume.colour else volume.data
    notes, time_axis = list(volume.notes), volume.time_axis
    signal = signal or volume.signal or ("display" if volume.colour else None)
    if spacing is not None:
        if data.ndim == 2 and np.size(spacing) == 3 and volume.file_grid.slice_axis is not None:
            spacing = np.delete(spacing, volume.file_grid.slice_axis)  # given for the file's axes
        notes = [note for note in notes if "spacing" not in note]
        if np.size(spacing) == data.ndim and None not in np.ravel(spacing):
            time_axis = None  # a step between frames makes them a sweep
    if depth_axis is None:
        depth_axis = volume.depth_axis
    found = Recognised(signal or "")
    may_be_rf = not signal or (depth_axis is None and str(signal).lower() == "rf")
    if may_be_rf and data.ndim in (2, 3) and data.size and data.dtype.kind in "buifc":
        found = recognise(data, time_axis)
    if not signal:
        notes.append(f"The signal is taken to be {_NAMES.get(found.signal)}, from its values.")
    likely = (found.beam_axis, volume.likely_depth_axis, data.ndim - 2, data.ndim - 1)
    assumed = next(axis for axis in likely if axis not in (None, time_axis))
    scan = Scan(
        data,
        signal or found.signal,
        volume.spacing if spacing is None else spacing,
        assumed if depth_axis is None else depth_axis,
        volume.affine,
        volume.valid,
        time_axis,
        source,
        probe=probe or volume.probe,
        aspect=volume.aspect,
        file_grid=volume.file_grid,
        picture=(data, volume.data) if volume.colour else None,
    )
    if (
        not probe
        and volume.depth_axis is not None
        and volume.depth_axis % scan.ndim != scan.depth_axis
    ):
        vars(scan)["probe"] = None  # the user overruled the file's account of the beam
    # `replace` would work out a deferred validity mask.
    if depth_axis is None:
        if scan.signal == "display" and scan.probe is None and _is_small_volume(scan):
            from napari_bayes_us.speckle.probe_search import fan_direction

            axis, backwards = fan_direction(scan)
            vars(scan).update(depth_axis=axis, probe=Probe(reversed=True) if backwards else None)
        notes.append(f"The depth axis is taken to be axis {scan.depth_axis}.")
    if volume.colour and volume.valid is None:
        vars(scan)["_valid"] = partial(
            _grey_tissue, data, scan.depth_axis, time_axis, volume.data, scan.probe
        )
    if scan.probe and scan.probe.reversed:
        notes.append("The probe is at the far end of the depth axis, so depth runs backwards.")
    if time_axis is not None:
        notes.append("Frames are time. Give the step between them if they are a sweep.")
    vars(scan)["notes"] = tuple(dict.fromkeys(notes))
    return scan


def _is_small_volume(scan: Scan) -> bool:
    """A picture is upright, whereas a volume's axes follow the patient rather than the beam."""
    return scan.ndim == 3 and scan.time_axis is None and scan.data.size <= MOST_SEARCHED


def _grey_tissue(
    data: Array, depth_axis: int, time_axis: int | None, colour: Array, probe: Probe | None
) -> Array | None:
    from napari_bayes_us.speckle.field_of_view import tissue_area

    return tissue_area(data, depth_axis, time_axis, colour=colour, probe=probe)
