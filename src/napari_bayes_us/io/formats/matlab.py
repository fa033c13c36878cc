"""MATLAB files. Arrays keep MATLAB's axis order, in every version of the format."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatlabOpaque, varmats_from_mat

from napari_bayes_us.io.axes import is_picture
from napari_bayes_us.io.registry import HDF5
from napari_bayes_us.io.variables import choose
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import require_room


def read(path: Path, variable: str | None = None) -> Volume:
    with path.open("rb") as file:
        start = file.read(516)
    if b"\x89HDF" in (start[:4], start[512:]):
        volume = HDF5.module.read(path, variable)
    else:
        arrays = _arrays(path, variable)
        name = choose({name: array.shape for name, array in arrays.items()}, variable)
        volume = Volume(arrays[name], name=name)
    shape = volume.data.shape
    if len(shape) > 2 and shape[0] > min(shape):  # MATLAB stacks images along the last axis
        volume.likely_depth_axis = 0
    if len(shape) == 4 and not is_picture(volume.data):
        frames = np.moveaxis(volume.data, 3, 0)
        if is_picture(frames):  # a film is rows × columns × colours × frames
            return Volume(frames, time_axis=0, colour=True, name=volume.name)
        volume.time_axis = None if shape[3] == 1 or shape[2] == 1 else 3
    return volume


def _listing(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """The name, shape and class of each variable, but for objects such as strings and tables."""
    try:
        return whosmat(path, appendmat=False)
    except TypeError:  # SciPy finds neither name nor shape in an object, and gives up
        with path.open("rb") as file:
            pieces = varmats_from_mat(file)
        return [whosmat(piece)[0] for name, piece in pieces if name not in ("None", "")]


def _arrays(path: Path, variable: str | None) -> dict[str, np.ndarray]:
    listing = {name: (shape, kind) for name, shape, kind in _listing(path)}
    top = re.split(r"[./{(:]", variable or "")[0]
    names = [top] if top in listing else [name for name in listing if all(listing[name][0])]
    for name in names:
        require_room(listing[name][0], np.uint8)
    loaded = loadmat(path, appendmat=False, variable_names=names)
    arrays: dict[str, np.ndarray] = {}
    for name in names:
        value = loaded[name]
        # MATLAB saves whole doubles in the smallest type that holds them.
        if listing[name][1] == "double" and value.dtype.kind in "ui":
            value = value.astype(float)
        arrays |= dict(_numeric(name, value))
    return arrays


def _numeric(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in a variable, through structs (`a.b`, `a(2).b`) and cells (`a{1}`)."""
    if not isinstance(value, np.ndarray) or isinstance(value, MatlabOpaque):
        return
    if value.dtype.kind in "buifc":
        yield name, value
    elif value.dtype.names:
        for number, struct in enumerate(value.ravel("F"), 1):
            owner = f"{name}({number})" if value.size > 1 else name
            for field in value.dtype.names:
                yield from _numeric(f"{owner}.{field}", struct[field])
    elif value.dtype == object:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _numeric(f"{name}{{{number}}}", cell)
