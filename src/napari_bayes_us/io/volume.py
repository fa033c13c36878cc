"""What a file holds, in terms common to every format."""

import json
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Colour, Labels, Record
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Array, FileGrid, Scan, Spacing
from napari_bayes_us.io.geometry import is_placeholder, with_axis_first
from napari_bayes_us.io.voxels import glimpse

if TYPE_CHECKING:
    from napari_bayes_us.io.formats.dicom_geometry import Frame

HEADER_KEY = "bayes_us"
HEADER_VERSION = 2
MARK = f"{HEADER_KEY}=".encode()  # starts our header in a format that has no named fields
PLACEHOLDER = "The file's spacing of 1 is a placeholder, so sizes are in pixels."
_SAMPLED_WHOLE = 2**22  # voxels; of more, a fingerprint looks only at the middle


@dataclass(eq=False)
class Volume:
    """A file's array, and only what the file itself says about it: None where it is silent.

    Attributes:
        likely_depth_axis: The format's habit, used where nothing better is known.
        colour: Whether the last axis of `data` holds RGB(A).
        channels: Whether it holds separate images instead.
        name: Which of a file's arrays this is, where they have names.
        kind: "scan", "mask", "map", or "result" for the scan of a stored analysis.
        ours: Whether this package wrote the file, with these very voxels.
        unproven: Whether our header has no fingerprint, so that it may be a copy.
        layers: The names, colours and tags of each layer of a mask, keyed by label value.
        overlaps: The labels of every layer after the first.
        map_record: What a file of ours says of the map that it holds.
        frames: The DICOM frame of each slice; of an ordinary loop, only the first.
    """

    data: Array
    spacing: Spacing | None = None
    affine: np.ndarray | None = None
    signal: str | None = None
    depth_axis: int | None = None
    likely_depth_axis: int | None = None
    time_axis: int | None = None
    valid: Array | Callable[[], Array] | None = None
    colour: bool = False
    kind: str | None = None
    ours: bool = False
    layers: list["Legend"] = field(default_factory=list)
    overlaps: list[Array] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    probe: Probe | None = None
    aspect: float = 1.0
    file_grid: FileGrid = field(default_factory=FileGrid)
    channels: bool = False
    name: str | None = None
    unproven: bool = False
    map_record: Record | None = None
    frames: list["Frame"] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the grid, without colours or channels. Its last three axes have the geometry."""
        return tuple(self.data.shape[: self.data.ndim - (self.colour or self.channels)])

    def take(self, axis: int, index: int) -> None:
        """Keep one index of an axis, and drop the axis."""
        ndim, key = len(self.shape), (*[slice(None)] * axis, index)
        self.data, self.overlaps = self.data[key], [layer[key] for layer in self.overlaps]
        if ndim == 3:
            if self.affine is not None:
                self.affine = with_axis_first(self.affine, axis)
            if self.spacing and len(self.spacing) == 3:
                self.spacing = self.spacing[:axis] + self.spacing[axis + 1 :]
            self.file_grid = self.file_grid._replace(slice_axis=axis)
        for name in ("time_axis", "depth_axis", "likely_depth_axis"):
            if (other := getattr(self, name)) is not None:
                other %= ndim
                setattr(self, name, None if other == axis else other - (other > axis))

    def adopt(self, text: str | bytes | None) -> "Volume":
        """Take in the settings that `header_text` left in a file of ours.

        Other programs copy the field onto data of their own. It then holds only for the grid, and
        only as far as the format's own fields bear it out.
        """
        if not text:
            return self
        header = json.loads(text)
        require_version(header["version"], HEADER_VERSION)
        shape, file_grid = tuple(header["shape"]), FileGrid(**header.get("file_grid", {}))
        added = file_grid.slice_axis or 0
        if (1, *self.data.shape) == shape:  # TIFF has no axis of length 1
            self.data, self.spacing = self.data[None], self.spacing and (None, *self.spacing)
        elif len(shape) == 2 and self.shape == (*shape[:added], 1, *shape[added:]):
            self.take(added, 0)
        if self.shape != shape:
            return self
        self.unproven = header.get("fingerprint") is None
        self.ours = self.unproven or header["fingerprint"] == fingerprint(self.data)
        if (self.ours or self.affine is not None) and self._has_geometry_of(header):
            self.spacing = header["spacing"] and tuple(header["spacing"])
            self.affine = np.array(header["to_patient"]) if self.spacing else None
            self.time_axis, self.aspect = header["time_axis"], header.get("aspect", 1.0)
            self.file_grid = file_grid
        if not self.ours:
            return self
        self.kind, self.signal = header["kind"], header["signal"]
        self.depth_axis, self.time_axis = header["depth_axis"], header["time_axis"]
        self.probe = Probe(**header["probe"]) if header.get("probe") else None
        self.notes += header.get("notes", [])
        self.map_record = header.get("map")
        if "names" in header:
            names = {int(value): name for value, name in header["names"].items()}
            colours = {int(value): tuple(rgb) for value, rgb in header["colours"].items()}
            self.layers = self.layers or [Legend(names, colours)]
            self.layers[0].tissues = header.get("tissues", [])
            self.layers[0].provenance = from_json(header.get("provenance"))
            listed = self.layers[0].names
            listed |= {v: name for v, name in names.items() if listed.get(v) == plain_name(name)}
        return self

    def _has_geometry_of(self, header: dict[str, Any]) -> bool:
        """Ours is exact, but the format's own fields win once another program has changed them."""
        if self.affine is not None:
            stored, used = np.array(header["to_patient"]), slice(3 - len(header["shape"]), 4)
            if header["spacing"] is None:  # which way an uncalibrated axis runs means nothing
                found, ours = np.linalg.norm([self.affine[:3, used], stored[:3, used]], axis=1)
                return np.allclose(found, ours, rtol=1e-6, atol=1e-7)
            return np.allclose(self.affine[:, used], stored[:, used], rtol=1e-6, atol=1e-7)
        pairs = zip(self.spacing or (), header["spacing"] or (1, 1, 1), strict=False)
        return all(np.isclose(a, b, rtol=1e-5, atol=0) for a, b in pairs if a and b)


@dataclass
class Legend:
    """What a file says of one layer of labels: keywords of `Labels`."""

    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    tags: dict[int, str] = field(default_factory=dict)
    tissues: list[int] = field(default_factory=list)
    provenance: Record | None = None


@dataclass(frozen=True, eq=False, repr=False)
class MapImage(Scan):
    """One array of a map, in the form that the writers of images take."""

    record: Record = field(default_factory=dict, kw_only=True)

    @classmethod
    def on(cls, grid: Scan, data: Array, record: Record) -> Self:
        names = {each.name for each in fields(Scan)} - {"data", "signal", "valid"}
        geometry = {name: getattr(grid, name) for name in names}
        return cls(data, "envelope", record=record, **geometry)


def plain_name(name: str) -> str:
    """`name` for a table like ITK-SNAP's, where a quote or a line break would end it."""
    return " ".join(name.replace('"', "'").splitlines())


def parts(item: Scan | Labels) -> tuple[Array, Scan]:
    """The voxels to write, and the scan that gives their geometry."""
    return (item.labels, item.scan) if isinstance(item, Labels) else (item.data, item)


def settings(scan: Scan) -> dict[str, Any]:
    """All that is ever stored about a scan. Neither its source nor its header is listed."""
    aligned = scan.file_grid.to_aligned
    return {
        "shape": list(map(int, scan.shape)),
        "signal": scan.signal,
        "spacing": scan.spacing,
        "depth_axis": scan.depth_axis,
        "time_axis": scan.time_axis,
        "to_patient": scan.to_patient.tolist(),
        "probe": scan.probe and asdict(scan.probe),
        "aspect": scan.aspect,
        "file_grid": scan.file_grid._asdict()
        | {"to_aligned": None if aligned is None else np.asarray(aligned).tolist()},
    }


def header_text(item: Scan | Labels) -> str:
    """One line of ASCII JSON with what the format has no field for."""
    data, scan = parts(item)
    header = {"version": HEADER_VERSION, "kind": "scan", **settings(scan), "notes": item.notes}
    # The header comes first in a file, and lazy voxels are not computed twice for it.
    header["fingerprint"] = fingerprint(data) if isinstance(data, np.ndarray) else None
    if isinstance(item, Labels):
        header |= {"kind": "mask", "signal": None, **to_json(item.record())}
        del header["tags"]  # only 3D Slicer's own fields hold them
    if isinstance(item, MapImage):
        header |= {"kind": "map", "map": item.record}
    return json.dumps(header, separators=(",", ":"))


def require_version(found: int, newest: int) -> None:
    if found > newest:
        raise InputError("A newer napari-bayes-us wrote it. Upgrade the package to open it.")


def fingerprint(data: Array) -> int:
    """A checksum of an even sample of the values, whatever their type. Stored files rely on it."""
    if data.size > _SAMPLED_WHOLE:
        data = data[tuple(slice(max(side // 2 - 64, 0), side // 2 + 64) for side in data.shape)]
    sample = np.asarray(data).flat[:: data.size // 2**13 | 1]
    return zlib.crc32(np.nan_to_num(sample.astype("<c16")).tobytes())


def doubt_unit_spacing(volume: Volume, declared: bool) -> Volume:
    """Drop a spacing of exactly 1 at the origin, unless the file `declared` it to be physical.

    Converters declare 1 mm for any picture without a calibration, so 8-bit values and single
    slices are never believed.
    """
    if volume.ours or volume.affine is None or not is_placeholder(volume.affine):
        return volume
    is_solid = len(volume.shape) > 2 and 1 not in volume.shape[-3:]
    if declared and is_solid and not _fits_a_byte(volume.data):
        volume.notes.append("The file gives a spacing of exactly 1 mm. Check that it is real.")
    else:
        volume.affine = volume.spacing = None
        volume.notes.append(PLACEHOLDER)
    return volume


def _fits_a_byte(data: Array) -> bool:
    block = glimpse(data, side=128)
    return block.dtype.kind != "c" and np.array_equal(block, np.clip(block.round(), 0, 255))


def to_json(value: Any) -> Any:
    """`value` as strict JSON, which has no NaN or infinity."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Mapping):
        return {str(key): to_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(each) for each in value]
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def from_json(value: Any) -> Any:
    """The inverse of `to_json`."""
    if isinstance(value, dict):
        if value.keys() == {"float"}:
            return float(value["float"])
        return {key: from_json(each) for key, each in value.items()}
    return [from_json(each) for each in value] if isinstance(value, list) else value
