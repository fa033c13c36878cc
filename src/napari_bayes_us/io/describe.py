"""A file's contents in a few lines. Nothing about the patient is among them."""

from pathlib import Path
from typing import Any

from napari_bayes_us.core import budget
from napari_bayes_us.io import files as formats
from napari_bayes_us.io import registry as known
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.results import item_of, kind_of
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import parts
from napari_bayes_us.io.voxels import size_of


def describe(path: Path, variable: str | None = None, **settings: Any) -> str:
    try:
        found = formats.open_any(path, variable, **settings)
    except SeveralArrays as several:
        return str(several)
    item = item_of(found.thing)
    data, scan = parts(item)
    steps = " × ".join(f"{step:.5g}" if step else "time" for step in scan.spacing or ())
    lines: list[tuple[str, object]] = [
        ("Format", known.reader_for(path.expanduser()).name),
        ("Holds", kind_of(found.thing)),
        ("Shape", f"{scan.shape}, {data.dtype}, {budget.size_text(size_of(data))}"),
        ("Spacing", f"{steps} mm" if steps else "no calibration: sizes are in pixels"),
    ]
    if scan.affine is not None:
        lines.append(
            ("Origin", ", ".join(f"{x + 0:.6g}" for x in scan.affine[:3, 3]) + " mm (LPS)")
        )
    if not isinstance(item, Mask) or item.has_image:
        lines += [("Signal", scan.signal), ("Depth axis", scan.depth_axis)]
    if scan.time_axis is not None:
        lines.append(("Time axis", f"{scan.time_axis} ({scan.shape[scan.time_axis]} frames)"))
    if isinstance(item, Mask):
        for layer in (item, *item.overlaps):
            lines += [
                ("Label", f"{value} {layer.names.get(value, '')}") for value in layer.listed()
            ]
    lines += [("Layer", name.replace("{scan}", "").strip()) for name in found.layers]
    if hasattr(found.thing, "summary"):
        lines.append(("Summary", found.thing.summary()))
    lines += [("Note", note) for note in scan.notes]
    return "\n".join(f"{name:<12}{text}".rstrip() for name, text in lines)
