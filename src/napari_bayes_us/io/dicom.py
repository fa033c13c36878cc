"""DICOM ultrasound: one image, a cine loop, an Enhanced US Volume, or a series of files.

Only pixels and geometry are taken from a file, so no header field can reach an output.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, pixel_array

from napari_bayes_us.errors import InputError
from napari_bayes_us.io import dicom_geometry, voxels
from napari_bayes_us.io.stack import stack
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.scan import Array, require_possible

_PHILIPS_4D = "1.2.840.113543.6.6.1.3.10002"
_PIXELS = 0x7FE00010


def read(path: Path, variable: str | None = None) -> Volume:
    dataset = _open(path)
    if variable != "preview":
        _refuse_private_volume(path, dataset)
    data = _frames(path, dataset)
    volume = Volume(data, signal="display", depth_axis=-2)
    panes = dicom_geometry.calibrate(volume, dataset)
    if data.ndim == 3:
        dicom_geometry.arrange_frames(volume, dataset)
    dicom_geometry.mask_tissue(volume, dataset, panes)
    return volume


def read_series(paths: list[Path], variable: str | None) -> Volume:
    """One volume from files of one slice each, given in the order of their names."""
    series: dict[str, list[Dataset]] = {}
    for dataset in map(_open, paths):
        if "Rows" in dataset:  # a DICOMDIR or a report is no slice
            series.setdefault(dataset.get("SeriesInstanceUID", ""), []).append(dataset)
    groups = {str(number): group for number, group in enumerate(series.values())}
    if not groups:
        raise InputError("Its DICOM files hold no image.")
    if len(groups) > 1 and variable not in groups:
        listing = ", ".join(f"{number} ({len(group)} files)" for number, group in groups.items())
        raise SeveralArrays(
            f"It holds several series. Set `variable` to one of: {listing}.", groups
        )
    slices = groups.get(variable or "0", groups["0"])
    if len(slices) == 1:
        return read(Path(slices[0].filename), None)
    if any(_count(each) > 1 for each in slices):
        raise InputError("Its files are cine loops or volumes, not slices. Open one at a time.")
    slices = dicom_geometry.in_order(slices)
    _refuse_private_volume(Path(slices[0].filename), slices[0])
    first = _slice_of_series(slices, 0)
    data = stack(paths[0].parent, len(slices), partial(_slice_of_series, slices), first)
    volume = Volume(data, signal="display", depth_axis=-2)
    panes = dicom_geometry.calibrate(volume, slices[0])
    dicom_geometry.arrange_slices(volume, slices)
    dicom_geometry.mask_tissue(volume, slices[0], panes)
    return volume


def _open(path: Path) -> Dataset:
    dataset = pydicom.dcmread(path, defer_size=2**14, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # old files have no preamble
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def _count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _slice_of_series(slices: list[Dataset], index: int) -> np.ndarray:
    dataset = slices[index]
    path = Path(dataset.filename)
    try:
        deferred = dataset.get_item(_PIXELS, keep_deferred=True)
        plane = _frames(path, dataset)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    dataset[_PIXELS] = deferred  # or a lazy series would keep every slice that it has shown
    return plane


def _frames(path: Path, dataset: Dataset) -> Array:
    if _PIXELS not in dataset:
        raise InputError("It has no pixel data: it is truncated, or is not a DICOM image.")
    count, plane = _count(dataset), (dataset.Rows, dataset.Columns)
    require_possible((count, *plane))
    size, syntax = count * plane[0] * plane[1], dataset.file_meta.TransferSyntaxUID
    # Even a blank frame takes some bytes once compressed.
    packed = not syntax.is_transfer_syntax or syntax.is_compressed or syntax.is_deflated
    if (8 * count if packed else size * dataset.BitsAllocated // 8) > path.stat().st_size:
        raise InputError(
            f"It is truncated, or the size in its header is wrong: it is too small for {count} "
            f"frames of {plane[0]} × {plane[1]} pixels."
        )
    to_grey = _brightness(dataset)
    if size <= voxels.LAZY_BYTES or count == 1:
        voxels.require_room((count, *plane), np.uint8)
        data = to_grey(_decoded(dataset))
        if data.size != size:
            raise InputError(f"It is truncated: its header promises {count} frames.")
        return data
    reader = partial(_frame, path, to_grey)
    return stack(path, count, reader, reader(count - 1))


def _frame(path: Path, to_grey: Callable[[np.ndarray], np.ndarray], index: int) -> np.ndarray:
    return to_grey(_decoded(path, index))


def _decoded(source: Dataset | Path, index: int | None = None) -> np.ndarray:
    try:
        return pixel_array(source, index=index)  # YBR comes back as RGB
    except NotImplementedError as error:
        raise InputError(
            f"Its compression cannot be decoded ({error}). Export it uncompressed, or as JPEG."
        ) from None


def _brightness(dataset: Dataset) -> Callable[[np.ndarray], np.ndarray]:
    """The function that turns stored values into grey levels."""
    kind = dataset.get("PhotometricInterpretation")
    if dataset.get("SamplesPerPixel", 1) > 1:
        return voxels.grey
    if kind == "PALETTE COLOR":
        indices = np.arange(2**dataset.BitsAllocated, dtype=f"u{dataset.BitsAllocated // 8}")
        palette = apply_color_lut(indices[None], dataset)
        levels = voxels.grey((palette >> 8 if palette.max() > 255 else palette).astype(np.uint8))
        return partial(voxels.looked_up, levels[0])
    if kind == "MONOCHROME1":
        return partial(
            np.subtract, -1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1
        )
    return np.asarray


def _refuse_private_volume(path: Path, dataset: Dataset) -> None:
    """Most scanners keep 3D data in private fields, with a screenshot in the public ones."""
    tags = dataset.keys()
    trailing = [dataset[tag] for tag in tags if 0x7FE10010 <= tag <= 0x7FE100FF]
    creators = [str(element.value).strip() for element in trailing]
    if "GEMS_Ultrasound_MovieGroup_001" in creators:
        block = dataset.private_block(0x7FE1, "GEMS_Ultrasound_MovieGroup_001")
        movies = block[0x01].value if 0x01 in block and block[0x01].VR == "SQ" else []
        kinds = [str(movie[0x7FE11002].value) for movie in movies if 0x7FE11002 in movie]
        if kinds and not any("3D" in kind or "4D" in kind for kind in kinds):
            return
        hidden = bool(kinds)
    else:
        hidden = "KRETZ_US" in creators and any(0x7FE11000 <= tag <= 0x7FE1FFFF for tag in tags)
    if not hidden and _count(dataset) == 1:
        picture = max(dataset.get("Rows", 0) * dataset.get("Columns", 0), 2**15)
        hidden = path.stat().st_size > picture and _private_bytes(dataset) > picture
    if hidden or dataset.get("SOPClassUID") == _PHILIPS_4D:
        raise InputError(
            "Its 3D data are in the vendor's private fields, and the public image is only a "
            "preview. Export a Cartesian volume from the vendor's software (GE 4D View, Philips "
            "QLAB), or convert it to NRRD with 3D Slicer's SlicerHeart extension. To open the "
            "preview itself, set `variable` to preview."
        )


def _private_bytes(dataset: Any, within_private: bool = False) -> int:
    total = 0
    for tag in dataset.keys():  # noqa: SIM118 (iterating a dataset would parse every element)
        if within_private or tag.is_private:
            element = dataset.get_item(tag, keep_deferred=True)
            if element.is_raw:
                total += element.length if element.length < 2**32 - 1 else len(element.value or "")
            elif element.VR == "SQ":
                total += sum(_private_bytes(item, True) for item in element.value)
    return total
