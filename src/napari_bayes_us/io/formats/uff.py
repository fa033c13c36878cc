"""Beamformed data in the Ultrasound File Format of USTB."""

from collections.abc import Callable

import h5py
import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Array
from napari_bayes_us.io.geometry import affine_from
from napari_bayes_us.io.variables import CHANNEL_DATA, choose
from napari_bayes_us.io.volume import Volume


def objects(file: h5py.File) -> dict[str, str]:
    """The class of each UFF object at the top of an HDF5 file."""
    classes = {name: np.ravel(node.attrs.get("class", ""))[0] for name, node in file.items()}
    texts = {name: c.decode() if isinstance(c, bytes) else str(c) for name, c in classes.items()}
    return {name: text for name, text in texts.items() if text.startswith("uff.")}


def _axes(scan: h5py.Group) -> list[np.ndarray]:
    """The grid's coordinates across and along the beam. Depth runs fastest in the data."""
    for names in (
        ("x_axis", "z_axis"),
        ("azimuth_axis", "depth_axis"),
        ("radial_axis", "axial_axis"),
    ):
        if all(name in scan for name in names):
            return [np.ravel(scan[name]).astype(float) for name in names]
    raise InputError("Its pixels are a list of points. Beamform on a linear or sector scan.")


def read(file: h5py.File, variable: str | None, array_of: Callable[[h5py.Group], Array]) -> Volume:
    names = [name for name, kind in objects(file).items() if kind == "uff.beamformed_data"]
    grids = {name: tuple(map(len, _axes(file[name]["scan"]))) for name in names}
    if not grids or objects(file).get(variable or "") == "uff.channel_data":
        raise InputError(CHANNEL_DATA)
    group = file[choose(grids, variable)]
    across, along = _axes(group["scan"])
    data, pixels = array_of(group["data"]), across.size * along.size
    if data.shape[-1] != pixels:  # MATLAB stores (pixel, channel, wave, frame) backwards
        data = data.T
    if data.shape[-1] != pixels:
        raise InputError(f"Its data do not fit its scan of {across.size} × {along.size} pixels.")
    if max(data.shape[-3:-1], default=1) > 1 and data.ndim > 2:
        raise InputError("Its channels or waves have not been summed. Compound them in USTB first.")
    frames = data.size // pixels
    volume = Volume(data.reshape(*[frames][: frames > 1], across.size, along.size), depth_axis=-1)
    volume.time_axis = 0 if frames > 1 else None
    even = all(np.allclose(np.diff(a), np.diff(a).mean(), 1e-2, 0) for a in (across, along))
    if "azimuth_axis" in group["scan"] or not even:
        volume.notes.append("Its lines are not evenly spaced in mm, so sizes are in pixels.")
        if "azimuth_axis" in group["scan"] and even and min(across.size, along.size) > 1:
            radius = max(along[0] / (along[1] - along[0]), 0)  # depth is counted from the apex
            volume.probe = Probe(radius=radius, sector=np.degrees(np.ptp(across)))
    else:
        dx, dz = (1000 * np.diff(axis).mean() for axis in (across, along))
        volume.affine = affine_from([(dx, 0), (0, dz)], (1000 * across[0], 1000 * along[0]))
    return volume
