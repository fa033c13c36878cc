"""The stored format: a scan, mask or result as named arrays and one JSON record.

The keys here are the format. They are spelt out, not taken from the classes, so that renaming a
field cannot change them; a key may be added, and a reader must do without it in older stores.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

import napari_bayes_us as bus
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels, Record, whole_numbers
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.core.scan import Array, FileGrid, Scan
from napari_bayes_us.io.volume import Volume, from_json, parts, settings, to_json

Result: TypeAlias = "Scan | Labels | Maps | bus.Reconstruction"
FORMAT_VERSION = 1
IMAGE, LABELS, VALID = "image", "labels/labels", "labels/valid"
PROBABILITIES = "probabilities"
_KEYS = {"scribbles": "labels/scribbles", "probabilities": PROBABILITIES}  # the rest: analysis/
_ECHOING = ("analysis/std", "analysis/residual")


@dataclass(eq=False)
class Analysis:
    """A scan, labels, maps or a reconstruction, and further layers on the same grid by name.

    Attributes:
        shown: What to store of the scan, if it is blank where it is not `valid`.
    """

    thing: Result
    layers: dict[str, Scan | Labels] = field(default_factory=dict)
    shown: Scan | None = None


def item_of(thing: Result) -> Scan | Labels:
    """What a format that holds one array keeps: the labels, or else the image."""
    return thing if isinstance(thing, Scan | Labels) else thing.scan


def pack(analysis: Analysis) -> tuple[dict[str, Array], Record]:
    """The arrays and the record."""
    thing = analysis.thing
    scan = analysis.shown or parts(item_of(thing))[1]
    arrays, record = pack_result(thing)
    arrays, layers = {IMAGE: scan.data} | arrays, []

    def blanked(image: Array) -> Array:
        """What was computed from the whole picture shows its text too."""
        if analysis.shown is None or scan.valid is None or image.shape != scan.shape:
            return image
        return np.where(scan.valid, image, image.dtype.type(0))

    if scan.valid is not None:
        arrays[VALID] = scan.valid.astype(np.uint8)
    for name, layer in analysis.layers.items():
        if layer.shape != scan.shape:
            raise InputError(f"The layer {name} is not on the scan's grid. Save it by itself.")
        key = ("labels" if isinstance(layer, Labels) else "layers") + "/layer-"
        key += re.sub(r"[^a-z0-9]+", "-", name.lower())[:40]
        while key in arrays:
            key += "_"
        layers.append({"name": name, "key": key})
        if isinstance(layer, Labels):
            _add_labels(arrays, record, key, layer)
        else:
            arrays[key] = blanked(layer.data)
            layers[-1]["signal"] = layer.signal
    arrays |= {key: blanked(arrays[key]) for key in _ECHOING if key in arrays}
    record |= {
        "version": FORMAT_VERSION,
        "software": _software(),
        "scan": settings(scan) | {"has_affine": scan.affine is not None, "notes": scan.notes},
        "has_image": not isinstance(thing, Labels | Maps) or thing.has_image,
        "arrays": list(arrays),
        "layers": layers,
    }
    return arrays, to_json(record)


def pack_result(thing: Result) -> tuple[dict[str, Array], Record]:
    """The part of `pack` that is not the scan."""
    more, values = ({}, {}) if isinstance(thing, Scan) else thing.stored()
    arrays: dict[str, Array] = {}
    record = {"kind": thing.kind, "legends": {}, "result": values}
    if isinstance(thing, Labels):
        _add_labels(arrays, record, LABELS, thing)
    for name, array in more.items():
        if array is not None:
            key = _KEYS.get(name, f"analysis/{name}")
            arrays[key] = whole_numbers(array) if key.startswith("labels/") else array
    return arrays, record


def _add_labels(arrays: dict[str, Array], record: Record, key: str, labels: Labels) -> None:
    for number, layer in enumerate(labels.layers, 1):
        name = key if number == 1 else f"{key}.{number}"
        arrays[name], record["legends"][name] = layer.labels, layer.record()


def unpack_scan(arrays: Mapping[str, Array], record: Record, source: Path | None) -> Scan:
    stored = record["scan"]
    return Scan(
        arrays[IMAGE],
        stored["signal"],
        stored["spacing"],
        stored["depth_axis"],
        stored["to_patient"] if stored["has_affine"] else None,
        arrays[VALID] if VALID in record["arrays"] else None,
        stored["time_axis"],
        source,
        probe=stored.get("probe"),
        aspect=stored.get("aspect", 1.0),
        file_grid=FileGrid(**stored.get("file_grid", {})),
        notes=tuple(stored.get("notes", ())),
    )


def volume_of(arrays: Mapping[str, Array], record: Record) -> Volume:
    """Only the scan, for `read`."""
    scan = unpack_scan(arrays, record, None)
    kind = "mask" if not record["has_image"] else "scan" if record["kind"] == "scan" else "result"
    kind = "result" if record["kind"] == Maps.kind else kind
    shared = {each.name for each in fields(Scan)} & {each.name for each in fields(Volume)}
    same: Record = {name: getattr(scan, name) for name in shared} | {"notes": list(scan.notes)}
    return Volume(**same, kind=kind, ours=True)


def unpack(arrays: dict[str, Array], record: Record, scan: Scan) -> Analysis:
    """The inverse of `pack`, or of `pack_result` on the given scan."""
    record = from_json(record)

    def labels(key: str) -> Labels:
        found: list[Labels] = []
        while (name := f"{key}.{len(found) + 1}" if found else key) in arrays:
            grid = scan if record.get("has_image", True) else replace(scan, data=arrays[name])
            found.append(Labels(arrays[name], grid, **record["legends"][name]))
        return replace(found[0], overlaps=tuple(found[1:]))

    layers: dict[str, Scan | Labels] = {
        layer["name"]: replace(scan, data=arrays[layer["key"]], signal=layer["signal"])
        if "signal" in layer
        else labels(layer["key"])
        for layer in record.get("layers", ())
    }
    more = {name: arrays[key] for name, key in _KEYS.items() if key in arrays}
    more |= {k.removeprefix("analysis/"): a for k, a in arrays.items() if k.startswith("analysis/")}
    values = record["result"]
    match record["kind"]:
        case "mask":
            thing: Result = Labels.restored(labels(LABELS), more, values)
        case "segmentation":
            thing = bus.Segmentation.restored(labels(LABELS), more, values)
        case "lesion":
            thing = bus.Lesion.restored(labels(LABELS), more, values)
        case "maps":
            thing = Maps.restored(scan, more, values, record["has_image"])
        case "reconstruction":
            thing = bus.Reconstruction.restored(scan, more, values)
        case _:
            thing = scan
    return Analysis(thing, layers)


@cache
def _software() -> dict[str, str]:
    from importlib.metadata import version

    others = {name: version(name) for name in ("numpy", "scipy", "numba")}
    return {"napari-bayes-us": bus.__version__, **others}
