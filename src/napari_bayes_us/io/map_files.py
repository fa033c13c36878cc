"""Maps in formats that hold one image: the first in the named file, and the others beside it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Record
from napari_bayes_us.core.maps import Map, Maps
from napari_bayes_us.core.scan import Array
from napari_bayes_us.io import interpret
from napari_bayes_us.io.registry import PICTURE, volume_in, writer_for
from napari_bayes_us.io.volume import MapImage, Volume, fingerprint

_TOP = 2**16 - 1  # a PNG holds values from 1 up to this, and 0 where there is none


def images_of(path: Path, maps: Maps, is_set: bool) -> dict[Path, MapImage]:
    """What goes in each file. The one at `path` lists the others, so it comes last."""
    form, (arrays, record) = writer_for(path), maps.stored()
    if not all(re.fullmatch(r"\w+", key) for key in arrays):
        raise InputError("A map's name goes in file names, so use only letters, digits and _.")
    images: dict[Path, MapImage] = {}
    others: Record = {}
    (first, _), *rest = arrays.items()
    for key in [*(key for key, _ in rest), first]:
        data, scaling = _as_picture(arrays[key]) if form is PICTURE else (arrays[key], None)
        about = record | {"holds": key, "scaling": scaling, "is_set": is_set and key == first}
        if key == first:
            about["beside"] = others
        else:
            others[key] = fingerprint(data)
        images[path if key == first else _beside(path, key)] = MapImage.on(maps.scan, data, about)
    return images


def maps_from(path: Path, volume: Volume) -> Map | Maps:
    """The map in `volume`, with those beside `path` that were written along with it."""
    about = volume.map_record
    assert about is not None
    key, arrays, notes = about["holds"], {about["holds"]: _values(volume)}, []
    for other, expected in about.get("beside", {}).items():
        place = _beside(path, other)
        found = volume_in(place, None) if place.exists() else None
        if found and found.map_record and fingerprint(found.data) == expected:
            arrays[other] = _values(found)
        else:
            notes.append(f"The file of {other} is missing, or is from another run.")
    grid = interpret.scan_from(replace(volume, data=arrays[key]), None)
    for each in about["maps"]:
        if key == f"{each['name']}_std":  # opened by itself, a deviation is a map too
            about = about | {"maps": [each | {"name": key}]}
    maps = Maps.restored(grid, arrays, about, has_image=False)
    members = tuple(replace(each, notes=(*each.notes, *notes)) for each in maps.values())
    return replace(maps, members=members) if about["is_set"] else members[0]


def _beside(path: Path, key: str) -> Path:
    stem = re.sub(r"(\.nii)?\.\w+$", "", path.name, flags=re.IGNORECASE)
    return path.with_name(f"{stem}_{key}{path.name[len(stem) :]}")


def _as_picture(array: Array) -> tuple[np.ndarray, tuple[float, float]]:
    """Sixteen bits, and the offset and the step that give the values back."""
    if array.ndim == 3 and array.shape[0] > 1:
        raise InputError("A PNG holds one 2D image, and this is 3D. Use .tif, .nrrd or .nii.gz.")
    values = np.asarray(array, float)
    known = np.isfinite(values)
    low, high = (values[known].min(), values[known].max()) if known.any() else (0, 0)
    step = float(high - low) / (_TOP - 1) or 1.0
    levels = np.where(known, 1 + np.round((values - low) / step), 0)
    return levels.astype(np.uint16), (float(low - step), step)


def _values(volume: Volume) -> Array:
    assert volume.map_record is not None
    if volume.map_record["scaling"] is None:
        return volume.data
    offset, step = volume.map_record["scaling"]
    return np.where(volume.data, offset + step * volume.data, np.nan).astype(np.float32)
