"""MATLAB files. Arrays keep MATLAB's axis order, in every version of the format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat, whosmat

from napari_bayes_us.io.variables import choose
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import require_room


def read(path: Path, variable: str | None = None) -> Volume:
    if hdf5 := _hdf5_reader(path):
        volume = hdf5.read(path, variable)
    else:
        arrays = _arrays(path, variable)
        volume = Volume(arrays[choose({name: a.shape for name, a in arrays.items()}, variable)])
    shape = volume.data.shape
    if len(shape) == 3 and shape[0] > min(shape):  # MATLAB stacks images along the last axis
        volume.likely_depth_axis = 0
    return volume


def _hdf5_reader(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(516)
    if b"\x89HDF" not in (start[:4], start[512:]):
        return None
    from napari_bayes_us.io import hdf5

    return hdf5


def _arrays(path: Path, variable: str | None) -> dict[str, np.ndarray]:
    listing = {name: (shape, kind) for name, shape, kind in whosmat(path, appendmat=False)}
    top = (variable or "").replace("/", ".").partition(".")[0]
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


def _numeric(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in a variable, through structs (`a.b`) and cells (`a{1}`)."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "buifc":
        yield name, value
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _numeric(f"{name}.{field}", value[field].item())
    elif value.dtype == object:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _numeric(f"{name}{{{number}}}", cell)
