"""NRRD (.nrrd, .nhdr), and 3D Slicer's segmentations (.seg.nrrd)."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.names import legible
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io import voxels
from napari_bayes_us.io.axes import set_channels, set_components
from napari_bayes_us.io.formats import plus, segments
from napari_bayes_us.io.formats.detached import named_files, read_files, write_pair
from napari_bayes_us.io.geometry import affine_from, grid_in_file, millimetres
from napari_bayes_us.io.volume import (
    HEADER_KEY,
    Volume,
    doubt_unit_spacing,
    header_text,
    parts,
)

_SIGNS_TO_LPS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1, 1)),
}
_SPACE_KINDS, _TIME_KINDS = ("domain", "space", "???", "none"), ("time", "list")
_TYPES = {
    "i1": "signed char|int8", "u1": "unsigned char|uchar|uint8",
    "i2": "(signed )?short( int)?|int16", "u2": "unsigned short( int)?|ushort|uint16",
    "i4": "(signed )?int|int32", "u4": "unsigned int|uint|uint32",
    "i8": "(signed )?long ?long( int)?|int64", "u8": "unsigned long long( int)?|ulonglong|uint64",
    "f4": "float", "f8": "double",
}  # fmt: skip
_ORDERS = {"little": "<", "big": ">"}
_TEXT_ENCODINGS = ("ascii", "text", "txt")
_TIME_UNIT = re.compile(r"(m|milli|u|µ|micro)?s(ec(ond)?s?)?|min|frames?", re.I)


def read(path: Path, variable: str | None = None) -> Volume:
    header, end = _read_header(path)
    volume = Volume(_read_data(path, header, end), layers=segments.legends(header))
    is_segmentation = any(key.startswith(("Segment0_", "Segmentation_")) for key in header)
    if is_segmentation or path.name.lower().endswith(".seg.nrrd"):
        volume.kind = "mask"
    kinds, steps = _axes(header, volume.data.ndim)
    for axis in reversed(range(len(kinds))):
        if _fold_axis(volume, axis, kinds[axis]):
            del kinds[axis], steps[axis]
    times = [axis for axis, kind in enumerate(kinds) if kind in _TIME_KINDS]
    if (
        times and len(kinds) > 3
    ):  # a fourth axis that has no kind, as ITK writes it, is first already
        volume.data = np.moveaxis(volume.data, times[0], 0)
        steps.insert(0, steps.pop(times[0]))
    elif times and len(kinds) == 3:
        volume.time_axis, volume.depth_axis = times[0], 0 if times[0] else None
    _place(volume, header, steps[-3:])
    volume = plus.interpret(volume, header).adopt(header.get(HEADER_KEY))
    if any(_units(header)):
        return volume
    return doubt_unit_spacing(volume, declared="space" in header)


def data_files(path: Path) -> list[Path]:
    return _data_files(path, *_read_header(path))


def _fold_axis(volume: Volume, axis: int, kind: str) -> bool:
    """Give an axis of layers or components its meaning. True if it leaves the grid."""
    size = volume.data.shape[axis]
    if kind in _SPACE_KINDS:
        return False
    if volume.kind == "mask" and volume.data.ndim == 4:
        split = np.moveaxis(volume.data, axis, 0)
        volume.data, *volume.overlaps = (split[layer] for layer in range(size))
    elif kind in _TIME_KINDS and size > 1:
        return False
    elif size == 1 or kind == "complex" or "color" in kind or "vector" in kind:
        set_components(volume, axis)
    else:
        set_channels(volume, axis)
    return True


def _units(header: dict[str, Any]) -> list[str]:
    return header.get("space units") or header.get("units") or []


def _scales(units: list[str], count: int) -> np.ndarray:
    """Millimetres per unit, and NaN for one that is no length. A file that names none is in mm."""
    if not any(units):
        return np.ones(count)
    return np.array([millimetres(unit) or np.nan for unit in (units + units[-1:] * count)[:count]])


def _axes(header: dict[str, Any], ndim: int) -> tuple[list[str], list[np.ndarray | None]]:
    """Each array axis's kind, and its step in mm if it has one."""
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * ndim)]
    units = _units(header)
    if "space directions" in header:
        rows = np.array(header["space directions"], float)
        for axis in np.flatnonzero(np.isnan(rows).any(axis=1)):
            kinds[axis] = "list" if kinds[axis] in _SPACE_KINDS else kinds[axis]
    else:
        rows = np.diag(header.get("spacings", np.full(ndim, np.nan)))
    by_axis = "space units" not in header or "space directions" not in header
    if by_axis and len(units) == ndim:
        scales = _scales(units, ndim)[:, None]
        timed = [bool(_TIME_UNIT.fullmatch(unit)) for unit in units]
    else:
        scales = _scales(units, rows.shape[1])
        clocks = [n for n, unit in enumerate(units[: rows.shape[1]]) if _TIME_UNIT.fullmatch(unit)]
        timed = np.nan_to_num(rows[:, clocks]).any(axis=1).tolist()
    kinds = ["time" if is_time else kind for kind, is_time in zip(kinds, timed, strict=True)]
    rows = np.where(rows == 0, 0, rows * scales)
    if "space directions" not in header:  # x, y and z are the axes of space in turn
        rows = rows[:, np.argsort([kind not in _SPACE_KINDS for kind in kinds], kind="stable")]
    steps = [
        row[:3] if kind in _SPACE_KINDS and np.isfinite(row).all() and row[:3].any() else None
        for kind, row in zip(kinds, rows, strict=True)
    ]
    return kinds[::-1], steps[::-1]


def _place(volume: Volume, header: dict[str, Any], steps: list[np.ndarray | None]) -> None:
    unknown = [axis for axis, step in enumerate(steps) if step is None]
    if len(steps) - len(unknown) < 2:
        if any(_units(header)):
            volume.notes.append(
                "The file gives no spacing in a known unit, so sizes are in pixels."
            )
        return
    origin = np.array(header.get("space origin", ()))[:3]
    origin = np.nan_to_num(origin * _scales(_units(header), len(origin)))
    signs = _SIGNS_TO_LPS.get(re.sub("-time$|(?<=as)t$", "", header.get("space", "").lower()))
    volume.affine = np.diag(signs or (1,) * 4) @ affine_from(steps, origin)
    if unknown and len(volume.shape) == 3:
        volume.time_axis = unknown[0]
    elif unknown:
        volume.spacing = tuple(None if s is None else float(np.linalg.norm(s)) for s in steps)


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    """pynrrd drops accents from bytes, and takes any ":" for the end of a key, so it gets text."""
    fields, pairs = [], {}
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            raise InputError("It is not an NRRD file: it does not begin with NRRD.")
        file.seek(0)
        while line := file.readline().decode(errors="surrogateescape").rstrip("\r\n"):
            key, separator, value = line.partition(":=")
            if separator and ": " not in key:
                escaped = re.sub(r"\\([n\\])", _unescape, value) if "\\" in value else value
                pairs[key] = legible(escaped)
            elif line.startswith("space "):  # pynrrd takes any space for the end of a vector
                vectors = re.sub(r"\(.*?\)", lambda found: "".join(found[0].split()) + " ", line)
                fields.append(legible(vectors))
            else:
                fields.append(line)
                if re.fullmatch(r"data ?file: *LIST( +\d+)? *", line):  # the rest are names
                    break
        return pairs | dict(nrrd.read_header(fields)), file.tell()


def _unescape(match: re.Match[str]) -> str:
    return "\n" if match[1] == "n" else "\\"


def _data_files(path: Path, header: dict[str, Any], end: int) -> list[Path]:
    field = header.get("data file", header.get("datafile"))
    return named_files(path, field, end, header["sizes"][-1]) if field else []


def _read_data(path: Path, header: dict[str, Any], end: int) -> Array:
    shape, files = tuple(map(int, header["sizes"]))[::-1], _data_files(path, header, end)
    return read_files(files or [path], shape, partial(_read_file, header, 0 if files else end))


def _dtype(header: dict[str, Any]) -> np.dtype:
    for code, names in _TYPES.items():
        if re.fullmatch(f"({names})(_t)?", header["type"], re.I):
            is_unordered = code[1] == "1" or header["encoding"].lower() in _TEXT_ENCODINGS
            return np.dtype(code if is_unordered else _ORDERS[header["endian"].lower()] + code)
    raise InputError(f"Its voxels are of the type {header['type']!r}, which is no number.")


def _read_file(header: dict[str, Any], start: int, path: Path, shape: tuple[int, ...]) -> Array:
    voxels.require_data_file(path)
    dtype, encoding = _dtype(header), header["encoding"].lower()
    skip = header.get("byte skip", header.get("byteskip", 0))
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(header.get("line skip", header.get("lineskip", 0))):
            file.readline()
        if encoding == "raw":
            return voxels.read_raw(path, -1 if skip < 0 else file.tell() + skip, shape, dtype)
        if encoding in ("gz", "gzip") and skip >= 0:
            return voxels.read_deflated(path, file.tell(), shape, dtype, skip)
        if encoding not in ("gz", "gzip", "bz2", "bzip2", *_TEXT_ENCODINGS):
            raise InputError(f"There is no decoder for its encoding, {encoding}. Save it as gzip.")
        voxels.require_room(shape, dtype)
        share: dict[str, Any] = {
            name: header[name] for name in ("type", "endian") if name in header
        }
        share |= {"dimension": len(shape), "sizes": np.array(shape[::-1]), "encoding": encoding}
        return nrrd.read_data(share | {"byte skip": skip}, file, index_order="C")


def write(path: Path, item: Scan | Labels) -> None:
    data, scan = parts(item)
    is_segmentation = path.name.lower().endswith(".seg.nrrd")
    pairs = {HEADER_KEY: header_text(item)}
    extra = "complex" if data.dtype.kind == "c" else None
    if isinstance(item, Labels) and is_segmentation:
        pairs |= segments.fields(item)
        if item.overlaps:
            data, extra = np.stack([layer.labels for layer in item.layers], -1), "list"
    elif extra:
        data = voxels.as_pairs(data)
    header = partial(_header, data, scan, is_segmentation, extra, pairs)
    if path.suffix.lower() == ".nhdr":
        return write_pair(path, lambda name: header({"encoding": "raw", "data file": name}), data)
    packed = isinstance(item, Labels)  # speckle hardly compresses, and raw data open lazily
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(header({"encoding": "gzip" if packed else "raw"}))
        voxels.write_voxels(file, data, voxels.GZIP if packed else None)


def _header(
    data: Array,
    scan: Scan,
    solid: bool,
    extra: str | None,
    pairs: dict[str, str],
    storage: dict[str, str],
) -> bytes:
    """pynrrd writes only ASCII and only whole arrays, so the lines are joined here."""
    shape, affine = grid_in_file(scan, solid)
    ndim, sizes = len(shape), [data.shape[-1]] * bool(extra) + list(shape[::-1])
    directions = nrrd.format_matrix(affine[:ndim, 2::-1].T[:ndim])
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(data.dtype.name, data.dtype.name),
        "dimension": len(sizes),
        **({"space": "left-posterior-superior"} if ndim == 3 else {"space dimension": 2}),
        "sizes": " ".join(map(str, sizes)),
        "space directions": "none " * bool(extra) + directions,
        "kinds": " ".join(filter(None, [extra, *["domain"] * ndim])),
        "endian": "little",
        **({"space units": " ".join(['"mm"'] * ndim)} if scan.spacing else {}),
        "space origin": nrrd.format_vector(affine[:ndim, 3]),
        **storage,
    }
    lines = ["NRRD0004", *(f"{key}: {value}" for key, value in fields.items())]
    for key, text in pairs.items():
        escaped = text.replace("\\", "\\\\").replace("\r", " ").replace("\n", "\\n")
        lines.append(f"{key}:={escaped}")
    return "\n".join([*lines, "", ""]).encode()
