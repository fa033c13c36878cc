"""What a file holds, in terms common to every format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.mask import Colour, Mask
from napari_bayes_us.probe import Probe
from napari_bayes_us.scan import Array, Scan, Spacing

HEADER_KEY = "bayes_us"
HEADER_VERSION = 1
MARK = f"{HEADER_KEY}=".encode()  # starts our header in a format that has no named fields
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
}


@dataclass(eq=False)
class Volume:
    """A file's array, and only what the file itself says about it: None where it is silent.

    Attributes:
        likely_depth_axis: The format's habit, used where nothing better is known.
        colour: Whether the last axis of `data` holds RGB(A).
        kind: "scan", "mask", or "result" for the scan of a stored analysis.
        ours: Whether this package wrote the file.
        layers: The names, colours and tags of each layer of a mask, keyed by label value.
        overlaps: The labels of every layer after the first.
    """

    data: Array
    spacing: Spacing | None = None
    affine: np.ndarray | None = None
    signal: str | None = None
    depth_axis: int | None = None
    likely_depth_axis: int | None = None
    time_axis: int | None = None
    valid: Any = None
    colour: bool = False
    kind: str | None = None
    ours: bool = False
    layers: list["Legend"] = field(default_factory=list)
    overlaps: list[Array] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    probe: Probe | None = None

    def adopt(self, text: str | bytes | None) -> "Volume":
        """Take in the settings that `header_text` left in a file of ours."""
        if not text:
            return self
        header = json.loads(text)
        require_version(header["version"], HEADER_VERSION)
        shape = tuple(header["shape"])
        if (1, *self.data.shape) == shape:  # TIFF has no axis of length 1
            self.data, self.spacing = self.data[None], self.spacing and (None, *self.spacing)
        if self.data.shape[: self.data.ndim - self.colour] not in (shape, (1, *shape)):
            return self  # another program carried the header over to other data
        if self.data.ndim - self.colour > len(shape):
            self.data, self.overlaps = self.data[0], [layer[0] for layer in self.overlaps]
            self.spacing = self.spacing and self.spacing[1:]
        self.ours, self.kind = True, header["kind"]
        self.signal, self.depth_axis = header["signal"], header["depth_axis"]
        self.time_axis = header["time_axis"]
        self.probe = Probe(**header["probe"]) if header.get("probe") else None
        self.notes += header.get("notes", [])
        self._adopt_geometry(header)
        if "names" in header:
            names = {int(value): name for value, name in header["names"].items()}
            colours = {int(value): tuple(rgb) for value, rgb in header["colours"].items()}
            self.layers = self.layers or [Legend(names, colours)]
            listed = self.layers[0].names
            listed |= {v: name for v, name in names.items() if listed.get(v) == plain_name(name)}
        return self

    def _adopt_geometry(self, header: dict[str, Any]) -> None:
        """Ours is exact, but the format's own fields win once another program has changed them."""
        stored = np.array(header["to_patient"])
        if self.affine is not None:
            used = slice(3 - len(header["shape"]), 4)
            unchanged = np.allclose(self.affine[:, used], stored[:, used], rtol=1e-6, atol=1e-7)
        else:
            pairs = zip(self.spacing or (), header["spacing"] or (1, 1, 1), strict=False)
            unchanged = all(np.isclose(a, b, rtol=1e-5, atol=0) for a, b in pairs if a and b)
        if unchanged:
            self.spacing = header["spacing"] and tuple(header["spacing"])
            self.affine = stored if self.spacing else None


@dataclass
class Legend:
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    tags: dict[int, str] = field(default_factory=dict)


def plain_name(name: str) -> str:
    """`name` for a table like ITK-SNAP's, where a quote or a line break would end it."""
    return " ".join(name.replace('"', "'").splitlines())


def parts(item: Scan | Mask) -> tuple[Array, Scan]:
    """The voxels to write, and the scan that gives their geometry."""
    return (item.labels, item.scan) if isinstance(item, Mask) else (item.data, item)


def settings(scan: Scan) -> dict[str, Any]:
    """All that is ever stored about a scan. Neither its source nor its header is listed."""
    return {
        "shape": list(map(int, scan.shape)),
        "signal": scan.signal,
        "spacing": scan.spacing,
        "depth_axis": scan.depth_axis,
        "time_axis": scan.time_axis,
        "to_patient": scan.to_patient.tolist(),
        "probe": scan.probe and scan.probe.stored(),
    }


def header_text(item: Scan | Mask) -> str:
    """One line of ASCII JSON with what the format has no field for."""
    header = {"version": HEADER_VERSION, "kind": "scan", **settings(parts(item)[1])}
    header["notes"] = item.notes
    if isinstance(item, Mask):
        header |= {"kind": "mask", "signal": None, "names": item.names, "colours": item.colours}
    return json.dumps(header, separators=(",", ":"))


def require_version(found: int, known: int) -> None:
    if found > known:
        raise InputError("A newer napari-bayes-us wrote it. Upgrade the package to open it.")


def millimetres(unit: Any) -> float | None:
    """The length of a named unit in mm; None for anything else."""
    word = str(unit).strip().lower()
    return _MM_PER_UNIT.get(word) or (_MM_PER_UNIT.get(word[:-1]) if len(word) > 3 else None)


def affine_from(axes: Iterable[Any], origin: Any = ()) -> np.ndarray:
    """A scan's affine from one step vector per array axis; None for an axis that is not space."""
    affine = np.zeros((4, 4))
    affine[: len(origin), 3], affine[3, 3] = origin, 1
    steps = [None, *axes][-3:]
    for column, step in enumerate(steps):
        if step is not None:
            affine[: len(step), column] = step
    for column, step in enumerate(steps):
        if step is None:  # a unit normal that makes the file's (x, y, z) right-handed
            normal = np.cross(affine[:3, (column + 2) % 3], affine[:3, (column + 1) % 3])
            affine[:3, column] = normal / (np.linalg.norm(normal) or 1)
    return affine


def is_placeholder(affine: np.ndarray) -> bool:
    """Whether this is the geometry that programs write when they know none."""
    return np.array_equal(np.abs(affine), np.eye(4)[[2, 1, 0, 3]])


def doubt_unit_spacing(volume: Volume, declared: bool) -> Volume:
    """Drop a spacing of exactly 1 at the origin, unless the file `declared` it to be physical.

    Converters declare 1 mm for any picture without a calibration, so 8-bit data and single
    slices are never believed.
    """
    if volume.ours or volume.affine is None or not is_placeholder(volume.affine):
        return volume
    picture = volume.data.dtype == np.uint8 or volume.data.ndim < 3 or 1 in volume.data.shape
    if declared and not picture:
        volume.notes.append("The file gives a spacing of exactly 1 mm. Check that it is real.")
    else:
        volume.affine = volume.spacing = None
        volume.notes.append("The file's spacing of 1 is a placeholder, so sizes are in pixels.")
    return volume


def is_flat(scan: Scan) -> bool:
    """Whether two coordinates are enough for the scan's geometry."""
    return scan.ndim == 2 and not scan.to_patient[2, 1:].any()
