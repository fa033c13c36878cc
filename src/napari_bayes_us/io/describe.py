"""A file's contents in a few lines. Nothing about the patient is among them."""

from pathlib import Path
from typing import Any

import napari_bayes_us as bus
from napari_bayes_us.core import budget
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io import files, registry
from napari_bayes_us.io.analysis import item_of
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import parts
from napari_bayes_us.io.voxels import size_of


def describe(path: Path, variable: str | None = None, **settings: Any) -> str:
    try:
        found = files.open_any(path, variable, **settings)
    except SeveralArrays as several:
        return str(several)
    item = item_of(found.thing)
    data, scan = parts(item)
    steps = " × ".join(f"{step:.5g}" if step else "time" for step in scan.spacing or ())
    lines: list[tuple[str, object]] = [
        ("Format", registry.reader_for(path.expanduser()).name),
        ("Holds", found.thing.kind),
        ("Shape", f"{scan.shape}, {data.dtype}, {budget.size_text(size_of(data))}"),
        ("Spacing", f"{steps} mm" if steps else "no calibration: sizes are in pixels"),
    ]
    if scan.affine is not None:
        lines.append(
            ("Origin", ", ".join(f"{x + 0:.6g}" for x in scan.affine[:3, 3]) + " mm (LPS)")
        )
    if not isinstance(found.thing, Labels | bus.Maps) or found.thing.has_image:
        lines += [("Signal", scan.signal), ("Depth axis", scan.depth_axis)]
    if scan.time_axis is not None:
        lines.append(("Time axis", f"{scan.time_axis} ({scan.shape[scan.time_axis]} frames)"))
    if isinstance(item, Labels):
        for layer in item.layers:
            lines += [
                ("Label", f"{value} {layer.names.get(value, '')}") for value in layer.listed()
            ]
    if isinstance(found.thing, bus.Maps):
        lines += [("Map", each.title) for each in found.thing.values()]
    lines += [("Layer", name.replace("{scan}", "").strip()) for name in found.layers]
    if isinstance(found.thing, bus.Segmentation | bus.Reconstruction | bus.Maps):
        lines.append(("Summary", found.thing.summary()))
    lines += [("Note", note) for note in scan.notes]
    return "\n".join(f"{name:<12}{text}".rstrip() for name, text in lines)
