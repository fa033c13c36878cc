"""OME-Zarr metadata: version 0.5 is written, and 0.4 read as well."""

from typing import Any

import numpy as np

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io.axes import set_channels
from napari_bayes_us.io.geometry import affine_from, millimetres
from napari_bayes_us.io.volume import Legend, Volume

VERSION = "0.5"


def axis_names(scan: Scan, classes: bool = False) -> list[str]:
    names = list(("tyx" if scan.time_axis == 0 else "zyx")[-scan.ndim :])
    if not classes:
        return names
    return ["c", "z", "y", "x"] if scan.ndim == 3 else ["c", *names]  # time cannot follow "c"


def image(scan: Scan, classes: bool = False) -> dict[str, Any]:
    """An image's attributes. Version 0.5 has no rotation, so the record keeps the affine."""
    spacing = (*[None] * classes, *(scan.spacing or [None] * scan.ndim))
    axes = [
        {"name": name, "type": {"c": "channel", "t": "time"}.get(name, "space")}
        | ({"unit": "millimeter"} if step else {})
        for name, step in zip(axis_names(scan, classes), spacing, strict=True)
    ]
    scale = {"type": "scale", "scale": [step or 1.0 for step in spacing]}
    datasets = [{"path": "0", "coordinateTransformations": [scale]}]
    return {"version": VERSION, "multiscales": [{"axes": axes, "datasets": datasets}]}


def label_image(scan: Scan, legend: dict[str, Any]) -> dict[str, Any]:
    mask = Labels(np.zeros((1, 1), np.uint8), None, legend.get("names"), legend.get("colours"))
    label: dict[str, Any] = {"source": {"image": "../../"}}
    if values := sorted({*mask.names, *mask.colours}):
        label["colors"] = [
            {"label-value": value, "rgba": [round(255 * c) for c in (*mask.colour(value), 1)]}
            for value in values
        ]
        label["properties"] = [{"label-value": value, "name": mask.name(value)} for value in values]
    return image(scan) | {"image-label": label}


def attributes(node: Any) -> dict[str, Any]:
    everything = node.attrs.asdict()
    return everything.get("ome", everything)


def volume_of(data: Array, metadata: dict[str, Any]) -> Volume:
    """The finest level of another program's image."""
    scales = metadata["multiscales"][0]
    axes = scales.get("axes") or list("tczyx"[-data.ndim :])
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    scale, shift = np.ones(data.ndim), np.zeros(data.ndim)
    for holder in (scales["datasets"][0], scales):
        for step in holder.get("coordinateTransformations") or []:
            factor = np.array(step.get("scale", 1.0))
            scale, shift = scale * factor, shift * factor + step.get("translation", 0.0)
    kinds = [a.get("type") or {"t": "time", "c": "channel"}.get(a["name"], "space") for a in axes]
    kept = [i for i, kind in enumerate(kinds) if kind == "space" or data.shape[i] > 1]
    volume = Volume(data[tuple(slice(None) if i in kept else 0 for i in range(data.ndim))])
    if channels := [i for i in kept if kinds[i] not in ("space", "time")]:
        set_channels(volume, kept.index(channels[0]))
    volume.time_axis = 0 if kinds[kept[0]] == "time" else None
    space = [i for i in kept if kinds[i] == "space"][::-1][:3]
    units = np.array([millimetres(axes[i].get("unit")) or 0 for i in space])
    steps = scale[space] * units
    if np.count_nonzero(steps) > 1:
        vectors = [row if row.any() else None for row in np.diag(steps)[::-1]]
        volume.affine = affine_from(vectors, shift[space] * units)
        if not steps.all():
            volume.spacing = tuple(abs(step) or None for step in steps[::-1])
    if (label := metadata.get("image-label")) is not None:
        properties = {each["label-value"]: each for each in label.get("properties", [])}
        names = {value: each["name"] for value, each in properties.items() if "name" in each}
        colours = {
            each["label-value"]: tuple(part / 255 for part in each["rgba"][:3])
            for each in label.get("colors", [])
            if each.get("rgba")
        }
        volume.kind, volume.layers = "mask", [Legend(names, colours)]
    return volume
