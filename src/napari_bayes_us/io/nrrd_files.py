"""NRRD (.nrrd, .nhdr), and 3D Slicer's segmentations (.seg.nrrd)."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from napari_bayes_us.atomic import replacing
from napari_bayes_us.errors import InputError
from napari_bayes_us.io import plus, segments, voxels
from napari_bayes_us.io.detached import write_pair
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.volume import (
    HEADER_KEY,
    Volume,
    affine_from,
    doubt_unit_spacing,
    header_text,
    is_flat,
    millimetres,
    parts,
)
from napari_bayes_us.scan import Array, Scan

_SIGNS_TO_LPS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1, 1)),
}
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read(path: Path, variable: str | None = None) -> Volume:
    header, end = _read_header(path)
    data = _read_data(path, header, end)
    steps = _steps(header, data.ndim)
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * data.ndim)][::-1]
    if "space directions" in header:
        others = [axis for axis, step in enumerate(steps) if step is None]
    else:
        others = [axis for axis, kind in enumerate(kinds) if kind not in _SPATIAL_KINDS]
    volume = Volume(data, layers=segments.legends(header))
    is_segmentation = any(key.startswith(("Segment0_", "Segmentation_")) for key in header)
    if is_segmentation or path.name.lower().endswith(".seg.nrrd"):
        volume.kind = "mask"
    for axis in reversed(others):
        if _fold_axis(volume, axis, kinds[axis]):
            del steps[axis]
    if sum(step is not None for step in steps) >= 2:
        origin = np.nan_to_num(header.get("space origin", ()))[:3] * _units(header)[0]
        signs = _SIGNS_TO_LPS.get(header.get("space", "").lower().removesuffix("-time"), (1,) * 4)
        volume.affine = np.diag(signs) @ affine_from(steps, origin)
    volume = plus.interpret(volume, header).adopt(header.get(HEADER_KEY))
    if "space units" in header or "units" in header:
        return volume
    return doubt_unit_spacing(volume, declared="space" in header)


def _fold_axis(volume: Volume, axis: int, kind: str) -> bool:
    """Give an axis that is not space its meaning. True if it is no longer an axis of the grid."""
    size, split = volume.data.shape[axis], np.moveaxis(volume.data, axis, 0)
    if volume.kind == "mask" and volume.data.ndim == 4:
        volume.data, *volume.overlaps = (split[layer] for layer in range(size))
    elif size == 1:
        volume.data = split[0]
    elif size == 2 and kind in ("complex", "vector", "2-vector"):
        volume.data = voxels.as_complex(split[0], split[1])
    elif size in (3, 4) and ("color" in kind or "vector" in kind):
        volume.data, volume.colour = np.moveaxis(volume.data, axis, -1), True
    elif volume.data.ndim - volume.colour == 4:
        volume.data, volume.time_axis = split, 0
    else:
        volume.time_axis = axis
        volume.depth_axis = 0 if axis else None
        return False
    return True


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    """pynrrd drops accents from bytes, and takes any ":" for the end of a key, so it gets text."""
    fields, pairs = [], {}
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            raise InputError("It is not an NRRD file: it does not begin with NRRD.")
        file.seek(0)
        while line := file.readline().decode(errors="replace").rstrip("\r\n"):
            key, separator, value = line.partition(":=")
            if separator and ": " not in key:
                escaped = re.sub(r"\\([n\\])", _unescape, value) if "\\" in value else value
                pairs[key] = escaped
            else:
                fields.append(line)
        return pairs | dict(nrrd.read_header(fields)), file.tell()


def _unescape(match: re.Match[str]) -> str:
    return "\n" if match[1] == "n" else "\\"


def _read_data(path: Path, header: dict[str, Any], end: int) -> Array:
    shape, dtype = tuple(map(int, header["sizes"]))[::-1], _determine_datatype(header)
    name = header.get("data file", header.get("datafile"))
    source, start = (path.parent / name, 0) if name else (path, end)
    skip = header.get("byte skip", header.get("byteskip", 0))
    encoding = header["encoding"].lower()
    if not source.is_file() or not header.get("line skip", header.get("lineskip")):
        if encoding == "raw" or not source.is_file():
            return voxels.read_raw(source, -1 if skip < 0 else start + skip, shape, dtype)
        if encoding in ("gz", "gzip") and skip >= 0:
            return voxels.read_deflated(source, start, shape, dtype, skip)
    voxels.require_room(shape, dtype)
    with path.open("rb") as file:
        file.seek(end)
        return nrrd.read_data(header, file, str(path), index_order="C")


def _units(header: dict[str, Any]) -> list[float]:
    units = header.get("space units") or header.get("units") or [""]
    return [millimetres(unit) or 1.0 for unit in units]


def _steps(header: dict[str, Any], ndim: int) -> list[Any]:
    """Each array axis's step in mm, or None."""
    if "space directions" in header:
        rows = [
            None if row is None or np.isnan(row).any() else np.array(row)[:3] * _units(header)[0]
            for row in header["space directions"]
        ]
        return rows[::-1]
    lengths = np.array(header.get("spacings", [np.nan] * ndim)) * _units(header)
    directions = iter(np.eye(ndim, 3))
    return [None if np.isnan(step) else next(directions) * step for step in lengths][::-1]


def write(path: Path, item: Scan | Mask) -> None:
    data, scan = parts(item)
    is_segmentation = path.name.lower().endswith(".seg.nrrd")
    pairs = {HEADER_KEY: header_text(item)}
    extra = "complex" if data.dtype.kind == "c" else None
    if isinstance(item, Mask) and is_segmentation:
        pairs |= segments.fields(item)
        if item.overlaps:
            data, extra = np.stack([layer.labels for layer in (item, *item.overlaps)], -1), "list"
    elif extra:
        data = voxels.as_pairs(data)
    ndim = 2 if is_flat(scan) and not is_segmentation else 3
    header = partial(_header, data, scan, ndim, extra, pairs)
    if path.suffix.lower() == ".nhdr":
        return write_pair(path, lambda name: header({"encoding": "raw", "data file": name}), data)
    packed = isinstance(item, Mask)  # speckle hardly compresses, and raw data open lazily
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(header({"encoding": "gzip" if packed else "raw"}))
        voxels.write_voxels(file, data, voxels.GZIP if packed else None)


def _header(
    data: Array,
    scan: Scan,
    ndim: int,
    extra: str | None,
    pairs: dict[str, str],
    storage: dict[str, str],
) -> bytes:
    """pynrrd writes only ASCII and only whole arrays, so the lines are joined here."""
    sizes = [data.shape[-1]] * bool(extra) + list((1, *scan.shape)[::-1][:ndim])
    directions = nrrd.format_matrix(scan.to_patient[:ndim, 2::-1].T[:ndim])
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(data.dtype.name, data.dtype.name),
        "dimension": len(sizes),
        **({"space": "left-posterior-superior"} if ndim == 3 else {"space dimension": 2}),
        "sizes": " ".join(map(str, sizes)),
        "space directions": "none " * bool(extra) + directions,
        "kinds": " ".join(filter(None, [extra, *["domain"] * ndim])),
        "endian": "little",
        **({"space units": " ".join(['"mm"'] * ndim)} if scan.spacing else {}),
        "space origin": nrrd.format_vector(scan.to_patient[:ndim, 3]),
        **storage,
    }
    lines = ["NRRD0004", *(f"{key}: {value}" for key, value in fields.items())]
    for key, text in pairs.items():
        escaped = text.replace("\\", "\\\\").replace("\r", " ").replace("\n", "\\n")
        lines.append(f"{key}:={escaped}")
    return "\n".join([*lines, "", ""]).encode()
