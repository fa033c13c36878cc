"""HDF5 files, and MAT v7.3, which is one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_bayes_us.errors import InputError
from napari_bayes_us.io import uff, voxels
from napari_bayes_us.io.variables import CHANNEL_DATA, choose
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.scan import Array


@dataclass(eq=False)
class _Dataset(voxels.OnDisk):
    name: str

    def __getitem__(self, key: Any) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            return _block(file[self.name], key)


def read(path: Path, variable: str | None = None) -> Volume:
    with h5py.File(path, "r") as file:
        if uff.objects(file):
            return uff.read(file, variable, lambda node: _array(path, node))
        node = file[choose(_shapes(file), variable)]
        if isinstance(node, h5py.Group) and "probe_geometry" in node.parent:  # PICMUS
            raise InputError(CHANNEL_DATA)
        volume = Volume(_array(path, node))
        if "MATLAB_class" in node.attrs:  # MATLAB lists its axes backwards
            volume.data = volume.data.T
        elif np.size(node.attrs.get("element_size_um", ())) >= volume.data.ndim:  # Fiji, ilastik
            volume.spacing = tuple(node.attrs["element_size_um"][-volume.data.ndim :] / 1000)
        return volume


def _shapes(file: h5py.File) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}

    def visit(name: str, node: Any) -> None:
        array = _real_part(node)
        if name.startswith("#") or not isinstance(array, h5py.Dataset):
            return
        kind = node.attrs.get("MATLAB_class")
        numeric = array.dtype.kind in "buifc" or array.dtype.names == ("real", "imag")
        if (
            numeric and kind != b"char" and name.rpartition("/")[0] not in found
        ) or kind == b"cell":
            found[name] = (array.shape or ()) if kind is None else array.shape[::-1]

    file.visititems(visit)
    return found


def _real_part(node: Any) -> Any:
    """A group of two datasets, real and imag, is one complex array."""
    return node["real"] if isinstance(node, h5py.Group) and set(node) == {"real", "imag"} else node


def _block(node: Any, key: Any) -> np.ndarray:
    if isinstance(node, h5py.Group):
        return voxels.as_complex(node["real"][key], node["imag"][key])
    block = node[key]
    return voxels.as_complex(block["real"], block["imag"]) if block.dtype.names else block


def _array(path: Path, node: Any) -> Array:
    dataset = _real_part(node)
    voxels.require_possible(dataset.shape)
    start = dataset.id.get_offset()  # None unless the values lie in one piece
    if start is not None and node is dataset and dataset.dtype.kind in "uif":
        return voxels.read_raw(path, start, dataset.shape, dataset.dtype)
    if voxels.size_of(dataset) <= voxels.LAZY_BYTES:
        return _block(node, ...)
    dtype = _block(node, (slice(0, 1),) * dataset.ndim).dtype
    return voxels.lazy(_Dataset(path, dataset.shape, dtype, node.name), dataset.chunks)
