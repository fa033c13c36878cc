"""Cut a file's array down to the axes of a scan: colour, channels and time are never space."""

import numpy as np

from napari_bayes_us.core.scan import Array
from napari_bayes_us.io.variables import choose_part
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import as_complex, glimpse


def set_components(volume: Volume, axis: int) -> None:
    """Make `axis` each voxel's components, which ITK uses for I and Q and for RGB(A)."""
    split = np.moveaxis(volume.data, axis, 0)
    if len(split) < 3:
        volume.data = as_complex(split[0], split[1]) if len(split) == 2 else split[0]
    else:
        volume.data = np.moveaxis(volume.data, axis, -1)
        volume.colour, volume.channels = len(split) <= 4, len(split) > 4


def set_channels(volume: Volume, axis: int) -> None:
    """Make `axis` the channels: separate images, unless they are the colours of one."""
    volume.data = np.moveaxis(volume.data, axis, -1)
    volume.colour = is_picture(volume.data)
    volume.channels = not volume.colour


def is_picture(data: Array) -> bool:
    """Whether the last axis is RGB(A). Slices of speckle differ, whereas colours show one image."""
    if data.ndim < 3 or data.shape[-1] not in (3, 4) or data.dtype.kind not in "uif":
        return False
    middle = tuple(side // 2 for side in data.shape[:-3])
    block = np.nan_to_num(glimpse(data[middle], side=1024)).astype(np.float32)
    pixels = block[..., :3].reshape(-1, 3)
    lit = pixels[pixels.any(axis=1)]
    if not lit.size or lit.min() < 0:
        return False
    greys = lit[(lit[:, 0] == lit[:, 1]) & (lit[:, 0] == lit[:, 2]), 0]
    if len(greys) == len(lit):
        return True
    is_opaque = block.shape[-1] == 3 or np.isin(block[..., 3], (0, block[..., 3].max())).all()
    if not is_opaque or len(np.unique(lit)) <= 32:  # slices of labels are partly equal too
        return False
    if len(greys) > 0.2 * len(lit):  # the rest is colour flow or calipers
        return True
    detail = np.diff(block[..., :3], axis=1).reshape(-1, 3)
    return bool(detail.std(axis=0).all() and np.corrcoef(detail.T).min() > 0.97)  # a tint


def one_volume(volume: Volume, variable: str | None) -> Volume:
    """The image, cine loop or volume that `variable` numbers, or the only one."""
    if not (volume.ours or volume.colour or volume.channels) and volume.affine is None:
        volume.colour = is_picture(volume.data)
    while len(volume.shape) > 3 and 1 in volume.shape:
        volume.take(volume.shape.index(1), 0)
    if len(volume.shape) == 4 and volume.time_axis is None:
        volume.time_axis = 0
    time_axis = volume.time_axis if len(volume.shape) == 4 else None
    counts = {
        "volume": 1 if time_axis is None else volume.shape[time_axis],
        "channel": volume.data.shape[-1] if volume.channels else 1,
    }
    moment, channel = choose_part(counts, variable, volume.name)
    if volume.channels:
        volume.data, volume.channels = volume.data[..., channel], False
    if time_axis is not None:
        volume.take(time_axis, moment)
    if len(volume.shape) == 3 and 1 in volume.shape and not volume.ours:
        volume.take(volume.shape.index(1), 0)
    return volume
