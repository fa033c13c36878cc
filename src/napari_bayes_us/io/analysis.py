"""The stored format: a scan, mask or result as named arrays and one JSON record.

The keys here are the format. They are spelt out, not taken from the classes, so that renaming a
field cannot change them; a key may be added, and a reader must do without it in older stores.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, partial
from typing import Any

import numpy as np

from napari_bayes_us import __version__
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, FileGrid, Scan
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.results import kind_of, remember_legend
from napari_bayes_us.io.volume import Volume, parts, settings

FORMAT_VERSION = 1
IMAGE, LABELS, VALID = "image", "labels/labels", "labels/valid"
SCRIBBLES, PROBABILITIES = "labels/scribbles", "probabilities"
_ECHOING = ("analysis/std", "analysis/residual")
_LOCAL_OPTIONS = ("checkpoint",)  # paths can hold a patient's name


@dataclass(eq=False)
class Analysis:
    """A scan, mask or result, and further layers on the same grid by name."""

    thing: Any
    layers: dict[str, Scan | Mask] = field(default_factory=dict)


def pack(analysis: Analysis, item: Scan | Mask) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and the record. `item` is the thing's labels, or else its image.

    An analysis keeps only the tissue area of a display image. A scan by itself is kept whole.
    """
    from napari_bayes_us.speckle.field_of_view import tissue_only

    kind, scan = kind_of(analysis.thing) or kind_of(item), parts(item)[1]
    has_image = not isinstance(item, Mask) or item.has_image or kind != "mask"
    is_analysis = has_image and (kind != "scan" or bool(analysis.layers))
    whole, scan = scan, tissue_only(scan) if is_analysis else scan
    arrays, legends, layers = {IMAGE: scan.data}, {}, []

    def blanked(image: Array) -> Array:
        """What was computed from the whole picture shows its text too."""
        if scan is whole or scan.valid is None or image.shape != scan.shape:
            return image
        return np.where(scan.valid, image, image.dtype.type(0))

    def add_mask(key: str, mask: Mask) -> None:
        for number, layer in enumerate((mask, *mask.overlaps), 1):
            name = key if number == 1 else f"{key}.{number}"
            arrays[name] = layer.labels
            legends[name] = {"names": layer.names, "colours": layer.colours, "tags": layer.tags}
            legends[name]["notes"] = layer.notes

    if isinstance(item, Mask):
        add_mask(LABELS, item)
    if scan.valid is not None:
        arrays[VALID] = scan.valid.astype(np.uint8)
    for name, layer in analysis.layers.items():
        if layer.shape != scan.shape:
            raise InputError(f"The layer {name} is not on the scan's grid. Save it by itself.")
        key = ("labels" if isinstance(layer, Mask) else "layers") + "/layer-"
        key += re.sub(r"[^a-z0-9]+", "-", name.lower())[:40]
        while key in arrays:
            key += "_"
        layers.append({"name": name, "key": key})
        if isinstance(layer, Mask):
            add_mask(key, layer)
        else:
            arrays[key] = tissue_only(layer).data if scan is whole else blanked(layer.data)
            layers[-1]["signal"] = layer.signal
    more, values = _PACKERS[kind](analysis.thing) if kind in _PACKERS else ({}, {})
    arrays |= {key: array for key, array in more.items() if array is not None}
    arrays |= {key: blanked(arrays[key]) for key in _ECHOING if key in arrays}
    record = {
        "version": FORMAT_VERSION,
        "kind": kind,
        "software": _software(),
        "scan": settings(scan) | {"has_affine": scan.affine is not None, "notes": scan.notes},
        "has_image": has_image,
        "arrays": list(arrays),
        "legends": legends,
        "layers": layers,
        "result": values,
    }
    return arrays, _plain(record)


def unpack_scan(arrays: Mapping[str, Array], record: dict[str, Any], source: Any) -> Scan:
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


def volume_of(arrays: Mapping[str, Array], record: dict[str, Any]) -> Volume:
    """Only the scan, for `read`."""
    scan = unpack_scan(arrays, record, None)
    volume = Volume(scan.data, scan.spacing, scan.affine, scan.signal, scan.depth_axis, ours=True)
    volume.time_axis, volume.valid = scan.time_axis, scan.valid
    volume.probe, volume.notes = scan.probe, list(scan.notes)
    volume.aspect, volume.file_grid = scan.aspect, scan.file_grid
    volume.kind = (
        "mask" if not record["has_image"] else "scan" if record["kind"] == "scan" else "result"
    )
    return volume


def unpack(arrays: dict[str, Array], record: dict[str, Any], scan: Scan) -> Analysis:
    record = _restored(record)

    def mask(key: str) -> Mask:
        found: list[Mask] = []
        while (name := f"{key}.{len(found) + 1}" if found else key) in arrays:
            legend = record["legends"][name]
            grid = scan if record["has_image"] else replace(scan, data=arrays[name])
            tags = {int(value): text for value, text in legend["tags"].items()}
            names, colours, notes = legend["names"], legend["colours"], legend.get("notes", ())
            found.append(Mask(arrays[name], grid, names, colours, tags=tags, notes=notes))
        return replace(found[0], overlaps=tuple(found[1:]))

    layers: dict[str, Scan | Mask] = {
        layer["name"]: replace(scan, data=arrays[layer["key"]], signal=layer["signal"])
        if "signal" in layer
        else mask(layer["key"])
        for layer in record["layers"]
    }
    if record["kind"] in ("scan", "mask"):
        return Analysis(scan if record["kind"] == "scan" else mask(LABELS), layers)
    thing = _UNPACKERS[record["kind"]](scan, arrays, record["result"])
    if LABELS in arrays:
        remember_legend(thing, mask(LABELS))
    return Analysis(thing, layers)


def _pack_segmentation(result: Any) -> tuple[dict[str, Array], dict[str, Any]]:
    arrays = {
        PROBABILITIES: result.probabilities,
        SCRIBBLES: _marks(result.scribbles),
        "analysis/gain_db": result.gain_db,
        **{f"analysis/draws/{name}": draws for name, draws in result.draws.items()},
    }
    return arrays, {
        "options": _options(asdict(result.options)),
        "status": result.status,
        "notes": result.notes,  # for other readers; they follow from the rest
        "iterations": result.iterations,
        "rhat": result.rhat,
        "ess": result.ess,
        "voxels": result.voxels,
        "speckle_size": result.speckle_size,
        "dynamic_range": result.dynamic_range,
        "class_evidence": result.class_evidence,
        "restarts": result.restarts,
    }


def _unpack_segmentation(scan: Scan, arrays: dict[str, Array], values: dict[str, Any]) -> Any:
    from napari_bayes_us.segmentation.options import SegmentOptions
    from napari_bayes_us.segmentation.result import Segmentation

    return Segmentation(
        scan=scan,
        labels=arrays[LABELS],
        make_probabilities=partial(_held, arrays[PROBABILITIES], arrays[LABELS]),
        draws={name: np.asarray(a) for name, a in _under("analysis/draws/", arrays).items()},
        options=SegmentOptions(**_known(values["options"], SegmentOptions)),
        status=values["status"],
        iterations=values["iterations"],
        rhat=values["rhat"],
        ess=values["ess"],
        voxels=tuple(values["voxels"]),
        speckle_size=tuple(values["speckle_size"]),
        gain_db=np.asarray(arrays["analysis/gain_db"]),
        dynamic_range=values["dynamic_range"],
        class_evidence={int(k): evidence for k, evidence in values["class_evidence"].items()},
        restarts=values["restarts"],
        scribbles=arrays.get(SCRIBBLES),
    )


def _held(probabilities: Array, labels: Array) -> Array:
    """Probabilities are in memory whenever the labels are."""
    return np.asarray(probabilities) if isinstance(labels, np.ndarray) else probabilities


def _pack_lesion(lesion: Any) -> tuple[dict[str, Array], dict[str, Any]]:
    arrays = {PROBABILITIES: lesion.probability, SCRIBBLES: _marks(lesion.scribbles)}
    box = lesion.box and [[side.start, side.stop] for side in lesion.box]
    return arrays, {"box": box, "notes": lesion.notes}


def _unpack_lesion(scan: Scan, arrays: dict[str, Array], values: dict[str, Any]) -> Any:
    from napari_bayes_us.outlining.lesion import Lesion

    return Lesion(
        scan=scan,
        mask=arrays[LABELS] > 0,
        probability=_held(arrays[PROBABILITIES], arrays[LABELS]),
        notes=tuple(values["notes"]),
        box=values["box"] and tuple(slice(*side) for side in values["box"]),
        scribbles=arrays.get(SCRIBBLES),
    )


def _pack_reconstruction(result: Any) -> tuple[dict[str, Array], dict[str, Any]]:
    arrays, values = result.stored()
    named = {f"analysis/{name}": array for name, array in arrays.items()}
    return named, values | {"options": _options(values["options"])}


def _unpack_reconstruction(scan: Scan, arrays: dict[str, Array], values: dict[str, Any]) -> Any:
    from napari_bayes_us.reconstruction.options import ReconstructOptions
    from napari_bayes_us.reconstruction.result import Reconstruction

    options = _known(values["options"], ReconstructOptions)
    return Reconstruction.restored(scan, _under("analysis/", arrays), values | {"options": options})


_PACKERS = {
    "segmentation": _pack_segmentation,
    "lesion": _pack_lesion,
    "reconstruction": _pack_reconstruction,
}
_UNPACKERS = {
    "segmentation": _unpack_segmentation,
    "lesion": _unpack_lesion,
    "reconstruction": _unpack_reconstruction,
}


def _marks(scribbles: Array | None) -> Array | None:
    return None if scribbles is None else Mask(scribbles).labels


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def _options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _LOCAL_OPTIONS}


def _known(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    return {each.name: options[each.name] for each in fields(kind) if each.name in options}


@cache
def _software() -> dict[str, str]:
    from importlib.metadata import version

    others = {name: version(name) for name in ("numpy", "scipy", "numba")}
    return {"napari-bayes-us": __version__, **others}


def _plain(value: Any) -> Any:
    """`value` as strict JSON, which has no NaN or infinity."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"float"}:
            return float(value["float"])
        return {key: _restored(each) for key, each in value.items()}
    return [_restored(each) for each in value] if isinstance(value, list) else value
