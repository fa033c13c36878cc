"""Cut a file's array down to the axes of a scan."""

import numpy as np

from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import glimpse


def one_volume(volume: Volume, variable: str | None) -> Volume:
    """Cut an array of more than three axes down to a scan's."""
    data = volume.data
    bare = not (volume.ours or volume.colour) and volume.affine is None
    if bare and data.dtype == np.uint8 and data.ndim > 2 and data.shape[-1] in (3, 4):
        block = glimpse(data)[..., :3]
        volume.colour = bool(block.any() and (block == block[..., :1]).all())  # grey as RGB(A)
    while volume.data.ndim - volume.colour > 3 and 1 in volume.data.shape:
        axis = volume.data.shape.index(1)
        volume.data = volume.data.squeeze(axis)
        volume.time_axis = None if axis == volume.time_axis else volume.time_axis
    if volume.data.ndim - volume.colour == 4 and volume.time_axis == 0:
        count = len(volume.data)
        if not (variable and variable.isdecimal() and int(variable) < count):
            raise SeveralArrays(
                f"It is 4D, a series of {count} volumes, and a scan must be 2D or 3D. Set "
                f"`variable` to the number of one volume, from 0 to {count - 1}.",
                map(str, range(count)),
            )
        volume.data, volume.time_axis = volume.data[int(variable)], None
    return volume
