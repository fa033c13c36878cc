"""`bayes-us info`: a file's contents in a few lines. Nothing about the patient is among them."""

from argparse import Namespace

import napari_bayes_us as bus
from napari_bayes_us.cli import flags
from napari_bayes_us.core.budget import size_text
from napari_bayes_us.io import registry
from napari_bayes_us.io.analysis import item_of
from napari_bayes_us.io.files import open_any
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import parts
from napari_bayes_us.io.voxels import size_of

add_arguments = flags.add_scan


def run(arguments: Namespace) -> None:
    try:
        found = open_any(arguments.input, arguments.variable, **flags.scan_settings(arguments))
    except SeveralArrays as several:
        return print(several)
    item = item_of(found.thing)
    data, scan = parts(item)
    steps = " × ".join(f"{step:.5g}" if step else "time" for step in scan.spacing or ())
    lines: list[tuple[str, object]] = [
        ("Format", registry.reader_for(registry.located(arguments.input)).name),
        ("Holds", found.thing.kind),
        ("Shape", f"{scan.shape}, {data.dtype}, {size_text(size_of(data))}"),
        ("Spacing", f"{steps} mm" if steps else "no calibration: sizes are in pixels"),
    ]
    if scan.affine is not None:
        lines.append(
            ("Origin", ", ".join(f"{x + 0:.6g}" for x in scan.affine[:3, 3]) + " mm (LPS)")
        )
    if not isinstance(found.thing, bus.Labels | bus.Maps) or found.thing.has_image:
        lines += [("Signal", scan.signal), ("Depth axis", scan.depth_axis)]
    if scan.time_axis is not None:
        lines.append(("Time axis", f"{scan.time_axis} ({scan.shape[scan.time_axis]} frames)"))
    if isinstance(item, bus.Labels):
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
    for name, text in lines:
        print(f"{name:<12}{text}".rstrip())
