"""TIFF, with the voxel size of ImageJ or OME. Plain dots per inch are no calibration."""

from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.io import voxels
from napari_bayes_us.io.axes import set_channels
from napari_bayes_us.io.formats.pictures import from_palette, orient
from napari_bayes_us.io.formats.stack import stack
from napari_bayes_us.io.geometry import millimetres
from napari_bayes_us.io.variables import SeveralArrays, name_in
from napari_bayes_us.io.volume import Volume, header_text, parts

_OUR_TAG = 65042  # in the range that TIFF leaves for private use
_MOST_CHANNELS = 4
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


def read(path: Path, variable: str | None = None) -> Volume:
    with tifffile.TiffFile(path) as tiff:
        number = _series_number(tiff, variable)
        series = tiff.series[number]
        page, axes, data = series.keyframe, series.axes, _voxels(path, tiff, series)
        # tifffile stores a volume of three or four slices as colour planes unless told not to.
        colour = "S" in axes and not (series.kind == "shaped" and axes == "SYX")
        if colour:
            data, axes = np.moveaxis(data, axes.index("S"), -1), axes.replace("S", "")
        volume = Volume(data, colour=colour)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not tiff.is_imagej:
            palette = np.asarray(page.colormap).T
            volume = from_palette(
                np.asarray(data), palette >> 8 if palette.max() > 255 else palette
            )
        elif page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and data.dtype.kind == "u":
            volume.data = 2**page.bitspersample - 1 - data
        # ImageJ's format takes a plain stack for channels, unless its writer named the axes.
        if axes == "CYX" and len(data) > _MOST_CHANNELS and not tiff.is_ome:
            axes = "TYX"
        elif "C" in axes and not volume.colour:
            set_channels(volume, axes.index("C"))
            axes = axes.replace("C", "")
        if len(axes) > 3 and "T" in axes:
            volume.data = np.moveaxis(volume.data, axes.index("T"), 0)
            axes = "T" + axes.replace("T", "")
        steps = _steps(tiff, page, number)
        if steps.get("X") and steps.get("Y"):
            named = (axis if axis in "TCYX" else "Z" for axis in axes[-3:])
            volume.spacing = tuple(steps.get(axis) or None for axis in named)
        if len(axes) > 2 and axes[0] in "TC":
            volume.time_axis = 0
        orient(volume, page.tags.valueof("Orientation"))
        volume.name = str(number) if len(tiff.series) > 1 else None
        return volume.adopt(page.tags.valueof(_OUR_TAG))


def _series_number(tiff: tifffile.TiffFile, variable: str | None) -> int:
    if not tiff.series:
        raise InputError("It is truncated: it holds no image.")
    name = name_in(variable)
    if name and name.isdecimal() and int(name) < len(tiff.series) > 1:
        return int(name)
    if len(tiff.series) > 1 and tiff.series[1].size >= tiff.series[0].size:  # not a thumbnail
        shapes = {str(number): str(each.shape) for number, each in enumerate(tiff.series)}
        raise SeveralArrays.among("several images", shapes)
    return 0


def _voxels(path: Path, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> Array:
    page = series.keyframe
    if series.kind in ("generic", "uniform") or series.dataoffset is None:
        _require_last_page(tiff)
    if series.dataoffset is not None:
        return voxels.read_raw(
            path, series.dataoffset, series.shape, series.dtype.newbyteorder(tiff.byteorder)
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise InputError(f"There is no decoder for its compression, {name}. Save it with LZW.")
    if voxels.size_of(series) <= voxels.LAZY_BYTES:
        return series.asarray()
    voxels.require_room(page.shape, series.dtype)
    reader = partial(_read_page, path, [each.index for each in series if each is not None])
    return stack(len(series), reader).reshape(series.shape)


def _read_page(path: Path, pages: list[int], index: int) -> np.ndarray:
    with tifffile.TiffFile(path) as tiff:
        return tiff.asarray(key=pages[index])


def _require_last_page(tiff: tifffile.TiffFile) -> None:
    """tifffile drops the pages of a truncated file with no more than a log message."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise InputError(f"It is truncated after {len(tiff.pages)} slices. Copy it again.")


def _steps(tiff: tifffile.TiffFile, page: tifffile.TiffPage, number: int) -> dict[str, float]:
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Pixels")[number]
        return {
            axis: float(pixels.get(f"PhysicalSize{axis}", 0))
            * (millimetres(pixels.get(f"PhysicalSize{axis}Unit", "µm")) or 0)
            for axis in "XYZ"
            if f"PhysicalSize{axis}" in pixels.attrib
        }
    imagej, steps = tiff.imagej_metadata or {}, {}
    for axis, (count, length) in {
        "X": page.tags.valueof("XResolution", (0, 1)),
        "Y": page.tags.valueof("YResolution", (0, 1)),
        "Z": (1, imagej.get("spacing", 0)),
    }.items():
        unit = millimetres(imagej.get(f"{axis.lower()}unit", imagej.get("unit")))
        if unit and count and length:
            steps[axis] = abs(length) / count * unit
    return steps


def write(path: Path, item: Scan | Labels) -> None:
    data, scan = parts(item)
    axes = ("TYX" if scan.time_axis == 0 else "ZYX")[-scan.ndim :]
    steps = {axis: step for axis, step in zip(axes, scan.spacing or (), strict=False) if step}
    big = voxels.size_of(data) > 2**31
    imagej = data.dtype.name in _IMAGEJ_TYPES and not big and ".ome." not in path.name.lower()
    ome = not imagej and data.dtype.name not in ("int64", "uint64")
    metadata: dict[str, Any] = {"axes": axes}
    resolution = None
    if imagej and {"X", "Y"} <= steps.keys():
        resolution = (1 / steps["X"], 1 / steps["Y"])
        metadata |= {"unit": "mm"} | ({"spacing": steps["Z"]} if "Z" in steps else {})
    elif ome:
        for axis, step in steps.items():
            metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": "mm"}
    planes = data.reshape(prod(scan.shape[:-2]), *scan.shape[-2:])
    with (
        replacing(path) as draft,
        tifffile.TiffWriter(draft, bigtiff=big, byteorder="<", imagej=imagej, ome=ome) as writer,
    ):
        writer.write(
            (plane for slab in voxels.slabs(planes) for plane in slab),
            shape=scan.shape,
            dtype=data.dtype,
            photometric="minisblack",
            resolution=resolution,
            metadata=metadata,
            compression="zlib" if isinstance(item, Labels) else None,
            compressionargs={"level": 1},
            maxworkers=1,
            extratags=[(_OUR_TAG, "s", 0, header_text(item), True)],
        )
