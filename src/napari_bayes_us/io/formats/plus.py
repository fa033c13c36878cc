"""The Plus toolkit's conventions, which it writes into both MetaImage and NRRD headers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.io.volume import PLACEHOLDER, Volume
from napari_bayes_us.io.voxels import as_complex


def interpret(volume: Volume, header: Mapping[str, Any]) -> Volume:
    """Apply a header's sequence, orientation and image type fields, if it has them."""
    fields = {key.replace(" ", "").lower(): value for key, value in header.items()}
    if any(key.startswith("seq_frame") for key in fields):
        _mark_frames(volume)
    # The letters say where x and y point: Far from or Near the probe, to its Marked side or not.
    if orientation := fields.get("ultrasoundimageorientation", "").upper():
        volume.depth_axis = -1 if orientation[0] in "FN" else -2
        volume.probe = Probe(reversed="N" in orientation[:2])
    kind, data = fields.get("ultrasoundimagetype", "").upper(), volume.data
    if kind in ("BRIGHTNESS", "RGB_COLOR"):
        volume.signal = "display"
    elif kind == "RF_REAL":
        volume.signal = "rf"
    elif kind in ("RF_IQ_LINE", "RF_I_LINE_Q_LINE"):
        axis = -1 if kind == "RF_IQ_LINE" else -2
        if data.shape[axis] % 2:
            raise InputError(f"Its {kind} data have an odd length, so I and Q cannot be paired.")
        rest = (slice(None),) * (-1 - axis)
        volume.data = as_complex(*(data[..., first::2, *rest] for first in (0, 1)))
        volume.signal = "iq"
    if kind.startswith("RF") and not orientation:
        volume.depth_axis = -1
    return volume


def _mark_frames(volume: Volume) -> None:
    if volume.affine is not None and np.allclose(np.linalg.norm(volume.affine[:3, 1:3], axis=0), 1):
        volume.affine = None
        volume.notes.append(PLACEHOLDER)
    if volume.data.ndim - volume.colour < 3:
        return
    if len(volume.data) == 1:
        volume.data, volume.time_axis = volume.data[0], None
    else:
        volume.time_axis = 0
