"""HDF5 files, and MAT v7.3, which is one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import TypeAlias

import h5py
import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.io import voxels
from napari_bayes_us.io.axes import is_picture
from napari_bayes_us.io.formats import uff
from napari_bayes_us.io.variables import CHANNEL_DATA, choose
from napari_bayes_us.io.volume import Volume

Node: TypeAlias = h5py.Group | h5py.Dataset


def _read_block(path: Path, name: str, key: Box) -> np.ndarray:
    with h5py.File(path, "r") as file:
        return _block(file[name], key)


def read(path: Path, variable: str | None = None) -> Volume:
    with h5py.File(path, "r") as file:
        if uff.objects(file):
            return uff.read(file, variable, lambda node: _array(path, node))
        nodes = dict(_arrays("", file, ()))
        name = choose({name: _shape(node) for name, node in nodes.items()}, variable)
        node = nodes[name]
        if isinstance(node, h5py.Group) and "probe_geometry" in node.parent:  # PICMUS
            raise InputError(CHANNEL_DATA)
        volume = Volume(_array(path, node), name=name)
        spatial = min(volume.data.ndim, 3)
        if "MATLAB_class" in node.attrs:
            volume.data = volume.data.T
        elif np.size(node.attrs.get("element_size_um", ())) >= spatial:  # Fiji, ilastik
            volume.spacing = tuple(node.attrs["element_size_um"][-spatial:] / 1000)
            if volume.data.ndim == 3 and is_picture(volume.data):
                volume.spacing = volume.spacing[1:]
        return volume


def _shape(node: Node) -> tuple[int, ...]:
    shape = _real_part(node).shape or ()
    return shape[::-1] if "MATLAB_class" in node.attrs else shape  # MATLAB lists its axes backwards


def _arrays(name: str, node: Node, above: tuple[Node, ...]) -> Iterator[tuple[str, Node]]:
    """The arrays of numbers in a node, through groups and MATLAB's cells and arrays of structs."""
    if node is None or node in above:  # a broken link, or a loop of them
        return
    above, array, kind = (*above, node), _real_part(node), node.attrs.get("MATLAB_class")
    if isinstance(array, h5py.Group):
        for key in node:
            if not key.startswith("#") and isinstance(node.get(key, getlink=True), h5py.HardLink):
                yield from _arrays(f"{name}/{key}".lstrip("/"), node[key], above)
    elif not isinstance(array, h5py.Dataset):
        return
    elif h5py.check_ref_dtype(array.dtype) is h5py.Reference:
        owner, _, field = name.rpartition("/")
        for number, reference in enumerate(np.ravel(array), 1):
            part = f"{name}{{{number}}}" if kind else f"{owner}({number})/{field}"
            yield from _arrays(part, node.file[reference] if reference else None, above)
    elif kind != b"char" and (array.dtype.kind in "buifc" or array.dtype.names == ("real", "imag")):
        yield name, node


def _real_part(node: Node) -> Node:
    """A group of two datasets, real and imag, is one complex array."""
    return node["real"] if isinstance(node, h5py.Group) and set(node) == {"real", "imag"} else node


def _block(node: Node, key: Box | EllipsisType) -> np.ndarray:
    if isinstance(node, h5py.Group):
        return voxels.as_complex(node["real"][key], node["imag"][key])
    block = node[key]
    return voxels.as_complex(block["real"], block["imag"]) if block.dtype.names else block


def _array(path: Path, node: Node) -> Array:
    dataset = _real_part(node)
    voxels.require_possible(dataset.shape)
    storage = dataset.id.get_create_plist()
    for code, *_, label in map(storage.get_filter, range(storage.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"No decoder is installed for its compression, {label.decode() or code}. Save it "
                "with gzip, or set HDF5_PLUGIN_PATH to a folder that has that filter."
            )
    start = dataset.id.get_offset()  # None unless the values lie in one piece
    if start is not None and node is dataset and dataset.dtype.kind in "uif":
        return voxels.read_raw(path, start, dataset.shape, dataset.dtype)
    if voxels.size_of(dataset) <= voxels.LAZY_BYTES:
        return _block(node, ...)
    dtype = _block(node, (slice(0, 1),) * dataset.ndim).dtype
    source = voxels.OnDisk(dataset.shape, dtype, partial(_read_block, path, node.name))
    return voxels.lazy(source, dataset.chunks)
