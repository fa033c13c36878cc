"""TIFF, with the voxel size of ImageJ or OME. Plain dots per inch are no calibration."""

from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image

from napari_bayes_us.atomic import replacing
from napari_bayes_us.errors import InputError
from napari_bayes_us.io import voxels
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.io.pictures import from_palette
from napari_bayes_us.io.stack import stack
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import Volume, header_text, millimetres, parts
from napari_bayes_us.scan import Array, Scan

_OUR_TAG = 65042  # in the range that TIFF leaves for private use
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
        steps = _steps(tiff, page, number)
        if steps.get("X") and steps.get("Y"):
            volume.spacing = (steps.get("Z"), steps["Y"], steps["X"])[-min(len(axes), 3) :]
        if len(axes) > 2 and axes[0] == "T":
            volume.time_axis = 0
        return volume.adopt(page.tags.valueof(_OUR_TAG))


def _series_number(tiff: tifffile.TiffFile, variable: str | None) -> int:
    if not tiff.series:
        raise InputError("It is truncated: it holds no image.")
    if variable and variable.isdecimal() and int(variable) < len(tiff.series) > 1:
        return int(variable)
    if len(tiff.series) > 1 and tiff.series[1].size >= tiff.series[0].size:  # not a thumbnail
        sizes = ", ".join(f"{index} {each.shape}" for index, each in enumerate(tiff.series[:9]))
        raise SeveralArrays(
            f"It holds several images. Set `variable` to one of: {sizes}.",
            map(str, range(len(tiff.series))),
        )
    return 0


def _voxels(path: Path, tiff: tifffile.TiffFile, series: Any) -> Array:
    page = series.keyframe
    if series.kind in ("generic", "uniform") or series.dataoffset is None:
        _require_last_page(tiff)
    if series.dataoffset is not None:
        return voxels.read_raw(
            path, series.dataoffset, series.shape, series.dtype.newbyteorder(tiff.byteorder)
        )
    # LZW and JPEG need a codec that tifffile lacks and Pillow has.
    native = page.compression in tifffile.TIFF.DECOMPRESSORS and page.bitspersample in (
        1,
        8,
        16,
        32,
        64,
        128,
    )
    if native and voxels.size_of(series) <= voxels.LAZY_BYTES:
        return series.asarray()
    voxels.require_room(page.shape, page.dtype)
    if not native and voxels.size_of(series) <= voxels.LAZY_BYTES:
        with Image.open(path) as image:
            planes = [_plane(image, each.index, page.dtype) for each in series]
        return np.stack(planes).reshape(series.shape)
    reader = partial(_read_page, path, [each.index for each in series], native, page.dtype)
    return stack(path, len(series), reader, reader(0)).reshape(series.shape)


def _read_page(path: Path, pages: list[int], native: bool, dtype: Any, index: int) -> np.ndarray:
    if native:
        return tifffile.imread(path, key=pages[index])
    with Image.open(path) as image:
        return _plane(image, pages[index], dtype)


def _plane(image: Any, index: int, dtype: Any) -> np.ndarray:
    image.seek(index)
    plane = np.asarray(image, dtype)
    undo_inversion = image.mode == "L" and image.tag_v2.get(262) == 0  # Pillow's, of white-is-zero
    return 255 - plane if undo_inversion else plane


def _require_last_page(tiff: tifffile.TiffFile) -> None:
    """tifffile drops the pages of a truncated file with no more than a log message."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise InputError(f"It is truncated after {len(tiff.pages)} slices. Copy it again.")


def _steps(tiff: tifffile.TiffFile, page: Any, number: int) -> dict[str, float]:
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


def write(path: Path, item: Scan | Mask) -> None:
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
            compression="zlib" if isinstance(item, Mask) else None,
            compressionargs={"level": 1},
            maxworkers=1,
            extratags=[(_OUR_TAG, "s", 0, header_text(item), True)],
        )
